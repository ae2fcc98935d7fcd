//! Covers a row with vectors: unrolled for a known width, and in a loop for any other.

use super::pass::Pass;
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

impl Pass<'_, '_, '_> {
    /// Gives `body` blocks of whole vectors, and then what is left as one span. If it
    /// `may_narrow`, a short span gets short vectors.
    pub fn walk(&mut self, may_narrow: bool, mut body: impl FnMut(&mut Self, &[Span])) {
        let (lanes, target) = (self.lanes(), self.rows.plan.target);
        let mut body = |pass: &mut Self, block: &[Span]| {
            let bytes = target.narrowed(4 * block[0].elements).vector_bytes;
            pass.rows.b.push(Inst::VectorBytes(if may_narrow { bytes } else { 4 * lanes }));
            body(pass, block);
        };
        let Some(width) = self.rows.plan.width else {
            return self.walk_any_width(may_narrow, body);
        };
        self.whole(width / lanes).chunks(BLOCK).for_each(|block| body(self, block));
        let left = width % lanes;
        if left > 0 {
            let tail = (!left.is_power_of_two()).then(|| self.rows.b.tail(left));
            body(self, &[Span { first: width - left, elements: left.next_power_of_two(), tail }]);
        }
    }

    fn whole(&self, vectors: usize) -> Vec<Span> {
        let lanes = self.lanes();
        (0..vectors).map(|at| Span { first: at * lanes, elements: lanes, tail: None }).collect()
    }

    /// The cursors advance past each block of whole vectors.
    fn walk_any_width(&mut self, may_narrow: bool, mut body: impl FnMut(&mut Self, &[Span])) {
        let (lanes, cursors) = (self.lanes(), self.distinct_cursors());
        let (left, end) = (self.rows.b.scalar(self.rows.field("width")), self.rows.b.label());
        for vectors in (0..=BLOCK.ilog2()).rev().map(|power| 1 << power) {
            let (elements, shorter) = (vectors * lanes, self.rows.b.label());
            self.rows.b.branch(left, Condition::Less, elements, shorter);
            let head = self.rows.b.here();
            body(self, &self.whole(vectors));
            let b = &mut self.rows.b;
            cursors.iter().for_each(|&cursor| b.advance(cursor, 4 * elements));
            b.subtract(left, elements);
            b.branch(left, Condition::Equal, 0, end);
            if vectors == BLOCK {
                b.branch(left, Condition::AtLeast, elements, head);
            }
            b.place(shorter);
        }

        let tail = Some(self.rows.tail.unwrap_or_else(|| self.rows.b.tail(left)));
        // A divider takes twice as long over a vector that fills a cache line as over half.
        if may_narrow && 4 * lanes == CACHE_LINE && self.piece.divides() {
            let longer = self.rows.b.label();
            self.rows.b.branch(left, Condition::Greater, lanes / 2, longer);
            body(self, &[Span { first: 0, elements: lanes / 2, tail }]);
            self.rows.b.push(Inst::Jump(end));
            self.rows.b.place(longer);
        }
        body(self, &[Span { first: 0, elements: lanes, tail }]);
        self.rows.b.place(end);
    }
}
