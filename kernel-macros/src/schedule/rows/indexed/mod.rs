//! The loops that apply a rule to each row of an index list. The runtime's `RowArgs` documents the contract.
//!
//! The list is cut into *runs* of indices that share a row of the batch. If a rule's first sums need nothing but
//! that row, they are taken once for the run. And they are taken a few runs early: a sum, a root, a division and
//! a store are one chain, too long for a CPU to overlap many of.

mod pass;
mod plan;
mod reduce;
mod register_use;
mod root;
mod write;

pub use plan::Plan;
pub use register_use::RegisterUse;

use self::write::Writer;
use super::partials::SCALAR_BYTES;
use super::piece::{Piece, carried};
use super::rule::{Extent, Role};
use super::walk::{BLOCK, Cursor, Span, Walk};
use crate::graph::lists::{Collect, MapEach, sort_by_key};
use crate::graph::{Id, Op, Ty};
use crate::ir::{
    Address, Builder, Condition, Inst, Int, IntOp, Locality, Pool, Reg, Routine, Run, Source,
    Values,
};
use crate::schedule::Layout;

/// `slots` has each operand's address or value, and after them room for the routine's own use.
#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "RowArgs",
    fields: &[
        "indices", "ahead", "to_noise", "runs", "end", "offset", "batch", "width", "row_bytes", "straddles",
        "float_width", "slots",
    ],
};
pub const SLOTS: usize = 40;
pub static RUN: Layout = Layout { name: "IndexRun", fields: &["count", "offset", "scalars"] };
pub const RUN_BYTES: usize = 32;
/// The scalars of four bytes that a run has room for.
const RUN_SCALARS: usize = 4;
/// How far the early sums lead.
const LEAD_BYTES: usize = 4 * RUN_BYTES;
const INDEX_BYTES: usize = 8;

/// Where the current row is.
#[derive(Clone, Copy)]
struct Position {
    /// For tables of one, two and four bytes an element, if the rule has any.
    in_tables: [Option<InTable>; 3],
    /// The row of the first batch. Any other batch has its row at the same offset.
    batch: Reg,
    /// The bytes before its row of noise, if the rule has any.
    noise: Option<Reg>,
}

/// In bytes.
#[derive(Clone, Copy)]
struct InTable {
    offset: Reg,
    /// From this row to the one to prefetch.
    to_upcoming: Reg,
}

impl Position {
    /// For a pass that reads only the batch.
    fn in_batch(batch: Reg) -> Self {
        Self { in_tables: [None; 3], batch, noise: None }
    }

    fn in_table(&self, element_bytes: usize) -> InTable {
        self.in_tables[element_bytes.ilog2() as usize].expect("a table has elements of this size")
    }
}

struct RowLoop<'a, 'p> {
    b: Builder<'p>,
    plan: &'a Plan,
    held: RegisterUse,
    args: Reg,
    /// Where each scalar of the rule is, once computed: in the first lane at least.
    scalars: Vec<Option<Source>>,
    /// For the elements past the last whole vector, in a routine for any width.
    tail: Option<Reg>,
    /// Where each operand starts, if it is a list.
    starts: Vec<Int>,
    /// Those of the pass that writes, if they are held.
    constants: Values<'a>,
    /// The slots in use.
    slots: usize,
}

pub fn schedule(plan: &Plan, held: RegisterUse, pool: &mut Pool) -> Routine {
    let (mut b, [args]) = Builder::new(plan.target, pool);
    // A store whose address waits for a load holds up the loads after it, which may be of the same row.
    let starts = plan.rule.operands.iter().enumerate().map(|(at, operand)| {
        let slot = ARGS.at(args)("slots").plus(8 * at);
        let is_held = held.starts && operand.is_mutable;
        if is_held { b.scalar(slot).into() } else { slot.into() }
    });
    let starts = starts.collect_vec();
    let scalars = vec![None; plan.rule.graph.len()];
    let (pass, slots) = (plan.writing_pass(), plan.rule.operands.len());
    let constants = Values::in_order(&pass.graph, &pass.order);
    let mut rows = RowLoop { b, plan, held, args, scalars, tail: None, starts, constants, slots };
    rows.hoist();
    rows.each_run();
    rows.b.finish()
}

impl<'p> AsMut<Builder<'p>> for RowLoop<'_, 'p> {
    fn as_mut(&mut self) -> &mut Builder<'p> {
        &mut self.b
    }
}

impl RowLoop<'_, '_> {
    fn lanes(&self) -> usize {
        self.plan.target.lanes(4)
    }

    fn walk(
        &mut self,
        cursors: &[Cursor],
        shortens_tail: bool,
        mut body: impl FnMut(&mut Self, &[Span]),
    ) {
        let walk = Walk { lanes: self.lanes(), longest: BLOCK, shortens_tail };
        match self.plan.width {
            Some(width) => walk.unrolled(self, width, &mut body),
            None => walk.looped(self, (self.field("width"), self.tail), cursors, &mut body),
        }
    }

    /// The length of a table's row.
    fn row_bytes(&mut self, element_bytes: usize) -> Int {
        match (self.plan.width, element_bytes) {
            (Some(width), _) => (width * element_bytes).into(),
            (None, 4) => self.field("row_bytes").into(),
            (None, _) => {
                let width = self.b.scalar(self.field("width"));
                self.b.int(IntOp::Mul, width, element_bytes).into()
            }
        }
    }

    fn field(&self, name: &str) -> Address {
        ARGS.at(self.args)(name)
    }

    fn slot(&self, position: usize) -> Address {
        self.field("slots").plus(8 * position)
    }

    /// Computes what is the same for every row, and leaves it in every lane.
    fn hoist(&mut self) {
        let (plan, graph) = (self.plan, &self.plan.rule.graph);
        let leaves = graph.reachable(&plan.rule.roots()).into_iter();
        for id in leaves.filter(|id| plan.extents[id.0] == Extent::Call) {
            let address = match graph[id].op {
                Op::Input(position) => self.slot(position),
                Op::Width if graph[id].ty == Ty::U32 => self.field("width"),
                Op::Width => self.field("float_width"),
                _ => continue,
            };
            self.scalars[id.0] = Some(Source::Splat(address, graph[id].ty.bytes()));
        }
        self.compute_scalars(&plan.hoisted);

        let pieces = plan.stages.iter().flat_map(|stage| [&stage.scalars, &stage.pass]);
        let inputs = pieces.chain([&plan.per_run]).flat_map(|piece| &piece.inputs);
        let mut used = inputs.map(|pair| pair.0).collect_vec();
        used.retain(|id| plan.extents[id.0] == Extent::Call);
        sort_by_key(&mut used, |id| id.0);
        used.dedup();
        self.b.push(Inst::VectorBytes(plan.target.vector_bytes));
        for id in used {
            self.scalars[id.0] = Some(self.keep(self.scalar(id), carried(graph[id].ty)));
        }
        if self.held.constants {
            let pass = plan.writing_pass();
            let mut constants = pass.graph.reachable(&pass.roots());
            constants.retain(|&id| pass.graph[id].op.is_constant());
            self.b.hold(&mut self.constants, &constants);
        }
        if plan.width.is_none() && self.held.loop_constants {
            let width = self.b.scalar(self.field("width"));
            let remainder = self.b.int(IntOp::And, width, plan.target.lanes(4) - 1);
            self.tail = Some(self.b.tail(remainder));
        }
    }

    fn keep(&mut self, value: Source, ty: Ty) -> Source {
        match value {
            Source::Reg(_) if !self.held.hyperparameters && self.slots < SLOTS => {
                let (slot, bytes) = (self.slot(self.slots), ty.bytes().max(4));
                self.slots += 1;
                self.b.store(single(slot, bytes), value);
                Source::Splat(slot, bytes)
            }
            Source::Reg(_) if ty.bytes() == 4 => self.b.compute(Op::Broadcast, ty, &[value]).into(),
            _ if self.held.hyperparameters => self.b.load(value).into(),
            _ => value,
        }
    }

    fn scalar(&self, id: Id) -> Source {
        self.scalars[id.0].expect("a scalar is computed before the pieces that use it")
    }

    fn compute_scalars(&mut self, piece: &Piece) {
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        let mut values = Values::in_order(&piece.graph, &piece.order);
        for &(id, input) in &piece.inputs {
            values.bind(input, self.scalar(id));
        }
        self.b.evaluate_all(&mut values, &piece.roots());
        for &(id, output) in &piece.outputs {
            self.scalars[id.0] = Some(self.b.evaluate(&mut values, output));
        }
    }

    fn each_run(&mut self) {
        let field = ARGS.at(self.args);
        let [cursor, run] = ["indices", "runs"].map_each(|name| self.b.scalar(field(name)));
        let ahead = match self.held.loop_constants {
            true => Int::Reg(self.b.scalar(field("ahead"))),
            false => Int::At(field("ahead")),
        };
        if let Some(first) = self.first_batch() {
            let start = self.b.scalar(field("offset"));
            self.b.advance(start, self.slot(first));
            self.b.push(Inst::StoreInt { to: field("batch"), value: start });
        }
        if self.held.early {
            self.b.subtract(run, LEAD_BYTES);
        }
        self.b.push(Inst::Align);
        let (each_run, next_run) = (self.b.here(), self.b.label());
        if self.held.early {
            self.sum_early(run);
            self.b.branch(run, Condition::Less, field("runs"), next_run);
            for (at, id) in self.plan.scalars_of_run().into_iter().enumerate() {
                let kept = Source::Splat(RUN.at(run)("scalars").plus(4 * at), 4);
                self.scalars[id.0] = Some(self.b.load(kept).into());
            }
        }
        let (batch, left) = (self.batch_row(run), self.b.scalar(RUN.at(run)("count")));

        let each_index = self.b.here();
        self.update(cursor, ahead, batch);
        self.b.advance(cursor, INDEX_BYTES);
        self.b.subtract(left, 1);
        self.b.branch(left, Condition::NotEqual, 0, each_index);

        self.b.place(next_run);
        self.b.advance(run, RUN_BYTES);
        self.b.branch(run, Condition::NotEqual, field("end"), each_run);
    }

    /// Gives the run that leads this one, if there is one, its scalars.
    fn sum_early(&mut self, run: Reg) {
        let (later, done) = (self.b.int(IntOp::Add, run, LEAD_BYTES), self.b.label());
        self.b.branch(later, Condition::AtLeastUnsigned, self.field("end"), done);
        let batch = self.batch_row(later);
        self.reduce(&self.plan.stages[0], Position::in_batch(batch));
        self.compute_scalars(&self.plan.per_run);
        for (at, id) in self.plan.scalars_of_run().into_iter().enumerate() {
            let kept = RUN.at(run)("scalars").plus(LEAD_BYTES + 4 * at);
            self.b.store(single(kept, 4), self.scalar(id));
        }
        self.b.place(done);
    }

    fn first_batch(&self) -> Option<usize> {
        self.plan.rule.operands.iter().position(|operand| operand.role == Role::Batch)
    }

    /// A run's row of the first batch.
    fn batch_row(&mut self, run: Reg) -> Reg {
        let row = self.b.scalar(RUN.at(run)("offset"));
        self.b.advance(row, self.field("batch"));
        row
    }

    /// Also prefetches those of the upcoming row.
    fn load_entries(&mut self, [index, upcoming]: [Reg; 2]) {
        let rule = &self.plan.rule;
        let needed = rule.graph.reachable(&rule.roots());
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        for (at, operand) in rule.operands.iter().enumerate() {
            if operand.role != Role::Entry {
                continue;
            }
            let (base, bytes) = (self.b.in_scalar(self.starts[at]), operand.ty.bytes());
            let address = self.entry(base, upcoming, bytes);
            self.b.prefetch(address, Locality::of_indexed_rows(self.b.target()));
            if let Some(id) = needed.iter().find(|&&id| rule.graph[id].op == Op::Input(at)) {
                let address = self.entry(base, index, bytes);
                self.scalars[id.0] = Some(self.b.load(Source::Splat(address, bytes)).into());
            }
        }
    }

    fn store_entries(&mut self, index: Reg) {
        let plan = self.plan;
        self.compute_scalars(&plan.narrowed);
        for (at, value) in plan.rule.writes_to(Role::Entry) {
            let (base, bytes) =
                (self.b.in_scalar(self.starts[at]), plan.rule.operands[at].ty.bytes());
            let address = self.entry(base, index, bytes);
            self.b.store(single(address, bytes), self.scalar(value));
        }
    }

    fn locate(&mut self, [index, upcoming]: [Reg; 2], item: Reg, batch: Reg) -> Position {
        let rule = &self.plan.rule;
        let rows_between = self.b.int(IntOp::Sub, upcoming, index);
        let in_tables = [1, 2, 4].map_each(|bytes| {
            rule.operands.iter().find(|it| it.role == Role::Table && it.ty.bytes() == bytes)?;
            let row_bytes = self.row_bytes(bytes);
            let to_upcoming = self.b.int(IntOp::Mul, rows_between, row_bytes);
            Some(InTable { offset: self.b.int(IntOp::Mul, index, row_bytes), to_upcoming })
        });
        let noise = rule.is_stochastic.then(|| {
            let to_noise = self.b.scalar(self.field("to_noise"));
            self.b.scalar(item.indexed(to_noise, 1))
        });
        Position { in_tables, batch, noise }
    }

    fn entry(&mut self, base: Reg, index: Reg, bytes: usize) -> Address {
        if bytes <= self.plan.target.backend().largest_index_scale().into() {
            return base.indexed(index, bytes as u8);
        }
        base.indexed(self.b.int(IntOp::Mul, index, bytes), 1)
    }

    /// Applies the rule for the index at `item`.
    fn update(&mut self, item: Reg, ahead: Int, batch: Reg) {
        let (plan, ahead) = (self.plan, self.b.in_scalar(ahead));
        let indices = [item.at(0), item.indexed(ahead, 1)].map_each(|at| self.b.scalar(at));
        self.load_entries(indices);
        let position = self.locate(indices, item, batch);
        for (at, stage) in plan.stages.iter().enumerate() {
            self.compute_scalars(&stage.scalars);
            if stage.reductions.is_empty() || (at == 0 && self.held.early) {
                continue;
            }
            self.reduce(stage, position);
            if at == 0 {
                self.compute_scalars(&plan.per_run);
            }
        }
        self.store_entries(indices[0]);

        let pass = self.plan.writing_pass();
        if let Some(writer) = Writer::new(self, pass, position) {
            // The writer prefetches the lines under its own vectors, and a reduction ends with a whole one.
            let shortens_tail = pass.divides() || !self.plan.reduces_tables();
            self.walk(&writer.pass.distinct_cursors(), shortens_tail, |rows, block| {
                writer.write(rows, block)
            });
        }
    }
}

fn single(address: Address, element_bytes: usize) -> Run {
    Run { address, element_bytes, elements: 1, tail: None }
}
