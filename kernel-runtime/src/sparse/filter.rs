//! Chooses the indices that a thread applies: those of its own rows, without padding.

use super::indices::Integers;
use super::request::Request;
use crate::rows::{Role, RowFunction};

/// The per-row entries that share a cache line.
const ENTRIES_PER_LINE: usize = 16;
/// Rows that come in order are dealt in runs of so many elements, for the hardware to prefetch.
const DENSE_RUN: usize = 8192;

#[derive(Clone, Copy)]
pub(super) struct Filter {
    pub padding: Option<i64>,
    /// With the number of this thread.
    pub owners: Option<(Owners, usize)>,
}

impl Filter {
    pub const AT_ONCE: usize = u64::BITS as usize;

    #[inline]
    pub fn keeps_all(&self) -> bool {
        self.padding.is_none() && self.owners.is_none()
    }

    /// A bit for each of up to [`AT_ONCE`](Self::AT_ONCE) indices.
    #[inline(always)]
    pub fn kept(&self, indices: &[u64]) -> u64 {
        let mut kept = u64::MAX >> (Self::AT_ONCE - indices.len());
        if let Some(padding) = self.padding {
            kept &= as_bits(indices.iter().map(|&index| index != padding as u64));
        }
        if let Some((owners, thread)) = self.owners {
            kept &= as_bits(indices.iter().map(|&index| owners.of(index) == thread));
        }
        kept
    }
}

#[inline(always)]
fn as_bits(truths: impl Iterator<Item = bool>) -> u64 {
    truths.enumerate().fold(0, |bits, (at, holds)| bits | u64::from(holds) << at)
}

/// Deals the rows of the tables out to threads.
#[derive(Clone, Copy)]
pub(super) struct Owners {
    threads: usize,
    shift: u32,
}

impl Owners {
    #[inline]
    pub fn new(rule: &RowFunction, request: &Request, threads: usize) -> Self {
        Self { threads, shift: Self::shift(rule, request) }
    }

    /// Rows that would share a cache line are dealt together, `1 << shift` at a time.
    #[inline]
    pub fn shift(rule: &RowFunction, request: &Request) -> u32 {
        let writes_entries = rule.parameters.iter().any(|p| p.role == Role::Entry && p.is_mutable);
        let narrowest = if writes_entries { 1 } else { request.width };
        let run =
            if let Integers::Counting(_) = request.indices { DENSE_RUN / request.width } else { 1 };
        ENTRIES_PER_LINE.div_ceil(narrowest).max(run).next_power_of_two().ilog2()
    }

    /// Fibonacci hashing, so that no stride in the indices favours one thread.
    #[inline(always)]
    fn of(&self, index: u64) -> usize {
        let hash = (index >> self.shift).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.threads as u64) >> 32) as usize
    }
}
