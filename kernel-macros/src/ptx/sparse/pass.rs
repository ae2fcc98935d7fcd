//! Passes over the elements of one row.
//!
//! A pass goes a slice at a time, and starts all of a slice's loads before it uses any, since the
//! loads in flight set the bandwidth. At a listed width the one slice is the whole row, and stays
//! in registers from pass to pass.

use std::ops::Range;

use super::update::{Gather, Group};
use crate::graph::lists::Collect;
use crate::graph::{Id, Op, Reduction, Ty};
use crate::ptx::cast::cast;
use crate::ptx::reg::{Class, Reg};
use crate::ptx::scalar::{Values, literal, operation};
use crate::schedule::rows::rule::{Exchanged, Role, Rule, SUM_LANES};

/// Elements for each lane in a slice of a row of unlisted width.
const SLICE: usize = 4;
/// The most registers that a whole row may take, over all its operands.
const ROW_REGISTERS: usize = 64;
const ELEMENT: Ty = Ty::F32;

/// The batch rows that one update sums.
pub struct BatchRows<'c> {
    pub gather: Gather<'c>,
    /// As from [`Gather::row`].
    pub first: (Reg<'c>, Reg<'c>),
    /// The slots of the others. Empty unless the call coalesces.
    pub rest: Range<Reg<'c>>,
}

pub struct Passes<'c, 'a> {
    rule: &'c Rule,
    group: Group<'c>,
    /// For a table or a batch, the address of the lane's first element.
    operands: &'a [Reg<'c>],
    source: BatchRows<'c>,
    width: Reg<'c>,
    whole_row: Option<Slice<'c>>,
}

struct Slice<'c> {
    /// The elements of the row before it.
    start: Reg<'c>,
    elements: Vec<Element<'c>>,
}

/// One element of every operand that is read.
struct Element<'c> {
    exists: Reg<'c>,
    /// How far it is past the lane's first in the slice, in elements.
    offset: usize,
    inputs: Vec<(usize, Reg<'c>)>,
}

pub fn fits_registers(rule: &Rule, per_lane: usize) -> bool {
    rule.exchanged.is_empty()
        && per_lane * rows_read(rule, &rule.roots()).len().max(1) <= ROW_REGISTERS
}

/// The tables and batches that `roots` depend on.
fn rows_read(rule: &Rule, roots: &[Id]) -> Vec<usize> {
    let is_read = |at: usize| roots.iter().any(|&root| rule.graph[root].inputs >> at & 1 == 1);
    let is_row = |at: usize| rule.operands[at].role.is_row();
    (0..rule.operands.len()).filter(|&at| is_row(at) && is_read(at)).collect_vec()
}

impl<'c, 'a> Passes<'c, 'a> {
    pub fn new(
        rule: &'c Rule,
        group: Group<'c>,
        operands: &'a [Reg<'c>],
        source: BatchRows<'c>,
        (width, per_lane): (Reg<'c>, Option<usize>),
    ) -> Self {
        let passes = Self { rule, group, operands, source, width, whole_row: None };
        let whole_row = per_lane.map(|length| {
            passes.load(literal(width.code(), Ty::U64, 0)..width, length - 1..length, &rule.roots())
        });
        Self { whole_row, ..passes }
    }

    /// The values of some [`Op::Reduce`] nodes, from one pass.
    pub fn reduce(&self, known: &Values<'c>, reductions: &[Id]) -> Vec<Reg<'c>> {
        let start = |&id| {
            let reduction = self.rule.reduction(id);
            let op = match reduction {
                Reduction::Sum => Op::Add,
                Reduction::Max => Op::Max,
                Reduction::Min => Op::Min,
            };
            (op, literal(self.width.code(), ELEMENT, reduction.identity().to_bits().into()))
        };
        let lanes = reductions.iter().map(start).collect_vec();
        self.each_element(known, &self.rule.terms(reductions), false, |terms, _, _| {
            for (&(op, lane), &term) in lanes.iter().zip(terms) {
                lane.set(operation(op, ELEMENT, &[lane, term]));
            }
        });
        lanes.into_iter().map(|(op, lane)| self.group.total(op, lane)).collect_vec()
    }

    /// Stores the new rows of the tables.
    pub fn write(&self, known: &Values<'c>) {
        let (tables, roots): (Vec<_>, Vec<_>) =
            self.rule.writes_to(Role::Table).into_iter().unzip();
        self.each_element(known, &roots, true, |values, slice, element| {
            for (&at, &value) in tables.iter().zip(values) {
                let ty = self.rule.operands[at].ty;
                let row = (self.operands[at] + slice.start * ty.bytes()).global();
                row.plus(element.offset * ty.bytes()).store(ty, &[value]);
            }
        });
    }

    /// Calls `body` with the values of `roots` at each of the lane's elements, in order.
    fn each_element(
        &self,
        known: &Values<'c>,
        roots: &[Id],
        writes: bool,
        body: impl Fn(&[Reg<'c>], &Slice, &Element),
    ) {
        let code = self.width.code();
        let visit = |slice: &Slice<'c>| {
            for element in &slice.elements {
                let inputs = element.inputs.iter();
                let mut values =
                    inputs.fold(known.clone(), |known, &(at, value)| known.with_input(at, value));
                code.when(element.exists, || {
                    let results = roots.iter().map(|&root| values.get(root)).collect_vec();
                    body(&results, slice, element);
                });
            }
        };
        let (zero, width, step) = (literal(code, Ty::U64, 0), self.width, SLICE * SUM_LANES);
        match &self.whole_row {
            _ if roots.is_empty() => {}
            Some(row) => visit(row),
            None if !writes || self.rule.exchanged.is_empty() => {
                code.for_each(zero, width, step, |start| {
                    visit(&self.load(start..width, 0..SLICE, roots))
                });
            }
            // Lanes read each other's elements. So a slice and the one opposite are read whole before
            // either is written, and the next update waits for this one.
            None => {
                let has_halves = self.rule.exchanged.iter().any(|twin| twin.halves);
                let middle = if has_halves { width >> 1 } else { width };
                code.for_each(zero, middle, step, |start| {
                    let parts = [Some(start..middle), has_halves.then(|| start + middle..width)];
                    let load = |part| self.load(part, 0..SLICE, roots);
                    let slices = parts.into_iter().flatten().map(load).collect_vec();
                    self.group.wait();
                    slices.iter().for_each(visit);
                });
                self.group.wait();
            }
        }
    }

    /// What `roots` need of the first slice of this part of the row. Each lane has from `lengths.start`
    /// to `lengths.end` elements of it.
    fn load(&self, part: Range<Reg<'c>>, lengths: Range<usize>, roots: &[Id]) -> Slice<'c> {
        let start = part.start;
        let (code, read) = (start.code(), rows_read(self.rule, roots));
        let left = (part.end - start).min(lengths.end * SUM_LANES).narrow();
        let elements = (0..lengths.end).map(|at| Element {
            exists: match lengths.contains(&at) {
                true => (self.group.lane.narrow() + at * SUM_LANES).lt(left),
                false => code.value(Class::Predicate, 1),
            },
            offset: at * SUM_LANES,
            inputs: Vec::new(),
        });
        let mut slice = Slice { start, elements: elements.collect_vec() };

        let (tables, batches): (Vec<usize>, Vec<usize>) = read
            .into_iter()
            .partition(|&at| self.rule.operands[self.order(at).source].role == Role::Table);
        let tables = tables.into_iter().map(|at| (at, self.read(&slice, at, None))).collect_vec();
        let weighted = |at: usize, (row, weight): (Reg<'c>, Reg<'c>)| -> Vec<Reg<'c>> {
            let values = self.read(&slice, at, Some(row)).into_iter();
            values.map(|value| operation(Op::Mul, ELEMENT, &[weight, value])).collect_vec()
        };
        let BatchRows { gather, first, rest } = &self.source;
        let start_sum = |term| operation(Op::Add, ELEMENT, &[gather.origin, term]);
        let start_sums = |at| (at, weighted(at, *first).into_iter().map(start_sum).collect_vec());
        let batches = batches.into_iter().map(start_sums).collect_vec();
        code.for_each(rest.start, rest.end, 1, |slot| {
            let row = gather.row(gather.batch.key(slot));
            for (at, sums) in &batches {
                for (&sum, term) in sums.iter().zip(weighted(*at, row)) {
                    sum.set(operation(Op::Add, ELEMENT, &[sum, term]));
                }
            }
        });

        for (at, values) in tables.into_iter().chain(batches) {
            slice
                .elements
                .iter_mut()
                .zip(values)
                .for_each(|(element, value)| element.inputs.push((at, value)));
        }
        slice
    }

    /// Which parameter an operand reads, and in what order.
    fn order(&self, at: usize) -> Exchanged {
        let twin = at.checked_sub(self.rule.parameters()).map(|twin| self.rule.exchanged[twin]);
        twin.unwrap_or(Exchanged { source: at, pairs: false, halves: false })
    }

    /// The lane's elements of an operand's slice, with zeros past its end. A batch has its row at
    /// the offset `row`, and is widened.
    fn read(&self, slice: &Slice<'c>, at: usize, row: Option<Reg<'c>>) -> Vec<Reg<'c>> {
        let Exchanged { source, pairs, halves } = self.order(at);
        let (code, lane, ty) = (self.width.code(), self.group.lane, self.rule.operands[source].ty);
        let row =
            row.map_or(self.operands[source], |offset| self.operands[source] + offset * ty.bytes());
        let first = (row + slice.start * ty.bytes()).global();
        let read = |element: &Element| {
            let mut address = first.plus(element.offset * ty.bytes());
            if pairs || halves {
                let (own, middle) = (slice.start + lane + element.offset, self.width >> 1);
                let paired = if pairs { own ^ 1 } else { own };
                let opposite = || paired.lt(middle).select(paired + middle, paired - middle);
                address =
                    (row + (if halves { opposite() } else { paired } - lane) * ty.bytes()).global();
            }
            let value = literal(code, ty, 0);
            code.guarded(element.exists, || address.load_into(ty, &[value]));
            if self.rule.operands[source].role == Role::Batch {
                cast(value, ty, ELEMENT)
            } else {
                value
            }
        };
        slice.elements.iter().map(read).collect_vec()
    }
}
