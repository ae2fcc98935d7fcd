//! The routines of a block kernel in plain Rust, for a panel of any width.
//!
//! They are the last variant of every table and, with the function as written, what `verify` compares with.

use std::slice;

use super::form::{FieldWords, SEGMENT};
use super::rounded::{RoundArgs, RoundedSegment};
use super::routine::{BlockArgs, Routines, SUMS_STRIDE};

const COLUMNS: usize = 8;

/// The width of its panels, and its routines.
#[doc(hidden)]
#[inline]
pub const fn portable_blocks() -> (usize, [unsafe fn(*mut ()); 6]) {
    let Routines { rows, one_row, two_rows, f32_row, decode, round } = routines::<false>();
    (COLUMNS, [rows, one_row, two_rows, f32_row, decode, round])
}

pub const fn routines<const AS_WRITTEN: bool>() -> Routines {
    Routines {
        rows: rounded::<AS_WRITTEN>,
        one_row: rounded::<AS_WRITTEN>,
        two_rows: rounded::<AS_WRITTEN>,
        f32_row: f32_row::<AS_WRITTEN>,
        decode: decode::<AS_WRITTEN>,
        round,
    }
}

/// One column of one segment.
struct Weights {
    segment: usize,
    column: usize,
    integers: [i16; SEGMENT],
    /// For each group: its own, and the block's.
    fields: [[FieldWords; 2]; 2],
    group: usize,
    join: fn([f32; 4], &[FieldWords; 2]) -> f32,
}

impl Weights {
    #[inline]
    fn value(&self, step: usize) -> f32 {
        (self.join)([-0.0, self.integers[step].into(), 1.0, 1.0], &self.fields[step / self.group])
    }

    #[inline]
    fn joined(&self, acc: f32, x: &RoundedSegment) -> f32 {
        let dot = |half: usize| {
            let (weights, codes) = (self.integers.as_chunks::<16>().0, x.codes.as_chunks::<16>().0);
            let products = weights[half].iter().zip(&codes[half]);
            products.map(|(&weight, &code)| i32::from(weight) * i32::from(code)).sum::<i32>()
        };
        let join = |acc, dot: i32, sum, group: usize| {
            (self.join)([acc, dot as f32, x.scale, sum], &self.fields[group])
        };
        match self.group {
            SEGMENT => join(acc, dot(0) + dot(1), x.sums[0], 0),
            _ => join(join(acc, dot(0), x.sums[1], 0), dot(1), x.sums[2], 1),
        }
    }
}

/// # Safety
///
/// The segments of `args` lie in a panel.
unsafe fn each_column<const AS_WRITTEN: bool>(
    args: &BlockArgs,
    visit: impl Fn(&BlockArgs, &Weights),
) {
    let (panel, form) = (args.panel, args.panel.form);
    let (mut next, mut block, mut left_in_block) = (args.segment, args.block, args.left_in_block);
    let join = if AS_WRITTEN { form.join_as_written } else { form.join };
    for segment in 0..args.segments {
        if left_in_block == 0 {
            (block, next) = (next, next.wrapping_add(panel.block_bytes));
            left_in_block = args.block_segments;
        }
        // SAFETY: these are a segment of the panel, and the fields of its block.
        let (of_block, bytes) = unsafe {
            (
                slice::from_raw_parts(block, panel.block_bytes),
                slice::from_raw_parts(next, panel.segment_bytes),
            )
        };
        for column in 0..panel.columns {
            let mut fields = [[panel.read_fields(of_block, column, None); 2]; 2];
            for (group, fields) in fields.iter_mut().take(form.groups()).enumerate() {
                fields[0] = panel.read_fields(bytes, column, Some(group));
            }
            let integers = panel.read_integers(bytes, column);
            visit(args, &Weights { segment, column, integers, fields, group: form.group, join });
        }
        (next, left_in_block) = (next.wrapping_add(panel.segment_bytes), left_in_block - 1);
    }
}

unsafe fn rounded<const AS_WRITTEN: bool>(args: *mut ()) {
    // SAFETY: by the contract, each row has sums for each panel, and a rounded segment for each of the weights'.
    unsafe {
        let mut args = *args.cast::<BlockArgs>();
        for _ in 0..args.panels {
            each_column::<AS_WRITTEN>(&args, |args, weights| {
                for row in 0..args.rows {
                    let x =
                        &*args.x.cast::<RoundedSegment>().add(weights.segment * args.rows + row);
                    let sum = args.sums.byte_add(row * SUMS_STRIDE).add(weights.column);
                    *sum = weights.joined(*sum, x);
                }
            });
            [args.segment, args.block] =
                [args.segment, args.block].map(|it| it.wrapping_add(args.panel_stride));
            args.sums = args.sums.wrapping_byte_add(args.rows * SUMS_STRIDE);
        }
    }
}

/// In the order of the compiled routine: a segment's even and odd steps apart, and then into the total.
unsafe fn f32_row<const AS_WRITTEN: bool>(args: *mut ()) {
    // SAFETY: by the contract there is a row of sums, and an activation for each step.
    unsafe {
        each_column::<AS_WRITTEN>(&*args.cast(), |args, weights| {
            let x = &*args.x.cast::<[f32; SEGMENT]>().add(weights.segment);
            let mut sums = [0, 1].map(|step| weights.value(step) * x[step]);
            for step in 2..SEGMENT {
                sums[step % 2] = weights.value(step).mul_add(x[step], sums[step % 2]);
            }
            *args.sums.add(weights.column) += sums[0] + sums[1];
        });
    }
}

unsafe fn decode<const AS_WRITTEN: bool>(args: *mut ()) {
    // SAFETY: by the contract, `sums` has a row for each step.
    unsafe {
        each_column::<AS_WRITTEN>(&*args.cast(), |args, weights| {
            for step in 0..SEGMENT {
                let offset = (SEGMENT * weights.segment + step) as isize * args.decoded_stride;
                args.sums.byte_offset(offset).add(weights.column).write(weights.value(step));
            }
        });
    }
}

#[inline]
unsafe fn round(args: *mut ()) {
    // SAFETY: it is given `RoundArgs`, both of whose runs have so many segments.
    unsafe {
        let RoundArgs { from, segments, to, stride } = *args.cast();
        (0..segments)
            .for_each(|at| to.byte_add(at * stride).write(RoundedSegment::new(&*from.add(at))));
    }
}
