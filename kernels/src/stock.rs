//! The kernels behind [`Gemm`](crate::Gemm) and [`Adagrad`](crate::Adagrad), written as any user's are.

pub use crate::adagrad::rules::{adagrad, rowwise};
use crate::{bf16, f16, microkernel};

/// The product of `f32` matrices.
#[microkernel(fast_math, cuda)]
pub fn sgemm(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

/// The product of `f64` matrices.
#[microkernel(fast_math, cuda)]
pub fn dgemm(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

/// The product of `u8` and `i8` matrices, summed in `i32`. Sums wrap, and never saturate.
#[microkernel(isa = ["avx512", "avx2", "neon"], unroll = 2)]
pub fn u8_i8(acc: i32, a: u8, b: i8) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

// Fewer programs use the rest, so they are assembled only in those that do.

/// The product of `f16` matrices, summed in `f32`.
#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn f16_f16(acc: f32, a: f16, b: f16) -> f32 {
    a.to_f32().mul_add(b.to_f32(), acc)
}

/// The product of `bf16` matrices, summed in `f32`.
#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn bf16_bf16(acc: f32, a: bf16, b: bf16) -> f32 {
    a.to_f32().mul_add(b.to_f32(), acc)
}

/// The product of `i8` matrices, summed in `i32`. Sums wrap, and never saturate.
#[microkernel(isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn i8_i8(acc: i32, a: i8, b: i8) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

/// The product of `i16` matrices, summed in `i32`. Sums wrap, and never saturate.
#[microkernel(isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn i16_i16(acc: i32, a: i16, b: i16) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

/// The product of `f16` matrices, summed in `f16`: twice as fast where the CPU has such arithmetic,
/// and accurate to three digits at best. It is used only when it is given to `Gemm::kernel`.
#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn hgemm(acc: f16, a: f16, b: f16) -> f16 {
    acc + a * b
}

/// The product of `f32` and `i8` matrices, summed in `f32`: for weights of 8 bits, whose scales an epilogue
/// applies. It is used only when it is given to `Gemm::kernel`.
#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], inline)]
pub fn f32_i8(acc: f32, a: f32, b: i8) -> f32 {
    a.mul_add(f32::from(b), acc)
}

/// The product of `u8` matrices, summed in `i32`. Sums wrap, and never saturate. It is used only when it
/// is given to `Gemm::kernel`.
#[microkernel(isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub fn u8_u8(acc: i32, a: u8, b: u8) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

// These are reached only through `Gemm`. Each is one of those above with an operand of another type.

#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], inline)]
pub(crate) fn f32_f16(acc: f32, a: f32, b: f16) -> f32 {
    a.mul_add(b.to_f32(), acc)
}

#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], inline)]
pub(crate) fn f16_f32(acc: f32, a: f16, b: f32) -> f32 {
    a.to_f32().mul_add(b, acc)
}

#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], inline)]
pub(crate) fn f32_bf16(acc: f32, a: f32, b: bf16) -> f32 {
    a.mul_add(b.to_f32(), acc)
}

#[microkernel(fast_math, isa = ["avx512", "avx2", "neon"], inline)]
pub(crate) fn bf16_f32(acc: f32, a: bf16, b: f32) -> f32 {
    a.to_f32().mul_add(b, acc)
}

#[microkernel(isa = ["avx512", "avx2", "neon"], unroll = 2, inline)]
pub(crate) fn i8_u8(acc: i32, a: i8, b: u8) -> i32 {
    acc.wrapping_add(i32::from(a) * i32::from(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variant_agrees_with_its_function() {
        sgemm::TABLE.verify().unwrap();
        dgemm::TABLE.verify().unwrap();
        f16_f16::TABLE.verify().unwrap();
        bf16_bf16::TABLE.verify().unwrap();
        hgemm::TABLE.verify().unwrap();
        u8_i8::TABLE.verify().unwrap();
        i8_i8::TABLE.verify().unwrap();
        i16_i16::TABLE.verify().unwrap();
        f32_i8::TABLE.verify().unwrap();
        u8_u8::TABLE.verify().unwrap();
        f32_f16::TABLE.verify().unwrap();
        f16_f32::TABLE.verify().unwrap();
        f32_bf16::TABLE.verify().unwrap();
        bf16_f32::TABLE.verify().unwrap();
        i8_u8::TABLE.verify().unwrap();
    }
}
