//! The microkernel: folds k into a tile of registers, for a run of tiles.
//!
//! The runtime's `TileArgs` documents the contract.

use super::idle::{IdleLanes, fill_with_nans};
use super::step::{Step, Update};
use super::{CACHE_LINE, Layout, Lines};
use crate::graph::{Comparison, Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Int, Label, Locality, Pool, Reg, Routine, Run,
    Source, Values,
};
use crate::target::Target;

pub static ARGS: Layout = Layout {
    name: "TileArgs",
    fields: &[
        "v",
        "v_step",
        "v_next",
        "s",
        "s_step",
        "s_stride",
        "s_next",
        "k",
        "tiles",
        "tail",
        "from",
        "from_stride",
        "from_next",
        "to",
        "to_stride",
        "to_next",
        "scaling",
        "alpha",
        "beta",
        "ahead",
        "streaming",
        "hint",
        "hint_step",
    ],
};

pub static STREAMING: Layout =
    Layout { name: "Streaming", fields: &["copy", "leftover", "hints", "end"] };

pub static HINT: Layout = Layout { name: "Hint", fields: &["at", "step", "next", "rounds"] };

/// Beyond this many columns, there are not the registers to keep an address for each.
const MOST_ADDRESSES: usize = 9;

#[derive(Clone, Copy)]
pub struct Tile {
    pub vectors: usize,
    pub columns: usize,
    /// Whether the last vector is partial.
    pub masked: bool,
    pub unroll: usize,
    pub operands: Operands,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// Any strides, and no prefetch: for edges, and for operands that are in cache.
    Strided,
    /// Any strides, prefetching the vectors at a distance given at run time.
    Streamed,
    /// As `Streamed`, and writes the packed copy of the vectors on the way.
    Copied,
    /// As `Streamed`, with scalars that are contiguous in k.
    Lines,
    /// As `Lines`, with packed vectors that are prefetched this many steps ahead.
    Panel { prefetch: usize },
    /// Both packed, so every offset is a constant.
    Packed { prefetch: usize },
}

impl Operands {
    /// Whether the loop also prefetches what the driver says later tiles will need.
    fn takes_hints(self) -> bool {
        !matches!(self, Operands::Strided | Operands::Streamed)
    }
}

/// Whether a kernel applies alpha and beta itself.
pub fn scales(step: &Step) -> bool {
    step.acc_type == step.acc_lane && step.acc_type.is_float()
}

pub fn schedule(step: &Step, tile: Tile, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let schedule = Schedule {
        tail: tile.masked.then(|| b.tail(field("tail"))),
        invariants: step.invariants(b),
        accs: (0..tile.vectors * tile.columns).map(|_| b.reg(Class::Vector)).collect(),
        step,
        tile,
        args,
    };

    let next_tile = b.here();
    schedule.start(b);
    schedule.fold(b);
    schedule.finish(b);
    let tiles = b.scalar(field("tiles"));
    b.subtract(tiles, 1);
    b.push(Inst::StoreInt { to: field("tiles"), value: tiles });
    b.branch(tiles, Condition::NotEqual, 0, next_tile);
    builder.finish()
}

struct Schedule<'s> {
    step: &'s Step,
    tile: Tile,
    args: Reg,
    tail: Option<Reg>,
    invariants: Values<'s>,
    /// Column by column.
    accs: Vec<Reg>,
}

/// The pointers that move along k.
struct Cursor {
    v: Reg,
    s: Reg,
    /// The steps of `v` and `s`, and the columns of `s`, where they are not constants.
    v_step: Option<Int>,
    s_step: Option<Int>,
    columns: Option<Lines>,
    ahead: Option<Reg>,
    copy: Option<Reg>,
    baselines: Vec<Reg>,
}

impl Schedule<'_> {
    fn field(&self, name: &str) -> Address {
        ARGS.at(self.args)(name)
    }

    /// The size of a column of the tile, padded to whole vectors, in elements of `bytes`.
    fn column_bytes(&self, b: &Builder, bytes: usize) -> usize {
        self.tile.vectors * b.target().lanes(self.step.lane_bytes) * bytes
    }

    /// The vectors of a column that starts at `first`.
    fn column(&self, b: &Builder, first: Address, bytes: usize) -> Vec<Run> {
        let pitch = self.column_bytes(b, bytes) / self.tile.vectors;
        let tail = |at: usize| self.tail.filter(|_| at + 1 == self.tile.vectors);
        (0..self.tile.vectors)
            .map(|at| self.step.run(b, first.plus(at * pitch), bytes, tail(at)))
            .collect()
    }

    /// Visits each accumulator with its place in the tile at `pointer`, which it advances.
    fn each_place(
        &self,
        b: &mut Builder,
        (pointer, stride): (Reg, &str),
        mut visit: impl FnMut(&mut Builder, Reg, Run),
    ) {
        let stride = (self.tile.columns > 1).then(|| b.scalar(self.field(stride)));
        for (column, accs) in self.accs.chunks(self.tile.vectors).enumerate() {
            if let Some(stride) = stride.filter(|_| column > 0) {
                b.advance(pointer, stride);
            }
            for (&acc, run) in
                accs.iter().zip(self.column(b, pointer.at(0), self.step.acc_type.bytes()))
            {
                visit(b, acc, run);
            }
        }
    }

    fn start(&self, b: &mut Builder) {
        let (fresh, started) = (b.label(), b.label());
        let from = b.take_and_advance(self.field("from"), self.field("from_next"));
        b.branch(from, Condition::Equal, 0, fresh);
        self.each_place(b, (from, "from_stride"), |b, acc, run| self.step.load(b, acc, run));
        b.push(Inst::Jump(started));
        b.place(fresh);
        self.step.reset(b, &self.accs);
        b.place(started);
        if let Some(tail) = self.tail.filter(|_| self.step.idle_lanes == IdleLanes::Nans) {
            let last = self.accs.iter().skip(self.tile.vectors - 1).step_by(self.tile.vectors);
            fill_with_nans(b, last.copied(), self.step.acc_lane, tail);
        }
    }

    fn cursor(&self, b: &mut Builder) -> Cursor {
        use Operands::*;
        let operands = self.tile.operands;
        let step = |b: &mut Builder, name| match (operands, name) {
            (Strided | Streamed, _) | (Lines, "v_step") => Some(b.scalar(self.field(name)).into()),
            // It has no registers to spare.
            (Copied, _) => Some(self.field(name).into()),
            _ => None,
        };
        Cursor {
            baselines: self.step.start_baselines(b, self.tile.vectors),
            v: b.take_and_advance(self.field("v"), self.field("v_next")),
            s: b.take_and_advance(self.field("s"), self.field("s_next")),
            v_step: step(b, "v_step"),
            s_step: step(b, "s_step"),
            columns: (!matches!(operands, Packed { .. }))
                .then(|| super::Lines::new(b, self.field("s_stride"), self.tile.columns)),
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

    fn fold(&self, b: &mut Builder) {
        let step = self.step;
        let (cursor, k) = (self.cursor(b), b.scalar(self.field("k")));
        let one_by_one = b.label();
        if !step.is_long() {
            self.fast_rounds(b, &cursor, k, one_by_one);
        }
        b.place(one_by_one);
        b.when(k, |b| b.repeat(k, |b| self.steps(b, &step.update, &cursor, 1, None)));
        step.settle(b, self.accs.iter().zip(cursor.baselines.iter().cycle()));

        if let Some(copy) = cursor.copy {
            let to = self.streaming(b, "copy");
            b.push(Inst::StoreInt { to, value: copy });
        }
    }

    /// Takes what it can of k in a faster loop, and leaves the rest in `k` for `one_by_one`.
    fn fast_rounds(&self, b: &mut Builder, cursor: &Cursor, k: Reg, one_by_one: Label) {
        let (tile, step) = (self.tile, self.step);
        if step.quick_update.is_some() {
            let any_nan = self.any_nan(b);
            b.push(Inst::BranchIfAny { mask: any_nan, to: one_by_one });
        }
        let update = step.quick_update.as_ref().unwrap_or(&step.update);
        if tile.operands.takes_hints() {
            self.hinted_rounds(b, update, cursor);
            let leftover = self.streaming(b, "leftover");
            b.push(Inst::Set { dst: k, value: leftover.into() });
        } else if tile.unroll > 1 {
            // Unrolling pays only where it turns the scalars' step into constant offsets.
            let s_step = b.in_scalar(cursor.s_step.expect("these tiles take any strides"));
            b.branch(s_step, Condition::NotEqual, step.scalar.word_bytes(), one_by_one);
            let along_k = Cursor { s_step: None, baselines: cursor.baselines.clone(), ..*cursor };
            b.count_down(k, tile.unroll, |b| self.steps(b, update, &along_k, tile.unroll, None));
        } else if step.quick_update.is_some() {
            b.count_down(k, 1, |b| self.steps(b, update, cursor, 1, None));
        }
    }

    /// The unrolled loop, once for each of the driver's hints and as long as it says.
    fn hinted_rounds(&self, b: &mut Builder, update: &Update, cursor: &Cursor) {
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
            self.steps(b, update, cursor, self.tile.unroll, Some(at));
            b.advance(at, self.field("hint_step"));
        });
        b.push(Inst::Set { dst: hint, value: self.field("hint").into() });
        b.advance(hint, 8 * HINT.fields.len());
        b.push(Inst::Jump(next_hint));
        b.place(done);
    }

    fn any_nan(&self, b: &mut Builder) -> Reg {
        let (is_nan, mut any) = (Op::Compare(Comparison::Ne, self.step.acc_lane), None);
        for &acc in &self.accs {
            let here = b.compute(is_nan, Ty::Bool, &[acc.into(); 2]);
            any =
                Some(any.map_or(here, |any: Reg| {
                    b.compute(Op::Or, Ty::Bool, &[any.into(), here.into()])
                }));
        }
        any.expect("a tile has accumulators")
    }

    /// `count` steps along k, leaving the cursor after them. They prefetch a column's worth of
    /// accumulators at `hint`.
    fn steps(
        &self,
        b: &mut Builder,
        update: &Update,
        cursor: &Cursor,
        count: usize,
        hint: Option<Reg>,
    ) {
        let (v_bytes, s_bytes) = (self.step.vector.word_bytes(), self.step.scalar.word_bytes());
        let v_pitch = self.column_bytes(b, v_bytes);
        let s_pitch = s_bytes * if cursor.columns.is_some() { 1 } else { self.tile.columns };
        let hinted_lines = self.column_bytes(b, self.step.acc_type.bytes()).div_ceil(CACHE_LINE);
        let walk = || {
            let mut lines = cursor.columns.map(|columns| columns.walk(cursor.s));
            move |b: &mut Builder, column: usize| match &mut lines {
                Some(next) => next(b),
                None => cursor.s.at(column * s_bytes),
            }
        };
        let mut kept = Vec::new();
        if cursor.s_step.is_none() && self.tile.columns <= MOST_ADDRESSES {
            let mut next = walk();
            kept.extend((0..self.tile.columns).map(|column| next(b, column)));
        }

        for at in 0..count {
            let offset =
                |step: Option<Int>, pitch: usize| if step.is_some() { 0 } else { at * pitch };
            let first = cursor.v.at(offset(cursor.v_step, v_pitch));
            let runs = self.column(b, first, v_bytes).into_iter();
            let mut vectors: Vec<Source> =
                runs.map(|run| self.step.idle_lanes.source(run)).collect();
            if let Some(copy) = cursor.copy {
                for (vector, to) in
                    vectors.iter_mut().zip(self.column(b, copy.at(at * v_pitch), v_bytes))
                {
                    *vector = b.load(*vector).into();
                    b.store(Run { tail: None, ..to }, *vector);
                }
            }

            let near = self
                .upcoming_vectors(cursor, at, v_pitch)
                .into_iter()
                .map(|line| (line, Locality::L1));
            let far = (at..hinted_lines)
                .step_by(count)
                .filter_map(|line| Some((hint?.at(line * CACHE_LINE), Locality::L2)));
            let (mut prefetches, mut next, mut column) = (near.chain(far), walk(), 0);
            let accs = (&self.accs[..], &cursor.baselines[..]);
            self.step.apply(b, (update, &self.invariants), accs, &vectors, |b| {
                // One prefetch between columns, so that they never crowd out the loads.
                prefetches
                    .next()
                    .into_iter()
                    .for_each(|(line, locality)| b.prefetch(line, locality));
                let address = kept.get(column).copied().unwrap_or_else(|| next(b, column));
                column += 1;
                Source::Splat(address.plus(offset(cursor.s_step, s_pitch)), s_bytes)
            });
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
    fn upcoming_vectors(&self, cursor: &Cursor, at: usize, pitch: usize) -> Vec<Address> {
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
        bytes.step_by(CACHE_LINE).map(|line| first.plus(line)).collect()
    }

    fn finish(&self, b: &mut Builder) {
        if scales(self.step) {
            let (ty, scaling) = (self.step.acc_type, b.scalar(self.field("scaling")));
            b.when(scaling, |b| {
                let alpha = b.load(Source::Splat(self.field("alpha"), ty.bytes()));
                for &acc in &self.accs {
                    b.compute_into(acc, Op::Mul, ty, &[acc.into(), alpha.into()]);
                }
                b.subtract(scaling, 1);
                b.when(scaling, |b| {
                    // Padding takes a register, so beta then stays in memory.
                    let beta = Source::Splat(self.field("beta"), ty.bytes());
                    let beta = if self.tail.is_some() { beta } else { b.load(beta).into() };
                    let old = b.scalar(self.field("to"));
                    self.each_place(b, (old, "to_stride"), |b, acc, run| {
                        let old = if run.tail.is_some() {
                            b.load(run.padded()).into()
                        } else {
                            Source::Run(run)
                        };
                        let scaled = b.compute(Op::Mul, ty, &[beta, old]);
                        b.compute_into(acc, Op::Add, ty, &[acc.into(), scaled.into()]);
                    });
                });
            });
        }
        let to = b.take_and_advance(self.field("to"), self.field("to_next"));
        self.each_place(b, (to, "to_stride"), |b, acc, run| self.step.store(b, acc, run));
    }
}
