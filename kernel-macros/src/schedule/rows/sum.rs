//! A pass that sums over a row, in the one order that every target can follow.

use super::pass::Pass;
use super::plan::{Piece, SCALAR_BYTES};
use super::walk::Span;
use super::{Position, RowLoop};
use crate::graph::{Id, Op, Ty};
use crate::ir::{Builder, Constant, Inst, Reg, Source};
use crate::schedule::rule::SUM_LANES;

/// Sums each of a piece's outputs.
pub(super) struct Summer<'a> {
    pub pass: Pass<'a>,
    used_lanes: usize,
    /// For each output, the vectors that hold those lanes.
    partials: Vec<Vec<Option<Reg>>>,
}

impl RowLoop<'_, '_> {
    /// The sum of each of the piece's outputs, in a first lane.
    pub(super) fn sum(&mut self, piece: &Piece, position: Position) -> Vec<Reg> {
        let mut summer = Summer::new(self, piece, position);
        self.walk(&summer.pass.distinct_cursors(), false, |rows, block| summer.add(rows, block));
        summer.finish(self)
    }
}

impl<'a> Summer<'a> {
    pub fn new(rows: &mut RowLoop, piece: &'a Piece, position: Position) -> Self {
        let (pass, width) = (Pass::new(rows, piece, position, &[]), rows.plan.width);
        let used_lanes = width.map_or(SUM_LANES, |width| width.min(SUM_LANES));
        let vectors = used_lanes.div_ceil(rows.lanes());
        // Lanes start at zero. Adding that changes nothing but -0, which no square is.
        let start = |term| {
            let is_needed = width.is_none() || squared(piece, term).is_none();
            let zero = |_| is_needed.then(|| rows.b.compute(Op::Literal(0), Ty::F32, &[]));
            (0..vectors).map(zero).collect()
        };
        Self { pass, used_lanes, partials: piece.roots().into_iter().map(start).collect() }
    }

    pub fn add(&mut self, rows: &mut RowLoop, block: &[Span]) {
        let (Self { pass, partials, .. }, lanes) = (self, rows.lanes());
        let terms = pass.piece.roots();
        rows.b.push(Inst::VectorBytes(4 * lanes));
        for spans in block.chunks(pass.side_by_side) {
            for (&span, values) in spans.iter().zip(pass.evaluate(rows, spans)) {
                for ((&term, value), partials) in terms.iter().zip(values).zip(&mut *partials) {
                    let value = without_padding(rows, pass.piece, (term, value), span);
                    accumulate(&mut rows.b, &mut partials[span.first % SUM_LANES / lanes], value);
                }
            }
        }
        if rows.plan.width.is_none() && block[0].fills(lanes) {
            partials.iter().for_each(|sums| rotate(&mut rows.b, sums, block.len()));
        }
    }

    /// Each total, in a first lane.
    pub fn finish(self, rows: &mut RowLoop) -> Vec<Reg> {
        let halve = |partials: Vec<_>| {
            halve(&mut rows.b, partials.into_iter().flatten().collect(), self.used_lanes)
        };
        self.partials.into_iter().map(halve).collect()
    }
}

/// What `term` is the square of.
fn squared(piece: &Piece, term: Id) -> Option<Id> {
    let node = &piece.graph[term];
    (node.op == Op::Mul && node.args[0] == node.args[1]).then(|| node.args[0])
}

/// Clears the lanes past the row's end. They load as zero, but may not have stayed so.
fn without_padding(rows: &mut RowLoop, piece: &Piece, (term, value): (Id, Reg), span: Span) -> Reg {
    let root = squared(piece, term).unwrap_or(term);
    let is_loaded =
        piece.inputs.iter().any(|&(id, input)| input == root && rows.plan.is_element(id));
    if span.fills(rows.lanes()) || is_loaded {
        return value;
    }
    let ones = rows.b.constants(&[Constant::Bits(u64::MAX); SUM_LANES / 2]);
    rows.b.compute(Op::And, Ty::F32, &[value.into(), Source::Run(span.at(ones))])
}

fn accumulate(b: &mut Builder, partial: &mut Option<Reg>, value: Reg) {
    match *partial {
        Some(sum) => b.compute_into(sum, Op::Add, Ty::F32, &[sum.into(), value.into()]),
        None => *partial = Some(value),
    }
}

/// Brings the partial sum that is due after so many vectors to the front. [`halve`] pairs each
/// with the one opposite, so it gives the same whichever comes first.
fn rotate(b: &mut Builder, partials: &[Option<Reg>], vectors: usize) {
    let partials: Vec<Reg> = partials.iter().flatten().copied().collect();
    if vectors.is_multiple_of(partials.len()) {
        return;
    }
    let mut copies: Vec<Reg> = partials.iter().map(|_| b.vector(Ty::F32)).collect();
    copies.iter().zip(&partials).for_each(|(&copy, &partial)| b.assign(copy, partial.into()));
    copies.rotate_left(vectors % partials.len());
    copies.iter().zip(&partials).for_each(|(&copy, &partial)| b.assign(partial, copy.into()));
}

/// Adds the upper half of the lanes to the lower until one is left. Those past `used` are zero.
fn halve(b: &mut Builder, mut vectors: Vec<Reg>, used: usize) -> Reg {
    let add = |b: &mut Builder, x: Reg, y: Reg| b.compute(Op::Add, Ty::F32, &[x.into(), y.into()]);
    b.push(Inst::VectorBytes(b.target().vector_bytes));
    while vectors.len() > 1 {
        let upper = vectors.split_off(vectors.len().next_power_of_two() / 2);
        for (low, high) in vectors.iter_mut().zip(upper) {
            *low = add(b, *low, high);
        }
    }
    let mut sum = vectors[0];
    let mut bytes = b.target().vector_bytes.min(4 * used.next_power_of_two());
    while bytes > 4 {
        b.push(Inst::VectorBytes(bytes.max(SCALAR_BYTES)));
        bytes /= 2;
        let upper = b.compute(Op::Swap(bytes), Ty::F32, &[sum.into()]);
        b.push(Inst::VectorBytes(bytes.max(SCALAR_BYTES)));
        sum = add(b, sum, upper);
    }
    sum
}
