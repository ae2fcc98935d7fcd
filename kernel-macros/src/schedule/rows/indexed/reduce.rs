//! A pass that reduces a row.

use super::pass::Pass;
use super::plan::PlannedStage;
use super::{Position, RowLoop};
use crate::graph::lists::Collect;
use crate::graph::{Id, Op, Reduction};
use crate::ir::{Inst, Values};
use crate::schedule::rows::partials::{Padding, Partials};
use crate::schedule::rows::piece::Piece;
use crate::schedule::rows::walk::Span;

/// Reduces each output of a stage's pass.
struct Reducer<'a> {
    pass: Pass<'a>,
    outputs: Vec<(Partials, Padding)>,
}

impl RowLoop<'_, '_> {
    /// Leaves each of the stage's reductions in a first lane.
    pub(super) fn reduce(&mut self, stage: &PlannedStage, position: Position) {
        let mut reducer = Reducer::new(self, stage, position);
        self.walk(&reducer.pass.distinct_cursors(), false, |rows, block| reducer.add(rows, block));
        for (id, (partials, _)) in stage.reductions.iter().zip(reducer.outputs) {
            self.scalars[id.0] = Some(partials.finish(&mut self.b).into());
        }
    }
}

impl<'a> Reducer<'a> {
    fn new(rows: &mut RowLoop, stage: &'a PlannedStage, position: Position) -> Self {
        let (plan, piece) = (rows.plan, &stage.pass);
        let pass =
            Pass::new(rows, (piece, Values::in_order(&piece.graph, &piece.order)), position, &[]);
        let start = |(&id, term): (&Id, Id)| {
            let (reduction, root) = (plan.rule.reduction(id), squared(piece, term));
            let partials = match plan.width {
                Some(width) if reduction == Reduction::Sum && root.is_some() => {
                    Partials::of_squares(&rows.b, width)
                }
                width => Partials::new(&mut rows.b, reduction, width),
            };
            // Lanes past the row's end load as zero, but may not have stayed so.
            let is_loaded =
                |&(id, input): &(Id, Id)| input == root.unwrap_or(term) && plan.is_element(id);
            let is_zero = piece.inputs.iter().any(is_loaded);
            (partials, if is_zero { Padding::Zeros } else { Padding::Anything })
        };
        Self { pass, outputs: stage.reductions.iter().zip(piece.roots()).map(start).collect_vec() }
    }

    fn add(&mut self, rows: &mut RowLoop, block: &[Span]) {
        let (Self { pass, outputs }, lanes) = (self, rows.lanes());
        rows.b.push(Inst::VectorBytes(4 * lanes));
        for spans in block.chunks(pass.side_by_side) {
            for (&span, terms) in spans.iter().zip(pass.evaluate(rows, spans)) {
                for (term, (partials, padding)) in terms.into_iter().zip(&mut *outputs) {
                    partials.add(&mut rows.b, span, term, *padding);
                }
            }
        }
        if rows.plan.width.is_none() && block[0].fills(lanes) {
            outputs.iter().for_each(|(partials, _)| partials.rotate(&mut rows.b, block.len()));
        }
    }
}

/// What `term` is the square of.
fn squared(piece: &Piece, term: Id) -> Option<Id> {
    let node = &piece.graph[term];
    (node.op == Op::Mul && node.args[0] == node.args[1]).then(|| node.args[0])
}
