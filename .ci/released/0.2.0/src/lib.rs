//! A user's crate, written against what release 0.2.0 added. It is never edited: see `.ci/released/README.md`.
//!
//! It asserts only what that release's manual promised. Types are left to inference on purpose.

#![forbid(unsafe_code)]

extern crate kernels;

#[cfg(test)]
mod tests {
    mod attention;
    mod bodies;
    mod embeddings;
    mod gemm;
    mod quantized;
    mod rows;
    mod traits;

    type Outcome = Result<(), Box<dyn std::error::Error>>;

    #[track_caller]
    fn assert_near(found: &[f32], expected: &[f32]) {
        let is_near = |(x, y): (&f32, &f32)| (x - y).abs() <= 1e-4 * y.abs().max(1.0);
        let agree = found.len() == expected.len() && found.iter().zip(expected).all(is_near);
        assert!(agree, "{found:?} is not near {expected:?}");
    }
}
