//! The peers for quantised weights: to race against, and to check decoding by.

mod ggml;
mod onnxruntime;

use std::ffi::c_void;

use anyhow::Result;

pub use self::ggml::Ggml;
pub use self::onnxruntime::{MatMulNBits, OnnxRuntime};
use crate::buffer::Buffer;
use crate::peers::Library;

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

type Use = unsafe extern "C" fn(*mut c_void);

/// A peer's product, with its own copy of the weights.
pub struct Prepared {
    handle: *mut c_void,
    run: Use,
    free: Use,
}

impl Prepared {
    /// `None` for a null handle.
    ///
    /// # Safety
    ///
    /// The handle is what the shim's `product_new` returned.
    unsafe fn new(shim: Library, handle: *mut c_void) -> Result<Option<Self>> {
        // SAFETY: both shims have these functions.
        let (run, free) =
            unsafe { (shim.function("product_run")?, shim.function("product_free")?) };
        Ok((!handle.is_null()).then(|| Self { handle, run, free }))
    }

    /// # Safety
    ///
    /// The operands that it was prepared for are still there, and are not borrowed.
    pub unsafe fn run(&self) {
        // SAFETY: the handle is the shim's own, and so are its operands for now.
        unsafe { (self.run)(self.handle) }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: the handle is the shim's own, and is not used again.
        unsafe { (self.free)(self.handle) }
    }
}
