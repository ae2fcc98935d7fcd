//! Products that are over before a plan could help: no threads and no blocks.

use std::mem::MaybeUninit;

use super::dots::{self, OVERSHOOT};
use super::grid::Grid;
use super::kernel::Kernel;
use super::operand::Feed;
use super::pack::transpose;
use super::tiles::{Block, Scaling};
use crate::pool::Buffer;

const LONGEST_SIDE: usize = 1 << 16;
const MOST_STEPS: u64 = 1 << 19;
/// As much of `V` as is quick to read in place, and as is safe to put on the stack.
const IN_PLACE_BYTES: usize = 32 << 10;
const STACK_BYTES: usize = 16 << 10;
/// As much as a matrix-vector product may read, from L2.
const READ_ONCE_BYTES: usize = 384 << 10;
/// From this depth, a few rows are better done by dot products.
const DEEP: usize = 32;

#[repr(align(64))]
struct Stack(#[expect(dead_code, reason = "used through a pointer")] [u8; STACK_BYTES]);

/// Whoever makes one vouches as for a `Problem`, and that C holds accumulators.
#[derive(Clone, Copy)]
pub struct Small {
    /// With `v` as `V`, and with `s`.
    pub kernels: [&'static Kernel; 2],
    pub v: Grid,
    pub s: Grid,
    pub c: Grid,
    pub size: [usize; 3],
    pub scaling: Scaling,
    pub resumes: bool,
}

impl Small {
    #[inline(always)]
    pub fn admits([m, n, k]: [usize; 3]) -> bool {
        (m | n | k) < LONGEST_SIDE && (1..=MOST_STEPS).contains(&(m as u64 * n as u64 * k as u64))
    }

    #[inline(always)]
    fn t(self) -> Self {
        let Self { kernels: [first, second], v, s, c, size: [m, n, k], .. } = self;
        Self { kernels: [second, first], v: s, s: v, c: c.t(), size: [n, m, k], ..self }
    }

    /// Whether a kernel can read the operands' elements and finish C's.
    #[inline(always)]
    fn suits(&self, acc_bytes: usize) -> bool {
        let kernel = self.kernels[0];
        kernel.vector.is_plain()
            && kernel.scalar.is_plain()
            && self.c.is_contiguous(0, acc_bytes)
            && (self.scaling.kind == 0 || kernel.scales)
    }

    /// Whether `V` is quick to read with no prefetch.
    #[inline(always)]
    fn is_v_near(&self) -> bool {
        let [m, n, k] = self.size;
        let most = if n == 1 && m >= 16 { READ_ONCE_BYTES } else { IN_PLACE_BYTES };
        m * k * self.kernels[0].vector.word_bytes <= most
    }

    #[inline(always)]
    unsafe fn run_with(&self, v: Grid) {
        let Self { s, c, size, scaling, .. } = *self;
        let [v, s] = [v, s].map(|words| Feed { words, panels: None });
        let block = Block { v, s, size, from: self.resumes.then_some(c), to: c, scaling };
        // SAFETY: the maker's promise, and the caller's that `v` is `V`.
        unsafe { block.run_in_cache(self.kernels[0]) };
    }

    /// Runs the product if a kernel can use the operands as they stand.
    ///
    /// # Safety
    ///
    /// Nothing else is using C.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn run_in_place(self, acc_bytes: usize) -> bool {
        let it = if self.c.is_contiguous(1, acc_bytes) { self.t() } else { self };
        let ([m, _, k], word_bytes) = (it.size, it.kernels[0].vector.word_bytes);
        let fits = it.suits(acc_bytes)
            && it.v.is_contiguous(0, word_bytes)
            && it.is_v_near()
            && (m >= 4 || k < DEEP);
        if fits {
            // SAFETY: the caller's promise.
            unsafe { it.run_with(it.v) };
        }
        fits
    }

    /// Runs the product in any way that needs no more scratch than L1 can hold.
    ///
    /// # Safety
    ///
    /// Nothing else is using C. An axis of length 1 has the stride that makes it contiguous.
    #[inline(never)]
    pub unsafe fn run(&self, may_reorder: bool) -> bool {
        // Made in place: a debug build would give each temporary on the way its own room.
        let mut stack = MaybeUninit::<Stack>::uninit();
        let (scratch, acc_bytes) = (stack.as_mut_ptr().cast(), self.kernels[0].acc_bytes);
        let (tall, wide) =
            if self.size[0] > self.size[1] { (*self, self.t()) } else { (self.t(), *self) };
        // SAFETY: the caller's promise, and each way checks that it fits the scratch.
        unsafe {
            if may_reorder && tall.run_by_dots(scratch) {
                return true;
            }
            let it = if tall.c.is_contiguous(0, acc_bytes) { tall } else { wide };
            it.suits(acc_bytes) && it.run_by_tiles(scratch)
        }
    }

    unsafe fn run_by_tiles(&self, scratch: *mut u8) -> bool {
        let (kernel, [m, _, k]) = (self.kernels[0], self.size);
        let word_bytes = kernel.vector.word_bytes;
        let mut v = self.v;
        let pooled;
        if !v.is_contiguous(0, word_bytes) {
            v = Grid::dense(scratch, m.next_multiple_of(16), word_bytes);
            let bytes = k * v.strides[1] as usize;
            if bytes > STACK_BYTES {
                pooled = (bytes <= IN_PLACE_BYTES).then(|| Buffer::take(bytes));
                let Some(Ok(buffer)) = &pooled else { return false };
                v.first = buffer.as_ptr();
            }
            // A transposer takes as long over a few elements as over a whole square.
            let transposer = kernel
                .vector
                .transposer
                .filter(|_| m * k > 32 && self.v.is_contiguous(1, word_bytes));
            // SAFETY: the scratch has room for `V`.
            unsafe {
                match transposer {
                    Some(transposer) => transpose(transposer, self.v, v, [m, k]),
                    None => (kernel.vector.encode)(self.v, v, [m, k]),
                }
            }
        } else if !self.is_v_near() {
            return false;
        }
        // SAFETY: `v` holds `V`.
        unsafe { self.run_with(v) };
        true
    }

    unsafe fn run_by_dots(&self, scratch: *mut u8) -> bool {
        let (kernel, [m, n, k]) = (self.kernels[0], self.size);
        let bytes = kernel.acc_bytes;
        let fits = n <= kernel.dots.len()
            && k >= DEEP / 2
            && self.scaling.kind == 0
            && !self.resumes
            && kernel.vector.is_words_along_k(self.v, k)
            && kernel.scalar.is_words_along_k(self.s, k)
            && m * k * kernel.vector.source_bytes <= READ_ONCE_BYTES
            && m * n * bytes + OVERSHOOT <= STACK_BYTES;
        if !fits {
            return false;
        }
        // SAFETY: the scratch has room for the sums, and C is of their shape.
        unsafe {
            let sums = dots::run_block(
                kernel,
                [self.v, self.s],
                [m, n, kernel.vector.words(k)],
                scratch,
                false,
            );
            if n == 1 && self.c.is_contiguous(0, bytes) {
                self.c.first.copy_from_nonoverlapping(sums.first, m * bytes);
            } else if bytes == 8 {
                copy_each::<u64>(sums, self.c, [m, n]);
            } else {
                copy_each::<u32>(sums, self.c, [m, n]);
            }
        }
        true
    }
}

/// Dot products have accumulators of four or eight bytes.
unsafe fn copy_each<Word: Copy>(from: Grid, to: Grid, [m, n]: [usize; 2]) {
    for j in 0..n {
        // SAFETY: both grids are valid over the shape.
        (0..m).for_each(|i| unsafe {
            to.at(i, j)
                .cast::<Word>()
                .write_unaligned(from.at(i, j).cast::<Word>().read_unaligned())
        });
    }
}
