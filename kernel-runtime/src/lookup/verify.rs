//! Compares each variant of a lookup kernel with the function as written.

use std::slice;

use super::table::{AnyTable, LookupTable};
use crate::dispatch::{Numbers, Samples, are_same};
use crate::{Error, Number, Rows};

const ROWS: usize = 3;
const INDICES: [i32; 7] = [2, 0, 2, 1, 0, 1, 1];
/// The second bag is empty.
const OFFSETS: [i32; 5] = [0, 4, 4, 5, 7];
const SINGLES: [i32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
/// With vectors of 4, 8 or 16 lanes these reach every routine, most with a last vector or group that overlaps.
const WIDTHS: [usize; 21] =
    [1, 3, 4, 6, 8, 10, 14, 16, 18, 22, 30, 38, 46, 50, 62, 78, 95, 126, 190, 254, 518];

impl<T: Number> LookupTable<T> {
    /// Runs every variant that this CPU can on sample tables, and compares it bit for bit with the function. A NaN
    /// matches any NaN.
    ///
    /// # Errors
    ///
    /// The first difference.
    pub fn verify(&self) -> Result<(), Error> {
        self.dispatch.verify(|variant| {
            WIDTHS.into_iter().enumerate().try_for_each(|(case, width)| {
                let samples =
                    &mut Samples::new(width, [Numbers::Signed, Numbers::Special][case % 2]);
                let (table, weights) = (self.sample(width, samples), samples.take(INDICES.len()));
                let table = self.reading_with(variant, &table);
                let cases =
                    [None, Some(&weights[..])].map(|it| [(it, &OFFSETS[..]), (it, &SINGLES)]);
                cases.as_flattened().iter().try_for_each(|&case| compare(table, width, case))
            })
        })
    }

    fn sample(&self, width: usize, samples: &mut Samples) -> Vec<T> {
        let row_bytes = self.form.row_bytes(width);
        let mut table = samples.take::<T>(ROWS * row_bytes / size_of::<T>());
        // SAFETY: a number has no padding, and any bits are one.
        let bytes: &mut [u8] =
            unsafe { slice::from_raw_parts_mut(table.as_mut_ptr().cast(), ROWS * row_bytes) };
        for row in bytes.chunks_mut(row_bytes) {
            let fields = self
                .form
                .fields
                .iter()
                .flat_map(|&ty| samples.word(ty).to_ne_bytes().into_iter().take(ty.bytes()));
            row[self.form.bytes(width)..]
                .iter_mut()
                .zip(fields)
                .for_each(|(byte, field)| *byte = field);
        }
        table
    }
}

#[inline]
fn compare(
    table: AnyTable,
    width: usize,
    (weights, offsets): (Option<&[f32]>, &[i32]),
) -> Result<(), String> {
    const UNTOUCHED: f32 = 7.0;
    let (form, stride) = (table.form, width + 1);
    let rows = Rows::new(&INDICES, width)
        .bags(offsets)
        .batch_stride(stride)
        .prefetch(width % 3)
        .threads(1);
    let mut found = vec![UNTOUCHED; (offsets.len() - 1) * stride];
    weights
        .map_or(rows, |weights| rows.weights(weights))
        .lookup_in(table, &mut found)
        .map_err(|error| error.to_string())?;
    for (at, found) in found.into_iter().enumerate() {
        let (bag, column) = (at / stride, at % stride);
        let step = |sum, position: i32| {
            let row =
                table.bytes[INDICES[position as usize] as usize * form.row_bytes(width)..].as_ptr();
            let weight = weights.map_or(1.0, |weights| weights[position as usize]);
            // SAFETY: the table has this whole row, and the row has the column.
            unsafe { (form.as_written)(sum, [row, row.add(form.bytes(width))], column, weight) }
        };
        let expected = if column < width {
            (offsets[bag]..offsets[bag + 1]).fold(0.0, step)
        } else {
            UNTOUCHED
        };
        if !are_same(found, expected, form.zero_sign_is_free) {
            return Err(format!(
                "at width {width}, with weights {weights:?}, ({bag}, {column}) is {found:?} and not {expected:?}"
            ));
        }
    }
    Ok(())
}
