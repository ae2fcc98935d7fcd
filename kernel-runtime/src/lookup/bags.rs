//! Lists the terms of bags on the stack, a few hundred at a time, and has them summed.

use std::mem::MaybeUninit;

use super::columns::{List, Source, Terms};

/// The most terms, and bags, that are listed at a time.
const CAPACITY: usize = 512;
/// A list is summed at the end of a bag if it has this many terms, so that few bags are cut.
const NEARLY_FULL: usize = CAPACITY / 4 * 3;

/// Writes the sum of each bag to the next row of some matrix. A long bag is summed in pieces.
pub struct Bags<'t> {
    source: Source<'t>,
    is_weighted: bool,
    /// The row of the first bag that is listed, and the elements from each row to the next.
    sums: *mut f32,
    stride: usize,
    /// Whether that bag's earlier terms have been summed.
    resumes: bool,
    terms: usize,
    bags: usize,
    indices: [MaybeUninit<usize>; CAPACITY + Source::FURTHEST],
    weights: [MaybeUninit<f32>; CAPACITY],
    offsets: [MaybeUninit<usize>; CAPACITY + 1],
}

impl<'t> Bags<'t> {
    /// Has `list` give the bags. Their weights count only if they are `is_weighted`.
    ///
    /// # Safety
    ///
    /// Each index that is given is that of a whole row in the table. For each bag that is begun, `sums` has such a
    /// row, `stride` elements after the last, which nothing else is using.
    #[inline(always)]
    pub unsafe fn sum(
        source: Source<'t>,
        is_weighted: bool,
        (sums, stride): (*mut f32, usize),
        list: impl FnOnce(&mut Self),
    ) {
        let mut bags = Self {
            source,
            is_weighted,
            sums,
            stride,
            resumes: false,
            terms: 0,
            bags: 0,
            indices: [MaybeUninit::uninit(); _],
            weights: [MaybeUninit::uninit(); _],
            offsets: [MaybeUninit::uninit(); _],
        };
        bags.offsets[0].write(0);
        list(&mut bags);
        if bags.bags > 0 {
            bags.run(false);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, index: usize, weight: f32) {
        if self.terms == CAPACITY {
            self.run(true);
        }
        self.indices[self.terms].write(index);
        self.weights[self.terms].write(weight);
        self.terms += 1;
    }

    #[inline(always)]
    pub fn end_bag(&mut self) {
        self.bags += 1;
        self.offsets[self.bags].write(self.terms);
        if self.bags == CAPACITY || self.terms >= NEARLY_FULL {
            self.run(false);
        }
    }

    /// Sums what is listed, and empties the lists. The last bag may be still open.
    #[inline]
    fn run(&mut self, is_open: bool) {
        let last = self.bags + usize::from(is_open);
        self.offsets[last].write(self.terms);
        self.indices[self.terms..][..self.source.distance].fill(MaybeUninit::new(0));
        let terms = Terms {
            indices: List::of(&self.indices),
            weights: self.is_weighted.then_some(self.weights.as_ptr().cast()),
            offsets: List::of(&self.offsets[..=last]),
            resumes: self.resumes,
            are_single: false,
        };
        // SAFETY: the lists are filled this far, with the rows and the bags that `sum` was promised.
        unsafe { self.source.sum(&terms, (self.sums, self.stride)) };
        self.sums = self.sums.wrapping_add(self.bags.wrapping_mul(self.stride));
        (self.resumes, self.terms, self.bags) = (is_open, 0, 0);
    }
}
