//! Layer norm and RMS norm, alone and after a residual connection.

use crate::{Row, helper, row_kernel};

/// Sets `y` to `(x - mean) / sqrt(variance + eps) * gain + bias`, with the mean and variance of each row.
///
/// It keeps its accuracy when the mean is far larger than the spread.
#[row_kernel]
pub fn layer_norm(y: &mut Row, x: Row, #[per_col] gain: Row, #[per_col] bias: Row, eps: f32) {
    *y = standardized(x, eps).mul_add(gain, bias);
}

/// Sets `y` to `x / sqrt(mean(x²) + eps) * gain`, with the mean of each row.
#[row_kernel]
pub fn rms_norm(y: &mut Row, x: Row, #[per_col] gain: Row, eps: f32) {
    *y = over_rms(x, eps) * gain;
}

/// Adds `x` to `residual`, and sets `y` to the [`layer_norm()`] of that sum.
#[row_kernel]
pub fn add_layer_norm(
    y: &mut Row,
    residual: &mut Row,
    x: Row,
    #[per_col] gain: Row,
    #[per_col] bias: Row,
    eps: f32,
) {
    *residual += x;
    *y = standardized(*residual, eps).mul_add(gain, bias);
}

/// Adds `x` to `residual`, and sets `y` to the [`rms_norm()`] of that sum.
#[row_kernel]
pub fn add_rms_norm(y: &mut Row, residual: &mut Row, x: Row, #[per_col] gain: Row, eps: f32) {
    *residual += x;
    *y = over_rms(*residual, eps) * gain;
}

/// The first mean is rounded at the size of the elements, which may be far above their spread. The mean of
/// what it leaves is its error, and corrects both it and the variance.
#[helper]
fn standardized(x: Row, eps: f32) -> Row {
    let centered = x - x.mean();
    let error = centered.mean();
    let variance = ((centered * centered).mean() - error * error).max(0.0);
    let scale = (variance + eps).sqrt().recip();
    centered.mul_add(scale, -error * scale)
}

#[helper]
fn over_rms(x: Row, eps: f32) -> Row {
    x * ((x * x).mean() + eps).sqrt().recip()
}
