//! The sizes of a block's tile and panels, and whether they fit a multiprocessor.

use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Op, Ty};
use crate::ptx::reg::word;
use crate::schedule::step::{ACC, Fold, LONGEST_ROUND, SCALAR as B, VECTOR as A};

/// Threads along each side of a block.
pub const SIDE: usize = 16;
pub const THREADS: usize = SIDE * SIDE;

const VECTOR_BYTES: usize = 16;
const LONGEST_VECTOR: usize = 4;
const REGISTERS: usize = 255;
/// What a thread may use if two blocks are to share a multiprocessor.
const REGISTERS_FOR_TWO_BLOCKS: usize = 128;
/// Addresses, strides and counters.
const LOOP_REGISTERS: usize = 32;
const SHARED_BYTES: usize = 48 * 1024;
/// A step with more operations than this is bound by them, whatever the tile.
const SHORT_STEP: usize = 4;

#[derive(Clone, Copy)]
pub struct Tiling {
    /// A's and B's.
    pub axes: [Axis; 2],
    pub accumulator: Ty,
    /// An allowance for the step's intermediate values, in registers.
    temporaries: usize,
}

/// How one operand is tiled.
#[derive(Clone, Copy)]
pub struct Axis {
    pub ty: Ty,
    /// `mr` or `nr`.
    pub per_thread: usize,
    /// The steps of k in a panel.
    pub depth: usize,
}

impl Tiling {
    /// Fills in what the user left out, or explains why their choice does not fit.
    pub fn choose(fold: &Fold, [mr, nr, unroll]: [Option<usize>; 3]) -> Result<Self, String> {
        let graph = &fold.graph;
        let nodes = graph.reachable(&[fold.next]).into_iter().map(|id| &graph[id]);
        let operations = nodes.filter(|node| node.inputs.count_ones() > 1).collect_vec();
        // A division or a root is a subroutine.
        let is_slow = graph.contains(&[fold.next], |node| matches!(node.op, Op::Div | Op::Sqrt));
        let is_short = operations.len() <= SHORT_STEP && !is_slow;
        let is_wide = graph.contains(&[fold.next], |node| node.ty.bytes() == 8);
        let (rows, columns, depth) = match (is_short, is_wide) {
            (true, false) => (8, 8, 8),
            (true, true) => (8, 4, 8),
            (false, _) if operations.len() > LONGEST_ROUND => (1, 1, 4),
            (false, _) => (4, 4, 4),
        };
        let temporaries =
            if is_slow { 32 } else { (2 * operations.len()).saturating_sub(2).min(32) };
        let tiling = |mr, nr, depth| {
            let axis = |input: usize, per_thread| Axis { ty: fold.types[input], per_thread, depth };
            Self { axes: [axis(A, mr), axis(B, nr)], accumulator: fold.types[ACC], temporaries }
        };

        let (mr, nr) = (mr.unwrap_or(rows), nr.unwrap_or(columns));
        let chosen = tiling(mr, nr, unroll.unwrap_or(depth).next_multiple_of(LONGEST_VECTOR));
        let (needed, what, available) = match (chosen.registers(), chosen.shared_bytes()) {
            (needed, _) if needed > REGISTERS => (needed, "registers a thread", REGISTERS),
            (_, needed) if needed > SHARED_BYTES => {
                (needed, "bytes of shared memory", SHARED_BYTES)
            }
            _ => return Ok(chosen),
        };
        Err(format!(
            "a {mr}×{nr} tile needs {needed} {what}, and ptx has {available}; \
             `mr = {rows}, nr = {columns}, unroll = {depth}` fits"
        ))
    }

    pub fn depth(self) -> usize {
        self.axes[0].depth
    }

    /// The accumulators of one thread.
    pub fn elements(self) -> usize {
        self.axes[0].per_thread * self.axes[1].per_thread
    }

    /// The rows and columns of the part of C that passes through shared memory at once.
    pub fn patch(self) -> [usize; 2] {
        self.axes.map_each(|axis| SIDE * axis.run())
    }

    /// The bytes from one row of a patch to the next: an odd number of words, so that a column
    /// is spread over the banks too.
    pub fn patch_pitch(self) -> usize {
        (self.patch()[1] + 1) * word(self.accumulator).bytes()
    }

    pub fn shared_bytes(self) -> usize {
        let panels: usize = self.axes.iter().map(|axis| 2 * axis.panel_bytes()).sum();
        panels.max(self.patch()[0] * self.patch_pitch())
    }

    pub fn resident_blocks(self) -> usize {
        if self.registers() <= REGISTERS_FOR_TWO_BLOCKS { 2 } else { 1 }
    }

    /// An estimate: `ptxas` has the last word.
    fn registers(self) -> usize {
        let words = |ty| word(ty).bytes() / 4;
        let operands = self.axes.iter().map(|axis| {
            let (in_flight, addresses) = (axis.chunks_per_thread() * axis.chunk(), 4);
            (axis.per_thread + in_flight) * words(axis.ty) + axis.chunks_per_thread() * addresses
        });
        let accumulators = self.elements() * words(self.accumulator);
        accumulators + operands.sum::<usize>() + self.temporaries + LOOP_REGISTERS
    }
}

impl Axis {
    /// The tile's extent.
    pub fn width(self) -> usize {
        SIDE * self.per_thread
    }

    /// Shared memory holds elements as registers do.
    pub fn word(self) -> Ty {
        word(self.ty)
    }

    /// The elements in one load from global memory.
    pub fn chunk(self) -> usize {
        VECTOR_BYTES / self.word().bytes()
    }

    pub fn chunks(self) -> usize {
        self.width() * self.depth / self.chunk()
    }

    pub fn chunks_per_thread(self) -> usize {
        self.chunks().div_ceil(THREADS)
    }

    /// A thread's rows or columns come in runs of this many neighbours, one load from shared
    /// memory each, with the other threads' runs in between.
    pub fn run(self) -> usize {
        self.chunk().min(1 << self.per_thread.trailing_zeros())
    }

    pub fn runs(self) -> usize {
        self.per_thread / self.run()
    }

    /// The bytes from one step of a panel to the next. The padding moves each step to other banks.
    pub fn pitch(self) -> usize {
        self.width() * self.word().bytes() + VECTOR_BYTES
    }

    pub fn panel_bytes(self) -> usize {
        self.depth * self.pitch()
    }
}
