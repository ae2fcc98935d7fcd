//! The usual activations, as [helpers](macro@crate::helper): for any kernel's body, or for plain Rust.
//!
//! ```
//! use kernels::activations::silu;
//!
//! #[kernels::epilogue]
//! fn swiglu(x: f32, #[per_element] up: f32) -> f32 {
//!     silu(x) * up
//! }
//!
//! assert_eq!(swiglu(1.0, 2.0), 1.4621172);
//! ```

use std::f32::consts::FRAC_1_SQRT_2;

use crate::helper;

/// `sqrt(2 / π)`, and that times 0.044715: the cubic inside the tanh form of GELU.
const GELU_LINEAR: f32 = 0.797_884_6;
const GELU_CUBIC: f32 = 0.035_677_407;

/// Replaces what is negative or NaN with zero.
#[helper]
#[inline]
pub fn relu(x: f32) -> f32 {
    x.max(0.0)
}

/// `x` times the normal distribution's probability of a value below `x`.
#[helper]
#[inline]
pub fn gelu(x: f32) -> f32 {
    // With no sign to keep, `erf` leaves registers for more vectors at once.
    let magnitude = (x * FRAC_1_SQRT_2).abs().erf();
    let half = 0.5 * x;
    magnitude.mul_add(half.abs(), half)
}

/// The approximation of [`gelu()`] by `tanh`, with which GPT-2 and others were trained.
#[helper]
#[inline]
pub fn gelu_tanh(x: f32) -> f32 {
    // `(1 + tanh(y)) / 2` is `1 / (1 + exp(-2y))`, which does not cancel below zero.
    let minus_2y = x * (x * x).mul_add(const { -2.0 * GELU_CUBIC }, const { -2.0 * GELU_LINEAR });
    x / (1.0 + minus_2y.exp())
}

/// The logistic function, `1 / (1 + exp(-x))`.
#[helper]
#[inline]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// `x` times [`sigmoid(x)`](sigmoid()), also called swish.
#[helper]
#[inline]
pub fn silu(x: f32) -> f32 {
    x / (1.0 + (-x).exp())
}
