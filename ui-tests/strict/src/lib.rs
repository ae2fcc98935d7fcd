//! Kernels of every kind, in a crate that lets no lint pass and does not depend on `kernels`.

#![forbid(warnings, unused, nonstandard_style, future_incompatible, rust_2018_idioms)]
#![forbid(dead_code, deprecated, non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![forbid(missing_copy_implementations, missing_debug_implementations, missing_docs)]
#![forbid(single_use_lifetimes, trivial_casts, trivial_numeric_casts, unreachable_pub)]
#![forbid(unsafe_code, unused_lifetimes, unused_qualifications, unused_results)]
#![forbid(clippy::all, clippy::pedantic, clippy::nursery)]
// No function can satisfy all of `clippy::restriction`. These are the ones that bear on generated code.
#![forbid(clippy::absolute_paths, clippy::allow_attributes, clippy::exhaustive_structs)]
#![forbid(clippy::indexing_slicing, clippy::single_call_fn)]
#![forbid(clippy::inline_asm_x86_intel_syntax, clippy::missing_inline_in_public_items)]
#![forbid(clippy::missing_docs_in_private_items, clippy::multiple_unsafe_ops_per_block)]
#![forbid(clippy::undocumented_unsafe_blocks, clippy::unwrap_used)]

use facade::{Row, adagrad_kernel, block_kernel, curves, epilogue, f16, microkernel};

/// Its type is not evident where it is used.
const SHIFT: u8 = 3;
/// Only an attribute names it.
const START: u32 = 1;

/// Names a type, and calls an elementary function.
#[microkernel(mr = 4, nr = 1, m = 1, n = 1, k = 2, isa = ["avx2", "neon"])]
#[microkernel(crate = facade, isa = ["ptx"])]
#[inline]
#[must_use]
pub fn step(acc: f32, left: f32, _: f32) -> f32 {
    acc + f16::from_f32(left.tanh()).to_f32()
}

/// Nothing uses it.
#[microkernel(crate = ::facade::inner, identity = (START), isa = ["portable"])]
const fn unused(acc: u32, left: u32, right: u32) -> u32 {
    acc ^ (left >> SHIFT) ^ right
}

/// Ignores some of its parameters.
#[epilogue(crate = "facade::inner", isa = "ptx")]
#[inline]
#[must_use]
pub fn finish(sum: f32, #[per_col] bias: f32, _spare: f32, _: u8) -> f32 {
    (sum + bias).erf()
}

/// Its callers are warned, but its own expansion is not.
#[epilogue(crate = facade, isa = ["portable"])]
#[deprecated]
#[inline]
#[must_use]
pub fn outdated(sum: f32) -> f32 {
    sum.exp()
}

/// Ignores one of its parameters.
#[adagrad_kernel(crate = facade, block_size = 2, isa = "ptx")]
#[inline]
pub fn update(row: &mut Row, total: &mut f32, grad: Row, rate: f32, _: f64) {
    *total += (grad * grad).mean();
    *row -= grad.tanh() * rate;
}

/// Ignores one of its fields.
#[block_kernel(crate = facade, bits = 2, zero = 1)]
#[inline]
#[must_use]
pub fn join(acc: f32, dot: f32, x_scale: f32, _: f32, scale: f16, #[per_block] _spare: u8) -> f32 {
    (scale.to_f32() * dot).mul_add(x_scale, acc)
}

facade::scaling!(tripled, 1.0 + 2.0);

/// Calls a helper of another crate.
#[facade::helper(crate = facade)]
#[inline]
#[must_use]
pub fn squared(value: f32) -> f32 {
    curves::parabola(value).powi(2)
}

/// Calls one of its own.
#[epilogue(crate = facade, isa = "ptx")]
#[inline]
#[must_use]
pub fn helped(sum: f32) -> f32 {
    squared(sum)
}
