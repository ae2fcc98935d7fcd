//! The stock epilogues, for a product whose rows are samples and whose columns are channels.
//!
//! Each is an ordinary [`#[epilogue]`](macro@crate::epilogue) function: copy one to vary it.

use crate::{activations, bf16, epilogue, f16, helper};

/// Adds each column's bias.
#[epilogue(cuda, inline)]
pub fn bias(x: f32, #[per_col] bias: f32) -> f32 {
    x + bias
}

/// Adds each column's bias, then replaces what is negative or NaN with zero.
#[epilogue(cuda, inline)]
pub fn bias_relu(x: f32, #[per_col] bias: f32) -> f32 {
    activations::relu(x + bias)
}

/// GELU: `x` times the normal distribution's probability of a value below `x`.
#[epilogue(cuda, inline)]
pub fn gelu(x: f32) -> f32 {
    activations::gelu(x)
}

/// Adds each column's bias, then applies [`gelu()`].
#[epilogue(cuda, inline)]
pub fn bias_gelu(x: f32, #[per_col] bias: f32) -> f32 {
    activations::gelu(x + bias)
}

/// The approximation of GELU by `tanh`, with which GPT-2 and others were trained.
#[epilogue(cuda, inline)]
pub fn gelu_tanh(x: f32) -> f32 {
    activations::gelu_tanh(x)
}

/// Adds each column's bias, then applies [`gelu_tanh()`].
#[epilogue(cuda, inline)]
pub fn bias_gelu_tanh(x: f32, #[per_col] bias: f32) -> f32 {
    activations::gelu_tanh(x + bias)
}

/// Adds each column's bias, and rounds to `f16`.
#[epilogue(cuda, inline)]
pub fn bias_to_f16(x: f32, #[per_col] bias: f32) -> f16 {
    f16::from_f32(x + bias)
}

/// Adds each column's bias, and rounds to `bf16`.
#[epilogue(cuda, inline)]
pub fn bias_to_bf16(x: f32, #[per_col] bias: f32) -> bf16 {
    bf16::from_f32(x + bias)
}

/// Turns an integer sum into a real value. `scale` is the product of the operands' scales.
#[epilogue(cuda, inline)]
pub fn dequantize(x: i32, scale: f32, #[per_col] bias: f32) -> f32 {
    (x as f32).mul_add(scale, bias)
}

/// [`dequantize()`] with a scale for each column.
#[epilogue(cuda, inline)]
pub fn dequantize_per_channel(x: i32, #[per_col] scale: f32, #[per_col] bias: f32) -> f32 {
    (x as f32).mul_add(scale, bias)
}

/// Turns an integer sum into the next layer's `u8`: rounds ties to even, then saturates.
///
/// `scale` is the product of the operands' scales over the output's, and `bias` is in the units
/// of the sum. With a zero point of 0, the saturation is a ReLU.
#[epilogue(cuda, inline)]
pub fn requantize(x: i32, scale: f32, #[per_col] bias: i32, zero_point: u8) -> u8 {
    rescaled(x, scale, bias, f32::from(zero_point)) as u8
}

/// [`requantize()`] with a scale for each column.
#[epilogue(cuda, inline)]
pub fn requantize_per_channel(
    x: i32,
    #[per_col] scale: f32,
    #[per_col] bias: i32,
    zero_point: u8,
) -> u8 {
    rescaled(x, scale, bias, f32::from(zero_point)) as u8
}

/// [`requantize()`] to `i8`.
#[epilogue(cuda, inline)]
pub fn requantize_i8(x: i32, scale: f32, #[per_col] bias: i32, zero_point: i8) -> i8 {
    rescaled(x, scale, bias, f32::from(zero_point)) as i8
}

/// [`requantize_i8()`] with a scale for each column.
#[epilogue(cuda, inline)]
pub fn requantize_i8_per_channel(
    x: i32,
    #[per_col] scale: f32,
    #[per_col] bias: i32,
    zero_point: i8,
) -> i8 {
    rescaled(x, scale, bias, f32::from(zero_point)) as i8
}

#[helper]
fn rescaled(x: i32, scale: f32, bias: i32, zero_point: f32) -> f32 {
    (x.wrapping_add(bias) as f32 * scale).round_ties_even() + zero_point
}
