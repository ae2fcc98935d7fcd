//! Sums the rows of bags. A bag is taken one *group* of columns at a time, whose sums stay in registers. The last
//! group may overlap the one before it.

use super::row::RowReader;
use super::{ACC, ARGS, ELEMENT, RowForm, Step, WEIGHT, find};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Int, IntOp, Label, Pool, Reg, Routine, Run, Source,
    Values,
};
use crate::target::Target;

/// The scalar registers that every routine's loops need.
const LOOP_REGISTERS: usize = 7;
/// The arguments that the loops read, from the most often. Each load of one takes the place, in the CPU's queue,
/// of a prefetch that could be under way. So as many as can have registers.
const BY_USE: [&str; 8] =
    ["step", "pitch", "ahead", "straddles", "stride", "last_offset", "indices", "last_group"];

pub fn schedule(
    form: &RowForm,
    step: &Step,
    (vectors, holds_constants): (usize, bool),
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target.narrowed(step.vector_bytes), pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let constants = step.constants(b, step.result(vectors), holds_constants);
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
    let [general, in_cache, done] = [(); 3].map_each(|()| b.label());
    b.branch(field("resumes"), Condition::NotEqual, 0, general);
    b.branch(field("ahead"), Condition::Equal, 0, in_cache);
    b.place(general);
    bags.clear(b);
    b.when(field("resumes"), |b| bags.each_sum(b, |b, acc, run| b.assign(acc, Source::Run(run))));
    bags.hold(b, &BY_USE[..spare.min(BY_USE.len())]);
    bags.each_bag(b, false, done);
    b.place(in_cache);
    bags.held.clear();
    if holds_constants && step.is_bound_by_latency(vectors) {
        b.when(field("pairs"), |b| bags.each_pair(b, done));
    }
    let others = BY_USE.into_iter().filter(|it| !matches!(*it, "ahead" | "straddles"));
    bags.hold(b, &others.take(spare).collect_vec());
    bags.each_bag(b, true, done);
    b.place(done);
    builder.finish()
}

/// The loops over bags, their groups and their terms.
#[derive(Clone)]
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

    fn indices(&self) -> [Int; 2] {
        ["indices", "step"].map_each(|name| self.argument(name))
    }

    /// Goes to the term that is at this offset.
    fn rewind(&self, b: &mut Builder, offset: Address) {
        find(b, self.cursor, self.indices(), offset);
        let list = [self.argument("weights"), 4.into()];
        self.weights.inspect(|&weights| find(b, weights, list, offset));
    }

    /// The group's first column, in the row whose index is at this address.
    fn locate(&self, b: &mut Builder, index: Address) -> Reg {
        let start = b.reg(Class::Scalar);
        find(b, start, [self.row.elements.into(), self.argument("pitch")], index);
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

    /// In cache, nothing is prefetched, and a bag's first term sets the sums, which are not cleared for it.
    fn each_bag(&self, b: &mut Builder, in_cache: bool, done: Label) {
        let Self { offsets, cursor, .. } = *self;
        let [summed, next_bag, regroup, empty] = [(); 4].map(|()| b.label());
        b.push(Inst::Align);
        let (bag, end) = (b.here(), b.reg(Class::Scalar));
        b.advance(offsets, self.argument("step"));
        find(b, end, self.indices(), offsets.at(0));
        b.branch(cursor, Condition::Equal, end, empty);
        let first_term = b.here();
        if in_cache {
            self.add_term(b, true);
            b.branch(cursor, Condition::Equal, end, summed);
        }
        let term = b.here();
        if !in_cache {
            let ahead = b.in_scalar(self.argument("ahead"));
            let upcoming = self.locate(b, cursor.indexed(ahead, 1));
            self.row.prefetch(b, upcoming, self.argument("straddles"));
        }
        self.add_term(b, false);
        b.branch(cursor, Condition::NotEqual, end, term);

        b.place(summed);
        self.each_sum(b, |b, acc, run| b.store(run, acc.into()));
        if !in_cache {
            self.clear(b);
        }
        b.branch(self.argument("last_group"), Condition::NotEqual, 0, regroup);
        b.place(next_bag);
        b.advance(self.sums, self.argument("stride"));
        b.branch(offsets, Condition::NotEqual, self.argument("last_offset"), bag);
        b.push(Inst::Jump(done));

        b.place(regroup);
        self.next_group(b, next_bag);
        b.branch(cursor, Condition::NotEqual, end, first_term);
        b.place(empty);
        if in_cache {
            self.clear(b);
        }
        b.push(Inst::Jump(summed));
    }

    /// Sums two bags side by side, so that one's terms fill the time in which the other's wait. It leaves an odd one.
    fn each_pair(&self, b: &mut Builder, done: Label) {
        let second = Self {
            cursor: b.reg(Class::Scalar),
            weights: self.weights.map(|_| b.reg(Class::Scalar)),
            accs: self.accs.iter().map(|_| b.reg(Class::Vector)).collect_vec(),
            ..self.clone()
        };
        let (pair, [uneven, odd]) = ([self, &second], [(); 2].map_each(|()| b.label()));
        let next_pair = b.here();
        let middle = b.int(IntOp::Add, self.offsets, self.argument("step"));
        b.branch(middle, Condition::Equal, self.argument("last_offset"), odd);
        second.rewind(b, middle.at(0));
        let ends = pair.map_each(|bag| {
            let end = b.reg(Class::Scalar);
            b.advance(self.offsets, self.argument("step"));
            find(b, end, self.indices(), self.offsets.at(0));
            bag.clear(b);
            (bag, end)
        });
        let both = b.here();
        ends.iter().for_each(|&(bag, end)| b.branch(bag.cursor, Condition::Equal, end, uneven));
        pair.iter().for_each(|bag| bag.add_term(b, false));
        b.push(Inst::Jump(both));

        b.place(uneven);
        for (bag, end) in ends {
            let (term, summed) = (b.here(), b.label());
            b.branch(bag.cursor, Condition::Equal, end, summed);
            bag.add_term(b, false);
            b.push(Inst::Jump(term));
            b.place(summed);
            bag.each_sum(b, |b, acc, run| b.store(run, acc.into()));
            b.advance(self.sums, self.argument("stride"));
        }
        self.rewind(b, self.offsets.at(0));
        b.branch(self.offsets, Condition::NotEqual, self.argument("last_offset"), next_pair);
        b.push(Inst::Jump(done));
        b.place(odd);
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

    /// Adds the row at the cursor, to zeros if it `is_first`, and moves on.
    fn add_term(&self, b: &mut Builder, is_first: bool) {
        let (Self { step, row, .. }, mut of_row) = (self, self.constants.clone());
        let (start, result) = (self.locate(b, self.cursor.at(0)), step.result(row.vectors));
        row.bind_scalars((step, &mut of_row), start, self.weights);
        if let Some(id) = step.input(ACC).filter(|_| is_first) {
            of_row.bind(id, b.compute(Op::Literal(0), Ty::F32, &[]));
        }
        let uniform = u64::MAX << WEIGHT | u64::from(is_first) << ACC;
        b.hold(&mut of_row, &step.graph.frontier(result, uniform));
        for (at, &acc) in self.accs.iter().enumerate() {
            let mut values = of_row.clone();
            step.input(ACC).filter(|_| !is_first).inspect(|&id| values.bind(id, acc));
            step.input(ELEMENT).inspect(|&id| values.bind(id, row.read(b, start, at)));
            b.evaluate_into(&mut values, result, acc);
        }
        self.weights.inspect(|&weights| b.advance(weights, 4));
        b.advance(self.cursor, self.argument("step"));
    }
}
