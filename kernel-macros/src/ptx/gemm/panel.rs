//! One operand's way from global memory, through registers and shared memory, to the fold.
//!
//! The operand is seen as A is: its rows run across the tile, and its columns along k. A thread
//! moves chunks of neighbouring elements, along whichever axis is contiguous. That is a choice
//! at run time, and costs a few instructions a round, so one entry serves every transpose.

use super::tiling::{Axis, SIDE, THREADS};
use super::{Matrix, Span};
use crate::graph::lists::Collect;
use crate::ptx::reg::{Class, Reg};

pub struct Panel<'c> {
    axis: Axis,
    /// Whether chunks run along k.
    along_k: Reg<'c>,
    /// Whether every chunk of a whole round can be one aligned load.
    is_vector: Reg<'c>,
    /// The bytes between the elements of a chunk, and between rounds.
    element_stride: Reg<'c>,
    round_stride: Reg<'c>,
    chunks: Vec<Chunk<'c>>,
    /// The offset of the buffer in use.
    buffer: Reg<'c>,
    /// The thread's first operand in the first buffer.
    operands: Reg<'c>,
}

struct Chunk<'c> {
    /// Where there are more threads than chunks, whether this one is among them.
    exists: Option<Reg<'c>>,
    /// How many of its elements are in rows that exist.
    in_rows: Reg<'c>,
    step: Reg<'c>,
    source: Reg<'c>,
    destination: Reg<'c>,
    values: Vec<Reg<'c>>,
}

impl<'c> Panel<'c> {
    pub fn new(
        matrix: Matrix<'c>,
        span: Span<'c>,
        axis: Axis,
        scratch: Reg<'c>,
        thread: Reg<'c>,
    ) -> Self {
        let code = thread.code();
        let (bytes, word_bytes, length) = (axis.ty.bytes(), axis.word().bytes(), axis.chunk());
        let [row_stride, step_stride] = matrix.strides;
        let along_k = step_stride.eq(bytes);
        let element_stride = along_k.select(step_stride, row_stride);
        let line_stride = along_k.select(row_stride, step_stride);
        let is_aligned = ((matrix.base | line_stride) % (length * bytes)).eq(0);

        let chunk = |first: usize| {
            let index = thread + first;
            let element = index * length;
            let row = along_k.select(element / axis.depth, element % axis.width());
            let step = along_k.select(element % axis.depth, element / axis.width());
            Chunk {
                exists: (first + THREADS > axis.chunks()).then(|| index.lt(axis.chunks())),
                in_rows: elements_before(span.count, row, !along_k, length),
                step,
                source: matrix.at(span.first + row.wide(), step.wide()),
                destination: scratch + step * axis.pitch() + row * word_bytes,
                values: (0..length).map(|_| code.value(Class::of(axis.ty), 0)).collect_vec(),
            }
        };
        Self {
            axis,
            along_k,
            is_vector: element_stride.eq(bytes) & is_aligned & span.count.eq(axis.width()),
            element_stride,
            round_stride: step_stride * axis.depth,
            chunks: (0..axis.chunks()).step_by(THREADS).map(chunk).collect_vec(),
            buffer: code.value(Class::B32, 0),
            operands: scratch + span.place * (axis.run() * word_bytes),
        }
    }

    /// Loads the next round, of which `steps` exist, into registers. A register whose element
    /// does not exist keeps its value, which reaches no element of C.
    pub fn fetch(&self, steps: Reg<'c>) {
        let (code, ty) = (steps.code(), self.axis.ty);
        let by_vectors = |chunk: &Chunk| chunk.source.global().load_into(ty, &chunk.values);
        let by_elements = |chunk: &Chunk| {
            // One count for the chunk takes fewer registers than a row and a step for each element.
            let in_steps = elements_before(steps, chunk.step, self.along_k, chunk.values.len());
            let (count, mut source) = (in_steps.min(chunk.in_rows), chunk.source);
            for (at, &value) in chunk.values.iter().enumerate() {
                if at > 0 {
                    source = source + self.element_stride;
                }
                code.guarded(count.ge(at + 1), || source.global().load_into(ty, &[value]));
            }
        };
        code.either(
            self.is_vector & steps.eq(self.axis.depth),
            || self.each_chunk(by_vectors),
            || self.each_chunk(by_elements),
        );
        self.chunks.iter().for_each(|chunk| chunk.source.set(chunk.source + self.round_stride));
    }

    /// Stores the fetched round in the buffer in use.
    pub fn stash(&self) {
        let (code, word) = (self.buffer.code(), self.axis.word());
        self.each_chunk(|chunk| {
            let destination = (chunk.destination + self.buffer).shared();
            let down_the_steps = || {
                for (at, &value) in chunk.values.iter().enumerate() {
                    destination.plus(at * self.axis.pitch()).store(word, &[value]);
                }
            };
            // A branch: with both forms predicated, `ptxas` spills in the loop on sm_120.
            code.either(self.along_k, down_the_steps, || destination.store(word, &chunk.values));
        });
    }

    /// The thread's operands for one step of the buffer in use.
    pub fn read(&self, step: usize) -> Vec<Reg<'c>> {
        let (code, axis) = (self.buffer.code(), self.axis);
        let first = (self.operands + self.buffer).shared().plus(step * axis.pitch());
        let values = (0..axis.per_thread).map(|_| code.fresh(Class::of(axis.ty))).collect_vec();
        for (index, run) in values.chunks(axis.run()).enumerate() {
            first.plus(index * SIDE * run.len() * axis.word().bytes()).load_into(axis.word(), run);
        }
        values
    }

    pub fn flip(&self) {
        self.buffer.set(self.buffer ^ self.axis.panel_bytes());
    }

    /// Moves what [`Panel::read`] takes for step 0, once the last round has been stashed.
    pub fn advance_one_step(&self) {
        self.buffer.set(self.buffer + self.axis.pitch());
    }

    fn each_chunk(&self, body: impl Fn(&Chunk<'c>)) {
        for chunk in &self.chunks {
            match chunk.exists {
                Some(exists) => exists.code().when(exists, || body(chunk)),
                None => body(chunk),
            }
        }
    }
}

/// How many of a chunk's `length` elements lie before `end` on one axis, where the first is at
/// `start`. Unless the chunk runs along that axis, that is all or none. All may be given as more.
fn elements_before<'c>(
    end: Reg<'c>,
    start: Reg<'c>,
    runs_along: Reg<'c>,
    length: usize,
) -> Reg<'c> {
    let room = end - start.min(end);
    runs_along.select(room, room * length)
}
