//! One pass over a row: where its operands are, and the arithmetic on its vectors.

use super::plan::Piece;
use super::root::Root;
use super::walk::Span;
use super::{Position, RowLoop, locality};
use crate::graph::{Id, Op, Ty};
use crate::ir::{Address, Inst, IntOp, Reg, Source, Values};
use crate::schedule::CACHE_LINE;
use crate::schedule::rule::{Extent, Role};

/// A row no longer than this lies in one cache line, in a table aligned as allocators do.
const ALLOCATOR_ALIGNMENT: usize = 16;

pub(super) struct Pass<'l, 'a, 'p> {
    pub rows: &'l mut RowLoop<'a, 'p>,
    pub piece: &'a Piece,
    position: Position,
    /// The scalars that the piece takes, in every lane.
    scalars: Values<'a>,
    /// How its roots are refined, if it has any and the target can.
    root: Option<Root>,
    /// For each operand that the pass walks, a pointer or, if those are not held, a position
    /// that it shares with the others of its role.
    cursors: Vec<Option<Reg>>,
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
        let has_roots = piece.graph.contains(&piece.roots(), |node| node.op == Op::Sqrt);
        let root = Root::choose(plan.target, plan.rule.fast_math).filter(|_| has_roots);
        Self { rows, piece, position, scalars, root, cursors: vec![None; plan.rule.operands.len()] }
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
        // A row that does not start a cache line reaches into one more, so its last byte is
        // prefetched too: now, if the cursors are about to move.
        let (row_bytes, to_upcoming) =
            (self.rows.plan.width.map(|width| 4 * width), self.position.to_upcoming);
        if row_bytes.is_none() {
            let to_end = self.rows.b.int(IntOp::Add, to_upcoming, self.rows.field("row_bytes"));
            self.prefetch(&tables, to_end, -1);
        }
        self.walk(true, |pass, block| {
            for spans in block.chunks(pass.side_by_side()) {
                for span in spans.iter().filter(|span| (4 * span.first).is_multiple_of(CACHE_LINE))
                {
                    pass.prefetch(&tables, to_upcoming, 4 * span.first as i64);
                }
                // Every load comes before the first store, which may be to the same table.
                for (span, values) in spans.iter().zip(pass.evaluate(spans)) {
                    for (&(table, _), value) in writes.iter().zip(values) {
                        let address = pass.address(table).plus(4 * span.first);
                        pass.rows.b.store(span.at(address), value.into());
                    }
                }
            }
        });
        if let Some(bytes) = row_bytes.filter(|&bytes| !ALLOCATOR_ALIGNMENT.is_multiple_of(bytes)) {
            self.prefetch(&tables, to_upcoming, bytes as i64 - 1);
        }
    }

    fn prefetch(&mut self, tables: &[usize], distance: Reg, offset: i64) {
        for &table in tables {
            let address = Address { offset, ..self.address(table).base.indexed(distance, 1) };
            self.rows.b.prefetch(address, locality(self.rows.plan.rule.operands[table].is_mutable));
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
        let Position { table_offset, batch, .. } = self.position;
        let (mut shared, advances) = ([None; 2], self.rows.plan.width.is_none());
        for at in self.loads().into_iter().map(|(at, _)| at).chain(others.iter().copied()) {
            if self.cursors[at].is_some() {
                continue;
            }
            let is_batch = self.rows.plan.rule.operands[at].role == Role::Batch;
            let start = if is_batch { batch } else { table_offset };
            self.cursors[at] = Some(if self.rows.held.pointers {
                let pointer = self.pointer(at, start);
                if pointer == start && advances { self.rows.b.scalar(start) } else { pointer }
            } else {
                *shared[usize::from(is_batch)].get_or_insert_with(|| self.rows.b.scalar(start))
            });
        }
    }

    pub fn distinct_cursors(&self) -> Vec<Reg> {
        let mut cursors: Vec<Reg> = self.cursors.iter().flatten().copied().collect();
        cursors.sort_by_key(|cursor| cursor.id);
        cursors.dedup();
        cursors
    }

    /// Where an operand is, given an offset into the tables or a pointer into the first batch.
    fn pointer(&mut self, operand: usize, position: Reg) -> Reg {
        let is_batch = self.rows.plan.rule.operands[operand].role == Role::Batch;
        let first_batch = self.rows.first_batch().filter(|_| is_batch);
        if first_batch == Some(operand) {
            return position;
        }
        let pointer = self.rows.b.int(IntOp::Add, position, self.rows.slot(operand));
        if let Some(first) = first_batch {
            self.rows.b.subtract(pointer, self.rows.slot(first));
        }
        pointer
    }

    fn address(&mut self, operand: usize) -> Address {
        let cursor = self.cursors[operand].expect("the pass points at each operand that it uses");
        if self.rows.held.pointers { cursor } else { self.pointer(operand, cursor) }.at(0)
    }

    /// How many spans to [evaluate](Self::evaluate) at once. A refined root is so long a chain
    /// that the CPU does not look far enough ahead to find the next by itself.
    pub fn side_by_side(&self) -> usize {
        if self.root.is_some() { self.rows.held.vectors } else { 1 }
    }

    /// The piece's outputs for each span, computed a node at a time for all of them.
    pub fn evaluate(&mut self, spans: &[Span]) -> Vec<Vec<Reg>> {
        let (graph, roots) = (&self.piece.graph, self.piece.roots());
        let needed = graph.reachable(&roots);
        let mut vectors: Vec<Values> = spans.iter().map(|&span| self.load(span, &needed)).collect();

        let b = &mut self.rows.b;
        if let Some(root) = self.root.filter(|_| spans.len() > 1) {
            for id in needed {
                // Half the roots are left to the divider, so that it and the multipliers both work.
                let refines = |at: usize| graph[id].op == Op::Sqrt && at % 2 == 1;
                let mut squares = Vec::new();
                for (at, values) in vectors.iter_mut().enumerate() {
                    if refines(at) {
                        squares.push(b.evaluate(values, graph[id].args[0]));
                    } else {
                        b.evaluate(values, id);
                    }
                }
                for (values, refined) in
                    vectors.iter_mut().skip(1).step_by(2).zip(root.of(b, &squares))
                {
                    values.bind(id, refined);
                }
            }
        }
        let mut outputs = |mut values: Values| {
            let in_register = |&root| {
                let value = b.evaluate(&mut values, root);
                b.load(value)
            };
            roots.iter().map(in_register).collect()
        };
        vectors.into_iter().map(&mut outputs).collect()
    }

    /// The piece's inputs for one span. A vector that is used once is left in memory.
    fn load(&mut self, span: Span, needed: &[Id]) -> Values<'a> {
        let (graph, mut values) = (&self.piece.graph, self.scalars.clone());
        for (operand, input) in self.loads() {
            let run = Source::Run(span.at(self.address(operand).plus(4 * span.first)));
            let uses = needed.iter().flat_map(|&id| &graph[id].args).filter(|&&arg| arg == input);
            if self.rows.held.pointers && uses.count() == 1 {
                values.bind(input, run);
            } else {
                values.bind(input, self.rows.b.load(run));
            }
        }
        values
    }
}
