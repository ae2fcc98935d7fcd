//! The kernels behind [`Embeddings`](crate::Embeddings), written as any user's are.

use crate::{bf16, f16, helper, lookup_kernel};

/// Rows of `f32`. It rounds as [`Rows::lookup`](crate::Rows::lookup) does.
#[lookup_kernel(inline)]
pub fn sum_f32(acc: f32, element: f32, weight: f32) -> f32 {
    acc + weight * element
}

/// Rows of `f16`.
#[lookup_kernel(inline)]
pub fn sum_f16(acc: f32, element: f16, weight: f32) -> f32 {
    acc + weight * element.to_f32()
}

/// Rows of `bf16`.
#[lookup_kernel(inline)]
pub fn sum_bf16(acc: f32, element: bf16, weight: f32) -> f32 {
    acc + weight * element.to_f32()
}

/// In FBGEMM's order, so that the sums have its bits.
#[helper]
fn fused(acc: f32, code: u8, weight: f32, scale: f32, bias: f32) -> f32 {
    (weight * scale).mul_add(f32::from(code), acc + weight * bias)
}

/// FBGEMM's fused rows of 8 bits.
#[lookup_kernel(inline)]
pub fn fused_8bit(acc: f32, code: u8, weight: f32, scale: f32, bias: f32) -> f32 {
    fused(acc, code, weight, scale, bias)
}

/// FBGEMM's fused rows of 4 bits.
#[lookup_kernel(bits = 4, inline)]
pub fn fused_4bit(acc: f32, code: u8, weight: f32, scale: f16, bias: f16) -> f32 {
    fused(acc, code, weight, scale.to_f32(), bias.to_f32())
}
