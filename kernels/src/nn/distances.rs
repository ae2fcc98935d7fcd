//! The folds that searches rank by.

use crate::microkernel;

/// The square of the Euclidean distance.
#[microkernel(fast_math, inline)]
pub fn l2(acc: f32, a: f32, b: f32) -> f32 {
    (a - b).mul_add(a - b, acc)
}

/// The sum of the absolute differences.
#[microkernel(fast_math, inline)]
pub fn l1(acc: f32, a: f32, b: f32) -> f32 {
    acc + (a - b).abs()
}

/// The number of bits that differ, between codes that are packed into words of 64.
#[microkernel(inline)]
pub fn hamming(acc: u32, a: u64, b: u64) -> u32 {
    acc.wrapping_add((a ^ b).count_ones())
}
