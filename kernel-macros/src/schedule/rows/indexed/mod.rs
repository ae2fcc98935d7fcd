//! The loop that applies a rule to each row of an index list.
//!
//! The list is not empty, and has one of three forms, told apart by its `step`: `i32` indices,
//! `i64` indices, or pairs of an `i64` index and the offset of its row in the batch. Without
//! pairs that offset grows by `stride`. The loop stops at `end` or at the first index that is
//! not below `rows`, and leaves `cursor` there. It prefetches the row whose index lies `ahead`
//! bytes on, so that many bytes past `end` must be readable. `straddles` is zero if every
//! row of the tables starts a cache line or lies within one. A stochastic rule takes only pairs that go on
//! to have a random word.

mod early_sums;
mod pass;
mod plan;
mod reduce;
mod register_use;
mod root;
mod write;

pub use plan::Plan;
pub use register_use::RegisterUse;

use self::early_sums::EarlySums;
use self::write::Writer;
use super::partials::SCALAR_BYTES;
use super::piece::{Piece, carried};
use super::rule::{Extent, Role};
use super::stochastic::NOISE_OFFSET;
use super::walk::{BLOCK, Cursor, Span, Walk};
use crate::graph::lists::{Collect, MapEach, sort_by_key};
use crate::graph::{Id, Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Int, IntOp, Locality, Pool, Reg, Routine, Run,
    Source, Values,
};
use crate::schedule::{CACHE_LINE, Layout};

/// Where a table's upcoming row is fetched to. L2 has room for more outstanding misses than L1.
const UPCOMING: Locality = Locality::L2;

/// `slots` has each operand's address or value, and after them room for the routine's own use.
#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "RowArgs",
    fields: &[
        "cursor", "end", "step", "ahead", "offset", "stride", "rows", "width", "row_bytes",
        "straddles", "float_width", "slots",
    ],
};
pub const SLOTS: usize = 40;
/// A narrower row is summed again sooner than a branch is mispredicted.
const WORTH_REUSING_TOTALS: usize = 48;

/// Where the current row is.
#[derive(Clone, Copy)]
struct Position {
    index: Reg,
    /// For tables of one, two and four bytes an element, if the rule has any.
    in_tables: [Option<InTable>; 3],
    /// The row of the first batch. Any other batch has its row at the same offset.
    batch: Reg,
}

/// In bytes.
#[derive(Clone, Copy)]
struct InTable {
    offset: Reg,
    /// From this row to the one to prefetch.
    to_upcoming: Reg,
}

impl Position {
    /// For a pass that reads only the batch, and so looks at no other field.
    fn in_batch(batch: Reg) -> Self {
        Self { index: batch, in_tables: [None; 3], batch }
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
    /// The slots in use.
    slots: usize,
}

pub fn schedule(plan: &Plan, held: RegisterUse, pool: &mut Pool) -> Routine {
    let (b, [args]) = Builder::new(plan.target, pool);
    let scalars = vec![None; plan.rule.graph.len()];
    let mut rows =
        RowLoop { b, plan, held, args, scalars, tail: None, slots: plan.rule.operands.len() };
    rows.hoist();
    rows.each_row();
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
        divides: bool,
        mut body: impl FnMut(&mut Self, &[Span]),
    ) {
        let walk = Walk { lanes: self.lanes(), longest: BLOCK, divides };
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
        let mut used = pieces.flat_map(|piece| &piece.inputs).map(|pair| pair.0).collect_vec();
        used.retain(|id| plan.extents[id.0] == Extent::Call);
        sort_by_key(&mut used, |id| id.0);
        used.dedup();
        self.b.push(Inst::VectorBytes(plan.target.vector_bytes));
        for id in used {
            self.scalars[id.0] = Some(self.keep(self.scalar(id), carried(graph[id].ty)));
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

    /// The next index is read at the bottom of the loop, so that the jump back also picks the
    /// list's form, and no other branch is taken.
    fn each_row(&mut self) {
        let field = ARGS.at(self.args);
        let (cursor, batch) = (self.b.scalar(field("cursor")), self.b.scalar(field("offset")));
        let index = self.b.reg(Class::Scalar);
        let [step, ahead] = ["step", "ahead"].map_each(|name| match self.held.loop_constants {
            true => Int::Reg(self.b.scalar(field(name))),
            false => Int::At(field(name)),
        });
        let [narrow, head, next, done] = [(); 4].map(|()| self.b.label());
        self.point_into_batch(batch);
        let early = self.start_early_sums(cursor, batch);
        self.b.push(Inst::Jump(next));
        early.into_iter().for_each(|early| self.lay_detour(early, cursor, batch));

        self.b.push(Inst::Align);
        self.b.place(narrow);
        self.b.push(Inst::LoadI32 { dst: index, from: cursor.at(0) });
        self.b.place(head);
        self.b.branch(index, Condition::AtLeastUnsigned, field("rows"), done);
        // Its low half will do, and need not be checked: a wrong prefetch does no harm.
        let (upcoming, distance) = (self.b.reg(Class::Scalar), self.b.in_scalar(ahead));
        self.b.push(Inst::LoadI32 { dst: upcoming, from: cursor.indexed(distance, 1) });
        let position = self.locate([index, upcoming], batch, cursor);
        self.update(position, early, cursor);
        self.b.advance(cursor, step);
        self.b.advance(batch, field("stride"));
        self.b.branch(cursor, Condition::Equal, field("end"), done);

        self.b.place(next);
        let step = self.b.in_scalar(step);
        self.b.branch(step, Condition::Equal, 4, narrow);
        self.b.push(Inst::Set { dst: index, value: cursor.at(0).into() });
        self.b.branch(step, Condition::Equal, 8, head);
        self.prefetch_batch_row(cursor, ahead);
        self.find_batch_row_of_pair(cursor, batch);
        self.b.push(Inst::Jump(head));
        self.b.place(done);
        self.b.push(Inst::StoreInt { to: field("cursor"), value: cursor });
    }

    fn first_batch(&self) -> Option<usize> {
        self.plan.rule.operands.iter().position(|operand| operand.role == Role::Batch)
    }

    fn point_into_batch(&mut self, offset: Reg) {
        if let Some(first) = self.first_batch() {
            self.b.advance(offset, self.slot(first));
        }
    }

    fn find_batch_row_of_pair(&mut self, pair: Reg, batch: Reg) {
        self.b.push(Inst::Set { dst: batch, value: pair.at(8).into() });
        self.point_into_batch(batch);
    }

    /// Pairs may take the batch in any order, which the hardware cannot follow.
    fn prefetch_batch_row(&mut self, cursor: Reg, ahead: Int) {
        let (pair, line) = (self.b.int(IntOp::Add, cursor, ahead), self.b.reg(Class::Scalar));
        self.find_batch_row_of_pair(pair, line);
        let (left, again) = (self.b.scalar(self.field("row_bytes")), self.b.here());
        self.b.prefetch(line.at(0), Locality::L1);
        self.b.advance(line, CACHE_LINE);
        self.b.subtract(left, CACHE_LINE);
        self.b.branch(left, Condition::Greater, 0, again);
    }

    /// Finds the row, loads its entries, and prefetches those of the upcoming one.
    fn locate(&mut self, [index, upcoming]: [Reg; 2], batch: Reg, cursor: Reg) -> Position {
        let rule = &self.plan.rule;
        let needed = rule.graph.reachable(&rule.roots());
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        for (at, operand) in rule.operands.iter().enumerate() {
            if operand.role != Role::Entry {
                continue;
            }
            let input = needed.iter().find(|&&id| rule.graph[id].op == Op::Input(at));
            if let Some(id) = input.filter(|_| at >= rule.parameters()) {
                self.scalars[id.0] =
                    Some(self.b.load(Source::Splat(cursor.at(NOISE_OFFSET), 4)).into());
                continue;
            }
            let (base, bytes) = (self.b.scalar(self.slot(at)), operand.ty.bytes());
            let address = self.entry(base, upcoming, bytes);
            self.b.prefetch(address, UPCOMING);
            if let Some(id) = input {
                let address = self.entry(base, index, bytes);
                self.scalars[id.0] = Some(self.b.load(Source::Splat(address, bytes)).into());
            }
        }

        let rows_between = self.b.int(IntOp::Sub, upcoming, index);
        let in_tables = [1, 2, 4].map_each(|bytes| {
            rule.operands.iter().find(|it| it.role == Role::Table && it.ty.bytes() == bytes)?;
            let row_bytes = self.row_bytes(bytes);
            let to_upcoming = self.b.int(IntOp::Mul, rows_between, row_bytes);
            Some(InTable { offset: self.b.int(IntOp::Mul, index, row_bytes), to_upcoming })
        });
        Position { index, in_tables, batch }
    }

    fn entry(&mut self, base: Reg, index: Reg, bytes: usize) -> Address {
        if bytes <= self.plan.target.backend().largest_index_scale().into() {
            return base.indexed(index, bytes as u8);
        }
        base.indexed(self.b.int(IntOp::Mul, index, bytes), 1)
    }

    fn update(&mut self, position: Position, early: Option<EarlySums>, cursor: Reg) {
        let plan = self.plan;
        let (last, reducing) = plan.stages.split_last().expect("the last stage writes");
        for (at, stage) in reducing.iter().enumerate() {
            self.compute_scalars(&stage.scalars);
            if let Some(early) = early.filter(|_| at == 0) {
                self.recall(early);
                continue;
            }
            for (id, total) in stage.reductions.iter().zip(self.reduce(stage, position)) {
                self.scalars[id.0] = Some(total.into());
            }
        }
        self.compute_scalars(&last.scalars);

        let writer = Writer::new(self, &last.pass, position);
        let written = self.b.label();
        early.inspect(|&early| self.look_ahead(early, cursor, position.batch));
        if let Some((early, writer)) = early.zip(writer.as_ref())
            && plan.width.is_none_or(|width| width >= WORTH_REUSING_TOTALS)
        {
            self.reuse_totals(early, written, |rows| {
                rows.walk(&writer.pass.distinct_cursors(), last.pass.divides(), |rows, block| {
                    writer.write(rows, block)
                });
            });
        }
        let mut reducer = early.map(|early| self.start_sums(early));
        let passes = writer.iter().map(|w| &w.pass).chain(reducer.iter().map(|s| &s.pass));
        let cursors = passes.flat_map(|pass| pass.distinct_cursors()).collect_vec();
        if writer.is_some() || reducer.is_some() {
            self.walk(&cursors, last.pass.divides(), |rows, block| {
                reducer.iter_mut().for_each(|reducer| reducer.add(rows, block));
                writer.iter().for_each(|writer| writer.write(rows, block));
            });
        }
        if let Some((early, reducer)) = early.zip(reducer) {
            let totals = reducer.finish(self);
            self.record(early, totals);
        }
        self.b.place(written);

        self.compute_scalars(&plan.narrowed);
        for (at, value) in plan.rule.writes_to(Role::Entry) {
            let (base, bytes) = (self.b.scalar(self.slot(at)), plan.rule.operands[at].ty.bytes());
            let address = self.entry(base, position.index, bytes);
            self.b.store(single(address, bytes), self.scalar(value));
        }
    }
}

fn single(address: Address, element_bytes: usize) -> Run {
    Run { address, element_bytes, elements: 1, tail: None }
}
