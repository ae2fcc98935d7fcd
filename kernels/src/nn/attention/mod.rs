//! Scaled dot-product attention, in tiles that stay in cache.

mod tasks;
mod tile;

use std::fmt;

use kernel_runtime::private::{Store, check_attention};

use crate::{BatchMut, BatchRef, Epilogue, Error, Product};

/// `softmax(scale * Q Kᵀ) V` for each head, described and then [run](Self::run). The scores are never all in memory.
///
/// ```
/// use kernels::{BatchMut, BatchRef, nn::Attention};
///
/// // One head, with two queries, two keys and a width of one.
/// let (q, k, v) = ([0.0f32; 2], [0.0f32; 2], [2.0f32, 4.0]);
/// let [q, k, v] = [&q, &k, &v].map(|it| BatchRef::row_major(it, 1, 2, 1));
/// let mut out = [0.0; 2];
/// Attention::new(q?, k?, v?).causal().run(BatchMut::row_major(&mut out, 1, 2, 1)?)?;
/// assert_eq!(out, [2.0, 3.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "attention does nothing until it is run"]
pub struct Attention<'a, K, V, S = Store<f32, f32>> {
    operands: Operands<'a, K, V>,
    scores: S,
}

#[derive(Clone, Copy, Debug)]
struct Operands<'a, K, V> {
    q: BatchRef<'a, f32>,
    k: BatchRef<'a, K>,
    v: BatchRef<'a, V>,
    scale: f32,
    is_causal: bool,
    threads: Option<usize>,
}

impl<'a, K, V> Attention<'a, K, V>
where
    f32: Product<K, Acc = f32> + Product<V, Acc = f32>,
{
    /// `q` is heads × queries × d. `k` is KV heads × keys × d, and so is `v`, which may have a width of its own.
    /// Those two are `f32`, `f16` or `bf16`. Head `h` uses KV head `h / (heads / kv_heads)`.
    pub fn new(q: BatchRef<'a, f32>, k: BatchRef<'a, K>, v: BatchRef<'a, V>) -> Self {
        let scale = (q.cols().max(1) as f32).sqrt().recip();
        let operands = Operands { q, k, v, scale, is_causal: false, threads: None };
        Self { operands, scores: Store::default() }
    }

    /// Applies an `#[epilogue]` function to the scaled scores. Minus infinity masks a key.
    ///
    /// To it, each head's scores are a queries × keys matrix of a batch. But its `#[row_index]` is the query's
    /// position: its index plus keys, less queries.
    pub fn scores<S: Epilogue<Input = f32, Output = f32>>(self, rule: S) -> Attention<'a, K, V, S> {
        Attention { operands: self.operands, scores: rule }
    }
}

impl<K, V, S> Attention<'_, K, V, S> {
    /// Multiplies each score. The default is 1/√d.
    pub fn scale(mut self, scale: f32) -> Self {
        self.operands.scale = scale;
        self
    }

    /// Lets each query see only the keys up to its own position. The last query is at the last key.
    pub fn causal(mut self) -> Self {
        self.operands.is_causal = true;
        self
    }

    /// Uses at most this many threads. Results do not depend on it.
    pub fn threads(mut self, limit: usize) -> Self {
        self.operands.threads = Some(limit);
        self
    }

    /// Writes heads × queries × the width of `v`. A query that has no key left gives zeros.
    ///
    /// # Errors
    ///
    /// With nothing written: shapes that do not agree, heads that are no multiple of the KV heads, or a rule
    /// for the scores that has an `#[output]`. Or a lack of memory.
    pub fn run<'o>(self, out: impl Into<BatchMut<'o, f32>>) -> Result<(), Error>
    where
        f32: Product<K, Acc = f32> + Product<V, Acc = f32>,
        K: Sync,
        V: Sync,
        S: Epilogue<Input = f32, Output = f32>,
    {
        let (Operands { q, k, v, .. }, out) = (&self.operands, out.into());
        check_attention([shape(q), shape(k), shape(v), shape(&out.as_ref())], &self.scores)?;
        tasks::run(&self.operands, &self.scores, out)
    }
}

fn shape<T>(batch: &BatchRef<T>) -> [usize; 3] {
    [batch.count(), batch.rows(), batch.cols()]
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for Attention<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attention").field(&self.operands).finish_non_exhaustive()
    }
}
