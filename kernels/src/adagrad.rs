//! The stock sparse optimiser.

#[cfg(all(feature = "cuda", any(unix, windows)))]
mod device;
#[cfg(feature = "embeddings")]
mod half;
pub(crate) mod rules;

use kernel_runtime::private::{Argument, apply_rule, apply_to_all};
use kernel_runtime::{AnyRowIndex, Error, Number, Rows, RuleTable};

/// Sparse Adagrad, with the arithmetic of FBGEMM's but descending at a positive rate.
///
/// For each index, with `g` its row of the batch plus `weight_decay * w`:
///
/// | Kind | `h` has | Update |
/// |---|---|---|
/// | [`new`](Self::new) | the shape of `w` | `h += g * g; w -= rate * g / (h.sqrt() + eps)` |
/// | [`rowwise`](Self::rowwise) | a number for each row | `h += (g * g).mean(); w -= rate / (h.sqrt() + eps) * g` |
///
/// ```
/// use kernels::{Adagrad, Rows};
///
/// let (mut w, mut h) = ([0.0; 6], [0.0; 6]);
/// Adagrad::new(0.5).apply(Rows::new(&[2], 2), &mut w, &mut h, &[3.0, -4.0])?;
/// assert_eq!(w, [0.0, 0.0, 0.0, 0.0, -0.5, 0.5]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Adagrad<'a> {
    rate: f32,
    eps: f32,
    weight_decay: f32,
    counter: Option<(&'a [f64], i64)>,
    #[cfg(all(feature = "cuda", any(unix, windows)))]
    device_counts: Option<&'a crate::gpu::ptx::Buffer<f64>>,
    is_rowwise: bool,
    fast_math: bool,
}

impl<'a> Adagrad<'a> {
    /// Keeps a sum of squares for each element.
    pub const fn new(rate: f32) -> Self {
        Self {
            rate,
            eps: 1e-10,
            weight_decay: 0.0,
            counter: None,
            #[cfg(all(feature = "cuda", any(unix, windows)))]
            device_counts: None,
            is_rowwise: false,
            fast_math: false,
        }
    }

    /// Keeps one sum of mean squares for each row.
    pub const fn rowwise(rate: f32) -> Self {
        Self { is_rowwise: true, ..Self::new(rate) }
    }

    /// Sets what is added to the root: 1e-10 by default.
    ///
    /// At 0, a zero gradient where `h` is still zero makes that weight NaN.
    pub const fn eps(self, eps: f32) -> Self {
        Self { eps, ..self }
    }

    /// Adds `decay * w` to each gradient, in one rounding.
    pub const fn weight_decay(self, decay: f32) -> Self {
        Self { weight_decay: decay, ..self }
    }

    /// Multiplies the weight decay of row `i` by `half_life / counts[i]`, where that count is
    /// positive. Without weight decay the counts are not read.
    pub const fn counter(self, counts: &'a [f64], half_life: i64) -> Self {
        Self { counter: Some((counts, half_life)), ..self }
    }

    /// Permits fused multiply-adds, and a root that may be a few units off in its last place.
    pub const fn fast_math(self) -> Self {
        Self { fast_math: true, ..self }
    }

    /// Updates the weights `w` and their state `h` at each of `rows` in turn.
    ///
    /// # Errors
    ///
    /// Lengths that do not fit are refused before anything is written. At an index outside the
    /// table, the rows before it have been applied and no later one has: see
    /// [`Error::rows_done`].
    #[inline]
    pub fn apply(
        &self,
        rows: Rows<'_, impl AnyRowIndex>,
        w: &mut [f32],
        h: &mut [f32],
        grads: &[f32],
    ) -> Result<(), Error> {
        self.with_arguments((w, h, grads), |arguments| apply_rule(self.table(), rows, arguments))
    }

    /// Updates many tables, each with its rows, weights and state, which threads share. They all have as many
    /// rows of the batch, and row `b` of `grads` has that of each table, side by side. The least of their limits on
    /// threads applies.
    ///
    /// # Errors
    ///
    /// As for [`apply`](Self::apply), with the number of the table. An index outside a table stops only that one.
    /// If that befalls several, the error is the first's. Rows with a `batch_stride` are refused.
    pub fn apply_all<I: AnyRowIndex>(
        &self,
        tables: &mut [(Rows<I>, &mut [f32], &mut [f32])],
        grads: &[f32],
    ) -> Result<(), Error> {
        apply_to_all(self.table(), (tables, |table| table.0), grads, |(_, w, h), grads, update| {
            self.with_arguments((w, h, grads), update)
        })
    }

    #[inline]
    fn with_arguments<T: Number>(
        &self,
        (w, h, grads): (&mut [T], &mut [f32], &[f32]),
        update: impl FnOnce(&[Argument]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (counts, half_life) = self.counter.unwrap_or_default();
        #[cfg(all(feature = "cuda", any(unix, windows)))]
        if self.device_counts.is_some() && counts.is_empty() && self.weight_decay != 0.0 {
            return Err(kernel_runtime::private::refusal(
                "the counts are on a device: call `apply_on`, or give host counts to `counter`",
            ));
        }
        let arguments = [
            Argument::mutable(w),
            Argument::mutable(h),
            Argument::shared(grads),
            Argument::value(self.rate),
            Argument::value(self.eps),
            Argument::value(self.weight_decay),
            Argument::shared(counts),
            Argument::value(half_life as f64),
        ];
        update(&arguments[..self.decay().parameters()])
    }

    /// The compiled rule that these settings run.
    #[inline]
    pub fn table(&self) -> &'static RuleTable {
        rules::table(self.is_rowwise, self.decay(), self.fast_math)
    }

    #[inline]
    fn decay(&self) -> rules::Decay {
        match self.counter {
            _ if self.weight_decay == 0.0 => rules::Decay::None,
            None => rules::Decay::Constant,
            Some(_) => rules::Decay::Counted,
        }
    }
}
