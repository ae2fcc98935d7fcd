//! The stock epilogues, for a product whose rows are samples and whose columns are channels.
//!
//! Each is an ordinary [`#[epilogue]`](macro@crate::epilogue) function: copy one to vary it.

use std::f32::consts::FRAC_1_SQRT_2;

use crate::{bf16, epilogue, f16};

/// `sqrt(2 / π)`, and that times 0.044715: the cubic inside the tanh form of GELU.
const GELU_LINEAR: f32 = 0.797_884_6;
const GELU_CUBIC: f32 = 0.035_677_407;

/// Adds each column's bias.
#[epilogue(cuda)]
pub fn bias(x: f32, #[per_col] bias: f32) -> f32 {
    x + bias
}

/// Adds each column's bias, then replaces what is negative or NaN with zero.
#[epilogue(cuda)]
pub fn bias_relu(x: f32, #[per_col] bias: f32) -> f32 {
    (x + bias).max(0.0)
}

/// GELU: `x` times the normal distribution's probability of a value below `x`.
#[epilogue(cuda)]
pub fn gelu(x: f32) -> f32 {
    // With no sign to keep, `erf` leaves registers for more vectors at once.
    let magnitude = (x * FRAC_1_SQRT_2).abs().erf();
    let half = 0.5 * x;
    magnitude.mul_add(half.abs(), half)
}

/// Adds each column's bias, then applies [`gelu()`].
#[epilogue(cuda)]
pub fn bias_gelu(x: f32, #[per_col] bias: f32) -> f32 {
    let x = x + bias;
    let magnitude = (x * FRAC_1_SQRT_2).abs().erf();
    let half = 0.5 * x;
    magnitude.mul_add(half.abs(), half)
}

/// The approximation of GELU by `tanh`, with which GPT-2 and others were trained.
#[epilogue(cuda)]
pub fn gelu_tanh(x: f32) -> f32 {
    // `(1 + tanh(y)) / 2` is `1 / (1 + exp(-2y))`, which does not cancel below zero.
    x / (1.0
        + (x * (x * x).mul_add(const { -2.0 * GELU_CUBIC }, const { -2.0 * GELU_LINEAR })).exp())
}

/// Adds each column's bias, then applies [`gelu_tanh()`].
#[epilogue(cuda)]
pub fn bias_gelu_tanh(x: f32, #[per_col] bias: f32) -> f32 {
    let x = x + bias;
    x / (1.0
        + (x * (x * x).mul_add(const { -2.0 * GELU_CUBIC }, const { -2.0 * GELU_LINEAR })).exp())
}

/// Adds each column's bias, and rounds to `f16`.
#[epilogue(cuda)]
pub fn bias_to_f16(x: f32, #[per_col] bias: f32) -> f16 {
    f16::from_f32(x + bias)
}

/// Adds each column's bias, and rounds to `bf16`.
#[epilogue(cuda)]
pub fn bias_to_bf16(x: f32, #[per_col] bias: f32) -> bf16 {
    bf16::from_f32(x + bias)
}

/// Turns an integer sum into a real value. `scale` is the product of the operands' scales.
#[epilogue(cuda)]
pub fn dequantize(x: i32, scale: f32, #[per_col] bias: f32) -> f32 {
    (x as f32).mul_add(scale, bias)
}

/// [`dequantize()`] with a scale for each column.
#[epilogue(cuda)]
pub fn dequantize_per_channel(x: i32, #[per_col] scale: f32, #[per_col] bias: f32) -> f32 {
    (x as f32).mul_add(scale, bias)
}

/// Turns an integer sum into the next layer's `u8`: rounds ties to even, then saturates.
///
/// `scale` is the product of the operands' scales over the output's, and `bias` is in the units
/// of the sum. With a zero point of 0, the saturation is a ReLU.
#[epilogue(cuda)]
pub fn requantize(x: i32, scale: f32, #[per_col] bias: i32, zero_point: u8) -> u8 {
    ((x.wrapping_add(bias) as f32 * scale).round_ties_even() + f32::from(zero_point)) as u8
}

/// [`requantize()`] with a scale for each column.
#[epilogue(cuda)]
pub fn requantize_per_channel(
    x: i32,
    #[per_col] scale: f32,
    #[per_col] bias: i32,
    zero_point: u8,
) -> u8 {
    ((x.wrapping_add(bias) as f32 * scale).round_ties_even() + f32::from(zero_point)) as u8
}

/// [`requantize()`] to `i8`.
#[epilogue(cuda)]
pub fn requantize_i8(x: i32, scale: f32, #[per_col] bias: i32, zero_point: i8) -> i8 {
    ((x.wrapping_add(bias) as f32 * scale).round_ties_even() + f32::from(zero_point)) as i8
}

/// [`requantize_i8()`] with a scale for each column.
#[epilogue(cuda)]
pub fn requantize_i8_per_channel(
    x: i32,
    #[per_col] scale: f32,
    #[per_col] bias: i32,
    zero_point: i8,
) -> i8 {
    ((x.wrapping_add(bias) as f32 * scale).round_ties_even() + f32::from(zero_point)) as i8
}
