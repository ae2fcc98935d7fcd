//! The peers for quantised weights: to race against, and to check decoding by.

mod ggml;
mod onnxruntime;

pub use self::ggml::Ggml;
pub use self::onnxruntime::{MatMulNBits, OnnxRuntime};
use crate::buffer::Buffer;

/// The activations and the output of a product, both row-major.
pub struct Operands {
    /// m, n and k.
    pub size: [usize; 3],
    /// m×k.
    pub x: Buffer<f32>,
    /// m×n.
    pub y: Buffer<f32>,
}

impl Operands {
    /// With activations from -1 to 1.
    pub fn new(size @ [m, n, k]: [usize; 3]) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        Self {
            size,
            x: Buffer::new(m * k, 0, || 2.0 * rng.f32() - 1.0),
            y: Buffer::new(m * n, 0, || 0.0),
        }
    }
}
