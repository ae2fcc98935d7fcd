//! The module that multiplies matrices under one fold.
//!
//! A block of 16×16 threads computes one tile of C, and each thread an `mr`×`nr` part of it in
//! registers. `depth` steps of A and B at a time pass through shared memory, in two buffers, so
//! that a round needs one barrier and the next round's loads overlap its arithmetic. k is never
//! split or padded: each element is the plain left fold.
//!
//! The entry `gemm` takes these 64-bit words, and one block for each tile:
//!
//! | Words | Meaning |
//! |---|---|
//! | `m`, `n`, `k` | The shape |
//! | `a`, `b`, `c` | For each: the first element's address, and the row and column strides in bytes |
//! | `alpha`, `beta` | Of the accumulator's type, in the low bits |
//! | `start` | What each fold starts from: 0 for the identity, 1 for C, 2 for zero |
//! | `operand0`.. | For the epilogue |
//! | `parameter0`.. | The kernel's own, if it has any |

mod output;
mod panel;
mod tiling;

use self::output::Output;
use self::panel::Panel;
use self::tiling::{SIDE, THREADS, Tiling};
use super::code::Code;
use super::epilogue;
use super::module::{HEADER, Module};
use super::reg::{Class, Reg};
use super::scalar::{Values, from_word};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Graph, Id, Ty};
use crate::schedule::step::{ACC, Fold, SCALAR as B, VECTOR as A};

const FROM_C: usize = 1;
const FROM_ZERO: usize = 2;

/// One axis of the block's tile.
#[derive(Clone, Copy)]
struct Span<'c> {
    /// The tile's first row or column.
    first: Reg<'c>,
    /// How many of the tile's rows or columns the matrix has.
    count: Reg<'c>,
    /// The thread's place among the [`SIDE`] along this axis.
    place: Reg<'c>,
}

/// A matrix in global memory. Strides are in bytes, and wrap when negative.
#[derive(Clone, Copy)]
struct Matrix<'c> {
    base: Reg<'c>,
    strides: [Reg<'c>; 2],
}

/// Fails, and says why, if the sizes that the user gave do not fit.
pub fn module(
    fold: &Fold,
    parameters: &[Ty],
    [mr, nr]: [Option<usize>; 2],
    unroll: Option<usize>,
) -> Result<Module, String> {
    let tiling = Tiling::choose(fold, [mr, nr, unroll])?;
    let mut fold = fold.clone();
    if fold.fast_math {
        fold.next = fold.graph.fuse(fold.next);
    }
    let code = Code::default();
    kernel(&code, &fold, parameters, tiling);
    let plain_epilogue = format!("{HEADER}\n{}", epilogue::identity(fold.types[ACC]));
    let scratch = format!(".shared .align 16 .b8 scratch[{}];", tiling.shared_bytes());
    let entry = code.finish_entry("gemm", THREADS, tiling.resident_blocks());
    Ok(Module {
        text: format!("{plain_epilogue}\n// The product.\n{scratch}\n\n{entry}"),
        threads: [SIDE; 2],
        tile: tiling.axes.map_each(|axis| axis.per_thread),
        epilogue_bytes: plain_epilogue.len(),
        epilogue_words: epilogue::OPERAND_WORDS,
        ..Module::default()
    })
}

fn kernel(code: &Code, fold: &Fold, parameters: &[Ty], tiling: Tiling) {
    let [m, n, k] = ["m", "n", "k"].map_each(|name| code.parameter(name));
    let [a, b, c] = ["a", "b", "c"].map_each(|name| Matrix::parameter(code, name));
    let [alpha, beta, start] = ["alpha", "beta", "start"].map_each(|name| code.parameter(name));
    let operands = epilogue::operand_names().map(|name| code.parameter(&name)).collect_vec();
    let parameter = |(at, &ty)| from_word(code.parameter(&format!("parameter{at}")), ty);
    let known = Values::new(code, &fold.graph)
        .with_parameters(parameters.iter().enumerate().map(parameter).collect_vec());

    let (thread, scratch) = (code.value(Class::B32, "%tid.x"), code.value(Class::B32, "scratch"));
    let spans = spans(thread, [m, n], tiling);
    let b_scratch = scratch + 2 * tiling.axes[0].panel_bytes();
    let panels = [
        Panel::new(a, spans[0], tiling.axes[0], scratch, thread),
        Panel::new(b.transposed(), spans[1], tiling.axes[1], b_scratch, thread),
    ];
    let output = Output { c, spans, tiling, scratch, thread };

    let identity = start.ne(FROM_ZERO).select(Values::new(code, &fold.graph).get(fold.identity), 0);
    let accumulators = (0..tiling.elements()).map(|_| identity.copy()).collect_vec();
    code.when(start.eq(FROM_C), || output.read(&accumulators));

    let step = |offset| {
        let operands = panels.each_ref().map_each(|panel| panel.read(offset));
        apply_step(&known, (&fold.graph, fold.next), &accumulators, operands);
    };
    fold_over_k(k.copy(), tiling.depth(), &panels, step);

    output.write(&accumulators, [alpha, beta], operands);
}

/// The block's rows and columns. Blocks run along the rows of C.
fn spans<'c>(thread: Reg<'c>, sizes: [Reg<'c>; 2], tiling: Tiling) -> [Span<'c>; 2] {
    let block = thread.code().value(Class::B32, "%ctaid.x");
    let widths = tiling.axes.map_each(|axis| axis.width());
    let across = ((sizes[1] + (widths[1] - 1)) / widths[1]).narrow();
    let tiles = block.div_rem(across);
    // A warp is 4×8 threads, so that it reads each panel in one pass over the banks.
    let (warp, lane) = (thread / 32, thread % 32);
    let places = [warp / (SIDE / 8) * 4 + lane / 8, warp % (SIDE / 8) * 8 + lane % 8];
    [0, 1].map_each(|axis| {
        let first = tiles[axis].wide() * widths[axis];
        Span { first, count: (sizes[axis] - first).min(widths[axis]).narrow(), place: places[axis] }
    })
}

fn fold_over_k(left: Reg, depth: usize, panels: &[Panel; 2], step: impl Fn(usize)) {
    let code = left.code();
    let fetch = || panels.iter().for_each(|panel| panel.fetch(left.min(depth).narrow()));
    let publish = || {
        panels.iter().for_each(Panel::stash);
        code.barrier();
    };
    fetch();
    code.comment("Whole rounds");
    code.repeat_while(
        || left.ge(depth),
        || {
            publish();
            left.set(left - depth);
            fetch();
            (0..depth).for_each(&step);
            panels.iter().for_each(Panel::flip);
        },
    );
    code.comment("The steps that remain");
    publish();
    code.for_each(code.value(Class::B32, 0), left.narrow(), 1, |_| {
        step(0);
        panels.iter().for_each(Panel::advance_one_step);
    });
}

/// One step on every accumulator. What depends on A alone, or B alone, is computed once.
fn apply_step<'c>(
    given: &Values<'c>,
    (graph, next): (&'c Graph, Id),
    accumulators: &[Reg<'c>],
    [a, b]: [Vec<Reg<'c>>; 2],
) {
    let constants = given.clone().get_all(&graph.frontier(next, 0));
    let known = given.clone().with_nodes(constants);
    let [rows, columns] = [(A, a), (B, b)].map_each(|(input, operands)| {
        let parts = graph.frontier(next, 1 << input);
        let hoist = |operand| known.clone().with_input(input, operand).get_all(&parts);
        operands.into_iter().map(hoist).collect_vec()
    });
    for (row, accumulators) in rows.iter().zip(accumulators.chunks(columns.len())) {
        for (column, &accumulator) in columns.iter().zip(accumulators) {
            let values = known.clone().with_nodes(row.iter().chain(column).copied());
            accumulator.set(values.with_input(ACC, accumulator).get(next));
        }
    }
}

impl<'c> Matrix<'c> {
    fn parameter(code: &'c Code, name: &str) -> Self {
        let base = code.parameter(name);
        let strides = ["row", "column"].map_each(|axis| code.parameter(&format!("{name}_{axis}")));
        Self { base, strides }
    }

    fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    fn at(self, row: Reg<'c>, column: Reg<'c>) -> Reg<'c> {
        self.base + row * self.strides[0] + column * self.strides[1]
    }
}
