//! Products with activations that have been rounded to 8 bits.
//!
//! A group of weights is unpacked once, and stays in registers while every row passes. So one routine
//! serves any number of rows, and needs no unpacked copy of the panel. Its sums stay in L1, and cost a
//! load and a store for each group. One or two rows have routines that multiply each word as soon as it is
//! unpacked. They wait on memory, which is quicker in several streams, so they take several panels by turns.

use std::ops::Range;

use super::dot::Dot;
use super::join::{ACC, DOT, X_SCALE, X_SUM};
use super::panel::{Segment, each_segment, hold_masks};
use super::rounded;
use super::{ARGS, Hoisting, Program, SUMS_STRIDE, sum_runs, vector_at};
use crate::graph::lists::Collect;
use crate::ir::{Builder, Condition, Inst, Locality, Pool, Reg, Routine, Source, Values};
use crate::target::Target;

#[derive(Clone, Copy)]
pub struct Plan {
    /// The rows that advance together. The CPU cannot look far enough ahead to overlap them itself.
    pub rows: usize,
    /// The words of a group that stay in registers, with the rest staged in memory. With `None`, they are
    /// unpacked anew for each round of rows.
    pub resident: Option<usize>,
    /// The groups that a row takes between a load and a store of its sums.
    pub groups: usize,
    pub hoisting: Hoisting,
}

/// One group of the current segment. Each list has an item for each vector of columns.
struct Group<'p> {
    program: &'p Program,
    segment: Segment<'p>,
    index: usize,
    /// The values of the codes' graph.
    codes: Vec<Values<'p>>,
    /// For each word that has been unpacked, its operands.
    words: Vec<Vec<Vec<Source>>>,
}

pub fn many_rows(program: &Program, plan: Plan, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let (masks, constants) = hoist(b, program, plan.hoisting);
    let next_x = b.scalar(field("x"));
    let is_staged = plan.resident.is_some_and(|words| 4 * words < program.form.group);
    let staging = is_staged.then(|| b.scalar(field("staging")));
    each_segment(b, args, program, |b, segment| {
        // A whole segment is fetched at once. For L1, that would hold up the loads of the rows.
        segment.prefetch(b, args, Locality::L2);
        for first in (0..program.form.groups()).step_by(plan.groups) {
            let prepare = |index| {
                let codes = vec![masks.clone(); program.vectors];
                let mut group = Group { program, segment, index, codes, words: Vec::new() };
                plan.resident.inspect(|&resident| group.unpack(b, &masks, resident, staging));
                (group.terms(b, &constants), group)
            };
            let mut groups = (first..first + plan.groups).map(prepare).collect_vec();
            let x = if first + plan.groups == program.form.groups() {
                next_x
            } else {
                b.scalar(next_x)
            };
            let [left, sums] = ["rows", "sums"].map(|name| b.scalar(field(name)));
            each_round(b, left, plan.rows, |b, rows| {
                let runs = sum_runs(b, sums, rows, program.vectors);
                let mut joined = runs.iter().map(|&run| Source::Run(run)).collect_vec();
                for (terms, group) in &mut groups {
                    if plan.resident.is_none() {
                        group.forget(b, &masks);
                    }
                    let dots = group.dots(b, x, rows);
                    joined = group.join(b, x, terms, &dots, &joined);
                }
                runs.into_iter().zip(joined).for_each(|(run, sum)| b.store(run, sum));
                b.advance(sums, rows * SUMS_STRIDE);
                b.advance(x, rows * rounded::BYTES);
            });
        }
    });
    builder.finish()
}

/// For exactly so many rows.
pub fn few_rows<const ROWS: usize>(
    program: &Program,
    hoisting: Hoisting,
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let b = &mut builder;
    let (masks, constants) = hoist(b, program, hoisting);
    let x = b.scalar(ARGS.at(args)("x"));
    each_segment(b, args, program, |b, segment| {
        let sums = b.scalar(ARGS.at(args)("sums"));
        segment.each_panel(b, args, |b, segment| {
            segment.prefetch(b, args, Locality::L1);
            let mut masks = masks.clone();
            hold_masks(b, &program.multiplier.codes, &mut masks, 3);
            let codes = vec![masks; program.vectors];
            let mut group = Group { program, segment, index: 0, codes, words: Vec::new() };
            let runs = sum_runs(b, sums, ROWS, program.vectors);
            let mut joined = runs.iter().map(|&run| Source::Run(run)).collect_vec();
            for index in 0..program.form.groups() {
                // The groups of a segment share its stored words.
                (group.index, group.words) = (index, Vec::new());
                let dots = group.dots(b, x, ROWS);
                let terms = group.terms(b, &constants);
                joined = group.join(b, x, &terms, &dots, &joined);
            }
            runs.into_iter().zip(joined).for_each(|(run, sum)| b.store(run, sum));
            b.advance(sums, ROWS * SUMS_STRIDE);
        });
        b.advance(x, ROWS * rounded::BYTES);
    });
    builder.finish()
}

/// The constants that stay in registers throughout: of the codes' graph, and of the function.
fn hoist<'p>(
    b: &mut Builder,
    program: &'p Program,
    hoisting: Hoisting,
) -> (Values<'p>, Values<'p>) {
    let Program { multiplier, join, .. } = program;
    let (mut masks, mut constants) =
        (Values::new(&multiplier.codes.graph), Values::new(&join.graph));
    if hoisting >= Hoisting::Inner {
        b.hold(&mut masks, &multiplier.worths);
        b.hold(&mut constants, &join.inner_constants());
    }
    if hoisting == Hoisting::All {
        hold_masks(b, &multiplier.codes, &mut masks, 1);
        b.hold(&mut constants, &join.graph.frontier(join.result, 0));
    }
    (masks, constants)
}

/// Has `round` take the rows that are `left` so many at a time, and then the rest.
fn each_round(b: &mut Builder, left: Reg, most: usize, mut round: impl FnMut(&mut Builder, usize)) {
    b.count_down(left, most, |b| round(b, most));
    let end = b.label();
    b.branch(left, Condition::Equal, 0, end);
    for rows in 1..most {
        let more = b.label();
        b.branch(left, Condition::NotEqual, rows, more);
        round(b, rows);
        b.push(Inst::Jump(end));
        b.place(more);
    }
    b.place(end);
}

impl<'p> Group<'p> {
    /// The group's words, as they are numbered in the segment.
    fn range(&self) -> Range<usize> {
        let words = self.program.form.group / 4;
        self.index * words..(self.index + 1) * words
    }

    /// Starts again from the stored words.
    fn forget(&mut self, b: &mut Builder, masks: &Values<'p>) {
        let mut masks = masks.clone();
        hold_masks(b, &self.program.multiplier.codes, &mut masks, 3);
        self.codes.fill(masks);
        self.words.clear();
    }

    fn unpack_next(&mut self, b: &mut Builder) {
        let (codes, word) = (&self.program.multiplier.codes, self.range().start + self.words.len());
        let each = self.codes.iter_mut().enumerate();
        let operands =
            each.map(|(vector, values)| self.segment.word(b, (codes, values), [vector, word]));
        self.words.push(operands.collect_vec());
    }

    /// Unpacks every word, and stores those after the first `resident` at `staging`.
    fn unpack(
        &mut self,
        b: &mut Builder,
        masks: &Values<'p>,
        resident: usize,
        staging: Option<Reg>,
    ) {
        // What an earlier group loaded has had to make room for its rows.
        self.forget(b, masks);
        let mut staged = 0;
        for word in 0..self.range().len() {
            self.unpack_next(b);
            let Some(staging) = staging.filter(|_| word >= resident) else { continue };
            for operand in self.words[word].iter_mut().flatten() {
                let run = vector_at(b, staging.at(staged));
                b.store(run, std::mem::replace(operand, Source::Run(run)));
                staged += b.target().vector_bytes;
            }
        }
    }

    /// The function's values that depend only on fields.
    fn terms(&self, b: &mut Builder, constants: &Values<'p>) -> Vec<Values<'p>> {
        let of_vector = |vector| {
            let mut values = constants.clone();
            for group in [None, Some(self.index)] {
                self.segment.hold_terms(b, (&self.program.join, &mut values), vector, group);
            }
            values
        };
        (0..self.program.vectors).map(of_vector).collect_vec()
    }

    /// The dot product for each vector of each row.
    fn dots(&mut self, b: &mut Builder, x: Reg, rows: usize) -> Vec<Reg> {
        let Program { form, multiplier, vectors, .. } = self.program;
        let start =
            |row| multiplier.start(b, form, (x.at(row * rounded::BYTES), self.index), *vectors);
        let mut dots: Vec<Dot> = (0..rows).flat_map(start).collect_vec();
        let together = multiplier.words_together();
        for first in (0..self.range().len()).step_by(together) {
            while self.words.len() < first + together {
                self.unpack_next(b);
            }
            // The rows share the load of a staged word.
            let mut words = self.words[first..first + together].to_vec();
            words
                .iter_mut()
                .flatten()
                .flatten()
                .for_each(|operand| *operand = b.load(*operand).into());
            for (row, dots) in dots.chunks_mut(*vectors).enumerate() {
                for (word, operands) in (self.range().start + first..).zip(&words) {
                    let x = Source::Splat(x.at(row * rounded::BYTES + 4 * word), 4);
                    let x = b.load(x).into();
                    for (dot, operands) in dots.iter_mut().zip(operands) {
                        multiplier.add(b, dot, (operands, x), &self.codes[0]);
                    }
                }
            }
        }
        dots.into_iter().map(|dot| multiplier.finish(b, dot, &self.codes[0])).collect_vec()
    }

    /// The function of each dot product and its sum. Each step is taken for them all before the next.
    fn join(
        &self,
        b: &mut Builder,
        x: Reg,
        terms: &[Values<'p>],
        dots: &[Reg],
        sums: &[Source],
    ) -> Vec<Source> {
        let Program { form, join, vectors, .. } = self.program;
        let x_sum = rounded::SUMS + form.sum_offset(self.index);
        let inputs = |(at, (&dot, &sum)): (usize, (&Reg, &Source))| {
            let (mut values, x) =
                (terms[at % vectors].clone(), x.at(at / vectors * rounded::BYTES));
            let float = |offset| Source::Splat(x.plus(offset), 4);
            for (position, source) in [
                (ACC, sum),
                (DOT, dot.into()),
                (X_SCALE, float(rounded::SCALE)),
                (X_SUM, float(x_sum)),
            ] {
                join.input(position).inspect(|&id| values.bind(id, source));
            }
            values
        };
        let mut each: Vec<Values> = dots.iter().zip(sums).enumerate().map(inputs).collect_vec();
        for id in join.graph.depth_first(&[join.result], |id| each[0].has(id)) {
            if !join.graph[id].args.is_empty() {
                b.evaluate_side_by_side(&mut each, id);
            }
        }
        each.iter_mut().map(|values| b.evaluate(values, join.result)).collect_vec()
    }
}
