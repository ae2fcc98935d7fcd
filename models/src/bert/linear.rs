//! A linear layer with what follows it, in `f32` or in bytes.
//!
//! In bytes, each output's weights are `least + step * code`, and each token's activations are `scale * integer`. The
//! codes have 7 bits, so that a CPU without VNNI can add two products in 16.

use anyhow::Result;
use kernels::activations::gelu;
use kernels::{
    Gemm, MatMut, MatRef, Packed, Row, epilogue, epilogues, helper, microkernel, row_kernel,
};

use super::Precision;
use crate::Matrix;

#[microkernel(unroll = 2)]
fn byte_product(acc: i32, x: i8, code: u8) -> i32 {
    acc.wrapping_add(i32::from(x) * i32::from(code & 0x7f))
}

#[row_kernel]
fn round_weights(#[stored(u8)] codes: &mut Row, least: &mut f32, step: &mut f32, weights: Row) {
    *least = weights.reduce_min();
    *step = ((weights.reduce_max() - *least) / 127.0).max(f32::MIN_POSITIVE);
    *codes = (weights - *least) / *step;
}

#[row_kernel]
fn round_tokens(#[stored(i8)] integers: &mut Row, scale: &mut f32, sum: &mut f32, x: Row) {
    *scale = (x.abs().reduce_max() / 127.0).max(f32::MIN_POSITIVE);
    *integers = (x * scale.recip()).map(|it| it.round_ties_even());
    *sum = integers.sum();
}

#[epilogue]
fn bias_and_residual(x: f32, #[per_col] bias: f32, #[output] residual: f32) -> f32 {
    x + bias + residual
}

#[helper]
fn restored(dot: i32, scale: f32, sum: f32, least: f32, step: f32, bias: f32) -> f32 {
    (dot as f32).mul_add(step, least * sum).mul_add(scale, bias)
}

#[epilogue]
fn restore(
    dot: i32,
    #[per_row] scale: f32,
    #[per_row] sum: f32,
    #[per_col] least: f32,
    #[per_col] step: f32,
    #[per_col] bias: f32,
) -> f32 {
    restored(dot, scale, sum, least, step, bias)
}

#[epilogue]
fn restore_and_gelu(
    dot: i32,
    #[per_row] scale: f32,
    #[per_row] sum: f32,
    #[per_col] least: f32,
    #[per_col] step: f32,
    #[per_col] bias: f32,
) -> f32 {
    gelu(restored(dot, scale, sum, least, step, bias))
}

#[epilogue]
fn restore_and_residual(
    dot: i32,
    #[per_row] scale: f32,
    #[per_row] sum: f32,
    #[per_col] least: f32,
    #[per_col] step: f32,
    #[per_col] bias: f32,
    #[output] residual: f32,
) -> f32 {
    restored(dot, scale, sum, least, step, bias) + residual
}

/// What follows the bias.
#[derive(Clone, Copy)]
pub enum Then {
    Nothing,
    Gelu,
    /// Adds what the output held.
    Residual,
}

pub struct Linear {
    weights: Weights,
    bias: Vec<f32>,
}

enum Weights {
    Floats(Packed<f32>),
    Bytes { codes: Packed<u8>, least: Vec<f32>, step: Vec<f32> },
}

impl Linear {
    /// `weights` has a row for each output.
    pub fn new(weights: MatRef<f32>, bias: Vec<f32>, precision: Precision) -> Result<Self> {
        if precision == Precision::Float {
            return Ok(Self { weights: Weights::Floats(Packed::rhs(weights.t())?), bias });
        }
        let (n, k) = (weights.rows(), weights.cols());
        let (mut codes, mut least, mut step) = (vec![0; n * k], vec![0.0; n], vec![0.0; n]);
        round_weights::with(MatMut::row_major(&mut codes, n, k)?, &mut least, &mut step, weights)
            .run()?;
        let codes = Packed::rhs_for(byte_product::TABLE, MatRef::col_major(&codes, k, n)?)?;
        Ok(Self { weights: Weights::Bytes { codes, least, step }, bias })
    }

    pub fn run(&self, x: &Matrix, then: Then, y: &mut Matrix) -> Result<()> {
        let (x, y, bias) = (x.view(), y.view_mut(), &self.bias);
        Ok(match &self.weights {
            Weights::Floats(weights) => {
                let product = Gemm::new(x, weights);
                match then {
                    Then::Nothing => product.epilogue(epilogues::bias::with(bias)).run(y),
                    Then::Gelu => product.epilogue(epilogues::bias_gelu::with(bias)).run(y),
                    Then::Residual => product.epilogue(bias_and_residual::with(bias)).run(y),
                }
            }
            Weights::Bytes { codes, least, step } => {
                let (m, k) = (x.rows(), x.cols());
                let (mut integers, mut scale, mut sum) =
                    (vec![0; m * k], vec![0.0; m], vec![0.0; m]);
                round_tokens::with(
                    MatMut::row_major(&mut integers, m, k)?,
                    &mut scale,
                    &mut sum,
                    x,
                )
                .run()?;
                let product = Gemm::new(MatRef::row_major(&integers, m, k)?, codes)
                    .kernel(byte_product::TABLE);
                match then {
                    Then::Nothing => {
                        product.epilogue(restore::with(&scale, &sum, least, step, bias)).run(y)
                    }
                    Then::Gelu => product
                        .epilogue(restore_and_gelu::with(&scale, &sum, least, step, bias))
                        .run(y),
                    Then::Residual => product
                        .epilogue(restore_and_residual::with(&scale, &sum, least, step, bias))
                        .run(y),
                }
            }
        }?)
    }
}
