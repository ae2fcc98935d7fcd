//! The microkernel: folds k into a tile of registers, for a run of tiles.
//!
//! The runtime's `TileArgs` documents the contract. One routine serves tiles of several widths, so
//! that edges add little to the build. It has accumulators for the widest, and loads, scales and
//! stores them column by column until it reaches the tile's last. Only the loop over k, in
//! [`loops`], is laid out again for each width.

mod loops;

use std::ops::RangeInclusive;

use super::Layout;
use super::idle::{IdleLanes, fill_with_nans};
use super::pieces::each_piece;
use super::step::Step;
use crate::graph::Op;
use crate::graph::lists::{Collect, MapEach};
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Int, IntOp, Pool, Reg, Routine, Run, Source, Values,
};
use crate::target::Target;

#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "TileArgs",
    fields: &[
        "v", "v_step", "s", "s_step", "s_stride", "k", "columns", "tail", "tiles", "from",
        "from_stride", "to", "to_stride", "scaling", "alpha", "beta", "v_next", "s_next",
        "from_next", "to_next", "ahead", "parameters", "streaming", "hint", "hint_step", "tile",
    ],
};
pub static STREAMING: Layout =
    Layout { name: "Streaming", fields: &["copy", "leftover", "hints", "end"] };
pub static HINT: Layout = Layout { name: "Hint", fields: &["at", "step", "next", "rounds"] };

#[derive(Clone, Copy)]
pub struct Tile {
    pub vectors: usize,
    /// The widths that the routine serves, in columns.
    pub narrowest: usize,
    pub widest: usize,
    /// Whether the rows may end part of the way through the last vector.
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

impl Tile {
    /// One width, with no unrolling.
    pub fn new(vectors: usize, columns: usize, masked: bool, operands: Operands) -> Self {
        Self { vectors, narrowest: columns, widest: columns, masked, unroll: 1, operands }
    }

    fn widths(self) -> RangeInclusive<usize> {
        self.narrowest..=self.widest
    }

    /// Whether the last vector is moved back to end at the last row, where masks are slow. The rows that it
    /// shares with the vector before are computed twice, alike, and a tile reads C before it stores any.
    pub fn overlaps(self, target: Target) -> bool {
        !target.has_masks() && self.masked && self.vectors > 1 && self.operands == Operands::Strided
    }
}

/// Whether a kernel applies alpha and beta itself.
pub fn scales(step: &Step) -> bool {
    step.acc_type == step.acc_lane && step.acc_type.is_float()
}

pub fn schedule(step: &Step, tile: Tile, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    b.parameters = Some(field("parameters"));
    let overlaps = tile.overlaps(target);
    let schedule = Schedule {
        tail: (tile.masked && !overlaps).then(|| b.tail(field("tail"))),
        overlap: overlaps.then(|| b.scalar(field("tail"))),
        invariants: step.invariants(b),
        accs: (0..tile.vectors * tile.widest).map(|_| b.reg(Class::Vector)).collect_vec(),
        // The routines that prefetch have no register to spare.
        number: if tile.operands == Operands::Strided {
            b.scalar(0).into()
        } else {
            field("tile").into()
        },
        operands: ["v", "s"].map_each(|name| b.scalar(field(name))),
        step,
        tile,
        args,
    };
    if let Int::At(to) = schedule.number {
        let value = b.scalar(0);
        b.push(Inst::StoreInt { to, value });
    }

    let next_tile = b.here();
    schedule.start(b);
    schedule.fold(b);
    schedule.finish(b);
    // Pointers come from the tile's number, since storing them would hold up the stores of a shallow tile.
    let (number, done) = (b.in_scalar(schedule.number), b.label());
    b.advance(number, 1);
    b.branch(number, Condition::Equal, field("tiles"), done);
    if let Int::At(to) = schedule.number {
        b.push(Inst::StoreInt { to, value: number });
    }
    for (dst, [first, next]) in
        schedule.operands.into_iter().zip([["v", "v_next"], ["s", "s_next"]])
    {
        b.push(Inst::Int { op: IntOp::Mul, dst, left: number, right: field(next).into() });
        b.advance(dst, field(first));
    }
    b.push(Inst::Jump(next_tile));
    b.place(done);
    builder.finish()
}

struct Schedule<'s> {
    step: &'s Step,
    tile: Tile,
    args: Reg,
    /// How many tiles of the run are done.
    number: Int,
    /// Where `V` and `S` have got to.
    operands: [Reg; 2],
    tail: Option<Reg>,
    /// The rows by which the last vector starts after the one before, if it [overlaps](Tile::overlaps).
    overlap: Option<Reg>,
    invariants: Values<'s>,
    /// Column by column.
    accs: Vec<Reg>,
}

impl Schedule<'_> {
    fn field(&self, name: &str) -> Address {
        ARGS.at(self.args)(name)
    }

    /// Where the current tile is, from the fields that have the first one and the bytes to each next.
    fn locate(&self, b: &mut Builder, [first, next]: [&str; 2]) -> Reg {
        let pointer = b.scalar(self.field(next));
        b.multiply(pointer, self.number);
        b.advance(pointer, self.field(first));
        pointer
    }

    /// The size of a column of the tile, padded to whole vectors, in elements of `bytes`.
    fn column_bytes(&self, b: &Builder, bytes: usize) -> usize {
        self.tile.vectors * b.target().lanes(self.step.lane_bytes) * bytes
    }

    /// The vectors of a column that starts at `first`.
    fn column(&self, b: &Builder, first: Address, bytes: usize) -> Vec<Run> {
        let pitch = self.column_bytes(b, bytes) / self.tile.vectors;
        let run = |at: usize| match self.overlap {
            _ if at + 1 < self.tile.vectors => {
                self.step.run(b, first.plus(at * pitch), bytes, None)
            }
            Some(rows) => {
                let last = Address { index: Some((rows, bytes as u8)), ..first };
                self.step.run(b, last.plus((at - 1) * pitch), bytes, None)
            }
            None => self.step.run(b, first.plus(at * pitch), bytes, self.tail),
        };
        (0..self.tile.vectors).map(run).collect_vec()
    }

    /// Visits the accumulators of each column that the tile turns out to have.
    fn each_column(&self, b: &mut Builder, visit: &mut dyn FnMut(&mut Builder, usize, &[Reg])) {
        let Tile { vectors, narrowest, widest, .. } = self.tile;
        let (width, end) =
            ((narrowest < widest).then(|| b.scalar(self.field("columns"))), b.label());
        for (column, accs) in self.accs.chunks(vectors).enumerate() {
            if let Some(width) = width.filter(|_| column >= narrowest) {
                b.branch(width, Condition::Equal, column, end);
            }
            visit(b, column, accs);
        }
        b.place(end);
    }

    /// Visits each accumulator with its place in the tile at `pointer`, which it advances.
    fn each_place(
        &self,
        b: &mut Builder,
        (pointer, stride): (Reg, &str),
        visit: &dyn Fn(&mut Builder, Reg, Run),
    ) {
        let stride = (self.tile.widest > 1).then(|| b.scalar(self.field(stride)));
        let runs = self.column(b, pointer.at(0), self.step.acc_type.bytes());
        self.each_column(b, &mut |b, column, accs| {
            if let Some(stride) = stride.filter(|_| column > 0) {
                b.advance(pointer, stride);
            }
            accs.iter().zip(&runs).for_each(|(&acc, &run)| visit(b, acc, run));
        });
    }

    fn start(&self, b: &mut Builder) {
        let (fresh, started) = (b.label(), b.label());
        // The columns past a narrow tile's last are never stored, but they must hold something.
        let has_spare_columns = self.tile.narrowest < self.tile.widest;
        if has_spare_columns {
            self.step.reset(b, &self.accs);
        }
        b.branch(self.field("from"), Condition::Equal, 0, fresh);
        let from = self.locate(b, ["from", "from_next"]);
        self.each_place(b, (from, "from_stride"), &|b, acc, run| self.step.load(b, acc, run));
        b.push(Inst::Jump(started));
        b.place(fresh);
        if !has_spare_columns {
            self.step.reset(b, &self.accs);
        }
        b.place(started);
        if let Some(tail) = self.tail.filter(|_| self.step.idle_lanes == IdleLanes::Nans) {
            let last = self.accs.iter().skip(self.tile.vectors - 1).step_by(self.tile.vectors);
            fill_with_nans(b, last.copied(), self.step.acc_lane, tail);
        }
    }

    fn finish(&self, b: &mut Builder) {
        if scales(self.step) {
            let scaling = b.scalar(self.field("scaling"));
            b.when(scaling, |b| self.scale(b, scaling));
        }
        let to = self.locate(b, ["to", "to_next"]);
        let is_short = self.tile.vectors == 1 && self.tile.operands == Operands::Strided;
        if is_short && self.tile.masked && !b.target().has_masks() && scales(self.step) {
            return self.store_in_pieces(b, to);
        }
        self.each_place(b, (to, "to_stride"), &|b, acc, run| self.step.store(b, acc, run));
    }

    /// Stores less than a vector of each column.
    fn store_in_pieces(&self, b: &mut Builder, to: Reg) {
        let (bytes, rows) = (self.step.acc_type.bytes(), b.scalar(self.field("tail")));
        each_piece(b, (to, rows), [b.target().lanes(bytes) / 2, bytes], &|b, pointer, piece| {
            self.each_place(b, (pointer, "to_stride"), &|b, acc, _| {
                self.step.store(b, acc, piece.at(pointer));
                piece.shift_out(b, acc);
            });
        });
    }

    fn scale(&self, b: &mut Builder, scaling: Reg) {
        let ty = self.step.acc_type;
        let alpha = b.load(Source::Splat(self.field("alpha"), ty.bytes())).into();
        self.each_column(b, &mut |b, _, accs| {
            accs.iter().for_each(|&acc| b.compute_into(acc, Op::Mul, ty, &[acc.into(), alpha]));
        });
        b.subtract(scaling, 1);
        b.when(scaling, |b| {
            // Padding takes a register, so beta then stays in memory.
            let beta = Source::Splat(self.field("beta"), ty.bytes());
            let beta = if self.tail.is_some() { beta } else { b.load(beta).into() };
            let old = self.locate(b, ["to", "to_next"]);
            self.each_place(b, (old, "to_stride"), &|b, acc, run| {
                let old =
                    if run.tail.is_some() { b.load(run.padded()).into() } else { Source::Run(run) };
                let scaled = b.compute(Op::Mul, ty, &[beta, old]);
                b.compute_into(acc, Op::Add, ty, &[acc.into(), scaled.into()]);
            });
        });
    }
}
