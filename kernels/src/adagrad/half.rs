//! Adagrad on weights that are stored as half floats.

#![allow(clippy::too_many_arguments, reason = "a rule has a parameter for each table and setting")]

use std::any::TypeId;

use kernel_runtime::private::apply_rule;

use super::Adagrad;
use super::rules::Decay;
use crate::{AnyRowIndex, Error, HalfFloat, Row, Rows, f16, helper};

impl Adagrad<'_> {
    /// As [`apply`](Self::apply), on weights of `f16` or `bf16`. Each update is computed in `f32` and then rounded:
    /// to nearest, unless the rows ask for [`stochastic_rounding`](Rows::stochastic_rounding). `fast_math` has no effect.
    ///
    /// # Errors
    ///
    /// As for `apply`.
    pub fn apply_half<T: HalfFloat>(
        &self,
        rows: Rows<impl AnyRowIndex>,
        w: &mut [T],
        h: &mut [f32],
        grads: &[f32],
    ) -> Result<(), Error> {
        let table =
            if TypeId::of::<T>() == TypeId::of::<f16>() { in_f16::table } else { in_bf16::table };
        self.with_arguments((w, h, grads), |arguments| {
            apply_rule(table(self.is_rowwise, self.decay()), rows, arguments)
        })
    }
}

/// FBGEMM fuses this step too, when its weights are half floats.
#[helper]
fn rowwise_step(w: &mut Row, h: &mut f32, g: Row, rate: f32, eps: f32) {
    *h += (g * g).mean();
    *w = g.mul_add(-rate / (h.sqrt() + eps), *w);
}

/// The rules for one type of weight, with the parameters of those for `f32`.
macro_rules! rules {
    ($module:ident, $ty:ident) => {
        mod $module {
            use super::{Decay, rowwise_step};
            use crate::adagrad::rules::{elementwise_step, rarity};
            use crate::{Row, RuleTable, adagrad_kernel};

            #[inline]
            pub fn table(is_rowwise: bool, decay: Decay) -> &'static RuleTable {
                let tables = match decay {
                    Decay::None => [adagrad::TABLE, rowwise::TABLE],
                    Decay::Constant => [adagrad_decayed::TABLE, rowwise_decayed::TABLE],
                    Decay::Counted => [adagrad_counted::TABLE, rowwise_counted::TABLE],
                };
                tables[usize::from(is_rowwise)]
            }

            #[adagrad_kernel(block_size = [32, 64, 128], inline)]
            fn adagrad(#[stored($ty)] w: &mut Row, h: &mut Row, grads: Row, rate: f32, eps: f32) {
                elementwise_step(w, h, grads, rate, eps);
            }

            #[adagrad_kernel(inline)]
            fn adagrad_decayed(
                #[stored($ty)] w: &mut Row,
                h: &mut Row,
                grads: Row,
                rate: f32,
                eps: f32,
                decay: f32,
            ) {
                let g = w.mul_add(decay, grads);
                elementwise_step(w, h, g, rate, eps);
            }

            #[adagrad_kernel(inline)]
            fn adagrad_counted(
                #[stored($ty)] w: &mut Row,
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

            #[adagrad_kernel(block_size = [16, 32, 48, 64, 96, 128], inline)]
            fn rowwise(#[stored($ty)] w: &mut Row, h: &mut f32, grads: Row, rate: f32, eps: f32) {
                rowwise_step(w, h, grads, rate, eps);
            }

            #[adagrad_kernel(inline)]
            fn rowwise_decayed(
                #[stored($ty)] w: &mut Row,
                h: &mut f32,
                grads: Row,
                rate: f32,
                eps: f32,
                decay: f32,
            ) {
                let g = w.mul_add(decay, grads);
                rowwise_step(w, h, g, rate, eps);
            }

            #[adagrad_kernel(inline)]
            fn rowwise_counted(
                #[stored($ty)] w: &mut Row,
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
    };
}

rules!(in_f16, f16);
rules!(in_bf16, bf16);
