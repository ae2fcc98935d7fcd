//! Rounds rows to 8 bits, each with a scale of its own.

use crate::{Row, helper, row_kernel};

/// A row of a smaller range is given this one, so that its scale has a finite reciprocal.
const LEAST_RANGE: f32 = 256.0 * f32::MIN_POSITIVE;

/// Rounds each row of `x` to `q * scale`, with its greatest magnitude at 127.
///
/// A row with a NaN or an infinity gets a scale of NaN.
#[row_kernel]
pub fn quantize_i8(#[stored(i8)] q: &mut Row, scale: &mut f32, x: Row) {
    let greatest = x.abs().reduce_max().max(LEAST_RANGE);
    *q = x * (127.0 / greatest);
    *scale = greatest / 127.0 + zero_if_finite(x);
}

/// Rounds each row of `x` to `(q - zero_point) * scale`, over a range that has zero in it. The zero points
/// are those that [`Gemm::zero_points`](crate::Gemm::zero_points) takes.
///
/// A row with a NaN or an infinity gets a scale of NaN.
#[row_kernel]
pub fn quantize_u8(
    #[stored(u8)] q: &mut Row,
    scale: &mut f32,
    #[stored(u8)] zero_point: &mut f32,
    x: Row,
) {
    let (least, greatest) = (x.reduce_min().min(0.0), x.reduce_max().max(0.0));
    // The whole range may overflow.
    let half_range = (0.5 * greatest - 0.5 * least).max(LEAST_RANGE);
    let steps = 127.5 / half_range;
    *zero_point = (-least * steps).round_ties_even();
    *q = x * steps + *zero_point;
    *scale = half_range / 127.5 + zero_if_finite(x);
}

#[helper]
fn zero_if_finite(x: Row) -> f32 {
    (x * 0.0).sum()
}
