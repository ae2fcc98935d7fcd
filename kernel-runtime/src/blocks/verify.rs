//! Compares each variant of a block kernel with the function as written.

use std::array;

use super::form::{FieldWords, Form, Panel, SEGMENT};
use super::rounded::{RoundArgs, RoundedSegment};
use super::routine::{BlockArgs, STAGING_BYTES, SUMS_STRIDE};
use super::{BlockTable, BlockVariant, portable};
use crate::Error;
use crate::dispatch::{Numbers, Samples, are_same};
use crate::number::ElementType;

/// A routine starts at the second of these, and so crosses from one block of two into the next.
const SEGMENTS: usize = 3;
/// A whole round of the four rows that a routine may take together, and two left over.
const ROWS: usize = 6;
/// For the routines that take several.
const PANELS: usize = 2;

/// How the codes of both operands are drawn.
#[derive(Clone, Copy, Debug)]
enum Codes {
    Random,
    /// Every activation is this, and each column has one code throughout. A sum that can overflow does.
    Uniform(f32),
}

impl<G, B> BlockTable<G, B> {
    /// Runs every variant that this CPU can on sample weights, and compares it bit for bit with the
    /// function. A NaN matches any NaN.
    pub fn verify(&self) -> Result<(), Error> {
        let cases = [
            (Codes::Random, Numbers::Signed),
            (Codes::Random, Numbers::Special),
            (Codes::Uniform(0.5), Numbers::Signed),
            (Codes::Uniform(-3.0), Numbers::Signed),
        ];
        self.dispatch.verify(|variant| {
            cases.into_iter().try_for_each(|(codes, numbers)| {
                compare(self.form, variant, codes, &mut Samples::new(1, numbers)).map_err(|fault| {
                    format!("{fault}, with {codes:?} codes and {numbers:?} floats")
                })
            })
        })
    }
}

#[inline]
fn compare(
    form: &'static Form,
    variant: &BlockVariant,
    codes: Codes,
    samples: &mut Samples,
) -> Result<(), String> {
    compare_rounding(variant, samples)?;
    let panel = Panel::new(form, variant.columns, 2);
    let weights = [(); PANELS].map(|()| weights(panel, codes, samples)).concat();
    let rounded: Vec<_> = (0..SEGMENTS * ROWS).map(|_| activations(codes, samples)).collect();
    let floats = samples.take::<f32>(SEGMENTS * SEGMENT);
    let (rounded, floats) = (rounded.as_ptr().cast(), floats.as_ptr().cast());

    // A further column and a further row must stay as they are.
    let columns = panel.columns + 1;
    let (found, expected) = (variant.routines, portable::routines::<true>());
    let (apart, decoded_rows) = (SUMS_STRIDE / size_of::<f32>(), (SEGMENTS - 1) * SEGMENT);
    let routines = [
        ("rows", [found.rows, expected.rows], rounded, [3, 1], apart),
        ("rows", [found.rows, expected.rows], rounded, [ROWS - 1, 1], apart),
        ("rows", [found.rows, expected.rows], rounded, [ROWS, 1], apart),
        ("one_row", [found.one_row, expected.one_row], rounded, [1, PANELS], apart),
        ("two_rows", [found.two_rows, expected.two_rows], rounded, [2, PANELS], apart),
        ("f32_row", [found.f32_row, expected.f32_row], floats, [1, 1], apart),
        ("decode", [found.decode, expected.decode], floats, [decoded_rows, 1], columns),
    ];
    for (name, routines, x, [rows, panels], stride) in routines {
        let mut before = vec![0.0; (panels * rows + 1) * stride];
        before
            .chunks_mut(stride)
            .for_each(|row| row[..columns].copy_from_slice(&samples.take(columns)));
        let [found, expected] = routines.map(|routine| {
            let (mut sums, mut staging) = (before.clone(), vec![0; STAGING_BYTES]);
            let args = BlockArgs {
                x,
                rows,
                sums: sums.as_mut_ptr(),
                decoded_stride: (stride * size_of::<f32>()) as isize,
                staging: staging.as_mut_ptr(),
                panels,
                panel_stride: weights.len() / PANELS,
                ..BlockArgs::new(panel, weights.as_ptr(), 1, SEGMENTS - 1)
            };
            // SAFETY: the variant can run, and each operand has at least these segments and rows.
            unsafe { args.call(routine) };
            sums
        });
        let differs =
            |&at: &usize| !are_same::<f32>(found[at], expected[at], form.zero_sign_is_free);
        if let Some(at) = (0..found.len()).find(differs) {
            let (row, column, [found, expected]) =
                (at / stride, at % stride, [found[at], expected[at]]);
            return Err(format!(
                "`{name}` gives {found:?} and not {expected:?} at ({row}, {column})"
            ));
        }
    }
    Ok(())
}

#[inline]
fn weights(panel: Panel, codes: Codes, samples: &mut Samples) -> Vec<u8> {
    let (form, mut bytes) = (panel.form, vec![0; panel.bytes(SEGMENTS)]);
    let fields = |types: &[ElementType], samples: &mut Samples| -> FieldWords {
        array::from_fn(|at| types.get(at).map_or(0, |&ty| samples.word(ty)))
    };
    for column in 0..panel.columns {
        let [groups, blocks] = [
            (form.group_fields, SEGMENTS * form.groups()),
            (form.block_fields, SEGMENTS.div_ceil(2)),
        ]
        .map(|(types, count)| Vec::from_iter((0..count).map(|_| fields(types, samples))));
        let code = |step: usize| match codes {
            Codes::Random => samples.word(ElementType::U8) as u8,
            // The greatest codes, or for a table all of them. Bits that do not fit are dropped.
            Codes::Uniform(_) => !(column + step / SEGMENT % 2 * panel.columns) as u8,
        };
        let codes: Vec<u8> = (0..SEGMENTS * SEGMENT).map(code).collect();
        panel.write_column(&mut bytes, column, &codes, [&groups, &blocks]);
    }
    bytes
}

#[inline]
fn activations(codes: Codes, samples: &mut Samples) -> RoundedSegment {
    let mut x = [0.0; SEGMENT];
    match codes {
        Codes::Random => x.copy_from_slice(&samples.take(SEGMENT)),
        Codes::Uniform(value) => x.fill(value),
    }
    // Most segments of special numbers would have a NaN, which would hide every other fault.
    RoundedSegment::new(&x.map(|value| if value.abs() < 1e9 { value } else { 1.0 }))
}

#[inline]
fn compare_rounding(variant: &BlockVariant, samples: &mut Samples) -> Result<(), String> {
    let floats = samples.take::<f32>(ROWS * SEGMENT);
    let (floats, unwritten) = (floats.as_chunks().0, RoundedSegment::new(&[1.0; SEGMENT]));
    let mut found = [[unwritten; 2]; ROWS];
    let (to, stride) = (found.as_mut_ptr().cast(), size_of_val(&found[0]));
    // SAFETY: the variant can run, and both lists have so many items.
    unsafe {
        RoundArgs { from: floats.as_ptr(), segments: ROWS, to, stride }.call(variant.routines.round)
    };
    for ([found, next], floats) in found.into_iter().zip(floats) {
        let expected = RoundedSegment::new(floats);
        let is_right = found == expected || (found.scale.is_nan() && expected.scale.is_nan());
        if !is_right || next != unwritten {
            return Err(format!("`round` gives {found:?} and not {expected:?}"));
        }
    }
    Ok(())
}
