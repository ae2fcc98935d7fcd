//! One pass over a row: unrolled for a known width, and a loop over cache lines for any other.

use super::plan::Piece;
use super::root::Root;
use super::{Position, RowLoop, locality};
use crate::graph::{Id, Op, Ty};
use crate::ir::{Address, Condition, Inst, IntOp, Reg, Run, Source, Values};
use crate::schedule::CACHE_LINE;
use crate::schedule::rule::{Extent, Role, SUM_LANES};

/// The elements of a row that one vector covers.
#[derive(Clone, Copy)]
pub(super) struct Span {
    /// Counted from where the pass's pointers are, which is a multiple of [`SUM_LANES`].
    pub first: usize,
    pub elements: usize,
    pub tail: Option<Reg>,
}

pub(super) struct Pass<'l, 'a, 'p> {
    pub rows: &'l mut RowLoop<'a, 'p>,
    pub piece: &'a Piece,
    position: Position,
    /// The scalars that the piece takes, in every lane.
    scalars: Values<'a>,
    /// For each operand that the pass walks, a pointer or, if those are not held, an offset.
    cursors: Vec<Option<Reg>>,
}

impl Span {
    pub fn at(self, address: Address) -> Run {
        Run { address, element_bytes: 4, elements: self.elements, tail: self.tail }
    }

    pub fn fills(self, lanes: usize) -> bool {
        self.elements == lanes && self.tail.is_none()
    }
}

impl<'l, 'a, 'p> Pass<'l, 'a, 'p> {
    pub fn new(rows: &'l mut RowLoop<'a, 'p>, piece: &'a Piece, position: Position) -> Self {
        let plan = rows.plan;
        rows.b.push(Inst::VectorBytes(plan.target.vector_bytes));
        let mut scalars = Values::new(&piece.graph);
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
        Self { rows, piece, position, scalars, cursors: vec![None; plan.rule.operands.len()] }
    }

    pub fn lanes(&self) -> usize {
        self.rows.plan.target.lanes(4)
    }

    /// Stores the piece's outputs in their tables, and prefetches the upcoming row of each table.
    pub fn write(mut self) {
        let rule = &self.rows.plan.rule;
        let writes = rule.writes_to(Role::Table);
        let tables: Vec<usize> =
            (0..rule.operands.len()).filter(|&at| rule.operands[at].role == Role::Table).collect();
        if tables.is_empty() {
            return;
        }
        self.point_at(&tables);
        // A row that does not start a cache line reaches into one more.
        if let Some(width) = self.rows.plan.width.filter(|&width| width > 1) {
            self.prefetch(&tables, 4 * width - 1);
        }
        self.walk(true, |pass, span| {
            if (4 * span.first).is_multiple_of(CACHE_LINE) {
                pass.prefetch(&tables, 4 * span.first);
            }
            // Every load comes before the first store, which may be to the same table.
            let values = pass.evaluate(span);
            for (&(table, _), value) in writes.iter().zip(values) {
                let address = pass.address(table).plus(4 * span.first);
                pass.rows.b.store(span.at(address), value.into());
            }
        });
        if self.rows.plan.width.is_none() {
            self.prefetch(&tables, 0);
        }
    }

    fn prefetch(&mut self, tables: &[usize], offset: usize) {
        for &table in tables {
            let row = self.address(table).base;
            let operand = self.rows.plan.rule.operands[table];
            let address = row.indexed(self.position.to_upcoming, 1).plus(offset);
            self.rows.b.prefetch(address, locality(operand.is_mutable));
        }
    }

    /// The operands that the piece loads, each with its node there.
    fn loads(&self) -> Vec<(usize, Id)> {
        let plan = self.rows.plan;
        let load = |&(id, input): &(Id, Id)| match plan.rule.graph[id].op {
            Op::Input(at) if plan.is_element(id) => Some((at, input)),
            _ => None,
        };
        self.piece.inputs.iter().filter_map(load).collect()
    }

    /// Starts the cursors of the operands that the piece loads, and of `others`.
    pub fn point_at(&mut self, others: &[usize]) {
        let mut offsets = [None; 2];
        for at in self.loads().into_iter().map(|(at, _)| at).chain(others.iter().copied()) {
            if self.cursors[at].is_some() {
                continue;
            }
            let is_batch = self.rows.plan.rule.operands[at].role == Role::Batch;
            let start =
                if is_batch { self.position.batch_offset } else { self.position.table_offset };
            let slot = self.rows.slot(at);
            self.cursors[at] = Some(if self.rows.held.pointers {
                self.rows.b.int(IntOp::Add, start, slot)
            } else {
                *offsets[usize::from(is_batch)].get_or_insert_with(|| self.rows.b.scalar(start))
            });
        }
    }

    fn address(&mut self, operand: usize) -> Address {
        let cursor = self.cursors[operand].expect("the pass points at each operand that it uses");
        if self.rows.held.pointers {
            return cursor.at(0);
        }
        let slot = self.rows.slot(operand);
        self.rows.b.int(IntOp::Add, cursor, slot).at(0)
    }

    /// The piece's outputs for one span.
    pub fn evaluate(&mut self, span: Span) -> Vec<Reg> {
        let (graph, mut values) = (&self.piece.graph, self.scalars.clone());
        let outputs: Vec<Id> = self.piece.outputs.iter().map(|&(_, output)| output).collect();
        let needed = graph.reachable(&outputs);
        for (operand, input) in self.loads() {
            let run = Source::Run(span.at(self.address(operand).plus(4 * span.first)));
            let uses = needed.iter().flat_map(|&id| &graph[id].args).filter(|&&arg| arg == input);
            if self.rows.held.pointers && uses.count() == 1 {
                values.bind(input, run);
            } else {
                values.bind(input, self.rows.b.load(run));
            }
        }

        let (plan, b) = (self.rows.plan, &mut self.rows.b);
        let root = Root::choose(plan.target, plan.rule.fast_math);
        // The zeros that pad a partial vector would always take a root's slow path.
        if let Some(root) = root.filter(|_| span.fills(plan.target.lanes(4))) {
            for &id in needed.iter().filter(|&&id| graph[id].op == Op::Sqrt) {
                let square = b.evaluate(&mut values, graph[id].args[0]);
                values.bind(id, root.of(b, square));
            }
        }
        let in_register = |&output| {
            let value = b.evaluate(&mut values, output);
            b.load(value)
        };
        outputs.iter().map(in_register).collect()
    }

    /// Has `body` cover the row. If it `may_narrow`, a short last span gets short vectors.
    pub fn walk(&mut self, may_narrow: bool, mut body: impl FnMut(&mut Self, Span)) {
        let (lanes, target) = (self.lanes(), self.rows.plan.target);
        let mut body = |pass: &mut Self, span: Span| {
            let bytes = target.narrowed(4 * span.elements).vector_bytes;
            pass.rows.b.push(Inst::VectorBytes(if may_narrow { bytes } else { 4 * lanes }));
            body(pass, span);
        };
        let Some(width) = self.rows.plan.width else {
            return self.walk_any_width(may_narrow, body);
        };
        for first in (0..width).step_by(lanes) {
            let count = lanes.min(width - first);
            let tail = (!count.is_power_of_two()).then(|| self.rows.b.tail(count));
            let elements = if tail.is_some() { count.next_power_of_two() } else { count };
            body(self, Span { first, elements, tail });
        }
    }

    /// Leaves the cursors past the last whole group of [`SUM_LANES`].
    fn walk_any_width(&mut self, may_narrow: bool, mut body: impl FnMut(&mut Self, Span)) {
        let lanes = self.lanes();
        let whole = |first| Span { first, elements: lanes, tail: None };
        let mut cursors: Vec<Reg> = self.cursors.iter().flatten().copied().collect();
        cursors.sort_by_key(|cursor| cursor.id);
        cursors.dedup();

        let left = self.rows.b.scalar(self.rows.field("width"));
        let [head, rest, end] = [(); 3].map(|()| self.rows.b.label());
        self.rows.b.branch(left, Condition::Less, SUM_LANES, rest);
        self.rows.b.place(head);
        (0..SUM_LANES).step_by(lanes).for_each(|first| body(self, whole(first)));
        cursors.iter().for_each(|&cursor| self.rows.b.advance(cursor, 4 * SUM_LANES));
        self.rows.b.subtract(left, SUM_LANES);
        self.rows.b.branch(left, Condition::AtLeast, SUM_LANES, head);
        self.rows.b.place(rest);

        for first in (0..SUM_LANES).step_by(lanes) {
            self.rows.b.branch(left, Condition::Equal, 0, end);
            let is_last = first + lanes == SUM_LANES;
            // A divider takes twice as long over a vector that fills a cache line as over half.
            let half = (may_narrow && 4 * lanes == CACHE_LINE).then_some(lanes / 2);
            for elements in half.into_iter().chain([lanes]) {
                let longer = self.rows.b.label();
                if elements < lanes {
                    self.rows.b.branch(left, Condition::Greater, elements, longer);
                } else if !is_last {
                    self.rows.b.branch(left, Condition::AtLeast, lanes, longer);
                }
                let tail = Some(self.rows.b.tail(left));
                body(self, Span { first, elements, tail });
                if elements < lanes || !is_last {
                    self.rows.b.push(Inst::Jump(end));
                    self.rows.b.place(longer);
                }
            }
            if !is_last {
                body(self, whole(first));
                self.rows.b.subtract(left, lanes);
            }
        }
        self.rows.b.place(end);
    }
}
