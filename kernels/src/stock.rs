//! The kernels that [`Gemm`](crate::Gemm) uses unless it is given another, written as any user's are.

use crate::microkernel;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variant_agrees_with_its_function() {
        sgemm::TABLE.verify().unwrap();
        dgemm::TABLE.verify().unwrap();
    }
}
