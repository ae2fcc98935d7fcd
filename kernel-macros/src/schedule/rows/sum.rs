//! A pass that sums over a row, in the one order that every target can follow.

use super::pass::Pass;
use super::plan::SCALAR_BYTES;
use super::walk::Span;
use crate::graph::{Id, Op, Ty};
use crate::ir::{Builder, Constant, Inst, Reg, Source};
use crate::schedule::rule::SUM_LANES;

impl Pass<'_, '_, '_> {
    /// The sum of each of the piece's outputs, in a first lane.
    pub fn sum(mut self) -> Vec<Reg> {
        let (lanes, width) = (self.lanes(), self.rows.plan.width);
        let used_lanes = width.map_or(SUM_LANES, |width| width.min(SUM_LANES));
        let terms: Vec<Id> = self.piece.roots();
        // Lanes start at zero. Adding that changes nothing but -0, which no square is.
        let mut start = |term| {
            let is_needed = width.is_none() || self.squared(term).is_none();
            let zero = |_| is_needed.then(|| self.rows.b.compute(Op::Literal(0), Ty::F32, &[]));
            (0..used_lanes.div_ceil(lanes)).map(zero).collect()
        };
        let mut partials: Vec<Vec<Option<Reg>>> = terms.iter().map(|&term| start(term)).collect();

        self.point_at(&[]);
        self.walk(false, |pass, block| {
            for spans in block.chunks(pass.side_by_side()) {
                for (&span, values) in spans.iter().zip(pass.evaluate(spans)) {
                    for ((&term, value), partials) in terms.iter().zip(values).zip(&mut partials) {
                        let value = pass.without_padding(term, value, span);
                        let partial = &mut partials[span.first % SUM_LANES / lanes];
                        accumulate(&mut pass.rows.b, partial, value);
                    }
                }
            }
            if width.is_none() && block[0].fills(lanes) {
                partials.iter().for_each(|sums| rotate(&mut pass.rows.b, sums, block.len()));
            }
        });
        let halve = |partials: Vec<_>| {
            halve(&mut self.rows.b, partials.into_iter().flatten().collect(), used_lanes)
        };
        partials.into_iter().map(halve).collect()
    }

    /// What `term` is the square of.
    fn squared(&self, term: Id) -> Option<Id> {
        let node = &self.piece.graph[term];
        (node.op == Op::Mul && node.args[0] == node.args[1]).then(|| node.args[0])
    }

    /// Clears the lanes past the row's end. They load as zero, but may not have stayed so.
    fn without_padding(&mut self, term: Id, value: Reg, span: Span) -> Reg {
        let is_loaded = |root| {
            self.piece
                .inputs
                .iter()
                .any(|&(id, input)| input == root && self.rows.plan.is_element(id))
        };
        if span.fills(self.lanes()) || is_loaded(self.squared(term).unwrap_or(term)) {
            return value;
        }
        let ones = self.rows.b.constants(&[Constant::Bits(u64::MAX); SUM_LANES / 2]);
        self.rows.b.compute(Op::And, Ty::F32, &[value.into(), Source::Run(span.at(ones))])
    }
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
