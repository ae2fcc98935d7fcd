//! Applies the rule to sorted keys.
//!
//! Half a warp takes each key. If the key is the first of its row, the group works through all of
//! that row's keys, and otherwise it ends. Element `i` always belongs to lane `i % 16`: that
//! coalesces, gives sums their documented order, and lets a duplicate read what the same thread
//! wrote.

use super::KEY_BYTES;
use super::order::Batch;
use super::pass::{BatchRows, Passes};
use crate::graph::lists::Collect;
use crate::graph::{Op, Ty};
use crate::ptx::cast::cast;
use crate::ptx::code::Code;
use crate::ptx::reg::{Class, Reg};
use crate::ptx::scalar::{Values, from_word, literal, operation};
use crate::schedule::rows::rule::{Extent, Role, Rule, SUM_LANES};

const WARP: usize = 32;

/// How positions find their rows of the batch.
#[derive(Clone, Copy)]
pub struct Gather<'c> {
    pub batch: Batch<'c>,
    stride: Reg<'c>,
    /// Zero, or the address of an `f32` for each position.
    weights: Reg<'c>,
    /// The zero that a weighted sum starts from. Only a negative one keeps every row as it is.
    pub origin: Reg<'c>,
}

/// The threads that share a row.
#[derive(Clone, Copy)]
pub struct Group<'c> {
    pub lane: Reg<'c>,
    /// Their bits among the lanes of the warp.
    members: Reg<'c>,
}

/// `per_lane` is the number of elements in the fullest lane, if the entry is for only one.
pub fn update(code: &Code, rule: &Rule, per_lane: Option<usize>) {
    let batch = Batch::parameters(code);
    let names = ["failure", "width", "stride", "weights", "origin", "coalesces"];
    let [failure, width, stride, weights, origin, coalesces] =
        names.map(|name| code.parameter(name));
    let operands =
        (0..rule.parameters()).map(|at| code.parameter(&format!("operand{at}"))).collect_vec();
    let gather = Gather { batch, stride, weights, origin: origin.narrow() };

    let (thread, undone) = (code.thread_in_grid(), batch.undone.global().load(Ty::U64));
    code.when(thread.eq(0) & undone.ne(0), || report(batch, undone, failure));

    let (group, slot) = (Group::of(thread), thread / SUM_LANES);
    let key = batch.key(slot);
    let row = key >> batch.shift;
    // Slot 0 wraps to past the end, and so has no predecessor.
    code.return_if(row.ge(batch.rows) | (batch.key(slot - 1) >> batch.shift).eq(row));
    // The row's keys from here on are at or after the first fault.
    let limit = (row << batch.shift) + (batch.count - undone.min(batch.count));
    code.return_if(key.ge(limit));

    let address = |at: usize| match rule.operands[at].role {
        Role::Table => operands[at] + (row * width + group.lane) * rule.operands[at].ty.bytes(),
        Role::Entry => operands[at] + row * rule.operands[at].ty.bytes(),
        Role::Batch | Role::PerCol => operands[at] + group.lane * rule.operands[at].ty.bytes(),
        Role::Scalar => operands[at],
    };
    let operands = (0..operands.len()).map(address).collect_vec();
    let (known, entries) = scalars(code, rule, &operands, width);

    code.repeat_while(
        || key.lt(limit),
        || {
            let (next, next_key) = (slot + 1, batch.key(slot + 1));
            code.repeat_while(
                || coalesces.ne(0) & next_key.lt(limit),
                || {
                    next.set(next + 1);
                    next_key.set(batch.key(next));
                },
            );
            let source = BatchRows { gather, first: gather.row(key), rest: slot + 1..next };
            let passes = Passes::new(rule, group, &operands, source, (width, per_lane));
            apply(rule, &passes, known.clone(), &entries);
            slot.set(next);
            key.set(next_key);
        },
    );

    // Every lane has read the entries before one lane overwrites them.
    group.wait();
    code.guarded(group.lane.eq(0), || {
        for &(at, value) in &entries {
            operands[at].global().store(rule.operands[at].ty, &[value]);
        }
    });
}

/// Fills the five words at `failure`, unless an earlier call has.
fn report<'c>(batch: Batch<'c>, undone: Reg<'c>, failure: Reg<'c>) {
    let failure = failure.global();
    undone.code().when(failure.load(Ty::U64).eq(0), || {
        let words = [undone, batch.count, batch.bags, batch.rows, batch.culprit(undone)];
        for (at, word) in words.into_iter().enumerate() {
            failure.plus(at * Ty::U64.bytes()).store(Ty::U64, &[word]);
        }
    });
}

/// What is known before a row's first update, and the registers of the entries that change.
fn scalars<'c>(
    code: &'c Code,
    rule: &'c Rule,
    operands: &[Reg<'c>],
    width: Reg<'c>,
) -> (Values<'c>, Vec<(usize, Reg<'c>)>) {
    let (mut known, mut entries) = (Values::new(code, &rule.graph), Vec::new());
    for (at, (operand, &register)) in rule.operands.iter().zip(operands).enumerate() {
        let value = match operand.role {
            Role::Scalar => from_word(register, operand.ty),
            Role::Entry => register.global().load(operand.ty),
            Role::Table | Role::Batch | Role::PerCol => continue,
        };
        known = known.with_input(at, value);
        entries.extend(rule.writes.iter().any(|write| write.0 == at).then_some((at, value)));
    }
    let extents = rule.extents();
    for id in rule.graph.reachable(&rule.roots()) {
        if rule.graph[id].op == Op::Width {
            known = known.with_nodes([(id, cast(width, Ty::U64, rule.graph[id].ty))]);
        } else if extents[id.0] == Extent::Call {
            known.get(id);
        }
    }
    (known, entries)
}

/// One update of one row.
fn apply<'c>(
    rule: &'c Rule,
    passes: &Passes<'c, '_>,
    mut known: Values<'c>,
    entries: &[(usize, Reg<'c>)],
) {
    for stage in rule.stages() {
        stage.scalars.iter().for_each(|&id| _ = known.get(id));
        let totals = passes.reduce(&known, &stage.reductions);
        known = known.with_nodes(stage.reductions.into_iter().zip(totals));
    }
    passes.write(&known);
    // One entry's new value may be another's old one.
    let finals = rule
        .writes_to(Role::Entry)
        .into_iter()
        .map(|(at, id)| (at, known.get(id).copy()))
        .collect_vec();
    for (at, value) in finals {
        entries.iter().filter(|entry| entry.0 == at).for_each(|entry| entry.1.set(value));
    }
}

impl<'c> Gather<'c> {
    /// For a key's position, the offset in elements of its row of the batch, and its weight.
    pub fn row(self, key: Reg<'c>) -> (Reg<'c>, Reg<'c>) {
        let (code, batch) = (key.code(), self.batch);
        let position = key ^ (key >> batch.shift << batch.shift);
        let one = literal(code, Ty::F32, 1f32.to_bits().into());
        let (row, weight) = (position.copy(), one.copy());
        let (bag, given) =
            (batch.bag_of + position * KEY_BYTES, self.weights + position * Ty::F32.bytes());
        code.guarded(batch.offsets.ne(0), || bag.global().load_into(Ty::U64, &[row]));
        code.guarded(self.weights.ne(0), || given.global().load_into(Ty::F32, &[weight]));
        code.when(batch.bag_sizes.ne(0), || {
            let size = (batch.bag_sizes + row * KEY_BYTES).global().load(Ty::U64);
            let share = operation(Op::Div, Ty::F32, &[one, cast(size, Ty::U64, Ty::F32)]);
            weight.set(operation(Op::Mul, Ty::F32, &[weight, share]));
        });
        (row * self.stride, weight)
    }
}

impl<'c> Group<'c> {
    fn of(thread: Reg<'c>) -> Self {
        let first_lane = thread.narrow() & (WARP - SUM_LANES);
        let members = thread.code().value(Class::B32, (1 << SUM_LANES) - 1) << first_lane;
        Self { lane: thread % SUM_LANES, members }
    }

    /// Orders what the lanes did to memory before this and what they do after.
    pub fn wait(self) {
        self.lane.code().emit("bar.warp.sync", &[&self.members]);
    }

    /// Halves the lanes until one value is left. `op` commutes, so every lane gets that value.
    pub fn total(self, op: Op, own: Reg<'c>) -> Reg<'c> {
        (0..SUM_LANES.ilog2()).rev().fold(own, |sum, level| {
            let other =
                sum.apply("shfl.sync.bfly.b32", &[&(1 << level), &(WARP - 1), &self.members]);
            operation(op, Ty::F32, &[sum, other])
        })
    }
}
