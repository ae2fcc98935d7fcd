//! Passes over the elements of one row.
//!
//! A pass goes a slice at a time, and starts all of a slice's loads before it uses any, since the
//! loads in flight set the bandwidth. At a listed width the one slice is the whole row, and stays
//! in registers from pass to pass.

use std::ops::Range;

use super::update::{Gather, Group};
use crate::graph::{Id, Op, Ty};
use crate::ptx::reg::{Class, Reg};
use crate::ptx::scalar::{Values, literal, operation};
use crate::schedule::rule::{Role, Rule, SUM_LANES};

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
    /// The bytes from the start of the row.
    offset: Reg<'c>,
    elements: Vec<Element<'c>>,
}

/// One element of every operand that is read.
struct Element<'c> {
    exists: Reg<'c>,
    /// The bytes from the start of the slice.
    offset: usize,
    inputs: Vec<(usize, Reg<'c>)>,
}

pub fn fits_registers(rule: &Rule, per_lane: usize) -> bool {
    per_lane * rows_read(rule, &rule.roots()).len().max(1) <= ROW_REGISTERS
}

/// The tables and batches that `roots` depend on.
fn rows_read(rule: &Rule, roots: &[Id]) -> Vec<usize> {
    let is_read = |at: usize| roots.iter().any(|&root| rule.graph[root].inputs >> at & 1 == 1);
    let is_row = |at: usize| matches!(rule.operands[at].role, Role::Table | Role::Batch);
    (0..rule.operands.len()).filter(|&at| is_row(at) && is_read(at)).collect()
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
            passes.load(literal(width.code(), Ty::U64, 0), length - 1..length, &rule.roots())
        });
        Self { whole_row, ..passes }
    }

    /// The values of some [`Op::Sum`] nodes, from one pass.
    pub fn sum(&self, known: &Values<'c>, sums: &[Id]) -> Vec<Reg<'c>> {
        let terms: Vec<Id> = sums.iter().map(|&sum| self.rule.graph[sum].args[0]).collect();
        let lanes: Vec<Reg> = sums.iter().map(|_| literal(self.width.code(), ELEMENT, 0)).collect();
        self.each_element(known, &terms, |terms, _, _| {
            for (&lane, &term) in lanes.iter().zip(terms) {
                lane.set(operation(Op::Add, ELEMENT, &[lane, term]));
            }
        });
        lanes.into_iter().map(|lane| self.group.total(lane)).collect()
    }

    /// Stores the new rows of the tables.
    pub fn write(&self, known: &Values<'c>) {
        let (tables, roots): (Vec<_>, Vec<_>) =
            self.rule.writes_to(Role::Table).into_iter().unzip();
        self.each_element(known, &roots, |values, slice, element| {
            for (&at, &value) in tables.iter().zip(values) {
                let row = (self.operands[at] + slice.offset).global();
                row.plus(element.offset).store(ELEMENT, &[value]);
            }
        });
    }

    /// Calls `body` with the values of `roots` at each of the lane's elements, in order.
    fn each_element(
        &self,
        known: &Values<'c>,
        roots: &[Id],
        body: impl Fn(&[Reg<'c>], &Slice, &Element),
    ) {
        let code = self.width.code();
        let visit = |slice: &Slice<'c>| {
            for element in &slice.elements {
                let inputs = element.inputs.iter();
                let mut values =
                    inputs.fold(known.clone(), |known, &(at, value)| known.with_input(at, value));
                code.when(element.exists, || {
                    let results: Vec<Reg> = roots.iter().map(|&root| values.get(root)).collect();
                    body(&results, slice, element);
                });
            }
        };
        match &self.whole_row {
            _ if roots.is_empty() => {}
            Some(row) => visit(row),
            None => {
                code.for_each(literal(code, Ty::U64, 0), self.width, SLICE * SUM_LANES, |start| {
                    visit(&self.load(start, 0..SLICE, roots));
                })
            }
        }
    }

    /// What `roots` need of the slice from element `start` of the row. Each lane has from
    /// `lengths.start` to `lengths.end` elements of it.
    fn load(&self, start: Reg<'c>, lengths: Range<usize>, roots: &[Id]) -> Slice<'c> {
        let (code, read) = (start.code(), rows_read(self.rule, roots));
        let left = (self.width - start).min(lengths.end * SUM_LANES).narrow();
        let elements = (0..lengths.end).map(|at| Element {
            exists: match lengths.contains(&at) {
                true => (self.group.lane.narrow() + at * SUM_LANES).lt(left),
                false => code.value(Class::Predicate, 1),
            },
            offset: at * SUM_LANES * ELEMENT.bytes(),
            inputs: Vec::new(),
        });
        let mut slice = Slice { offset: start * ELEMENT.bytes(), elements: elements.collect() };

        let (tables, batches): (Vec<usize>, Vec<usize>) =
            read.into_iter().partition(|&at| self.rule.operands[at].role == Role::Table);
        let tables: Vec<_> =
            tables.into_iter().map(|at| (at, slice.read(self.operands[at]))).collect();
        let weighted = |at: usize, (row, weight): (Reg<'c>, Reg<'c>)| -> Vec<Reg<'c>> {
            let values = slice.read(self.operands[at] + row).into_iter();
            values.map(|value| operation(Op::Mul, ELEMENT, &[weight, value])).collect()
        };
        let BatchRows { gather, first, rest } = &self.source;
        let start_sum = |term| operation(Op::Add, ELEMENT, &[gather.origin, term]);
        let start_sums = |at| (at, weighted(at, *first).into_iter().map(start_sum).collect());
        let batches: Vec<(usize, Vec<Reg>)> = batches.into_iter().map(start_sums).collect();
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
}

impl<'c> Slice<'c> {
    /// The lane's elements of the row at `row`, with zeros past its end.
    fn read(&self, row: Reg<'c>) -> Vec<Reg<'c>> {
        let (code, first) = (row.code(), (row + self.offset).global());
        let read = |element: &Element| {
            let value = literal(code, ELEMENT, 0);
            code.guarded(element.exists, || {
                first.plus(element.offset).load_into(ELEMENT, &[value])
            });
            value
        };
        self.elements.iter().map(read).collect()
    }
}
