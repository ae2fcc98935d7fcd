//! Indices spelled out with their batch rows and weights, and the weighted sums of such rows.

use std::ops::Range;

use super::routine::Pair;
use super::rows::Request;
use crate::dispatch::vectorized;

/// An index, and the row that it brings.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Term {
    /// First, so that a routine can take a list of terms.
    pub pair: Pair,
    pub weight: f32,
    /// Where the index is in its list.
    pub position: usize,
}

impl Term {
    /// The same term, with a row that starts `offset` bytes in.
    #[inline(always)]
    pub fn at(self, offset: usize) -> Self {
        Self { pair: Pair { offset, ..self.pair }, ..self }
    }
}

impl Request<'_> {
    /// Visits the indices of one batch row that lie before `end`, padding aside, at offset 0.
    #[inline(always)]
    pub fn each_term(&self, row: usize, end: usize, mut visit: impl FnMut(Term)) {
        let bag = self.bag(row);
        let counts = |&position: &usize| Some(self.indices.get(position)) != self.padding;
        let share = if self.mean { 1.0 / bag.clone().filter(counts).count() as f32 } else { 1.0 };
        for position in (bag.start..bag.end.min(end)).filter(counts) {
            let weight = self.weights.map_or(share, |weights| weights[position] * share);
            let pair = Pair { index: self.indices.get(position), offset: 0 };
            visit(Term { pair, weight, position });
        }
    }
}

/// Rows to be summed in groups: group `g` is the terms from `bounds[g]` up to `bounds[g + 1]`.
pub(super) struct Sums<'a> {
    pub source: &'a [f32],
    pub width: usize,
    pub terms: &'a [Term],
    pub bounds: &'a [usize],
    /// How many terms ahead to prefetch.
    pub distance: usize,
}

impl Sums<'_> {
    /// Writes the sum of each group to a row of `rows`, which are `stride` apart.
    #[inline]
    pub fn write(&self, rows: &mut [f32], stride: usize) {
        vectorized(
            #[inline(always)]
            || self.write_all(rows, stride),
        );
    }

    #[inline(always)]
    fn write_all(&self, rows: &mut [f32], stride: usize) {
        for (group, row) in self.bounds.windows(2).zip(rows.chunks_mut(stride)) {
            let (terms, row) = (group[0]..group[1], &mut row[..self.width]);
            let mut column = self.write_blocks::<64>(&terms, row, 0);
            column = self.write_blocks::<32>(&terms, row, column);
            column = self.write_blocks::<16>(&terms, row, column);
            column = self.write_blocks::<4>(&terms, row, column);
            self.write_blocks::<1>(&terms, row, column);
        }
    }

    /// Sums `N` columns at a time, in registers, and returns the first column that is left.
    #[inline(always)]
    fn write_blocks<const N: usize>(
        &self,
        terms: &Range<usize>,
        row: &mut [f32],
        mut column: usize,
    ) -> usize {
        let start = |term: &Term| term.pair.offset / size_of::<f32>();
        while let Some(block) = row[column..].first_chunk_mut::<N>() {
            let mut sums = [0.0; N];
            for (at, term) in terms.clone().zip(&self.terms[terms.clone()]) {
                if let Some(upcoming) = self.terms.get(at.saturating_add(self.distance)) {
                    prefetch::<N>(self.source.as_ptr().wrapping_add(start(upcoming) + column));
                }
                let values = &self.source[start(term) + column..][..N];
                for (sum, value) in sums.iter_mut().zip(values) {
                    *sum += term.weight * value;
                }
            }
            *block = sums;
            column += N;
        }
        column
    }
}

/// Starts to fetch `N` elements.
#[inline(always)]
fn prefetch<const N: usize>(start: *const f32) {
    const PER_CACHE_LINE: usize = 16;
    for offset in (0..N).step_by(PER_CACHE_LINE).chain([N - 1]) {
        let _address = start.wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(_address.cast());
        }
    }
}
