//! The rules behind [`Adagrad`](super::Adagrad). Each takes the parameters of the one before.
//!
//! Their roundings are FBGEMM's: only weight decay is fused. The rate is negated once, so that
//! `fast_math` can fuse the step with no negation for each element.

#![allow(clippy::too_many_arguments, reason = "a rule has a parameter for each table and setting")]

use kernel_macros::adagrad_kernel;
use kernel_runtime::{Row, RuleTable};

#[derive(Clone, Copy)]
pub enum Decay {
    None,
    Constant,
    Counted,
}

impl Decay {
    /// How many parameters its rules take.
    #[inline]
    pub fn parameters(self) -> usize {
        match self {
            Decay::None => 5,
            Decay::Constant => 6,
            Decay::Counted => 8,
        }
    }
}

#[inline]
pub fn table(is_rowwise: bool, decay: Decay, fast_math: bool) -> &'static RuleTable {
    let [exact, fast] = match (is_rowwise, decay) {
        (false, Decay::None) => [adagrad::TABLE, adagrad_fast::TABLE],
        (false, Decay::Constant) => [adagrad_decayed::TABLE, adagrad_decayed_fast::TABLE],
        (false, Decay::Counted) => [adagrad_counted::TABLE, adagrad_counted_fast::TABLE],
        (true, Decay::None) => [rowwise::TABLE, rowwise_fast::TABLE],
        (true, Decay::Constant) => [rowwise_decayed::TABLE, rowwise_decayed_fast::TABLE],
        (true, Decay::Counted) => [rowwise_counted::TABLE, rowwise_counted_fast::TABLE],
    };
    if fast_math { fast } else { exact }
}

/// Element-wise [`Adagrad`](crate::Adagrad), without weight decay.
#[adagrad_kernel(block_size = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128], cuda)]
pub fn adagrad(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32) {
    *h += grads * grads;
    *w += -rate * grads / (h.sqrt() + eps);
}

#[adagrad_kernel(block_size = [16, 24, 32, 48, 64, 96, 128], fast_math, cuda)]
fn adagrad_fast(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32) {
    *h += grads * grads;
    *w += -rate * grads / (h.sqrt() + eps);
}

#[adagrad_kernel(block_size = [1, 64], cuda)]
fn adagrad_decayed(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32, decay: f32) {
    let g = w.mul_add(decay, grads);
    *h += g * g;
    *w += -rate * g / (h.sqrt() + eps);
}

#[adagrad_kernel(fast_math, cuda)]
fn adagrad_decayed_fast(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32, decay: f32) {
    let g = w.mul_add(decay, grads);
    *h += g * g;
    *w += -rate * g / (h.sqrt() + eps);
}

#[adagrad_kernel(block_size = [1, 64], cuda)]
fn adagrad_counted(
    w: &mut Row,
    h: &mut Row,
    grads: Row,
    rate: f32,
    eps: f32,
    decay: f32,
    counts: &f64,
    half_life: f64,
) {
    let scale = if *counts > 0.0 { (half_life / *counts) as f32 } else { 1.0 };
    let g = w.mul_add(decay * scale, grads);
    *h += g * g;
    *w += -rate * g / (h.sqrt() + eps);
}

#[adagrad_kernel(fast_math, cuda)]
fn adagrad_counted_fast(
    w: &mut Row,
    h: &mut Row,
    grads: Row,
    rate: f32,
    eps: f32,
    decay: f32,
    counts: &f64,
    half_life: f64,
) {
    let scale = if *counts > 0.0 { (half_life / *counts) as f32 } else { 1.0 };
    let g = w.mul_add(decay * scale, grads);
    *h += g * g;
    *w += -rate * g / (h.sqrt() + eps);
}

/// Rowwise [`Adagrad`](crate::Adagrad), without weight decay.
#[adagrad_kernel(block_size = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128], cuda)]
pub fn rowwise(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32) {
    *h += (grads * grads).mean();
    *w += -rate / (h.sqrt() + eps) * grads;
}

#[adagrad_kernel(block_size = [16, 24, 32, 48, 64, 96, 128], fast_math, cuda)]
fn rowwise_fast(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32) {
    *h += (grads * grads).mean();
    *w += -rate / (h.sqrt() + eps) * grads;
}

#[adagrad_kernel(block_size = [1, 64], cuda)]
fn rowwise_decayed(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32, decay: f32) {
    let g = w.mul_add(decay, grads);
    *h += (g * g).mean();
    *w += -rate / (h.sqrt() + eps) * g;
}

#[adagrad_kernel(fast_math, cuda)]
fn rowwise_decayed_fast(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32, decay: f32) {
    let g = w.mul_add(decay, grads);
    *h += (g * g).mean();
    *w += -rate / (h.sqrt() + eps) * g;
}

#[adagrad_kernel(block_size = [1, 64], cuda)]
fn rowwise_counted(
    w: &mut Row,
    h: &mut f32,
    grads: Row,
    rate: f32,
    eps: f32,
    decay: f32,
    counts: &f64,
    half_life: f64,
) {
    let scale = if *counts > 0.0 { (half_life / *counts) as f32 } else { 1.0 };
    let g = w.mul_add(decay * scale, grads);
    *h += (g * g).mean();
    *w += -rate / (h.sqrt() + eps) * g;
}

#[adagrad_kernel(fast_math, cuda)]
fn rowwise_counted_fast(
    w: &mut Row,
    h: &mut f32,
    grads: Row,
    rate: f32,
    eps: f32,
    decay: f32,
    counts: &f64,
    half_life: f64,
) {
    let scale = if *counts > 0.0 { (half_life / *counts) as f32 } else { 1.0 };
    let g = w.mul_add(decay * scale, grads);
    *h += (g * g).mean();
    *w += -rate / (h.sqrt() + eps) * g;
}
