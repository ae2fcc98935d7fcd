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
        "stride", "resumes",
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
    pub target: Target,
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
        let result = source.rewrite(result, |graph, node, args| match node.op {
            _ if is_weighted => None,
            Op::Input(WEIGHT) => Some(graph.float(Ty::F32, 1.0)),
            _ => graph.without_identities(node, args),
        });
        let mut lanes = Legalizer::new(target, 4);
        let result =
            lanes.import(&source, &[result], u64::from(form.has_nibbles) << ELEMENT, 0)?[0];
        Ok(Self { target, is_weighted, graph: lanes.graph, result })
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
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(step.target, pool);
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

    b.push(Inst::Align);
    let (bag, summed) = (b.here(), b.label());
    b.branch(cursor, Condition::Equal, ends.at(0), summed);
    let term = b.here();
    b.when(ahead, |b| row.prefetch(b, cursor.indexed(ahead, 1)));
    let start = row.locate(b, cursor.at(0));
    let mut of_row = constants.clone();
    step.input(WEIGHT)
        .zip(weights)
        .inspect(|&(id, weight)| of_row.bind(id, Source::Splat(weight.at(0), 4)));
    for (at, ty) in form.fields.iter().enumerate() {
        let value = || Source::Splat(row.fields(start).plus(form.field_offset(at)), ty.bytes());
        step.input(FIELDS + at).inspect(|&id| of_row.bind(id, value()));
    }
    b.hold(&mut of_row, &step.graph.frontier(step.result, u64::MAX << WEIGHT));
    for (at, &acc) in accs.iter().enumerate() {
        let mut values = of_row.clone();
        step.input(ACC).inspect(|&id| values.bind(id, acc));
        step.input(ELEMENT).inspect(|&id| values.bind(id, row.elements(b, start, at)));
        b.evaluate_into(&mut values, step.result, acc);
    }
    weights.inspect(|&weights| b.advance(weights, 4));
    b.advance(cursor, 8);
    b.branch(cursor, Condition::NotEqual, ends.at(0), term);

    b.place(summed);
    each_sum(b, |b, acc, run| b.store(run, acc.into()));
    clear(b);
    b.advance(sums, field("stride"));
    b.advance(ends, 8);
    b.branch(ends, Condition::NotEqual, field("ends_end"), bag);
    builder.finish()
}

/// Finds a routine's columns in each row of the table.
struct RowReader<'f> {
    form: &'f RowForm,
    vectors: usize,
    lanes: usize,
    first_row: Address,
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

    fn prefetch(&self, b: &mut Builder, offset: Address) {
        let start = self.locate(b, offset);
        for line in (0..self.vectors * self.vector_bytes()).step_by(CACHE_LINE) {
            b.prefetch(start.at(line), Locality::L1);
        }
        // A row need not start a cache line, so it may end in one more.
        b.prefetch(
            self.vector(start, self.vectors - 1).plus(self.vector_bytes() - 1),
            Locality::L1,
        );
        if let Some(last) = self.form.field_offset(self.form.fields.len()).checked_sub(1) {
            b.prefetch(self.fields(start).plus(last), Locality::L1);
        }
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
