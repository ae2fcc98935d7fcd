//! The microkernel: folds k into a tile of registers, for a run of tiles.
//!
//! The runtime's `TileArgs` documents the contract.

use super::step::{Step, Update};
use super::{CACHE_LINE, Layout, Lines};
use crate::graph::{Comparison, Op, Ty};
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Locality, Pool, Reg, Routine, Run, Source, Values,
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
        "copy",
    ],
};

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
    /// Both packed, so every offset is a constant. Prefetches this many steps ahead.
    Packed { prefetch: usize },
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
    /// The steps of `v` and `s`, and the columns of `s`, unless the operands are packed.
    strides: Option<(Reg, Reg, Lines)>,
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

        if self.tile.operands != Operands::Strided {
            // The next tile, since a fold that resumes cannot start until its tile has arrived.
            let next = b.scalar(self.field("to"));
            b.advance(next, self.field("to_next"));
            self.each_place(b, (next, "to_stride"), |b, _, run| {
                if run.address.offset % CACHE_LINE as i64 == 0 {
                    b.prefetch(run.address, Locality::L2);
                }
            });
        }
    }

    fn fold(&self, b: &mut Builder) {
        let (tile, step) = (self.tile, self.step);
        let mut scalar = |name| b.scalar(self.field(name));
        let k = scalar("k");
        let streams = matches!(tile.operands, Operands::Streamed | Operands::Copied);
        let cursor = Cursor {
            ahead: streams.then(|| scalar("ahead")),
            copy: (tile.operands == Operands::Copied).then(|| scalar("copy")),
            baselines: step.start_baselines(b, tile.vectors),
            v: b.take_and_advance(self.field("v"), self.field("v_next")),
            s: b.take_and_advance(self.field("s"), self.field("s_next")),
            strides: (!matches!(tile.operands, Operands::Packed { .. })).then(|| {
                let columns = Lines::new(b, self.field("s_stride"), tile.columns);
                (b.scalar(self.field("v_step")), b.scalar(self.field("s_step")), columns)
            }),
        };

        let one_by_one = b.label();
        if step.quick_update.is_some() {
            let any_nan = self.any_nan(b);
            b.push(Inst::BranchIfAny { mask: any_nan, to: one_by_one });
        }
        let update = step.quick_update.as_ref().unwrap_or(&step.update);
        if tile.unroll > 1 || step.quick_update.is_some() {
            b.count_down(k, tile.unroll, |b| self.steps(b, update, &cursor, tile.unroll));
        }
        b.place(one_by_one);
        b.when(k, |b| b.repeat(k, |b| self.steps(b, &step.update, &cursor, 1)));
        step.settle(b, self.accs.iter().zip(cursor.baselines.iter().cycle()));

        if let Some(copy) = cursor.copy {
            b.push(Inst::StoreInt { to: self.field("copy"), value: copy });
        }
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

    /// `count` steps along k, leaving the cursor after them.
    fn steps(&self, b: &mut Builder, update: &Update, cursor: &Cursor, count: usize) {
        let (v_bytes, s_bytes) = (self.step.vector.word_bytes(), self.step.scalar.word_bytes());
        let (v_pitch, s_pitch) = (self.column_bytes(b, v_bytes), self.tile.columns * s_bytes);
        for at in 0..count {
            let first = cursor.v.at(if cursor.strides.is_some() { 0 } else { at * v_pitch });
            let mut vectors: Vec<Source> =
                self.column(b, first, v_bytes).into_iter().map(Source::Run).collect();
            if let Some(copy) = cursor.copy {
                for (vector, to) in
                    vectors.iter_mut().zip(self.column(b, copy.at(at * v_pitch), v_bytes))
                {
                    *vector = b.load(*vector).into();
                    b.store(Run { tail: None, ..to }, *vector);
                }
            }

            let ahead = match (cursor.ahead, self.tile.operands) {
                (Some(ahead), _) => Some(cursor.v.indexed(ahead, 1)),
                (_, Operands::Packed { prefetch: steps @ 1.. }) => {
                    Some(first.plus(steps * v_pitch))
                }
                _ => None,
            };
            let mut prefetches =
                (0..v_pitch).step_by(CACHE_LINE).filter_map(|line| Some(ahead?.plus(line)));
            let mut strided = cursor.strides.map(|(_, _, columns)| columns.walk(cursor.s));
            let mut column = 0;
            let accs = (&self.accs[..], &cursor.baselines[..]);
            self.step.apply(b, (update, &self.invariants), accs, &vectors, |b| {
                // One prefetch between columns, so that they never crowd out the loads.
                prefetches.next().into_iter().for_each(|line| b.prefetch(line, Locality::L1));
                let packed = cursor.s.at(at * s_pitch + column * s_bytes);
                column += 1;
                Source::Splat(strided.as_mut().map_or(packed, |next| next(b)), s_bytes)
            });
            prefetches.for_each(|line| b.prefetch(line, Locality::L1));

            if let Some((v_step, s_step, _)) = cursor.strides {
                b.advance(cursor.v, v_step);
                b.advance(cursor.s, s_step);
            }
        }
        if cursor.strides.is_none() {
            b.advance(cursor.v, count * v_pitch);
            b.advance(cursor.s, count * s_pitch);
        }
        if let Some(copy) = cursor.copy {
            b.advance(copy, count * v_pitch);
        }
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
                    let beta = b.load(Source::Splat(self.field("beta"), ty.bytes()));
                    let old = b.scalar(self.field("to"));
                    self.each_place(b, (old, "to_stride"), |b, acc, run| {
                        let scaled = b.compute(Op::Mul, ty, &[beta.into(), Source::Run(run)]);
                        b.compute_into(acc, Op::Add, ty, &[acc.into(), scaled.into()]);
                    });
                });
            });
        }
        let to = b.take_and_advance(self.field("to"), self.field("to_next"));
        self.each_place(b, (to, "to_stride"), |b, acc, run| self.step.store(b, acc, run));
    }
}
