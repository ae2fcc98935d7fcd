//! Sums the rows of bags. A bag is taken one *group* of columns at a time, whose sums stay in registers.
//!
//! The last vector may overlap the one before it, and computes the same numbers there. So may the last group.
//! Thus one routine serves many widths with no masks. The runtime's `LookupArgs` documents the contract.

use super::{CACHE_LINE, Layout};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Constant, Inst, Int, Label, Locality, Pool, Reg, Routine,
    Run, Source, Values,
};
use crate::legalize::{Legalizer, Unsupported};
use crate::target::Target;

#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "LookupArgs",
    fields: &[
        "indices", "step", "weights", "offsets", "last_offset", "pitch", "elements", "last_group", "to_last",
        "to_fields", "sums", "stride", "resumes", "ahead", "straddles",
    ],
};

/// The scalar registers that every routine's loops need.
const LOOP_REGISTERS: usize = 7;
/// The arguments that the loops read, from the most often. Each load of one takes the place, in the CPU's queue,
/// of a prefetch that could be under way. So as many as can have registers.
const BY_USE: [&str; 8] =
    ["step", "pitch", "ahead", "straddles", "stride", "last_offset", "indices", "last_group"];

/// The function's inputs. Its fields follow these.
pub const ACC: usize = 0;
pub const ELEMENT: usize = 1;
pub const WEIGHT: usize = 2;
pub const FIELDS: usize = 3;

/// What a row of a table holds: its elements, and then these fields with no padding.
#[derive(Clone, PartialEq)]
pub struct RowForm {
    pub element: Ty,
    /// Whether two elements share each byte, the first in its low bits.
    pub has_nibbles: bool,
    pub fields: Vec<Ty>,
}

/// The function, in the operations of a target.
#[derive(PartialEq)]
pub struct Step {
    pub vector_bytes: usize,
    is_weighted: bool,
    graph: Graph,
    result: Id,
}

impl RowForm {
    pub fn element_bits(&self) -> usize {
        if self.has_nibbles { 4 } else { 8 * self.element.bytes() }
    }

    pub fn field_offset(&self, field: usize) -> usize {
        self.fields[..field].iter().map(|ty| ty.bytes()).sum()
    }
}

impl Step {
    pub fn new(
        (source, result): (&Graph, Id),
        form: &RowForm,
        is_weighted: bool,
        target: Target,
    ) -> Result<Self, Unsupported> {
        if form.has_nibbles && !target.backend().supports(target, Op::Shr, Ty::U32) {
            return Err(Unsupported { op: Op::Shr, ty: Ty::U32 });
        }
        let mut source = source.clone();
        let mut result = source.rewrite(result, |graph, node, args| match node.op {
            _ if is_weighted => None,
            Op::Input(WEIGHT) => Some(graph.float(Ty::F32, 1.0)),
            _ => graph.without_identities(node, args),
        });
        // AMD's CPUs widen half floats on their adders, so the sum goes to a multiplier, with the same result.
        if let (Op::Add, Ty::F16, &[x, y]) =
            (source[result].op, form.element, &source[result].args[..])
            && target.can_fuse()
            && !is_weighted
        {
            let one = source.float(Ty::F32, 1.0);
            let [acc, term] = if source[x].op == Op::Input(ACC) { [x, y] } else { [y, x] };
            result = source.add(Op::MulAdd, Ty::F32, &[term, one, acc]);
        }
        let mut lanes = Legalizer::new(target, 4);
        let result =
            lanes.import(&source, &[result], u64::from(form.has_nibbles) << ELEMENT, 0)?[0];
        Ok(Self { vector_bytes: target.vector_bytes, is_weighted, graph: lanes.graph, result })
    }

    fn input(&self, position: usize) -> Option<Id> {
        self.graph
            .reachable(&[self.result])
            .into_iter()
            .find(|&id| self.graph[id].op == Op::Input(position))
    }
}

pub fn schedule(
    form: &RowForm,
    step: &Step,
    (vectors, holds_constants): (usize, bool),
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target.narrowed(step.vector_bytes), pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let mut constants = Values::new(&step.graph);
    if holds_constants {
        b.hold(&mut constants, &step.graph.frontier(step.result, 0));
    }
    let [offsets, sums] = ["offsets", "sums"].map_each(|name| b.scalar(field(name)));
    let (cursor, weights) = (b.reg(Class::Scalar), step.is_weighted.then(|| b.reg(Class::Scalar)));
    let row = RowReader::new(b, form, args, vectors);
    let accs = (0..vectors).map(|_| b.reg(Class::Vector)).collect_vec();
    let taken = LOOP_REGISTERS
        + [weights, row.to_last, row.to_fields].iter().flatten().count()
        + usize::from(!holds_constants);
    let spare = target.backend().registers(target, Class::Scalar).len().saturating_sub(taken);
    let mut bags =
        Bags { step, constants, row, args, held: Vec::new(), offsets, cursor, weights, sums, accs };

    bags.rewind(b, offsets.at(0));
    bags.clear(b);
    b.when(field("resumes"), |b| bags.each_sum(b, |b, acc, run| b.assign(acc, Source::Run(run))));
    let (in_cache, done) = (b.label(), b.label());
    b.branch(field("ahead"), Condition::Equal, 0, in_cache);
    bags.hold(b, &BY_USE[..spare.min(BY_USE.len())]);
    bags.each_bag(b, true, done);
    b.place(in_cache);
    let others = BY_USE.into_iter().filter(|it| !matches!(*it, "ahead" | "straddles"));
    bags.hold(b, &others.take(spare).collect_vec());
    bags.each_bag(b, false, done);
    b.place(done);
    builder.finish()
}

/// The loops over bags, their groups and their terms.
struct Bags<'s> {
    step: &'s Step,
    constants: Values<'s>,
    row: RowReader<'s>,
    args: Reg,
    /// The arguments that have registers.
    held: Vec<(&'static str, Reg)>,
    offsets: Reg,
    /// The current term's index, and its weight.
    cursor: Reg,
    weights: Option<Reg>,
    sums: Reg,
    accs: Vec<Reg>,
}

impl Bags<'_> {
    fn hold(&mut self, b: &mut Builder, names: &[&'static str]) {
        let field = ARGS.at(self.args);
        self.held = names.iter().map(|&name| (name, b.scalar(field(name)))).collect_vec();
    }

    fn argument(&self, name: &str) -> Int {
        let held = self.held.iter().find(|it| it.0 == name);
        held.map_or(ARGS.at(self.args)(name).into(), |it| it.1.into())
    }

    /// Points `dst` at the item of a list whose position is at `position`.
    fn find(b: &mut Builder, dst: Reg, [list, bytes]: [Int; 2], position: Address) {
        b.push(Inst::LoadI32 { dst, from: position });
        b.multiply(dst, bytes);
        b.advance(dst, list);
    }

    fn indices(&self) -> [Int; 2] {
        ["indices", "step"].map_each(|name| self.argument(name))
    }

    /// Goes to the term that is at this offset.
    fn rewind(&self, b: &mut Builder, offset: Address) {
        Self::find(b, self.cursor, self.indices(), offset);
        let list = [self.argument("weights"), 4.into()];
        self.weights.inspect(|&weights| Self::find(b, weights, list, offset));
    }

    /// The group's first column, in the row whose index is at this address.
    fn locate(&self, b: &mut Builder, index: Address) -> Reg {
        let start = b.reg(Class::Scalar);
        Self::find(b, start, [self.row.elements.into(), self.argument("pitch")], index);
        start
    }

    fn clear(&self, b: &mut Builder) {
        self.accs.iter().for_each(|&acc| b.compute_into(acc, Op::Literal(0), Ty::F32, &[]));
    }

    fn each_sum(&self, b: &mut Builder, visit: fn(&mut Builder, Reg, Run)) {
        let RowReader { lanes, vectors, to_last, .. } = self.row;
        for (at, &acc) in self.accs.iter().enumerate() {
            let address = match to_last.filter(|_| at + 1 == vectors) {
                Some(to_last) => self.sums.indexed(to_last, self.row.widening() as u8),
                None => self.sums.at(4 * lanes * at),
            };
            visit(b, acc, Run { address, element_bytes: 4, elements: lanes, tail: None });
        }
    }

    fn each_bag(&self, b: &mut Builder, prefetches: bool, done: Label) {
        let Self { offsets, cursor, .. } = *self;
        let [summed, next_bag, regroup] = [(); 3].map_each(|()| b.label());
        b.push(Inst::Align);
        let (bag, end) = (b.here(), b.reg(Class::Scalar));
        b.advance(offsets, self.argument("step"));
        Self::find(b, end, self.indices(), offsets.at(0));
        b.branch(cursor, Condition::Equal, end, summed);
        let term = b.here();
        if prefetches {
            let ahead = b.in_scalar(self.argument("ahead"));
            let upcoming = self.locate(b, cursor.indexed(ahead, 1));
            self.row.prefetch(b, upcoming, self.argument("straddles"));
        }
        self.add_row(b);
        self.weights.inspect(|&weights| b.advance(weights, 4));
        b.advance(cursor, self.argument("step"));
        b.branch(cursor, Condition::NotEqual, end, term);

        b.place(summed);
        self.each_sum(b, |b, acc, run| b.store(run, acc.into()));
        self.clear(b);
        b.branch(self.argument("last_group"), Condition::NotEqual, 0, regroup);
        b.place(next_bag);
        b.advance(self.sums, self.argument("stride"));
        b.branch(offsets, Condition::NotEqual, self.argument("last_offset"), bag);
        b.push(Inst::Jump(done));

        b.place(regroup);
        self.next_group(b, next_bag);
        b.branch(cursor, Condition::NotEqual, end, term);
        b.push(Inst::Jump(summed));
    }

    /// Starts the same bag in its next group. After the last, it goes to `next_bag` in the first.
    fn next_group(&self, b: &mut Builder, next_bag: Label) {
        let (row, [has_more, is_last]) = (&self.row, [(); 2].map_each(|()| b.label()));
        let bytes = b.scalar(self.argument("last_group"));
        b.subtract(bytes, row.elements);
        b.branch(bytes, Condition::NotEqual, 0, has_more);
        b.push(Inst::Set { dst: bytes, value: self.argument("elements") });
        b.subtract(bytes, row.elements);
        row.advance(b, self.sums, bytes);
        b.push(Inst::Jump(next_bag));

        b.place(has_more);
        let whole = row.vectors * row.vector_bytes();
        b.branch(bytes, Condition::AtMost, whole, is_last);
        b.push(Inst::Set { dst: bytes, value: whole.into() });
        b.place(is_last);
        row.advance(b, self.sums, bytes);
        b.subtract(self.offsets, self.argument("step"));
        self.rewind(b, self.offsets.at(0));
        b.advance(self.offsets, self.argument("step"));
    }

    fn add_row(&self, b: &mut Builder) {
        let (Self { step, row, .. }, mut of_row) = (self, self.constants.clone());
        let start = self.locate(b, self.cursor.at(0));
        step.input(WEIGHT)
            .zip(self.weights)
            .inspect(|&(id, weight)| of_row.bind(id, Source::Splat(weight.at(0), 4)));
        for (at, ty) in row.form.fields.iter().enumerate() {
            let value =
                Source::Splat(row.fields(start).plus(row.form.field_offset(at)), ty.bytes());
            step.input(FIELDS + at).inspect(|&id| of_row.bind(id, value));
        }
        b.hold(&mut of_row, &step.graph.frontier(step.result, u64::MAX << WEIGHT));
        for (at, &acc) in self.accs.iter().enumerate() {
            let mut values = of_row.clone();
            step.input(ACC).inspect(|&id| values.bind(id, acc));
            step.input(ELEMENT).inspect(|&id| values.bind(id, row.read(b, start, at)));
            b.evaluate_into(&mut values, step.result, acc);
        }
    }
}

/// Finds a routine's columns in each row of the table.
struct RowReader<'f> {
    form: &'f RowForm,
    vectors: usize,
    lanes: usize,
    /// The first column of the current group, in row 0.
    elements: Reg,
    /// The bytes from there to the last vector, and to the fields.
    to_last: Option<Reg>,
    to_fields: Option<Reg>,
    /// For nibbles: how far each lane's is from the bottom of the word, and its mask.
    unpacking: Option<[Source; 2]>,
}

impl<'f> RowReader<'f> {
    fn new(b: &mut Builder, form: &'f RowForm, args: Reg, vectors: usize) -> Self {
        let (field, lanes) = (ARGS.at(args), b.target().lanes(4));
        let unpacking = form.has_nibbles.then(|| {
            let shifts =
                (0..lanes as u64 / 2).map(|pair| Constant::Bits((8 * pair) | (8 * pair + 4) << 32));
            let shifts = Run {
                address: b.constants(&shifts.collect_vec()),
                element_bytes: 4,
                elements: lanes,
                tail: None,
            };
            let mask = b.constants(&[Constant::literal(Ty::U32, 0xf)]);
            [Source::Run(shifts), Source::Splat(mask, 4)]
                .map_each(|constant| b.load(constant).into())
        });
        Self {
            form,
            vectors,
            lanes,
            elements: b.scalar(field("elements")),
            to_last: (vectors > 1).then(|| b.scalar(field("to_last"))),
            to_fields: (!form.fields.is_empty()).then(|| b.scalar(field("to_fields"))),
            unpacking,
        }
    }

    fn vector_bytes(&self) -> usize {
        self.lanes * self.form.element_bits() / 8
    }

    /// The bytes of sums for each byte of elements.
    fn widening(&self) -> usize {
        32 / self.form.element_bits()
    }

    /// Moves on to other columns, so many bytes along a row, and `sums` to match. It changes `bytes`.
    fn advance(&self, b: &mut Builder, sums: Reg, bytes: Reg) {
        b.advance(self.elements, bytes);
        self.to_fields.inspect(|&to_fields| b.subtract(to_fields, bytes));
        if self.widening() > 1 {
            b.multiply(bytes, self.widening());
        }
        b.advance(sums, bytes);
    }

    fn vector(&self, start: Reg, at: usize) -> Address {
        match self.to_last.filter(|_| at + 1 == self.vectors) {
            Some(to_last) => start.indexed(to_last, 1),
            None => start.at(at * self.vector_bytes()),
        }
    }

    fn fields(&self, start: Reg) -> Address {
        start.indexed(self.to_fields.expect("the row has fields"), 1)
    }

    /// Into L2, which has room for more outstanding misses than L1.
    fn prefetch(&self, b: &mut Builder, start: Reg, straddles: Int) {
        let lines = (self.vectors * self.vector_bytes()).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| b.prefetch(start.at(line * CACHE_LINE), Locality::L2));
        let (last, within) = (self.vector(start, self.vectors - 1), b.label());
        b.branch(straddles, Condition::Equal, 0, within);
        b.prefetch(last.plus(self.vector_bytes() - 1), Locality::L2);
        b.place(within);
        if self.to_fields.is_some() {
            let bytes = self.form.field_offset(self.form.fields.len());
            b.prefetch(self.fields(start).plus(bytes - 1), Locality::L2);
        }
    }

    /// As they lie in memory, but for nibbles, which come in lanes.
    fn read(&self, b: &mut Builder, start: Reg, vector: usize) -> Source {
        let address = self.vector(start, vector);
        let Some([shifts, mask]) = self.unpacking else {
            return Source::Run(Run {
                address,
                element_bytes: self.form.element.bytes(),
                elements: self.lanes,
                tail: None,
            });
        };
        let shifted =
            b.compute(Op::Shr, Ty::U32, &[Source::Splat(address, self.vector_bytes()), shifts]);
        b.compute(Op::And, Ty::U32, &[shifted.into(), mask]).into()
    }
}
