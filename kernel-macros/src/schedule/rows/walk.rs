//! Covers a row with vectors: unrolled for a known width, and in a loop for any other.

use crate::graph::lists::Collect;
use crate::ir::{Address, Builder, Condition, Inst, Reg, Run};
use crate::schedule::CACHE_LINE;

/// The most vectors that a pass is given at once.
pub const BLOCK: usize = 4;
/// A CPU overlaps one round of a loop of so few operations with the next by itself.
pub const SHORT_PASS: usize = 8;

/// The elements of a row that one vector covers.
#[derive(Clone, Copy)]
pub struct Span {
    /// Counted from where the pass's cursors are.
    pub first: usize,
    pub elements: usize,
    pub tail: Option<Reg>,
}

/// A pointer or an offset that moves along a row, and the size of the row's elements.
pub type Cursor = (Reg, usize);

impl Span {
    /// Its elements, of the row whose cursor is at `row`.
    pub fn of(self, row: Address, element_bytes: usize) -> Run {
        let address = row.plus(self.first * element_bytes);
        Run { address, element_bytes, elements: self.elements, tail: self.tail }
    }

    pub fn fills(self, lanes: usize) -> bool {
        self.elements == lanes && self.tail.is_none()
    }

    /// Whether it is the one to prefetch for its cache line.
    pub fn starts_line(self, element_bytes: usize) -> bool {
        (self.first * element_bytes).is_multiple_of(CACHE_LINE)
    }
}

/// Gives a body blocks of whole vectors, and then what is left as one span.
pub struct Walk {
    pub lanes: usize,
    /// The vectors in the longest block: a power of two.
    pub longest: usize,
    /// Whether a loop's last span is half a vector where that will do. A vector that fills a cache line takes a
    /// divider twice as long, and more often reaches into a line that the row does not have.
    pub shortens_tail: bool,
}

impl Walk {
    pub fn unrolled<'p, S: AsMut<Builder<'p>>>(
        &self,
        schedule: &mut S,
        width: usize,
        body: &mut dyn FnMut(&mut S, &[Span]),
    ) {
        self.whole(width / self.lanes).chunks(self.longest).for_each(|block| body(schedule, block));
        let left = width % self.lanes;
        if left > 0 {
            let tail = (!left.is_power_of_two()).then(|| schedule.as_mut().tail(left));
            body(
                schedule,
                &[Span { first: width - left, elements: left.next_power_of_two(), tail }],
            );
        }
    }

    /// For the width at `width`, which is not zero. The cursors advance past each block of whole
    /// vectors. `tail` is that of the last span, if it is held.
    pub fn looped<'p, S: AsMut<Builder<'p>>>(
        &self,
        schedule: &mut S,
        (width, tail): (Address, Option<Reg>),
        cursors: &[Cursor],
        body: &mut dyn FnMut(&mut S, &[Span]),
    ) {
        let (lanes, b) = (self.lanes, schedule.as_mut());
        let (left, end) = (b.scalar(width), b.label());
        for vectors in (0..=self.longest.ilog2()).rev().map(|power| 1 << power) {
            let b = schedule.as_mut();
            let (elements, shorter) = (vectors * lanes, b.label());
            b.branch(left, Condition::Less, elements, shorter);
            let head = b.here();
            body(schedule, &self.whole(vectors));
            let b = schedule.as_mut();
            cursors.iter().for_each(|&(cursor, bytes)| b.advance(cursor, bytes * elements));
            b.subtract(left, elements);
            b.branch(left, Condition::Equal, 0, end);
            if vectors == self.longest {
                b.branch(left, Condition::AtLeast, elements, head);
            }
            b.place(shorter);
        }

        let b = schedule.as_mut();
        let tail = Some(tail.unwrap_or_else(|| b.tail(left)));
        if self.shortens_tail && 4 * lanes == CACHE_LINE {
            let longer = b.label();
            b.branch(left, Condition::Greater, lanes / 2, longer);
            body(schedule, &[Span { first: 0, elements: lanes / 2, tail }]);
            schedule.as_mut().push(Inst::Jump(end));
            schedule.as_mut().place(longer);
        }
        body(schedule, &[Span { first: 0, elements: lanes, tail }]);
        schedule.as_mut().place(end);
    }

    fn whole(&self, vectors: usize) -> Vec<Span> {
        let lanes = self.lanes;
        (0..vectors).map(|at| Span { first: at * lanes, elements: lanes, tail: None }).collect_vec()
    }
}
