//! Stochastic gradient descent, for the rows that a batch touched.

use crate::{AnyRowIndex, Error, Row, Rows, adagrad_kernel};

/// Gradient descent, with momentum if it is asked for. On [`Rows::all`] it is PyTorch's `SGD`.
///
/// ```
/// use kernels::{Rows, Sgd};
///
/// let (mut w, mut velocity) = ([0.0; 2], [0.0; 2]);
/// Sgd::new(1.0).momentum(0.5).apply(Rows::new(&[1, 1], 1), &mut w, &mut velocity, &[2.0, 2.0])?;
/// assert_eq!(w, [0.0, -5.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sgd {
    rate: f32,
    momentum: f32,
    weight_decay: f32,
    is_nesterov: bool,
}

impl Sgd {
    /// With no momentum.
    pub const fn new(rate: f32) -> Self {
        Self { rate, momentum: 0.0, weight_decay: 0.0, is_nesterov: false }
    }

    /// Sets how much of its velocity a row keeps each time that it is updated.
    pub const fn momentum(self, momentum: f32) -> Self {
        Self { momentum, ..self }
    }

    /// Steps by the gradient plus the momentum times the new velocity.
    pub const fn nesterov(self) -> Self {
        Self { is_nesterov: true, ..self }
    }

    /// Adds `decay * w` to each gradient.
    pub const fn weight_decay(self, decay: f32) -> Self {
        Self { weight_decay: decay, ..self }
    }

    /// Updates the weights `w` and their `velocity`, which starts as zeros. With no momentum it may be empty.
    ///
    /// # Errors
    ///
    /// As for [`Adagrad::apply`](crate::Adagrad::apply).
    pub fn apply(
        &self,
        rows: Rows<impl AnyRowIndex>,
        w: &mut [f32],
        velocity: &mut [f32],
        grads: &[f32],
    ) -> Result<(), Error> {
        let Self { rate, momentum, weight_decay, is_nesterov } = *self;
        if momentum == 0.0 && velocity.is_empty() {
            return plain::apply(rows, w, grads, rate, weight_decay);
        }
        with_momentum::apply(rows, w, velocity, grads, rate, weight_decay, momentum, is_nesterov)
    }
}

#[adagrad_kernel(block_size = [16, 32, 64, 128], inline)]
fn plain(w: &mut Row, grads: Row, rate: f32, decay: f32) {
    *w -= rate * (grads + decay * *w);
}

#[adagrad_kernel(block_size = [16, 32, 64, 128], inline)]
fn with_momentum(
    w: &mut Row,
    velocity: &mut Row,
    grads: Row,
    rate: f32,
    decay: f32,
    momentum: f32,
    is_nesterov: bool,
) {
    let g = grads + decay * *w;
    *velocity = momentum * *velocity + g;
    *w -= rate * if is_nesterov { g + momentum * *velocity } else { *velocity };
}
