//! Tests of the attributes from outside.
//!
//! - `tests/ui/<attribute>/` holds programs that must not compile, each beside its errors.
//!   `TRYBUILD=overwrite cargo test -p ui-tests --test ui` rewrites those.
//! - `tests/valid/` holds odd but valid uses, and random bodies from the build script.
//! - `renamed/`, `facade/` and `strict/` are crates that reach `kernels` by other paths.

/// Has the manual's examples run as doctests. Those of `interop.md` need other crates, and are run
/// by `.ci/checks/55-package`.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../docs/gemm.md")]
    struct Gemm;
    #[doc = include_str!("../../docs/inference.md")]
    struct Inference;
    #[doc = include_str!("../../docs/rows.md")]
    struct Rows;
    #[doc = include_str!("../../docs/quantized.md")]
    struct Quantized;
    #[doc = include_str!("../../docs/search.md")]
    struct Search;
    #[doc = include_str!("../../docs/attention.md")]
    struct Attention;
    #[doc = include_str!("../../docs/complex.md")]
    struct Complex;
    #[doc = include_str!("../../docs/sparse.md")]
    struct Sparse;
    #[doc = include_str!("../../docs/embeddings.md")]
    struct Embeddings;
    #[cfg(feature = "gpu")]
    #[doc = include_str!("../../docs/gpu.md")]
    struct Gpu;
    #[cfg(feature = "gpu")]
    #[doc = include_str!("../../docs/gpu-kernels.md")]
    struct GpuKernels;
    #[cfg(feature = "gpu")]
    #[doc = include_str!("../../docs/amd-profiling.md")]
    struct AmdProfiling;
}
