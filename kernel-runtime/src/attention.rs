//! What `nn::Attention` needs that the public interface does not offer.

use std::mem::MaybeUninit;

use crate::cpu::CACHE_LINE;
use crate::epilogue::Strip;
use crate::grid::Grid;
use crate::pool::Buffer;
use crate::tuning::{AttentionLimits, tuning};
use crate::{Epilogue, Error, MatMut, MatRef};

/// The host's.
#[inline]
pub fn attention_limits() -> &'static AttentionLimits {
    &tuning().attention
}

/// The shapes are those of Q, K, V and the output, each as heads, rows and columns.
pub fn check_attention<S: Epilogue>(shapes: [[usize; 3]; 4], scores: &S) -> Result<(), Error> {
    let [[heads, queries, d], [kv_heads, keys, _], [.., width], _] = shapes;
    let expected = [
        ("K", [kv_heads, keys, d]),
        ("V", [kv_heads, keys, width]),
        ("the output", [heads, queries, width]),
    ];
    for (&found, (what, expected)) in shapes[1..].iter().zip(expected) {
        if found != expected {
            return Err(Error::AttentionShape { what, found, expected });
        }
    }
    if !heads.is_multiple_of(kv_heads) {
        return Err(Error::UnevenHeads { heads, kv_heads });
    }
    if S::READS_OUTPUT {
        return Err(Error::Options {
            reason: "scores have no previous value for an `#[output]` argument",
        });
    }
    scores.check([heads, queries, keys])
}

/// Applies an epilogue in place to a block of a batch, whose first element is at `origin`. Its `#[row_index]` is
/// `shift` more than the row, and may wrap.
///
/// # Safety
///
/// The block is not empty, its rows are contiguous, and it lies within a shape that passed [`check_attention`].
pub unsafe fn apply_to_scores<S>(
    rule: &S,
    scores: MatMut<f32>,
    [batch, row, col]: [usize; 3],
    shift: usize,
) where
    S: Epilogue<Input = f32, Output = f32>,
{
    let (Grid { first, strides: [stride, _] }, (lines, length)) =
        (Grid::of(scores.raw()), (scores.rows(), scores.cols()));
    let (from, to, from_stride, to_stride) = (first.cast_const(), first, stride, stride);
    let strip = Strip {
        batch,
        row,
        col,
        lines_are_rows: true,
        length,
        lines,
        from,
        from_stride,
        to,
        to_stride,
    };
    // SAFETY: the strip is the block, and an epilogue that does not read its output may work in place.
    unsafe { rule.apply_shifted(&strip, shift) }
}

/// Reads a byte from each cache line of a matrix whose rows are contiguous, and leaves any other alone.
pub fn read_into_cache<T: Copy>(matrix: MatRef<T>) {
    let (grid, row_bytes) = (Grid::of(matrix.raw()), matrix.cols() * size_of::<T>());
    for row in (0..matrix.rows()).filter(|_| grid.is_contiguous(1, size_of::<T>())) {
        for byte in (0..row_bytes).step_by(CACHE_LINE) {
            // SAFETY: the byte lies in this row, and need not be initialised.
            unsafe { grid.at(row, 0).add(byte).cast::<MaybeUninit<u8>>().read_volatile() };
        }
    }
}

/// Lends so many zeros from the pool.
pub fn with_zeros<R>(
    count: usize,
    work: impl FnOnce(&mut [f32]) -> Result<R, Error>,
) -> Result<R, Error> {
    work(Buffer::take(count.saturating_mul(size_of::<f32>()))?.zeros(count))
}
