//! Rounds `f32` weights to the formats that need no search, by the rules of ggml's reference code.

use kernel_runtime::private::{BlockMatrix, check};

use super::groups::element;
use super::{Format, QuantizedMatrix, stock};
use crate::{BlockTable, Error, MatRef, f16};

type Block = [f32; 32];

impl QuantizedMatrix {
    /// Rounds the k×n matrix `b` to `Q4_0`, `Q4_1`, `Q5_0`, `Q5_1` or `Q8_0`, in blocks down its columns.
    ///
    /// # Errors
    ///
    /// Another format; k is no multiple of 32; or a weight is not finite, or so large that its block's
    /// scale would not be.
    #[inline]
    pub fn quantize(format: Format, b: MatRef<f32>) -> Result<Self, Error> {
        match format {
            Format::Q4_0 => each_block(format, b, stock::q4_0::TABLE, |x, to| signed(16, x, to)),
            Format::Q5_0 => each_block(format, b, stock::q5_0::TABLE, |x, to| signed(32, x, to)),
            Format::Q4_1 => {
                each_block(format, b, stock::q4_1::TABLE, |x, to| with_offset(16, x, to))
            }
            Format::Q5_1 => {
                each_block(format, b, stock::q5_1::TABLE, |x, to| with_offset(32, x, to))
            }
            Format::Q8_0 => each_block(format, b, stock::q8_0::TABLE, symmetric),
            _ => Err(kernel_runtime::private::bad_value(
                "the format for `quantize`",
                format,
                "Q4_0, Q4_1, Q5_0, Q5_1 or Q8_0; load other formats with `from_gguf`",
            )),
        }
    }
}

/// `round` gives a block's fields, unless they overflow.
fn each_block<G: Copy + Default>(
    format: Format,
    b: MatRef<f32>,
    table: &'static BlockTable<G, ()>,
    round: fn(&Block, &mut [u8]) -> Option<G>,
) -> Result<QuantizedMatrix, Error> {
    let (len, shape) = (format.block_len(), (b.rows(), b.cols()));
    check::whole_blocks(format.name(), len, shape.0)?;
    let matrix = BlockMatrix::new(table, len, shape, |col, block, codes, groups| {
        let x: Block = std::array::from_fn(|at| element(b, block * len + at, col));
        let fields = x.iter().all(|value| value.is_finite()).then(|| round(&x, codes)).flatten();
        groups[0] = fields.ok_or_else(|| {
            let worst = (0..len).max_by_key(|&at| x[at].abs().to_bits()).unwrap_or(0);
            check::unrepresentable(format.name(), x[worst], (block * len + worst, col))
        })?;
        Ok(())
    });
    Ok(QuantizedMatrix::new(matrix?).of_format(format))
}

fn finite_half(value: f32) -> Option<f16> {
    Some(f16::from_f32(value)).filter(|half| half.is_finite())
}

/// Zero for a scale that is zero, or nearly: as an `f16` it is zero, whatever the codes are.
fn reciprocal(scale: f32) -> f32 {
    if scale.is_normal() { 1.0 / scale } else { 0.0 }
}

/// The first weight of the greatest magnitude takes the lowest of the `levels`, whatever its sign.
fn signed(levels: u8, x: &Block, codes: &mut [u8]) -> Option<f16> {
    let extreme = x.iter().fold(0.0f32, |most, &it| if it.abs() > most.abs() { it } else { most });
    let zero = f32::from(levels / 2);
    let steps = reciprocal(extreme / -zero);
    for (code, value) in codes.iter_mut().zip(x) {
        *code = ((value * steps + (zero + 0.5)) as u8).min(levels - 1);
    }
    finite_half(extreme / -zero)
}

/// The `levels` go from the least weight to the greatest.
fn with_offset(levels: u8, x: &Block, codes: &mut [u8]) -> Option<(f16, f16)> {
    let [least, greatest] =
        [f32::min, f32::max].map(|extreme| x.iter().copied().fold(x[0], extreme));
    let scale = (greatest - least) / f32::from(levels - 1);
    let steps = reciprocal(scale);
    for (code, value) in codes.iter_mut().zip(x) {
        *code = (((value - least) * steps + 0.5) as u8).min(levels - 1);
    }
    finite_half(scale).zip(finite_half(least))
}

/// The greatest magnitude is 127.
fn symmetric(x: &Block, codes: &mut [u8]) -> Option<f16> {
    let scale = x.iter().fold(0.0f32, |most, it| most.max(it.abs())) / 127.0;
    let steps = reciprocal(scale);
    codes
        .iter_mut()
        .zip(x)
        .for_each(|(code, value)| *code = ((value * steps).round() + 128.0) as u8);
    finite_half(scale)
}
