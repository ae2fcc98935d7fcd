//! The running lanes of one reduction over a row, in the one order that every target can follow.

use super::rule::SUM_LANES;
use super::walk::Span;
use crate::graph::lists::Collect;
use crate::graph::{Comparison, Op, Reduction, Ty};
use crate::ir::{Builder, Constant, Inst, Reg, Source};

/// The narrowest vectors, in which a shuffle, a root or a division costs least.
pub const SCALAR_BYTES: usize = 16;

/// What a term holds in the lanes past the row's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    Zeros,
    /// Of an element of the row.
    Copies,
    Anything,
}

pub struct Partials {
    reduction: Reduction,
    used_lanes: usize,
    /// The vectors that hold those lanes. `None` takes its first term as it is.
    vectors: Vec<Option<Reg>>,
}

impl Partials {
    /// For a row of this width, or of any.
    pub fn new(b: &mut Builder, reduction: Reduction, width: Option<usize>) -> Self {
        let mut partials = Self::of_squares(b, width.unwrap_or(SUM_LANES));
        let start = |b: &mut Builder| match reduction {
            Reduction::Sum => b.compute(Op::Literal(0), Ty::F32, &[]),
            _ => {
                let identity = Constant::literal(Ty::F32, reduction.identity().to_bits().into());
                let address = b.constants(&[identity]);
                b.load(Source::Splat(address, 4))
            }
        };
        partials.vectors.fill_with(|| Some(start(b)));
        Self { reduction, ..partials }
    }

    /// For an unrolled sum of squares. Starting from zero would change nothing but -0, which no
    /// square is.
    pub fn of_squares(b: &Builder, width: usize) -> Self {
        let used_lanes = width.min(SUM_LANES);
        let vectors = vec![None; used_lanes.div_ceil(b.target().lanes(4))];
        Self { reduction: Reduction::Sum, used_lanes, vectors }
    }

    pub fn add(&mut self, b: &mut Builder, span: Span, mut term: Reg, padding: Padding) {
        let lanes = b.target().lanes(4);
        let harmless =
            if self.reduction == Reduction::Sum { Padding::Zeros } else { Padding::Copies };
        if !span.fills(lanes) && padding != harmless {
            term = self.without_padding(b, span, term);
        }
        match &mut self.vectors[span.first % SUM_LANES / lanes] {
            Some(partial) => combine(b, self.reduction, *partial, [*partial, term]),
            first => *first = Some(term),
        }
    }

    /// Makes the lanes past the row's end zeros for a sum, and otherwise NaNs, which are ignored.
    fn without_padding(&self, b: &mut Builder, span: Span, term: Reg) -> Reg {
        let (ones, lanes) =
            (b.constants(&[Constant::Bits(u64::MAX); SUM_LANES / 2]), b.target().lanes(4));
        let present = Source::Run(Span { first: 0, ..span }.of(ones, 4));
        if self.reduction == Reduction::Sum {
            return b.compute(Op::And, Ty::F32, &[term.into(), present]);
        }
        let all = Source::Run(Span { first: 0, elements: lanes, tail: None }.of(ones, 4));
        let absent = b.compute(Op::Xor, Ty::F32, &[present, all]);
        b.compute(Op::Or, Ty::F32, &[term.into(), absent.into()])
    }

    /// In a loop, brings the vector that is due after so many to the front. [`Self::finish`] pairs
    /// each with the one opposite, so it gives the same whichever comes first.
    pub fn rotate(&self, b: &mut Builder, vectors: usize) {
        let partials = self.vectors.iter().flatten().copied().collect_vec();
        if vectors.is_multiple_of(partials.len()) || self.reduction != Reduction::Sum {
            return;
        }
        let mut copies = partials.iter().map(|_| b.vector(Ty::F32)).collect_vec();
        copies.iter().zip(&partials).for_each(|(&copy, &partial)| b.assign(copy, partial.into()));
        copies.rotate_left(vectors % partials.len());
        copies.iter().zip(&partials).for_each(|(&copy, &partial)| b.assign(partial, copy.into()));
    }

    /// Combines the upper half of the lanes with the lower until only the first is left.
    pub fn finish(self, b: &mut Builder) -> Reg {
        let combined = |b: &mut Builder, pair: [Reg; 2]| {
            let result = b.vector(Ty::F32);
            combine(b, self.reduction, result, pair);
            result
        };
        let mut vectors = self.vectors.iter().flatten().copied().collect_vec();
        b.push(Inst::VectorBytes(b.target().vector_bytes));
        while vectors.len() > 1 {
            let upper = vectors.split_off(vectors.len().next_power_of_two() / 2);
            for (low, high) in vectors.iter_mut().zip(upper) {
                *low = combined(b, [*low, high]);
            }
        }
        let mut total = vectors[0];
        let mut bytes = b.target().vector_bytes.min(4 * self.used_lanes.next_power_of_two());
        while bytes > 4 {
            b.push(Inst::VectorBytes(bytes.max(SCALAR_BYTES)));
            bytes /= 2;
            let upper = b.compute(Op::Swap(bytes), Ty::F32, &[total.into()]);
            b.push(Inst::VectorBytes(bytes.max(SCALAR_BYTES)));
            total = combined(b, [total, upper]);
        }
        total
    }
}

/// An extreme so far is never NaN, so one comparison ignores a term that is.
fn combine(b: &mut Builder, reduction: Reduction, dst: Reg, [so_far, term]: [Reg; 2]) {
    let (target, so_far, term) = (b.target(), so_far.into(), term.into());
    let (op, compared) = match reduction {
        Reduction::Sum => return b.compute_into(dst, Op::Add, Ty::F32, &[so_far, term]),
        Reduction::Max => (Op::MaxOrSecond, [so_far, term]),
        Reduction::Min => (Op::MinOrSecond, [term, so_far]),
    };
    if target.backend().supports(target, op, Ty::F32) {
        return b.compute_into(dst, op, Ty::F32, &[term, so_far]);
    }
    let wins = b.compute(Op::Compare(Comparison::Lt, Ty::F32), Ty::Bool, &compared);
    b.compute_into(dst, Op::Select, Ty::F32, &[wins.into(), term, so_far]);
}
