//! Lists the terms of bags on the stack, a few hundred at a time, and has the routines sum them.

use std::mem::MaybeUninit;

use super::routine::{LookupArgs, Routine};
use super::table::AnyTable;
use crate::cpu::CACHE_LINE;
use crate::tuning::tuning;

/// The most terms, and bags, that are listed at a time.
const CAPACITY: usize = 512;
/// The most terms by which a prefetch may run ahead.
const FURTHEST: usize = 64;

/// Where rows come from.
#[derive(Clone, Copy)]
pub struct Source<'t> {
    pub table: AnyTable<'t>,
    pub width: usize,
    /// How many terms ahead to prefetch, if the caller said.
    pub distance: Option<usize>,
}

/// Writes the sum of each bag to the next row of some matrix. A long bag is summed in pieces.
pub struct Bags<'t> {
    table: AnyTable<'t>,
    width: usize,
    distance: usize,
    is_weighted: bool,
    /// The row of the first bag that is listed, and the elements from each row to the next.
    sums: *mut f32,
    stride: usize,
    /// Whether that bag's earlier terms have been summed.
    resumes: bool,
    terms: usize,
    bags: usize,
    offsets: [MaybeUninit<usize>; CAPACITY + FURTHEST],
    weights: [MaybeUninit<f32>; CAPACITY],
    ends: [MaybeUninit<*const usize>; CAPACITY + 1],
}

impl<'t> Bags<'t> {
    pub const CAPACITY: usize = CAPACITY;

    /// Has `list` give the bags. Their weights count only if they are `is_weighted`.
    ///
    /// # Safety
    ///
    /// Each offset that is given is that of a whole row of this width in the table. For each bag that is ended,
    /// `sums` has such a row, `stride` elements after the last, which nothing else is using.
    #[inline(always)]
    pub unsafe fn sum(
        source: Source<'t>,
        is_weighted: bool,
        (sums, stride): (*mut f32, usize),
        list: impl FnOnce(&mut Self),
    ) {
        let (Source { table, width, .. }, limits) = (source, &tuning().sparse);
        let distance =
            source.distance.unwrap_or_else(|| match table.bytes.len() <= limits.cached_bytes {
                true => 0,
                false => (limits.prefetched_lines
                    / table.form.row_bytes(width).div_ceil(CACHE_LINE))
                .max(limits.prefetched_rows),
            });
        let mut bags = Self {
            table,
            width,
            distance: distance.min(FURTHEST),
            is_weighted,
            sums,
            stride,
            resumes: false,
            terms: 0,
            bags: 0,
            offsets: [MaybeUninit::uninit(); _],
            weights: [MaybeUninit::uninit(); _],
            ends: [MaybeUninit::uninit(); _],
        };
        list(&mut bags);
        if bags.bags > 0 {
            bags.run(false, 0);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, offset: usize, weight: f32) {
        if self.terms == CAPACITY {
            self.run(true, 0);
        }
        self.offsets[self.terms].write(offset);
        self.weights[self.terms].write(weight);
        self.terms += 1;
    }

    #[inline(always)]
    pub fn end_bag(&mut self) {
        self.end_bag_at(self.terms);
        if self.bags == CAPACITY {
            self.run(false, 0);
        }
    }

    #[inline(always)]
    fn end_bag_at(&mut self, term: usize) {
        let end = self.offsets.as_ptr().wrapping_add(term).cast();
        self.ends[self.bags].write(end);
        self.bags += 1;
    }

    /// Sums up to [`Self::CAPACITY`] terms at once, while none is listed. If they go on past their last whole bag,
    /// the next call adds to that sum.
    ///
    /// # Safety
    ///
    /// `offsets` writes all that it says it did: at least one for each weight, and perhaps those of later terms.
    /// `ends` writes as many ends as it says, which do not fall and are no more than the number of terms. Each is
    /// an address from the one that it is given.
    #[inline(always)]
    pub unsafe fn sum_at_once(
        &mut self,
        (terms, weights): (usize, Option<&[f32]>),
        offsets: impl FnOnce(&mut [MaybeUninit<usize>]) -> usize,
        ends: impl FnOnce(&mut [MaybeUninit<*const usize>], *const usize) -> (usize, bool),
    ) {
        let later = offsets(&mut self.offsets[..terms + self.distance]) - terms;
        for (to, &weight) in self.weights.iter_mut().zip(weights.unwrap_or_default()) {
            to.write(weight);
        }
        let is_open;
        (self.bags, is_open) = ends(&mut self.ends[..CAPACITY], self.offsets.as_ptr().cast());
        self.terms = terms;
        self.run(is_open, later);
    }

    /// Sums what is listed, and empties the lists. The last bag may be still open, and so many `later` offsets
    /// may follow its terms.
    #[inline]
    fn run(&mut self, is_open: bool, later: usize) {
        let (AnyTable { bytes, form, .. }, closed) = (self.table, self.bags);
        if is_open {
            self.end_bag_at(self.terms);
        }
        self.offsets[self.terms + later..self.terms + self.distance].fill(MaybeUninit::new(0));
        let (mut column, row_bytes) = (0, form.row_bytes(self.width));
        // A second prefetch of one line would miss the TLB again.
        let straddles = !(bytes.as_ptr().addr() | row_bytes)
            .is_multiple_of(row_bytes.min(CACHE_LINE).next_power_of_two());
        // The first routine fetches for the later ones, if the listed rows will stay in cache.
        let fetches_rows = row_bytes <= tuning().sparse.cached_bytes / (2 * CAPACITY);
        while column < self.width {
            let (&(lanes, _, functions), columns) = self.routine(self.width - column);
            let is_last = column + columns == self.width;
            let fetched = if fetches_rows || is_last {
                row_bytes - form.bytes(column)
            } else {
                form.bytes(columns)
            };
            let mut args = LookupArgs {
                offsets: self.offsets.as_ptr().cast(),
                weights: self.weights.as_ptr().cast(),
                ends: self.ends.as_ptr().cast(),
                ends_end: self.ends[self.bags..].as_ptr().cast(),
                ahead: if fetches_rows && column > 0 {
                    0
                } else {
                    self.distance * size_of::<usize>()
                },
                elements: bytes.as_ptr().wrapping_add(form.bytes(column)),
                to_last: form.bytes(columns - lanes),
                to_fields: form.bytes(self.width) - form.bytes(column),
                sums: self.sums.wrapping_add(column),
                to_last_sums: (columns - lanes) * size_of::<f32>(),
                stride: self.stride.wrapping_mul(size_of::<f32>()),
                resumes: self.resumes.into(),
                to_last_fetched: if straddles || fetched > form.bytes(columns) {
                    fetched - 1
                } else {
                    0
                },
            };
            // SAFETY: the lists are filled as far as the routine reads them, and its columns lie within the rows
            // that `sum` was promised.
            unsafe { functions[usize::from(self.is_weighted)]((&raw mut args).cast()) };
            column += columns;
        }
        self.sums = self.sums.wrapping_add(closed.wrapping_mul(self.stride));
        (self.resumes, self.terms, self.bags) = (is_open, 0, 0);
    }

    /// The narrowest routine that takes the most of so many columns, and how many that is.
    #[inline]
    fn routine(&self, left: usize) -> (&'static Routine, usize) {
        // A vector of nibbles must start a byte.
        let left = if self.table.form.element_bits < 8 && left > 1 { left & !1 } else { left };
        let best = |routines: &'static [Routine]| {
            let fitting = routines
                .iter()
                .rev()
                .filter(|(lanes, vectors, _)| lanes * (vectors - 1).max(1) <= left);
            fitting.map(|routine| (routine, left.min(routine.0 * routine.1))).max_by_key(|it| it.1)
        };
        self.table.routines.into_iter().find_map(best).expect("some routine has one column")
    }
}
