//! Compares each variant of a lookup kernel with the function as written.

use std::slice;

use super::table::{AnyTable, LookupTable};
use crate::dispatch::{Numbers, Samples, are_same};
use crate::{Error, Number, Rows};

const ROWS: usize = 3;
const INDICES: [i32; 7] = [2, 0, 2, 1, 0, 1, 1];
/// The second bag is empty.
const OFFSETS: [i32; 5] = [0, 4, 4, 5, 7];
/// Bags that are summed in pairs: the longer first and second, one empty, and one left over.
const LONG_OFFSETS: [i32; 6] = [0, 25, 42, 42, 70, 85];
/// Wider rows have enough sums for one bag at a time.
const WIDEST_PAIRED: usize = 48;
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
                let long = (width <= WIDEST_PAIRED).then_some((&LONG_OFFSETS[..], 0));
                let bags =
                    [(&OFFSETS[..], width % 3), (&SINGLES, width % 3)].into_iter().chain(long);
                let mut cases = bags.flat_map(|bags| [(None, bags), (Some(&weights[..]), bags)]);
                cases.try_for_each(|(weights, bags)| compare(table, width, weights, bags))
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

/// The indices and the weights repeat for as long as the bags last.
#[inline]
fn compare(
    table: AnyTable,
    width: usize,
    weights: Option<&[f32]>,
    (offsets, distance): (&[i32], usize),
) -> Result<(), String> {
    const UNTOUCHED: f32 = 7.0;
    let (form, stride) = (table.form, width + 1);
    let count = offsets[offsets.len() - 1] as usize;
    let indices = Vec::from_iter(INDICES.into_iter().cycle().take(count));
    let weights = weights.map(|it| Vec::from_iter(it.iter().copied().cycle().take(count)));
    let weights = weights.as_deref();
    let rows =
        Rows::new(&indices, width).bags(offsets).batch_stride(stride).prefetch(distance).threads(1);
    let mut found = vec![UNTOUCHED; (offsets.len() - 1) * stride];
    weights
        .map_or(rows, |weights| rows.weights(weights))
        .lookup_in(table, &mut found)
        .map_err(|error| error.to_string())?;
    for (at, found) in found.into_iter().enumerate() {
        let (bag, column) = (at / stride, at % stride);
        let step = |sum, position: i32| {
            let row =
                table.bytes[indices[position as usize] as usize * form.row_bytes(width)..].as_ptr();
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
