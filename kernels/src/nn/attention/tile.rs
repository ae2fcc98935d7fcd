//! One task of attention: takes its rows through the keys a block at a time, with a running softmax.
//!
//! Each row keeps a reference near its greatest score so far, the total of its exponentials relative to that, and
//! its output before it is divided by the total. When the reference rises, the other two are scaled down to match.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use kernel_runtime::private::{apply_to_scores, attention_limits, read_into_cache};

use super::Operands;
use crate::nn::probabilities::short_exp;
use crate::{BatchMut, BatchRef, Epilogue, Error, Gemm, MatMut, MatRef, Product, Row, row_kernel};

/// Rows of scores are this much further apart than they are long, so that they do not collide in L1.
const PADDING: usize = 16;

/// A row keeps its reference until a score is this much greater, so that its output seldom needs scaling.
const HEADROOM: f32 = 4.0;

#[row_kernel(inline)]
fn copy_scaled(to: &mut Row, from: Row, #[per_row] factor: f32) {
    *to = from * factor;
}

/// Makes scores into their exponentials, and says what the row's earlier ones are now worth.
#[row_kernel(inline)]
fn exponentiate(scores: &mut Row, reference: &mut f32, total: &mut f32, discount: &mut f32) {
    let greatest = scores.reduce_max();
    let new = if greatest - *reference > HEADROOM { greatest } else { *reference };
    *scores = (*scores - new).map(short_exp);
    *discount = short_exp(*reference - new);
    *total = total.mul_add(*discount, scores.sum());
    *reference = new;
}

#[row_kernel(inline)]
fn scale(output: &mut Row, #[per_row] factor: f32) {
    *output *= factor;
}

#[row_kernel(inline)]
fn merge(
    output: &mut Row,
    reference: &mut f32,
    total: &mut f32,
    other: Row,
    #[per_row] other_reference: f32,
    #[per_row] other_total: f32,
) {
    let new = reference.max(other_reference);
    let (own, others) = (short_exp(*reference - new), short_exp(other_reference - new));
    *output = *output * own + other * others;
    (*reference, *total) = (new, *total * own + other_total * others);
}

/// The state of a tile's rows, over some of the keys.
pub struct Running<'a> {
    output: &'a mut [f32],
    reference: &'a mut [f32],
    total: &'a mut [f32],
}

/// Some queries, in each head of a KV head's group. Row `r` is query `r / group` of them, in head `r % group`.
pub struct Tile<'a, K, V, S> {
    pub operands: &'a Operands<'a, K, V>,
    pub scores: &'a S,
    pub kv_head: usize,
    pub group: usize,
    pub queries: Range<usize>,
    /// In one block.
    pub most_keys: usize,
}

/// What [`Tile::attend`] needs besides its state: the queries, a discount for each row, and a block of scores.
pub fn scratch_floats(rows: usize, d: usize, most_keys: usize) -> usize {
    rows * (d + 1 + most_keys + PADDING)
}

impl Running<'_> {
    pub fn floats(rows: usize, width: usize) -> usize {
        rows * (width + 2)
    }
}

impl<K, V, S> Tile<'_, K, V, S>
where
    f32: Product<K, Acc = f32> + Product<V, Acc = f32>,
    S: Epilogue<Input = f32, Output = f32>,
{
    fn rows(&self) -> usize {
        self.group * self.queries.len()
    }

    fn running<'s>(&self, state: &'s mut [f32]) -> Running<'s> {
        let (output, entries) = state.split_at_mut(self.rows() * self.operands.v.cols());
        let (reference, total) = entries[..2 * self.rows()].split_at_mut(self.rows());
        Running { output, reference, total }
    }

    /// The rows of one head, among `rows` that are `stride` apart.
    fn of_head<'s>(
        &self,
        all: &'s mut [f32],
        head: usize,
        [rows, cols, stride]: [usize; 3],
    ) -> Result<MatMut<'s, f32>, Error> {
        MatMut::strided(
            all,
            head * stride,
            (rows / self.group, cols),
            ((self.group * stride) as isize, 1),
        )
    }

    /// How many keys a query can see.
    fn visible(&self, query: usize) -> usize {
        let Operands { q, k, is_causal, .. } = self.operands;
        if *is_causal { k.rows().saturating_sub(q.rows() - 1 - query) } else { k.rows() }
    }

    /// Fills `state` from these keys.
    pub fn attend(
        &self,
        keys: Range<usize>,
        state: &mut [f32],
        scratch: &mut [f32],
    ) -> Result<(), Error> {
        let (limits, mut running, rows) = (attention_limits(), self.running(state), self.rows());
        // Minus infinity could not be subtracted from itself.
        running.reference.fill(f32::MIN);
        running.total.fill(0.0);
        let (d, end) = (self.operands.q.cols(), keys.end.min(self.visible(self.queries.end - 1)));
        let (q, rest) = scratch.split_at_mut(rows * d);
        let (discounts, scores) = rest.split_at_mut(rows);
        self.gather_queries(q, discounts)?;
        // The first block writes the output of every row that can see any of the keys.
        let blind = self
            .queries
            .clone()
            .take_while(|&query| self.visible(query).min(keys.end) <= keys.start);
        running.output[..blind.count() * self.group * self.operands.v.cols()].fill(0.0);
        let (mut first, mut query) = (keys.start, self.queries.start);
        while first < end {
            // Along the diagonal, blocks are narrow, and each leaves out the queries that have seen all they can.
            query += (query..).take_while(|&query| self.visible(query) <= first).count();
            let unmasked = self.visible(query).min(end) - first;
            let width = match unmasked / limits.diagonal_keys {
                _ if first + unmasked == end => unmasked,
                whole => whole.max(1) * limits.diagonal_keys,
            };
            let (block, skipped) = (
                first..end.min(first + width.min(self.most_keys)),
                self.group * (query - self.queries.start),
            );
            let q = MatRef::row_major(&q[skipped * d..], rows - skipped, d)?;
            self.score(q, query, &block, scores)?;
            self.add(&mut running, skipped, (&block, first == keys.start), scores, discounts)?;
            first = block.end;
        }
        Ok(())
    }

    /// A block of K or of V, which is about to be multiplied.
    fn of_keys<'t, T: Copy>(
        &self,
        all: &BatchRef<'t, T>,
        keys: &Range<usize>,
    ) -> Result<MatRef<'t, T>, Error> {
        let (block, limits) = (matrix(all, self.kv_head, keys)?, attention_limits());
        let bytes = [all.count(), all.rows(), all.cols()]
            .into_iter()
            .fold(size_of::<T>(), usize::saturating_mul);
        // A product takes so small an operand to be in cache. Memory is much quicker when it is read in order.
        if self.rows() <= limits.streaming_rows && bytes > limits.cached_bytes {
            read_into_cache(block);
        }
        Ok(block)
    }

    /// The factors of the queries and of the scores. The queries are far fewer, but must not overflow.
    fn scales(&self) -> [f32; 2] {
        let scale = self.operands.scale;
        if scale.abs() <= 1.0 { [scale, 1.0] } else { [1.0, scale] }
    }

    fn gather_queries(&self, to: &mut [f32], spare: &mut [f32]) -> Result<(), Error> {
        let (q, d, scales) =
            (self.operands.q, self.operands.q.cols(), &mut spare[..self.queries.len()]);
        scales.fill(self.scales()[0]);
        (0..self.group).try_for_each(|head| {
            let from = matrix(&q, self.kv_head * self.group + head, &self.queries)?;
            copy_scaled::with(self.of_head(to, head, [self.rows(), d, d])?, from, scales)
                .threads(1)
                .run()
        })
    }

    /// Writes the scores of the rows `q`, which start at this query, for a block of keys.
    fn score(
        &self,
        q: MatRef<f32>,
        query: usize,
        keys: &Range<usize>,
        scores: &mut [f32],
    ) -> Result<(), Error> {
        let shape @ [rows, cols, stride] = [q.rows(), keys.len(), keys.len() + PADDING];
        let all = MatMut::strided(scores, 0, (rows, cols), (stride as isize, 1))?;
        let k = self.of_keys(&self.operands.k, keys)?;
        Gemm::new(q, k.t()).alpha(self.scales()[1]).threads(1).run(all)?;

        let shift = self.operands.k.rows().wrapping_sub(self.operands.q.rows());
        for head in (0..self.group).filter(|_| !S::IS_IDENTITY) {
            let (scores, origin) = (
                self.of_head(scores, head, shape)?,
                [self.kv_head * self.group + head, query, keys.start],
            );
            // SAFETY: the rule was checked against every head, query and key, and these rows are contiguous.
            unsafe { apply_to_scores(self.scores, scores, origin, shift) };
        }
        for (rows, query) in scores.chunks_mut(self.group * stride).zip(query..self.queries.end) {
            let Some(seen) = Some(self.visible(query) - keys.start).filter(|&seen| seen < cols)
            else {
                break;
            };
            rows.chunks_mut(stride).for_each(|row| row[seen..cols].fill(f32::NEG_INFINITY));
        }
        Ok(())
    }

    /// Adds a block's values to the rows after the `skipped`, by their scores.
    fn add(
        &self,
        Running { output, reference, total }: &mut Running,
        skipped: usize,
        (keys, is_first): (&Range<usize>, bool),
        scores: &mut [f32],
        discounts: &mut [f32],
    ) -> Result<(), Error> {
        let (rows, width, discounts) =
            (self.rows() - skipped, self.operands.v.cols(), &mut discounts[skipped..]);
        let mut weights =
            MatMut::strided(scores, 0, (rows, keys.len()), ((keys.len() + PADDING) as isize, 1))?;
        exponentiate::with(
            weights.reborrow(),
            &mut reference[skipped..],
            &mut total[skipped..],
            discounts,
        )
        .threads(1)
        .run()?;

        let mut output = MatMut::row_major(&mut output[skipped * width..], rows, width)?;
        if !is_first && discounts.iter().any(|&discount| discount != 1.0) {
            scale::with(output.reborrow(), discounts).threads(1).run()?;
        }
        Gemm::new(weights.as_ref(), self.of_keys(&self.operands.v, keys)?)
            .beta(if is_first { 0.0 } else { 1.0 })
            .threads(1)
            .run(output)
    }

    /// Adds to one state that of the same rows over other keys.
    pub fn merge(&self, state: &mut [f32], other: &mut [f32]) -> Result<(), Error> {
        let (own, other, rows, width) =
            (self.running(state), self.running(other), self.rows(), self.operands.v.cols());
        let (output, others) = (
            MatMut::row_major(own.output, rows, width)?,
            MatRef::row_major(other.output, rows, width)?,
        );
        merge::with(output, own.reference, own.total, others, other.reference, other.total)
            .threads(1)
            .run()
    }

    pub fn finish(&self, state: &mut [f32], out: &Mutex<BatchMut<f32>>) -> Result<(), Error> {
        let (Running { output, reference: spare, total }, rows, width) =
            (self.running(state), self.rows(), self.operands.v.cols());
        let mut out = out.lock().unwrap_or_else(PoisonError::into_inner);
        (0..self.group).try_for_each(|head| {
            let factors = &mut spare[..self.queries.len()];
            for (factor, &total) in factors.iter_mut().zip(total[head..].iter().step_by(self.group))
            {
                *factor = if total == 0.0 { 0.0 } else { total.recip() };
            }
            let to =
                out.get_mut(self.kv_head * self.group + head).expect("the shapes were checked");
            let to = to.block((self.queries.start, 0), (self.queries.len(), width))?;
            let from = self.of_head(output, head, [rows, width, width])?;
            copy_scaled::with(to, from.as_ref(), factors).threads(1).run()
        })
    }
}

/// Some rows of one head.
fn matrix<'a, T>(
    batch: &BatchRef<'a, T>,
    head: usize,
    rows: &Range<usize>,
) -> Result<MatRef<'a, T>, Error> {
    batch
        .get(head)
        .expect("the shapes were checked")
        .block((rows.start, 0), (rows.len(), batch.cols()))
}
