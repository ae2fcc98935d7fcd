//! ONNX Runtime's `MatMulNBits`, through `peers/onnxruntime_shim.cc`.

use std::ffi::{c_int, c_void};
use std::iter::repeat_with;

use anyhow::{Context, Result};
use kernels::quant::QuantizedMatrix;

use super::Operands;
use crate::peers::{Library, Prepared};

type New = unsafe extern "C" fn(
    u32,
    usize,
    *const u8,
    *const f32,
    *const u8,
    c_int,
    *mut f32,
    *mut f32,
    usize,
    usize,
    usize,
    c_int,
) -> *mut c_void;

/// The attributes and the constant inputs of a node.
pub struct MatMulNBits {
    bits: u32,
    block_size: usize,
    shape: [usize; 2],
    codes: Vec<u8>,
    scales: Vec<f32>,
    zero_points: Option<Vec<u8>>,
}

/// The loaded library.
pub struct OnnxRuntime {
    shim: Library,
    new: New,
}

impl MatMulNBits {
    /// Of `[n, k]` weights.
    pub fn random(
        bits: u32,
        block_size: usize,
        has_zero_points: bool,
        shape @ [n, k]: [usize; 2],
    ) -> Self {
        let (mut rng, blocks) = (fastrand::Rng::with_seed(2), k.div_ceil(block_size));
        let mut packed = |count: usize| -> Vec<u8> {
            repeat_with(|| rng.u8(..)).take(n * (count * bits as usize).div_ceil(8)).collect()
        };
        let (codes, zero_points) =
            (packed(blocks * block_size), has_zero_points.then(|| packed(blocks)));
        let scales = repeat_with(|| (rng.f32() - 0.5) / 8.0).take(n * blocks).collect();
        Self { bits, block_size, shape, codes, scales, zero_points }
    }

    /// The same weights, for `kernels`.
    pub fn load(&self) -> Result<QuantizedMatrix> {
        let Self { bits, block_size, shape: [n, k], codes, scales, zero_points } = self;
        Ok(QuantizedMatrix::from_matmul_nbits(
            *bits,
            *block_size,
            codes,
            scales,
            zero_points.as_deref(),
            *n,
            *k,
        )?)
    }
}

impl OnnxRuntime {
    /// Loads it.
    pub fn open() -> Result<Self> {
        let shim = Library::open("onnxruntime/libonnxruntime_shim.so")?;
        // SAFETY: the shim has this signature.
        Ok(Self { shim, new: unsafe { shim.function("product_new") }? })
    }

    /// At `accuracy_level` 4 it rounds the activations to 8 bits, and at 1 it keeps them.
    pub fn product(
        &self,
        node: &MatMulNBits,
        accuracy_level: c_int,
        operands: &mut Operands,
        threads: usize,
    ) -> Result<Prepared> {
        let ([m, n, k], x, y) = (operands.size, operands.x.as_mut_ptr(), operands.y.as_mut_ptr());
        assert_eq!(node.shape, [n, k]);
        let (codes, scales) = (node.codes.as_ptr(), node.scales.as_ptr());
        let zero_points = node.zero_points.as_ref().map_or(std::ptr::null(), Vec::as_ptr);
        // SAFETY: the node and the operands are of this size, and the handle is this shim's.
        let prepared = unsafe {
            let handle = (self.new)(
                node.bits,
                node.block_size,
                codes,
                scales,
                zero_points,
                accuracy_level,
                x,
                y,
                m,
                n,
                k,
                threads as c_int,
            );
            Prepared::new(self.shim, "product", handle)
        };
        prepared?.context("ONNX Runtime refused the node")
    }
}
