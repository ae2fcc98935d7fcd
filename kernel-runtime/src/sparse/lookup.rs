//! The pooled lookup: the forward pass of an embedding layer.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::apply::default_distance;
use super::rows::Request;
use super::terms::{Sums, Term};
use crate::{Error, threads};

/// Bags differ in length, so each thread gets several pieces to even that out.
const PIECES_PER_THREAD: usize = 4;

impl Request<'_> {
    pub fn lookup(&self, table: &[f32], pooled: &mut [f32]) -> Result<(), Error> {
        let sizes = self.check()?;
        let rows = sizes.table_rows("table", table.len())?;
        sizes.check_batch("pooled", pooled.len())?;
        self.outcome(self.valid_prefix(rows), rows)?;

        let (bags, threads) = (self.batch_rows(), self.thread_count());
        if threads == 1 {
            self.pool(table, 0..bags, pooled);
            return Ok(());
        }
        let each = bags.div_ceil(threads * PIECES_PER_THREAD);
        let pieces = pooled.chunks_mut(each.saturating_mul(self.stride()));
        let pieces: Vec<_> = pieces.take(bags.div_ceil(each)).map(Mutex::new).collect();
        threads::run(threads, pieces.len(), &|piece| {
            let mut pooled = pieces[piece].lock().unwrap_or_else(PoisonError::into_inner);
            self.pool(table, piece * each..bags.min((piece + 1) * each), &mut pooled);
        });
        Ok(())
    }

    fn pool(&self, table: &[f32], bags: Range<usize>, pooled: &mut [f32]) {
        let Some(last) = bags.clone().last() else { return };
        let (width, row_bytes) = (self.width, self.width * size_of::<f32>());
        let mut terms = Vec::with_capacity(self.bag(last).end - self.bag(bags.start).start);
        let mut bounds = Vec::with_capacity(bags.len() + 1);
        bounds.push(0);
        for bag in bags {
            self.each_term(bag, usize::MAX, |index, weight| {
                terms.push(Term { index, offset: index as usize * row_bytes, weight });
            });
            bounds.push(terms.len());
        }
        let distance = self.prefetch.unwrap_or_else(|| default_distance(row_bytes));
        Sums { source: table, width, terms: &terms, bounds: &bounds, distance }
            .write(pooled, self.stride());
    }
}
