//! The pooled lookup: the forward pass of an embedding layer.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::apply::default_distance;
use super::rows::Request;
use super::terms::{Sums, Term};
use crate::pool::room_for;
use crate::{Error, threads};

/// Bags differ in length, so each thread gets several pieces to even that out.
const PIECES_PER_THREAD: usize = 4;

impl Request<'_> {
    #[inline]
    pub fn lookup(&self, table: &[f32], pooled: &mut [f32]) -> Result<(), Error> {
        let sizes = self.check()?;
        let rows = sizes.table_rows("table", table.len())?;
        sizes.check_batch("pooled", pooled.len())?;
        self.outcome(self.valid_prefix(rows), rows)?;

        let (bags, threads) = (self.batch_rows(), self.thread_count());
        if threads == 1 {
            self.pool(table, &mut Piece::new(self, 0..bags, pooled)?);
            return Ok(());
        }
        let each = bags.div_ceil(threads * PIECES_PER_THREAD);
        let mut pieces = room_for(bags.div_ceil(each))?;
        let parts = pooled.chunks_mut(each.saturating_mul(self.stride()));
        for (first, part) in (0..bags).step_by(each).zip(parts) {
            pieces.push(Mutex::new(Piece::new(self, first..bags.min(first + each), part)?));
        }
        threads::run(threads, pieces.len(), &|at| {
            self.pool(table, &mut pieces[at].lock().unwrap_or_else(PoisonError::into_inner));
        });
        Ok(())
    }

    #[inline]
    fn pool(&self, table: &[f32], Piece { bags, pooled, terms, bounds }: &mut Piece) {
        let (width, row_bytes) = (self.width, self.width.wrapping_mul(size_of::<f32>()));
        bounds.push(0);
        for bag in bags {
            self.each_term(bag, usize::MAX, |term| {
                terms.push(term.at(term.pair.index as usize * row_bytes));
            });
            bounds.push(terms.len());
        }
        let distance = self.prefetch.unwrap_or_else(|| default_distance(row_bytes));
        Sums { source: table, width, terms, bounds, distance }.write(pooled, self.stride());
    }
}

/// Some bags and their rows of the output, with room for their terms.
struct Piece<'a> {
    bags: Range<usize>,
    pooled: &'a mut [f32],
    terms: Vec<Term>,
    bounds: Vec<usize>,
}

impl<'a> Piece<'a> {
    #[inline]
    fn new(request: &Request, bags: Range<usize>, pooled: &'a mut [f32]) -> Result<Self, Error> {
        let indices = |last| request.bag(last).end - request.bag(bags.start).start;
        let terms = room_for(bags.clone().last().map_or(0, indices))?;
        Ok(Self { bounds: room_for(bags.len() + 1)?, terms, bags, pooled })
    }
}
