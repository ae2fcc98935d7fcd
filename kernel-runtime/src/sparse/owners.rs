//! Deals the rows of the tables out to threads.

use super::indices::Integers;
use super::request::Request;
use crate::rows::{Role, RowFunction};

/// The per-row entries that share a cache line.
const ENTRIES_PER_LINE: usize = 16;
/// Rows that come in order are dealt in runs of so many elements, for the hardware to prefetch.
const DENSE_RUN: usize = 8192;

pub(super) struct Owners {
    threads: usize,
    /// Rows that would share a cache line are dealt together, `1 << shift` at a time.
    shift: u32,
}

impl Owners {
    #[inline]
    pub fn new(rule: &RowFunction, request: &Request, threads: usize) -> Self {
        let writes_entries = rule.parameters.iter().any(|p| p.role == Role::Entry && p.is_mutable);
        let narrowest = if writes_entries { 1 } else { request.width };
        let run =
            if let Integers::Counting(_) = request.indices { DENSE_RUN / request.width } else { 1 };
        Self {
            threads,
            shift: ENTRIES_PER_LINE.div_ceil(narrowest).max(run).next_power_of_two().ilog2(),
        }
    }

    /// Fibonacci hashing, so that no stride in the indices favours one thread.
    #[inline]
    pub fn of(&self, index: i64) -> usize {
        let hash = (index as u64 >> self.shift).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.threads as u64) >> 32) as usize
    }
}
