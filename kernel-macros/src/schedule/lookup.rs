//! Sums the rows of bags, for some columns of a table. A bag's sums stay in registers.
//!
//! The last vector may overlap the one before it, and computes the same numbers there. So one routine serves
//! several widths with no masks. The runtime's `LookupArgs` documents the contract.

use super::{CACHE_LINE, Layout};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Constant, Inst, IntOp, Locality, Pool, Reg, Routine, Run,
    Source, Values,
};
use crate::legalize::{Legalizer, Unsupported};
use crate::target::Target;

#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "LookupArgs",
    fields: &[
        "offsets", "weights", "ends", "ends_end", "ahead", "elements", "to_last", "to_fields", "sums", "to_last_sums",
        "stride", "resumes", "to_last_fetched",
    ],
};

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
    let [cursor, ends, ahead, sums] =
        ["offsets", "ends", "ahead", "sums"].map(|name| b.scalar(field(name)));
    let weights = step.is_weighted.then(|| b.scalar(field("weights")));
    let row = RowReader::new(b, form, args, vectors);
    let accs = (0..vectors).map(|_| b.reg(Class::Vector)).collect_vec();
    let clear = |b: &mut Builder| {
        accs.iter().for_each(|&acc| b.compute_into(acc, Op::Literal(0), Ty::F32, &[]))
    };
    let each_sum = |b: &mut Builder, visit: fn(&mut Builder, Reg, Run)| {
        let (lanes, last) = (row.lanes, b.int(IntOp::Add, sums, field("to_last_sums")));
        for (at, &acc) in accs.iter().enumerate() {
            let address = if at + 1 == vectors { last.at(0) } else { sums.at(4 * lanes * at) };
            visit(b, acc, Run { address, element_bytes: 4, elements: lanes, tail: None });
        }
    };
    clear(b);
    b.when(field("resumes"), |b| each_sum(b, |b, acc, run| b.assign(acc, Source::Run(run))));

    let add_row = |b: &mut Builder| {
        let (start, mut of_row) = (row.locate(b, cursor.at(0)), constants.clone());
        step.input(WEIGHT)
            .zip(weights)
            .inspect(|&(id, weight)| of_row.bind(id, Source::Splat(weight.at(0), 4)));
        for (at, ty) in form.fields.iter().enumerate() {
            let value = Source::Splat(row.fields(start).plus(form.field_offset(at)), ty.bytes());
            step.input(FIELDS + at).inspect(|&id| of_row.bind(id, value));
        }
        b.hold(&mut of_row, &step.graph.frontier(step.result, u64::MAX << WEIGHT));
        for (at, &acc) in accs.iter().enumerate() {
            let mut values = of_row.clone();
            step.input(ACC).inspect(|&id| values.bind(id, acc));
            step.input(ELEMENT).inspect(|&id| values.bind(id, row.elements(b, start, at)));
            b.evaluate_into(&mut values, step.result, acc);
        }
    };
    let each_bag = |b: &mut Builder, prefetches: bool| {
        b.push(Inst::Align);
        let (bag, summed) = (b.here(), b.label());
        b.branch(cursor, Condition::Equal, ends.at(0), summed);
        let term = b.here();
        if prefetches {
            row.prefetch(b, cursor.indexed(ahead, 1));
        }
        add_row(b);
        weights.inspect(|&weights| b.advance(weights, 4));
        b.advance(cursor, 8);
        b.branch(cursor, Condition::NotEqual, ends.at(0), term);

        b.place(summed);
        each_sum(b, |b, acc, run| b.store(run, acc.into()));
        clear(b);
        b.advance(sums, field("stride"));
        b.advance(ends, 8);
        b.branch(ends, Condition::NotEqual, field("ends_end"), bag);
    };
    let done = b.label();
    b.when(ahead, |b| {
        each_bag(b, true);
        b.push(Inst::Jump(done));
    });
    each_bag(b, false);
    b.place(done);
    builder.finish()
}

/// Finds a routine's columns in each row of the table.
struct RowReader<'f> {
    form: &'f RowForm,
    vectors: usize,
    lanes: usize,
    first_row: Address,
    to_last_fetched: Address,
    /// The bytes from the first column to the last vector, and to the fields.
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
            first_row: field("elements"),
            to_last_fetched: field("to_last_fetched"),
            to_last: (vectors > 1).then(|| b.scalar(field("to_last"))),
            to_fields: (!form.fields.is_empty()).then(|| b.scalar(field("to_fields"))),
            unpacking,
        }
    }

    fn vector_bytes(&self) -> usize {
        self.lanes * self.form.element_bits() / 8
    }

    /// The first column of the row whose offset is at this address.
    fn locate(&self, b: &mut Builder, offset: Address) -> Reg {
        let start = b.scalar(offset);
        b.advance(start, self.first_row);
        start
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
    fn prefetch(&self, b: &mut Builder, offset: Address) {
        let start = self.locate(b, offset);
        let lines = (self.vectors * self.vector_bytes()).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| b.prefetch(start.at(line * CACHE_LINE), Locality::L2));
        b.when(self.to_last_fetched, |b| {
            let (last, done) = (b.int(IntOp::Add, start, self.to_last_fetched), b.label());
            b.advance(start, lines * CACHE_LINE);
            let further = b.here();
            b.branch(start, Condition::AtLeastUnsigned, last, done);
            b.prefetch(start.at(0), Locality::L2);
            b.advance(start, CACHE_LINE);
            b.push(Inst::Jump(further));
            b.place(done);
            b.prefetch(last.at(0), Locality::L2);
        });
    }

    /// As they lie in memory, but for nibbles, which come in lanes.
    fn elements(&self, b: &mut Builder, start: Reg, vector: usize) -> Source {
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
