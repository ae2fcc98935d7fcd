//! Deals the rows of the tables out to threads.

use super::rows::Request;
use super::terms::Term;
use crate::Error;
use crate::pool::room_for;
use crate::rows::{Role, RowFunction};

/// The per-row entries that share a cache line.
const ENTRIES_PER_LINE: usize = 16;

pub(super) struct Owners {
    threads: usize,
    /// Rows that would share a cache line are dealt together, `1 << shift` at a time.
    shift: u32,
}

impl Owners {
    #[inline]
    pub fn new(rule: &RowFunction, width: usize, threads: usize) -> Self {
        let writes_entries = rule.parameters.iter().any(|p| p.role == Role::Entry && p.is_mutable);
        let narrowest = if writes_entries { 1 } else { width };
        Self { threads, shift: ENTRIES_PER_LINE.div_ceil(narrowest).next_power_of_two().ilog2() }
    }

    /// Fibonacci hashing, so that no stride in the indices favours one thread.
    #[inline]
    fn of(&self, index: i64) -> usize {
        let hash = (index as u64 >> self.shift).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.threads as u64) >> 32) as usize
    }

    /// How many of the indices before position `end` each thread owns.
    #[inline]
    pub fn counts(&self, request: &Request, end: usize) -> Result<Vec<usize>, Error> {
        let mut counts = room_for(self.threads)?;
        counts.resize(self.threads, 0);
        match &mut counts[..] {
            [only] => *only = end,
            counts => (0..end).for_each(|at| counts[self.of(request.indices.get(at))] += 1),
        }
        Ok(counts)
    }

    /// Appends the terms before position `end` that belong to `thread`.
    #[inline]
    pub fn collect(&self, thread: usize, request: &Request, end: usize, terms: &mut Vec<Term>) {
        let stride = request.stride().wrapping_mul(size_of::<f32>());
        for row in 0..request.batch_rows() {
            request.each_term(row, end, |term| {
                // A branch on the owner would be mispredicted half the time.
                terms.push(term.at(row.wrapping_mul(stride)));
                terms.truncate(terms.len() - usize::from(self.of(term.pair.index) != thread));
            });
        }
    }
}
