//! Stores part of several vectors with no mask: a half of each, then a quarter, and so on, as the bits of
//! the count say. A masked store takes a dozen cycles on Zen, unless the mask has a register of its own.

use crate::graph::{Op, Ty, Unit};
use crate::ir::{Builder, IntOp, Reg, Run};

/// The first so many elements of a register.
#[derive(Clone, Copy)]
pub struct Piece {
    elements: usize,
    element_bytes: usize,
}

/// Visits each piece of `count` elements, the longest first, with a pointer to its place after `to`. None is
/// longer than `longest`.
pub fn each_piece(
    b: &mut Builder,
    (to, count): (Reg, Reg),
    [longest, element_bytes]: [usize; 2],
    visit: &dyn Fn(&mut Builder, Reg, Piece),
) {
    let to = b.scalar(to);
    for elements in (0..=longest.ilog2()).rev().map(|power| 1 << power) {
        let is_wanted = b.int(IntOp::And, count, elements);
        b.when(is_wanted, |b| {
            let pointer = b.scalar(to);
            visit(b, pointer, Piece { elements, element_bytes });
            b.advance(to, elements * element_bytes);
        });
    }
}

impl Piece {
    pub fn at(self, pointer: Reg) -> Run {
        let Self { elements, element_bytes } = self;
        Run { address: pointer.at(0), element_bytes, elements, tail: None }
    }

    /// Brings what follows the piece to the start of `value`.
    pub fn shift_out(self, b: &mut Builder, value: Reg) {
        let (unit, lane) = match self.elements * self.element_bytes {
            bytes if self.elements == 1 || bytes == b.target().vector_bytes => return,
            4 => (Unit::Lane, Ty::F32),
            8 => (Unit::Lane, Ty::F64),
            _ => (Unit::Block, Ty::F64),
        };
        b.compute_into(value, Op::Unzip { unit, odd: true }, lane, &[value.into(); 2]);
    }
}
