//! The rules behind [`Adagrad`](super::Adagrad). Each takes the parameters of the one before.
//!
//! Their roundings are FBGEMM's: only weight decay is fused. The rate is negated once, so that
//! `fast_math` can fuse the step with no negation for each element.

#![allow(clippy::too_many_arguments, reason = "a rule has a parameter for each table and setting")]

use std::sync::OnceLock;

use kernel_macros::{adagrad_kernel, helper};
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

/// The private rules are `inline`, so each crate that asks for them has copies. The first copy that is
/// asked for serves the whole program, so that a table has one address.
#[inline]
pub fn table(is_rowwise: bool, decay: Decay, fast_math: bool) -> &'static RuleTable {
    static FIRST: [OnceLock<&RuleTable>; 12] = [const { OnceLock::new() }; _];
    let at = 4 * decay as usize + 2 * usize::from(is_rowwise) + usize::from(fast_math);
    FIRST[at].get_or_init(|| local_table(is_rowwise, decay, fast_math))
}

#[inline]
fn local_table(is_rowwise: bool, decay: Decay, fast_math: bool) -> &'static RuleTable {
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

#[helper]
pub(super) fn elementwise_step(w: &mut Row, h: &mut Row, g: Row, rate: f32, eps: f32) {
    *h += g * g;
    *w += -rate * g / (h.sqrt() + eps);
}

#[helper]
pub(super) fn rowwise_step(w: &mut Row, h: &mut f32, g: Row, rate: f32, eps: f32) {
    *h += (g * g).mean();
    *w += -rate / (h.sqrt() + eps) * g;
}

/// What the decay of a row is multiplied by, given how often it has been seen.
#[helper]
pub(super) fn rarity(count: f64, half_life: f64) -> f32 {
    if count > 0.0 { (half_life / count) as f32 } else { 1.0 }
}

/// A rule and its `fast_math` twin, each with the widths that it unrolls.
macro_rules! rule {
    (
        $sizes:tt $($inline:ident)?, $twin:ident $twin_sizes:tt;
        $(#[$doc:meta])* $vis:vis fn $name:ident $parameters:tt $body:tt
    ) => {
        $(#[$doc])*
        #[adagrad_kernel(block_size = $sizes, cuda $(, $inline)?)]
        $vis fn $name $parameters $body

        #[adagrad_kernel(block_size = $twin_sizes, fast_math, cuda, inline)]
        fn $twin $parameters $body
    };
}

rule! {
    [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128], adagrad_fast [16, 24, 32, 48, 64, 96, 128];
    /// Element-wise [`Adagrad`](crate::Adagrad), without weight decay.
    pub fn adagrad(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32) {
        elementwise_step(w, h, grads, rate, eps);
    }
}

rule! {
    [1, 64] inline, adagrad_decayed_fast [];
    fn adagrad_decayed(w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32, decay: f32) {
        let g = w.mul_add(decay, grads);
        elementwise_step(w, h, g, rate, eps);
    }
}

rule! {
    [1, 64] inline, adagrad_counted_fast [];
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
        let g = w.mul_add(decay * rarity(*counts, half_life), grads);
        elementwise_step(w, h, g, rate, eps);
    }
}

rule! {
    [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128], rowwise_fast [16, 24, 32, 48, 64, 96, 128];
    /// Rowwise [`Adagrad`](crate::Adagrad), without weight decay.
    pub fn rowwise(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32) {
        rowwise_step(w, h, grads, rate, eps);
    }
}

rule! {
    [1, 64] inline, rowwise_decayed_fast [];
    fn rowwise_decayed(w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32, decay: f32) {
        let g = w.mul_add(decay, grads);
        rowwise_step(w, h, g, rate, eps);
    }
}

rule! {
    [1, 64] inline, rowwise_counted_fast [];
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
        let g = w.mul_add(decay * rarity(*counts, half_life), grads);
        rowwise_step(w, h, g, rate, eps);
    }
}
