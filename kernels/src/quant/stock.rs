//! The kernels behind [`QuantizedMatrix`](super::QuantizedMatrix), written as any user's are.
//!
//! Each rounds as its format's own decoder does, so a weight comes out with the same bits. They are
//! assembled only in the programs that use them.

use crate::{block_kernel, f16, helper};

/// For a weight of `scale * integer`.
#[helper]
fn scaled(acc: f32, dot: f32, x_scale: f32, scale: f32) -> f32 {
    (scale * dot).mul_add(x_scale, acc)
}

/// For a weight of `scale * integer + offset`.
#[helper]
fn affine(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, offset: f32) -> f32 {
    offset.mul_add(x_sum, scale * dot).mul_add(x_scale, acc)
}

/// For a weight of `scale * (integer - zero)`.
#[helper]
fn centred(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, zero: u8) -> f32 {
    scaled(acc, (-f32::from(zero)).mul_add(x_sum, dot), x_scale, scale)
}

#[helper]
fn in_units(count: u8, unit: f16) -> f32 {
    unit.to_f32() * f32::from(count)
}

/// GGUF's Q4_0.
#[block_kernel(bits = 4, zero = 8, inline)]
pub fn q4_0(acc: f32, dot: f32, x_scale: f32, _: f32, scale: f16) -> f32 {
    scaled(acc, dot, x_scale, scale.to_f32())
}

/// GGUF's Q5_0.
#[block_kernel(bits = 5, zero = 16, inline)]
pub fn q5_0(acc: f32, dot: f32, x_scale: f32, _: f32, scale: f16) -> f32 {
    scaled(acc, dot, x_scale, scale.to_f32())
}

/// GGUF's Q8_0.
#[block_kernel(bits = 8, zero = 128, inline)]
pub fn q8_0(acc: f32, dot: f32, x_scale: f32, _: f32, scale: f16) -> f32 {
    scaled(acc, dot, x_scale, scale.to_f32())
}

/// GGUF's Q4_1.
#[block_kernel(bits = 4, inline)]
pub fn q4_1(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f16, offset: f16) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale.to_f32(), offset.to_f32())
}

/// GGUF's Q5_1.
#[block_kernel(bits = 5, inline)]
pub fn q5_1(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f16, offset: f16) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale.to_f32(), offset.to_f32())
}

/// GGUF's Q4_K. Its `offset_unit` is the file's, negated.
#[allow(clippy::too_many_arguments, reason = "the format has four fields")]
#[block_kernel(bits = 4, inline)]
pub fn q4_k(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    scale: u8,
    offset: u8,
    #[per_block] scale_unit: f16,
    #[per_block] offset_unit: f16,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, in_units(scale, scale_unit), in_units(offset, offset_unit))
}

/// GGUF's Q5_K, with the fields of [`q4_k`](fn@q4_k).
#[allow(clippy::too_many_arguments, reason = "the format has four fields")]
#[block_kernel(bits = 5, inline)]
pub fn q5_k(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    scale: u8,
    offset: u8,
    #[per_block] scale_unit: f16,
    #[per_block] offset_unit: f16,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, in_units(scale, scale_unit), in_units(offset, offset_unit))
}

/// GGUF's Q6_K.
#[block_kernel(bits = 6, zero = 32, group = 16, inline)]
pub fn q6_k(acc: f32, dot: f32, x_scale: f32, _: f32, scale: i8, #[per_block] unit: f16) -> f32 {
    scaled(acc, dot, x_scale, unit.to_f32() * f32::from(scale))
}

/// GGUF's IQ4_NL.
#[block_kernel(
    bits = 4,
    values = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113],
    inline
)]
pub fn iq4_nl(acc: f32, dot: f32, x_scale: f32, _: f32, scale: f16) -> f32 {
    scaled(acc, dot, x_scale, scale.to_f32())
}

/// GGUF's MXFP4. The values are twice those of E2M1, so the scale is 2^(`exponent` - 128).
#[block_kernel(bits = 4, values = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], inline)]
pub fn mxfp4(acc: f32, dot: f32, x_scale: f32, _: f32, exponent: u8) -> f32 {
    let exponent = i32::from(exponent);
    // The two least scales are subnormal, and there the first term is the greater.
    let bits = ((exponent + 1) << 21).max((exponent - 1) << 23);
    scaled(acc, dot, x_scale, f32::from_bits(bits as u32))
}

// The forms below are hidden, since the one that a matrix gets may change.

/// ONNX's MatMulNBits of 4 bits, in blocks of 32 or more.
#[doc(hidden)]
#[block_kernel(bits = 4, inline)]
pub fn nbits4(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] zero: u8,
) -> f32 {
    centred(acc, dot, x_scale, x_sum, scale, zero)
}

/// ONNX's MatMulNBits of 8 bits, in blocks of 32 or more.
#[doc(hidden)]
#[block_kernel(bits = 8, inline)]
pub fn nbits8(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] zero: u8,
) -> f32 {
    centred(acc, dot, x_scale, x_sum, scale, zero)
}

/// ONNX's MatMulNBits of 4 bits, in blocks of 16.
#[doc(hidden)]
#[block_kernel(bits = 4, group = 16, inline)]
pub fn nbits4_by_16(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, zero: u8) -> f32 {
    centred(acc, dot, x_scale, x_sum, scale, zero)
}

/// ONNX's MatMulNBits of 8 bits, in blocks of 16.
#[doc(hidden)]
#[block_kernel(bits = 8, group = 16, inline)]
pub fn nbits8_by_16(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, zero: u8) -> f32 {
    centred(acc, dot, x_scale, x_sum, scale, zero)
}

/// Groups of 2 bits, of a multiple of 32 codes.
#[doc(hidden)]
#[block_kernel(bits = 2, inline)]
pub fn groups2(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] offset: f32,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of 3 bits, of a multiple of 32 codes.
#[doc(hidden)]
#[block_kernel(bits = 3, inline)]
pub fn groups3(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] offset: f32,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of 4 bits, of a multiple of 32 codes.
#[doc(hidden)]
#[block_kernel(bits = 4, inline)]
pub fn groups4(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] offset: f32,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of 5 or 6 bits, of a multiple of 32 codes.
#[doc(hidden)]
#[block_kernel(bits = 6, inline)]
pub fn groups6(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] offset: f32,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of 7 or 8 bits, of a multiple of 32 codes.
#[doc(hidden)]
#[block_kernel(bits = 8, inline)]
pub fn groups8(
    acc: f32,
    dot: f32,
    x_scale: f32,
    x_sum: f32,
    #[per_block] scale: f32,
    #[per_block] offset: f32,
) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of up to 4 bits, of any other length.
#[doc(hidden)]
#[block_kernel(bits = 4, group = 16, inline)]
pub fn groups4_by_16(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, offset: f32) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}

/// Groups of 5 to 8 bits, of any other length.
#[doc(hidden)]
#[block_kernel(bits = 8, group = 16, inline)]
pub fn groups8_by_16(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f32, offset: f32) -> f32 {
    affine(acc, dot, x_scale, x_sum, scale, offset)
}
