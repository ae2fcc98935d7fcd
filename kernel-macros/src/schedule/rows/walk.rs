//! Covers a row with vectors: unrolled for a known width, and in a loop for any other.

use super::RowLoop;
use crate::ir::{Address, Condition, Inst, Reg, Run};
use crate::schedule::CACHE_LINE;

/// The most vectors that a pass is given at once.
pub const BLOCK: usize = 4;

/// The elements of a row that one vector covers.
#[derive(Clone, Copy)]
pub struct Span {
    /// Counted from where the pass's cursors are.
    pub first: usize,
    pub elements: usize,
    pub tail: Option<Reg>,
}

impl Span {
    pub fn at(self, address: Address) -> Run {
        Run { address, element_bytes: 4, elements: self.elements, tail: self.tail }
    }

    pub fn fills(self, lanes: usize) -> bool {
        self.elements == lanes && self.tail.is_none()
    }
}

impl RowLoop<'_, '_> {
    pub(super) fn lanes(&self) -> usize {
        self.plan.target.lanes(4)
    }

    /// Gives `body` blocks of whole vectors, and then what is left as one span. If it `divides`,
    /// that span is as short as can be.
    pub(super) fn walk(
        &mut self,
        cursors: &[Reg],
        divides: bool,
        mut body: impl FnMut(&mut Self, &[Span]),
    ) {
        let lanes = self.lanes();
        let Some(width) = self.plan.width else {
            return self.walk_any_width(cursors, divides, body);
        };
        self.whole(width / lanes).chunks(BLOCK).for_each(|block| body(self, block));
        let left = width % lanes;
        if left > 0 {
            let tail = (!left.is_power_of_two()).then(|| self.b.tail(left));
            body(self, &[Span { first: width - left, elements: left.next_power_of_two(), tail }]);
        }
    }

    fn whole(&self, vectors: usize) -> Vec<Span> {
        let lanes = self.lanes();
        (0..vectors).map(|at| Span { first: at * lanes, elements: lanes, tail: None }).collect()
    }

    /// The cursors advance past each block of whole vectors.
    fn walk_any_width(
        &mut self,
        cursors: &[Reg],
        divides: bool,
        mut body: impl FnMut(&mut Self, &[Span]),
    ) {
        let lanes = self.lanes();
        let (left, end) = (self.b.scalar(self.field("width")), self.b.label());
        for vectors in (0..=BLOCK.ilog2()).rev().map(|power| 1 << power) {
            let (elements, shorter) = (vectors * lanes, self.b.label());
            self.b.branch(left, Condition::Less, elements, shorter);
            let head = self.b.here();
            body(self, &self.whole(vectors));
            let b = &mut self.b;
            cursors.iter().for_each(|&cursor| b.advance(cursor, 4 * elements));
            b.subtract(left, elements);
            b.branch(left, Condition::Equal, 0, end);
            if vectors == BLOCK {
                b.branch(left, Condition::AtLeast, elements, head);
            }
            b.place(shorter);
        }

        let tail = Some(self.tail.unwrap_or_else(|| self.b.tail(left)));
        // A divider takes twice as long over a vector that fills a cache line as over half.
        if divides && 4 * lanes == CACHE_LINE {
            let longer = self.b.label();
            self.b.branch(left, Condition::Greater, lanes / 2, longer);
            body(self, &[Span { first: 0, elements: lanes / 2, tail }]);
            self.b.push(Inst::Jump(end));
            self.b.place(longer);
        }
        body(self, &[Span { first: 0, elements: lanes, tail }]);
        self.b.place(end);
    }
}
