//! Quantises a table to FBGEMM's fused rows: the codes of a row, and then its scale and its bias.

use half::f16;

use crate::Error;
use crate::pool::room_for;

#[doc(hidden)]
#[inline]
pub fn fuse_8bit(table: &[f32], width: usize) -> Result<Vec<u8>, Error> {
    each_row(
        "an 8-bit row",
        (table, width),
        width.saturating_add(8),
        |row, [least, most], bytes| {
            let range = Some(most - least).filter(|range| range.is_finite())?;
            let steps = 255.0 / (range + 1e-8);
            bytes.extend(row.iter().map(|x| ((x - least) * steps).round_ties_even() as u8));
            bytes.extend([range / 255.0, least].map(f32::to_ne_bytes).as_flattened());
            Some(())
        },
    )
}

#[doc(hidden)]
#[inline]
pub fn fuse_4bit(table: &[f32], width: usize) -> Result<Vec<u8>, Error> {
    each_row("a 4-bit row", (table, width), width.div_ceil(2) + 4, |row, [least, most], bytes| {
        let half = |number: f32| Some(f16::from_f32(number)).filter(|half| half.is_finite());
        let bias = half(least)?;
        let scale = Some(half((most - bias.to_f32()) / 15.0)?)
            .filter(|&it| it != f16::ZERO)
            .unwrap_or(f16::ONE);
        let (origin, steps) = (bias.to_f32(), scale.to_f32().recip());
        let code = |x: &f32| (((x - origin) * steps).round_ties_even() as u8).min(15);
        bytes.extend(row.chunks(2).map(|pair| code(&pair[0]) | pair.get(1).map_or(0, code) << 4));
        bytes.extend([scale, bias].map(f16::to_ne_bytes).as_flattened());
        Some(())
    })
}

/// `write` takes a row with its least and greatest elements, and gives `None` if they are too large.
#[inline]
fn each_row(
    format: &'static str,
    (table, width): (&[f32], usize),
    row_bytes: usize,
    write: impl Fn(&[f32], [f32; 2], &mut Vec<u8>) -> Option<()>,
) -> Result<Vec<u8>, Error> {
    if width == 0 {
        return Err(Error::Options { reason: "the width of a row must be at least 1" });
    } else if !table.len().is_multiple_of(width) {
        return Err(Error::PartialRow { what: "table", len: table.len(), width });
    }
    let mut bytes = room_for((table.len() / width).saturating_mul(row_bytes))?;
    for (at, row) in table.chunks(width).enumerate() {
        let widen =
            |[least, most]: [f32; 2], &x: &f32| [if x < least { x } else { least }, most.max(x)];
        let is_finite = row.iter().all(|x| x.is_finite());
        if !is_finite || write(row, row.iter().fold([row[0]; 2], widen), &mut bytes).is_none() {
            // Magnitudes are in the order of their bits, with NaNs last.
            let column = (0..width).max_by_key(|&column| row[column].abs().to_bits()).unwrap_or(0);
            return Err(Error::Unrepresentable {
                format,
                value: row[column].to_string(),
                position: (at, column),
            });
        }
    }
    Ok(bytes)
}
