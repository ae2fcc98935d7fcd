//! Block-quantised weights: their formats, their products, and what is refused.

#[path = "../support/counting.rs"]
mod counting;
#[path = "../support/mod.rs"]
mod support;

mod errors;
mod fuzz;
mod groups;
mod memory;
mod options;
mod products;
mod recorded;

use fastrand::Rng;
use kernels::quant::{Format, QuantizedMatrix};

use crate::support::matrix::{Layout, Matrix};

/// A tensor of `n` rows of `k`, each block of which is the recorded one with some codes changed.
fn tensor(format: Format, n: usize, k: usize, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = recorded::block(format).0.repeat(n * k / format.block_len());
    for block in bytes.chunks_mut(format.block_bytes()) {
        // No format has a scale that could be infinite here.
        let middle = 8..block.len() - 2;
        rng.fill(&mut block[middle]);
    }
    bytes
}

fn weights(format: Format, n: usize, k: usize, rng: &mut Rng) -> QuantizedMatrix {
    QuantizedMatrix::from_gguf(format, &tensor(format, n, k, rng), n, k).unwrap()
}

fn random(layout: Layout, rng: &mut Rng) -> Matrix<f32> {
    Matrix::new(layout, || 2.0 * rng.f32() - 1.0)
}

fn decoded(w: &QuantizedMatrix) -> Matrix<f32> {
    let mut all = Matrix::new(Layout::row_major(w.rows(), w.cols()), || f32::NAN);
    w.dequantize(all.view_mut()).unwrap();
    all
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}
