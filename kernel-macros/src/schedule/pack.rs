//! Routines that move words without computing: the copies and transposes that packing is made of.
//!
//! The runtime's `MoveArgs` documents the contract.

use super::Layout;
use super::pieces::each_piece;
use crate::graph::lists::MapEach;
use crate::graph::{Op, Ty, Unit};
use crate::ir::{Builder, Condition, Pool, Reg, Routine, Run, Source};
use crate::target::Target;

#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "MoveArgs",
    fields: &[
        "from", "from_line", "from_inner", "from_outer", "to", "to_line", "to_inner", "to_outer",
        "inner", "outer",
    ],
};

const BLOCK_BYTES: usize = 16;

/// The stages of the network that transposes a square of lanes, or sums each of its rows.
pub fn unzip_stages(target: Target, lane_bytes: usize) -> impl Iterator<Item = Unit> {
    let stages = |unit, count: usize| std::iter::repeat_n(unit, count.ilog2() as usize);
    stages(Unit::Lane, BLOCK_BYTES / lane_bytes)
        .chain(stages(Unit::Block, target.vector_bytes / BLOCK_BYTES))
}

/// The side of the squares that [`transpose`] moves.
pub fn square_side(target: Target, word_bytes: usize) -> usize {
    target.lanes(word_bytes.max(4))
}

/// Runs `piece` at each point of a two-level grid, with its source and destination.
fn over_grid(
    target: Target,
    pool: &mut Pool,
    piece: impl FnOnce(&mut Builder, Reg, [Reg; 2]),
) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let [from_row, to_row, outer] = ["from", "to", "outer"].map_each(|name| b.scalar(field(name)));
    b.repeat(outer, |b| {
        let (from, to, inner) = (b.scalar(from_row), b.scalar(to_row), b.scalar(field("inner")));
        b.repeat(inner, |b| {
            piece(b, args, [from, to]);
            b.advance(from, field("from_inner"));
            b.advance(to, field("to_inner"));
        });
        b.advance(from_row, field("from_outer"));
        b.advance(to_row, field("to_outer"));
    });
    builder.finish()
}

/// Copies pieces of `bytes` each.
pub fn copy(bytes: usize, target: Target, pool: &mut Pool) -> Routine {
    over_grid(target, pool, |b, _, [from, to]| {
        let mut done = 0;
        while done < bytes {
            let size = target.vector_bytes.min(1 << (bytes - done).ilog2());
            let element_bytes = size.min(4);
            let run = |base: Reg| Run {
                address: base.at(done),
                element_bytes,
                elements: size / element_bytes,
                tail: None,
            };
            b.store(run(to), Source::Run(run(from)));
            done += size;
        }
    })
}

/// Transposes whole squares.
pub fn transpose(word_bytes: usize, target: Target, pool: &mut Pool) -> Routine {
    over_grid(target, pool, |b, args, pointers| square(b, word_bytes, args, pointers, None))
}

/// Transposes one partial square, of `outer` lines of `inner` words.
pub fn transpose_edge(word_bytes: usize, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let [from, to, lines, words] =
        ["from", "to", "outer", "inner"].map(|name| b.scalar(field(name)));
    square(b, word_bytes, args, [from, to], Some([lines, words]));
    builder.finish()
}

fn square(
    b: &mut Builder,
    word_bytes: usize,
    args: Reg,
    [from, to]: [Reg; 2],
    edge: Option<[Reg; 2]>,
) {
    let (field, side) = (ARGS.at(args), square_side(b.target(), word_bytes));
    let (word, lane) = (Ty::integer(word_bytes, false), Ty::integer(word_bytes.max(4), false));
    let run = |line: Reg, tail| Run {
        address: line.at(0),
        element_bytes: word_bytes,
        elements: side,
        tail,
    };

    let (line, stride) = (b.scalar(from), b.scalar(field("from_line")));
    let tail = edge.map(|[_, words]| b.tail(words));
    let mut lines = Vec::new();
    for at in 0..side {
        if at > 0 {
            // Past its last line, a partial square reads that line again.
            let stay = b.label();
            edge.into_iter().for_each(|[lines, _]| b.branch(lines, Condition::AtMost, at, stay));
            b.advance(line, stride);
            b.place(stay);
        }
        let words = Source::Run(run(line, tail));
        lines.push(if word == lane {
            b.load(words)
        } else {
            b.compute(Op::Extend(word), lane, &[words])
        });
    }

    for (stage, unit) in unzip_stages(b.target(), lane.bytes()).enumerate() {
        for low in (0..side).filter(|at| at >> stage & 1 == 0) {
            let high = low | 1 << stage;
            let pair = [lines[low].into(), lines[high].into()];
            [lines[low], lines[high]] =
                [false, true].map_each(|odd| b.compute(Op::Unzip { unit, odd }, lane, &pair));
        }
    }

    let stride = b.scalar(field("to_line"));
    let each_line = |b: &mut Builder, line: Reg, store: &dyn Fn(&mut Builder, Reg)| {
        let end = b.label();
        for (at, &lanes) in lines.iter().enumerate() {
            if at > 0 {
                edge.into_iter().for_each(|[_, words]| b.branch(words, Condition::AtMost, at, end));
                b.advance(line, stride);
            }
            store(b, lanes);
        }
        b.place(end);
    };
    if let Some([count, _]) = edge.filter(|_| word == lane && !b.target().has_masks()) {
        return each_piece(b, (to, count), [side, word_bytes], &|b, line, piece| {
            each_line(b, line, &|b, lanes| {
                b.store(piece.at(line), lanes.into());
                piece.shift_out(b, lanes);
            });
        });
    }
    let (line, tail) = (b.scalar(to), edge.map(|[lines, _]| b.tail(lines)));
    each_line(b, line, &|b, lanes| {
        let words =
            if word == lane { lanes } else { b.compute(Op::Pack(lane), word, &[lanes.into()]) };
        b.store(run(line, tail), words.into());
    });
}
