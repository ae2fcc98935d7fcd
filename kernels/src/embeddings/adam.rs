//! Adam, for the rows that a batch touched.

#![allow(clippy::too_many_arguments, reason = "a rule has a parameter for each table and setting")]

use kernel_runtime::private::bad_value;

use crate::{AnyRowIndex, Error, Row, Rows, adagrad_kernel};

/// Adam with decoupled weight decay. On [`Rows::all`] it is PyTorch's `AdamW`.
///
/// Only the rows that are named change. Without [`Rows::coalesce`], an index that is repeated is updated again.
///
/// ```
/// use kernels::{Adam, Rows};
///
/// let [mut w, mut m, mut v] = [[0.0; 4]; 3];
/// Adam::new(0.5).apply(Rows::new(&[1], 2), 1, &mut w, &mut m, &mut v, &[3.0, -4.0])?;
/// assert!((w[2] + 0.5).abs() < 1e-6 && (w[3] - 0.5).abs() < 1e-6);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Adam {
    rate: f32,
    betas: [f64; 2],
    eps: f32,
    weight_decay: f32,
    is_rowwise: bool,
}

impl Adam {
    /// Keeps both moments for each element.
    pub const fn new(rate: f32) -> Self {
        Self { rate, betas: [0.9, 0.999], eps: 1e-8, weight_decay: 0.0, is_rowwise: false }
    }

    /// Keeps the second moment for each row, of its mean square.
    pub const fn partial_rowwise(rate: f32) -> Self {
        Self { is_rowwise: true, ..Self::new(rate) }
    }

    /// Sets how much of each moment a step keeps: 0.9 and 0.999 by default.
    pub const fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// Sets what is added to the root of the corrected second moment: 1e-8 by default.
    pub const fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Has each step first multiply the weights by `1 - rate * decay`.
    pub const fn weight_decay(self, decay: f32) -> Self {
        Self { weight_decay: decay, ..self }
    }

    /// Updates the weights `w` and their moments `m` and `v`, which start as zeros. `step` counts calls from 1.
    ///
    /// # Errors
    ///
    /// A step of 0, a beta that is not at least 0 and below 1, or as for [`Adagrad::apply`](crate::Adagrad::apply).
    pub fn apply(
        &self,
        rows: Rows<impl AnyRowIndex>,
        step: u64,
        w: &mut [f32],
        m: &mut [f32],
        v: &mut [f32],
        grads: &[f32],
    ) -> Result<(), Error> {
        if step == 0 {
            return Err(bad_value("Adam's step", step, "at least 1"));
        } else if let Some(beta) = self.betas.iter().find(|beta| !(0.0..1.0).contains(*beta)) {
            return Err(bad_value("one of Adam's betas", beta, "at least 0 and below 1"));
        }
        let [first, second] = self.betas.map(|beta| 1.0 - beta.powf(step as f64));
        // Both corrections are moved out of the rule, and into its rate and its `eps`.
        let [rate, eps] =
            [f64::from(self.rate) / first, self.eps.into()].map(|it| (it * second.sqrt()) as f32);
        let ([gain_m, gain_v], kept) =
            (self.betas.map(|beta| (1.0 - beta) as f32), 1.0 - self.rate * self.weight_decay);
        let apply = if self.is_rowwise { partial_rowwise::apply } else { elementwise::apply };
        apply(rows, w, m, v, grads, rate, gain_m, gain_v, eps, kept)
    }
}

#[adagrad_kernel(block_size = [16, 32, 64, 128], inline)]
fn elementwise(
    w: &mut Row,
    m: &mut Row,
    v: &mut Row,
    grads: Row,
    rate: f32,
    gain_m: f32,
    gain_v: f32,
    eps: f32,
    kept: f32,
) {
    *m += gain_m * (grads - *m);
    *v += gain_v * (grads * grads - *v);
    *w = kept * *w - rate * *m / (v.sqrt() + eps);
}

#[adagrad_kernel(block_size = [16, 32, 64, 128], inline)]
fn partial_rowwise(
    w: &mut Row,
    m: &mut Row,
    v: &mut f32,
    grads: Row,
    rate: f32,
    gain_m: f32,
    gain_v: f32,
    eps: f32,
    kept: f32,
) {
    *m += gain_m * (grads - *m);
    *v += gain_v * ((grads * grads).mean() - *v);
    *w = kept * *w - rate / (v.sqrt() + eps) * *m;
}
