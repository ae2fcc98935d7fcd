//! One pass over a row: where its operands are, and the arithmetic on its vectors.

use super::plan::Plan;
use super::root::Root;
use super::{Position, RowLoop};
use crate::graph::lists::{Collect, sort_by_key};
use crate::graph::{Id, Op, Ty};
use crate::ir::{Inst, IntOp, Reg, Run, Source, Values};
use crate::schedule::CACHE_LINE;
use crate::schedule::rows::piece::Piece;
use crate::schedule::rows::rule::{Extent, Operand, Role};
use crate::schedule::rows::walk::{Cursor, SHORT_PASS, Span};

pub(super) struct Pass<'a> {
    pub piece: &'a Piece,
    /// How many spans to [evaluate](Self::evaluate) at once. A refined root, or many operations, is so long a chain
    /// that the CPU does not look far enough ahead to find the next by itself.
    pub side_by_side: usize,
    /// The scalars that the piece takes, in every lane.
    scalars: Values<'a>,
    /// How its roots are refined, if it has any and the target can.
    root: Option<Root>,
    /// For each operand that the pass walks, a pointer or, if those are not held, a position
    /// that it shares with the others of its role and size.
    cursors: Vec<Option<Cursor>>,
}

impl<'a> Pass<'a> {
    /// A pass over the operands that `piece` loads, and `others`. It comes with any of its constants that are held.
    pub fn new(
        rows: &mut RowLoop,
        (piece, mut scalars): (&'a Piece, Values<'a>),
        position: Position,
        others: &[usize],
    ) -> Self {
        let plan = rows.plan;
        rows.b.push(Inst::VectorBytes(plan.target.vector_bytes));
        for &(id, input) in &piece.inputs {
            match plan.extents[id.0] {
                Extent::Row if plan.width != Some(1) => {
                    let first = rows.scalar(id);
                    scalars.bind(input, rows.b.compute(Op::Broadcast, Ty::F32, &[first]));
                }
                Extent::Row | Extent::Call => scalars.bind(input, rows.scalar(id)),
                Extent::Element => {}
            }
        }
        let has_roots = piece.graph.contains(&piece.roots(), |node| node.op == Op::Sqrt);
        let root = Root::choose(plan.target, plan.rule.fast_math).filter(|_| has_roots);
        let is_long =
            piece.graph.operations(&piece.roots()).count() > SHORT_PASS && !piece.divides();
        let side_by_side = if root.is_some() || is_long { rows.held.vectors } else { 1 };
        let cursors = vec![None; plan.rule.operands.len()];
        let mut pass = Self { piece, side_by_side, scalars, root, cursors };
        pass.point_at(rows, position, others);
        pass
    }

    /// The operands that the piece loads, each with its node there.
    fn loads(&self, plan: &Plan) -> Vec<(usize, Id)> {
        let load = |&(id, input): &(Id, Id)| match plan.rule.graph[id].op {
            Op::Input(at) if plan.is_element(id) => Some((at, input)),
            _ => None,
        };
        self.piece.inputs.iter().filter_map(load).collect_vec()
    }

    fn point_at(&mut self, rows: &mut RowLoop, position: Position, others: &[usize]) {
        let (mut shared, advances) = (Vec::<(Reg, Reg)>::new(), rows.plan.width.is_none());
        for at in self.loads(rows.plan).into_iter().map(|(at, _)| at).chain(others.iter().copied())
        {
            if self.cursors[at].is_some() {
                continue;
            }
            let Operand { role, ty, .. } = rows.plan.rule.operands[at];
            let start = match role {
                Role::Batch => position.batch,
                Role::PerCol => position.noise.expect("the only such operand is the noise"),
                _ => position.in_table(ty.bytes()).offset,
            };
            let cursor = if rows.held.pointers {
                let pointer = pointer(rows, at, start);
                if pointer == start && advances { rows.b.scalar(start) } else { pointer }
            } else if let Some(&(_, copy)) = shared.iter().find(|it| it.0 == start) {
                copy
            } else {
                shared.push((start, rows.b.scalar(start)));
                shared[shared.len() - 1].1
            };
            self.cursors[at] = Some((cursor, ty.bytes()));
        }
    }

    pub fn distinct_cursors(&self) -> Vec<Cursor> {
        let mut cursors = self.cursors.iter().flatten().copied().collect_vec();
        sort_by_key(&mut cursors, |(cursor, _)| cursor.id);
        cursors.dedup();
        cursors
    }

    /// An operand's elements in `span`.
    pub fn run(&self, rows: &mut RowLoop, operand: usize, span: Span) -> Run {
        let (cursor, bytes) =
            self.cursors[operand].expect("it points at each operand that it uses");
        let row = if rows.held.pointers { cursor } else { pointer(rows, operand, cursor) };
        span.of(row.at(0), bytes)
    }

    /// The piece's outputs for each span, computed a node at a time for all of them.
    pub fn evaluate(&self, rows: &mut RowLoop, spans: &[Span]) -> Vec<Vec<Reg>> {
        let (graph, roots) = (&self.piece.graph, self.piece.roots());
        let mut needed = graph.reachable(&roots);
        self.piece.order.sort(&mut needed);
        let mut vectors = spans.iter().map(|&span| self.load(rows, span, &needed)).collect_vec();

        // A lone vector is worth it only at the size that is slowest to divide.
        let is_slow = spans[0].fills(rows.lanes()) && 4 * rows.lanes() == CACHE_LINE;
        let b = &mut rows.b;
        if let Some(root) = self.root.filter(|_| spans.len() > 1 || is_slow) {
            for id in needed {
                // Half the roots are left to the divider, so that it and the multipliers both work.
                let refines = |at: usize| graph[id].op == Op::Sqrt && at.is_multiple_of(2);
                let mut squares = Vec::new();
                for (at, values) in vectors.iter_mut().enumerate() {
                    if refines(at) {
                        squares.push(b.evaluate(values, graph[id].args[0]));
                    } else {
                        b.evaluate(values, id);
                    }
                }
                for (values, refined) in vectors.iter_mut().step_by(2).zip(root.of(b, &squares)) {
                    values.bind(id, refined);
                }
            }
        } else if spans.len() > 1 {
            for id in needed.into_iter().filter(|&id| !graph[id].args.is_empty()) {
                b.evaluate_sharing_constants(&mut vectors, id);
            }
        }
        let mut outputs = |mut values: Values| {
            b.evaluate_all(&mut values, &roots);
            let in_register = |&root| {
                let value = b.evaluate(&mut values, root);
                b.load(value)
            };
            roots.iter().map(in_register).collect_vec()
        };
        vectors.into_iter().map(&mut outputs).collect_vec()
    }

    /// The piece's inputs for one span. A vector that is used once is left in memory.
    fn load(&self, rows: &mut RowLoop, span: Span, needed: &[Id]) -> Values<'a> {
        let (graph, mut values) = (&self.piece.graph, self.scalars.clone());
        for (operand, input) in self.loads(rows.plan) {
            let run = Source::Run(self.run(rows, operand, span));
            let uses = needed.iter().flat_map(|&id| &graph[id].args).filter(|&&arg| arg == input);
            if rows.held.pointers && uses.count() == 1 {
                values.bind(input, run);
            } else {
                values.bind(input, rows.b.load(run));
            }
        }
        values
    }
}

/// Where an operand is, given an offset into the tables or a pointer into the first batch.
fn pointer(rows: &mut RowLoop, operand: usize, position: Reg) -> Reg {
    let is_batch = rows.plan.rule.operands[operand].role == Role::Batch;
    let first_batch = rows.first_batch().filter(|_| is_batch);
    if first_batch == Some(operand) {
        return position;
    }
    let pointer = rows.b.int(IntOp::Add, position, rows.starts[operand]);
    if let Some(first) = first_batch {
        rows.b.subtract(pointer, rows.slot(first));
    }
    pointer
}
