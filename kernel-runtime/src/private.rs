//! What generated code and the `kernels` crate name. None of it is a stable interface.

pub use crate::attention::{
    apply_to_scores, attention_limits, check_attention, read_into_cache, with_zeros,
};
pub use crate::blocks::private::*;
pub use crate::constant::{castable, entry, guessed};
pub use crate::dispatch::{Identity, PtxModule, Requirements, fill_holes, identity, listing};
pub use crate::epilogue::private::*;
pub use crate::frame::Frame;
pub use crate::gemm::private::*;
#[cfg(all(feature = "cuda", any(unix, windows)))]
pub use crate::gpu::device::private::*;
pub use crate::lookup::private::*;
pub use crate::number::{ElementType, from_bits, repeated};
pub use crate::rows::private::*;
pub use crate::sparse::private::*;
pub use crate::tuning::AttentionLimits;

/// What the `kernels` crate offers of the thread layer.
pub mod threads {
    pub use crate::threads::{available, run};
}

/// Options that cannot be combined.
pub fn refusal(reason: &'static str) -> crate::Error {
    crate::Error::Options { reason }
}

#[cold]
pub fn bad_value(
    what: &'static str,
    found: impl std::fmt::Debug,
    allowed: &'static str,
) -> crate::Error {
    crate::Error::BadValue { what, found: format!("{found:?}"), allowed }
}

/// Whether `mul_add` is one instruction in code that rustc compiles, and not a library call.
pub const HAS_FMA: bool = cfg!(any(target_feature = "fma", target_arch = "aarch64"));
