//! ggml, through `peers/ggml_quant_shim.cc`.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use kernels::quant::Format;

use super::Operands;
use crate::peers::{Library, Prepared};

type Quantize = unsafe extern "C" fn(u32, *const f32, *mut u8, usize, usize);
type Dequantize = unsafe extern "C" fn(u32, *const u8, *mut f32, usize);
type New = unsafe extern "C" fn(
    u32,
    *const u8,
    bool,
    *const f32,
    *mut f32,
    usize,
    usize,
    usize,
    c_int,
) -> *mut c_void;

/// The loaded library.
pub struct Ggml {
    shim: Library,
    quantize: Quantize,
    dequantize: Dequantize,
    new: New,
}

impl Ggml {
    /// Loads the build for this CPU, or the one that is held to AVX2.
    pub fn open(avx2_only: bool) -> Result<Self> {
        let shim = Library::open(if avx2_only {
            "ggml-avx2/libggml_shim.so"
        } else {
            "ggml/libggml_shim.so"
        })?;
        // SAFETY: the shim has these signatures.
        unsafe {
            let (quantize, dequantize) = (shim.function("quantize")?, shim.function("dequantize")?);
            Ok(Self { shim, quantize, dequantize, new: shim.function("product_new")? })
        }
    }

    /// The blocks of these weights, which are a whole number of them.
    pub fn quantize(&self, format: Format, weights: &[f32]) -> Vec<u8> {
        let (len, blocks) = (format.block_len(), weights.len() / format.block_len());
        let mut bytes = vec![0; blocks * format.block_bytes()];
        // SAFETY: each slice has this many blocks.
        unsafe {
            (self.quantize)(format.ggml_type(), weights.as_ptr(), bytes.as_mut_ptr(), blocks, len)
        };
        bytes
    }

    /// The weights of these blocks.
    pub fn dequantize(&self, format: Format, bytes: &[u8]) -> Vec<f32> {
        let mut weights = vec![0.0; bytes.len() / format.block_bytes() * format.block_len()];
        // SAFETY: each slice has this many weights.
        unsafe {
            (self.dequantize)(
                format.ggml_type(),
                bytes.as_ptr(),
                weights.as_mut_ptr(),
                weights.len(),
            )
        };
        weights
    }

    /// `None` if it is to repack the weights, and has no kernel that does.
    pub fn product(
        &self,
        (format, bytes): (Format, &[u8]),
        repacks: bool,
        operands: &mut Operands,
        threads: usize,
    ) -> Result<Option<Prepared>> {
        let ([m, n, k], x, y) = (operands.size, operands.x.as_ptr(), operands.y.as_mut_ptr());
        assert_eq!(bytes.len(), n * k / format.block_len() * format.block_bytes());
        // SAFETY: the blocks and the operands are of this size, and the handle is this shim's.
        unsafe {
            let handle = (self.new)(
                format.ggml_type(),
                bytes.as_ptr(),
                repacks,
                x,
                y,
                m,
                n,
                k,
                threads as c_int,
            );
            Prepared::new(self.shim, "product", handle)
        }
    }
}
