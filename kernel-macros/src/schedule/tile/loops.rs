//! A tile's loops over k.
//!
//! Each width has a fast loop of its own, unless a column has so much arithmetic that a test for the
//! last one costs nothing. What the fast loop leaves goes one step at a time through a loop that
//! all widths share.

use std::ops::RangeInclusive;

use super::{HINT, Operands, STREAMING, Schedule};
use crate::graph::lists::Collect;
use crate::graph::{Comparison, Op, Ty};
use crate::ir::{Address, Builder, Class, Condition, Inst, Int, Label, Locality, Reg, Run, Source};
use crate::schedule::step::Update;
use crate::schedule::{CACHE_LINE, Lines};

/// Beyond this many columns, there are not the registers to keep an address for each.
const MOST_ADDRESSES: usize = 9;
/// With fewer accumulators a step waits on its own results, and unrolling gains nothing.
const FEWEST_UNROLLED: usize = 9;

type Widths = RangeInclusive<usize>;

/// The pointers that move along k.
#[derive(Clone, Copy)]
struct Cursor<'c> {
    v: Reg,
    s: Reg,
    /// The steps of `v` and `s`, and the columns of `s`, where they are not constants.
    v_step: Option<Int>,
    s_step: Option<Int>,
    columns: Option<Lines>,
    ahead: Option<Reg>,
    copy: Option<Reg>,
    baselines: &'c [Reg],
}

impl Schedule<'_> {
    pub(super) fn fold(&self, b: &mut Builder) {
        let (step, tile) = (self.step, self.tile);
        let baselines = step.start_baselines(b, tile.vectors);
        let (cursor, k) = (self.cursor(b, &baselines), b.reg(Class::Scalar));
        let (all_of_k, one_by_one, done) = (b.label(), b.label(), b.label());
        let update = step.quick_update.as_ref().unwrap_or(&step.update);
        let takes_hints = !matches!(tile.operands, Operands::Strided | Operands::Streamed);
        // It is loaded as late as can be, since the hinted loop has no register to spare.
        let count =
            |b: &mut Builder, field: Address| b.push(Inst::Set { dst: k, value: field.into() });

        if !step.is_long() {
            if step.quick_update.is_some() {
                let any_nan = self.any_nan(b);
                b.push(Inst::BranchIfAny { mask: any_nan, to: all_of_k });
            }
            if takes_hints {
                let after = b.label();
                self.by_width(b, tile.widths(), after, &|b, widths| {
                    self.hinted_rounds(b, update, cursor, widths);
                });
                b.place(after);
                let leftover = self.streaming(b, "leftover");
                count(b, leftover);
                b.push(Inst::Jump(one_by_one));
            } else {
                count(b, self.field("k"));
                b.branch(k, Condition::Equal, 0, done);
                self.by_width(b, tile.widths(), done, &|b, widths| {
                    self.plain_rounds(b, update, cursor, (k, done), widths);
                });
            }
        }
        let may_skip_fast_loop = step.is_long() || step.quick_update.is_some();
        if may_skip_fast_loop {
            b.place(all_of_k);
            count(b, self.field("k"));
        }
        if may_skip_fast_loop || takes_hints {
            b.place(one_by_one);
            b.branch(k, Condition::Equal, 0, done);
            b.repeat(k, |b| self.steps(b, &step.update, cursor, (1, &tile.widths()), None));
        }
        b.place(done);
        step.settle(b, self.accs.iter().zip(baselines.iter().cycle()));

        if let Some(copy) = cursor.copy {
            let to = self.streaming(b, "copy");
            b.push(Inst::StoreInt { to, value: copy });
        }
    }

    fn cursor<'c>(&self, b: &mut Builder, baselines: &'c [Reg]) -> Cursor<'c> {
        use Operands::*;
        let operands = self.tile.operands;
        let step = |b: &mut Builder, name| match (operands, name) {
            // A partial vector takes registers for its mask.
            (Lines, "v_step") if self.tile.masked => Some(self.field(name).into()),
            (Strided | Streamed, _) | (Lines, "v_step") => Some(b.scalar(self.field(name)).into()),
            // It has no registers to spare.
            (Copied, _) => Some(self.field(name).into()),
            _ => None,
        };
        Cursor {
            baselines,
            v: self.operands[0],
            s: self.operands[1],
            v_step: step(b, "v_step"),
            s_step: step(b, "s_step"),
            columns: (!matches!(operands, Packed { .. }))
                .then(|| self::Lines::new(b, self.field("s_stride"), self.tile.widest)),
            ahead: matches!(operands, Streamed | Copied | Lines)
                .then(|| b.scalar(self.field("ahead"))),
            copy: (operands == Copied).then(|| {
                let copy = self.streaming(b, "copy");
                b.scalar(copy)
            }),
        }
    }

    fn streaming(&self, b: &mut Builder, name: &str) -> Address {
        STREAMING.at(b.scalar(self.field("streaming")))(name)
    }

    /// Finds the tile's width by bisection, runs the loop for it, and goes on to `end`.
    fn by_width(
        &self,
        b: &mut Builder,
        widths: Widths,
        end: Label,
        rounds: &dyn Fn(&mut Builder, &Widths),
    ) {
        let (narrowest, widest) = (*widths.start(), *widths.end());
        if narrowest == widest || self.step.has_long_columns(self.tile.vectors) {
            rounds(b, &widths);
            return b.push(Inst::Jump(end));
        }
        let (middle, narrow) = ((narrowest + widest) / 2, b.label());
        b.branch(self.field("columns"), Condition::AtMost, middle, narrow);
        self.by_width(b, middle + 1..=widest, end, rounds);
        b.place(narrow);
        self.by_width(b, narrowest..=middle, end, rounds);
    }

    /// Takes all of `k`, which is not zero. It may leave by way of `done`.
    fn plain_rounds(
        &self,
        b: &mut Builder,
        update: &Update,
        cursor: Cursor,
        (k, done): (Reg, Label),
        widths: &Widths,
    ) {
        let (unroll, rest) = (self.tile.unroll, b.label());
        if unroll > 1 && self.tile.vectors * widths.start() >= FEWEST_UNROLLED {
            // Unrolling pays only where it turns the scalars' step into constant offsets.
            let s_step = cursor.s_step.expect("these tiles take any strides");
            b.branch(s_step, Condition::NotEqual, self.step.scalar.word_bytes(), rest);
            let along_k = Cursor { s_step: None, ..cursor };
            b.count_down(k, unroll, |b| self.steps(b, update, along_k, (unroll, widths), None));
            b.branch(k, Condition::Equal, 0, done);
            b.place(rest);
        }
        b.repeat(k, |b| self.steps(b, update, cursor, (1, widths), None));
    }

    /// The unrolled loop, once for each of the driver's hints and as long as it says.
    fn hinted_rounds(&self, b: &mut Builder, update: &Update, cursor: Cursor, widths: &Widths) {
        let (first, done) = (self.streaming(b, "hints"), b.label());
        let hint = b.scalar(first);
        let next_hint = b.here();
        let end = self.streaming(b, "end");
        b.branch(hint, Condition::Equal, end, done);
        let field = HINT.at(hint);
        let step = b.scalar(field("step"));
        b.push(Inst::StoreInt { to: self.field("hint_step"), value: step });
        let at = b.take_and_advance(field("at"), field("next"));
        b.push(Inst::StoreInt { to: self.field("hint"), value: hint });
        let rounds = b.scalar(field("rounds"));

        b.push(Inst::Align);
        b.repeat(rounds, |b| {
            self.steps(b, update, cursor, (self.tile.unroll, widths), Some(at));
            b.advance(at, self.field("hint_step"));
        });
        b.push(Inst::Set { dst: hint, value: self.field("hint").into() });
        b.advance(hint, 8 * HINT.fields.len());
        b.push(Inst::Jump(next_hint));
        b.place(done);
    }

    fn any_nan(&self, b: &mut Builder) -> Reg {
        let (is_nan, mut any) = (Op::Compare(Comparison::Ne, self.step.acc_lane), None::<Reg>);
        for &acc in &self.accs {
            let here = b.compute(is_nan, Ty::Bool, &[acc.into(); 2]);
            any = Some(
                any.map_or(here, |any| b.compute(Op::Or, Ty::Bool, &[any.into(), here.into()])),
            );
        }
        any.expect("a tile has accumulators")
    }

    /// `count` steps along k of a tile of any of `widths`, leaving the cursor after them. They
    /// prefetch a column's worth of accumulators at `hint`.
    fn steps(
        &self,
        b: &mut Builder,
        update: &Update,
        cursor: Cursor,
        (count, widths): (usize, &Widths),
        hint: Option<Reg>,
    ) {
        let (narrowest, widest) = (*widths.start(), *widths.end());
        let (v_bytes, s_bytes) = (self.step.vector.word_bytes(), self.step.scalar.word_bytes());
        let v_pitch = self.column_bytes(b, v_bytes);
        let s_pitch = s_bytes * if cursor.columns.is_some() { 1 } else { widest };
        let hinted_lines = self.column_bytes(b, self.step.acc_type.bytes()).div_ceil(CACHE_LINE);
        let walk = || {
            let mut lines = cursor.columns.map(|columns| columns.walk(cursor.s));
            move |b: &mut Builder, column: usize| match &mut lines {
                Some(next) => next(b),
                None => cursor.s.at(column * s_bytes),
            }
        };
        let mut kept = Vec::new();
        if cursor.s_step.is_none() && widest <= MOST_ADDRESSES {
            let mut next = walk();
            kept.extend((0..widest).map(|column| next(b, column)));
        }

        for at in 0..count {
            let offset =
                |step: Option<Int>, pitch: usize| if step.is_some() { 0 } else { at * pitch };
            let first = cursor.v.at(offset(cursor.v_step, v_pitch));
            let runs = self.column(b, first, v_bytes).into_iter();
            let mut vectors = runs.map(|run| self.step.idle_lanes.source(run)).collect_vec();
            if let Some(copy) = cursor.copy {
                for (vector, to) in
                    vectors.iter_mut().zip(self.column(b, copy.at(at * v_pitch), v_bytes))
                {
                    *vector = b.load(*vector).into();
                    b.store(Run { tail: None, ..to }, *vector);
                }
            }

            let near = self.upcoming_vectors(cursor, at, v_pitch).into_iter();
            let far = (at..hinted_lines)
                .step_by(count)
                .filter_map(|line| Some((hint?.at(line * CACHE_LINE), Locality::L2)));
            let mut prefetches = near.map(|line| (line, Locality::L1)).chain(far);
            let (mut next, mut column, after_last) = (walk(), 0, b.label());
            let accs = (&self.accs[..self.tile.vectors * widest], cursor.baselines);
            self.step.apply(b, (update, &self.invariants), accs, &vectors, |b| {
                if column >= narrowest {
                    b.branch(self.field("columns"), Condition::Equal, column, after_last);
                }
                // One prefetch between columns, so that they never crowd out the loads.
                if let Some((line, locality)) = prefetches.next() {
                    b.prefetch(line, locality);
                }
                let address = kept.get(column).copied().unwrap_or_else(|| next(b, column));
                column += 1;
                Source::Splat(address.plus(offset(cursor.s_step, s_pitch)), s_bytes)
            });
            if narrowest < widest {
                b.place(after_last);
            }
            prefetches.for_each(|(line, locality)| b.prefetch(line, locality));

            for (pointer, step, pitch) in
                [(cursor.v, cursor.v_step, v_pitch), (cursor.s, cursor.s_step, s_pitch)]
            {
                match step {
                    Some(step) => b.advance(pointer, step),
                    None if at + 1 == count => b.advance(pointer, count * pitch),
                    None => {}
                }
            }
        }
        if let Some(copy) = cursor.copy {
            b.advance(copy, count * v_pitch);
        }
    }

    /// The cache lines of vectors that step `at` of a round prefetches.
    fn upcoming_vectors(&self, cursor: Cursor, at: usize, pitch: usize) -> Vec<Address> {
        let (first, bytes) = match (cursor.ahead, self.tile.operands) {
            (Some(ahead), _) => (cursor.v.indexed(ahead, 1), 0..pitch),
            (
                _,
                Operands::Panel { prefetch: steps @ 1.. }
                | Operands::Packed { prefetch: steps @ 1.. },
            ) => (
                cursor.v.at(steps * pitch),
                (at * pitch).next_multiple_of(CACHE_LINE)..(at + 1) * pitch,
            ),
            _ => return Vec::new(),
        };
        bytes.step_by(CACHE_LINE).map(|line| first.plus(line)).collect_vec()
    }
}
