//! Products that are over before a plan could help: no threads and no blocks.

use std::mem::MaybeUninit;

use super::dots::{self, OVERSHOOT};
use super::grid::Grid;
use super::kernel::Kernel;
use super::operand::Feed;
use super::output::Finish;
use super::pack::transpose;
use super::sum::{SumBlocks, Summation};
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

/// Whoever makes one vouches as for a `Problem`. Whoever runs it vouches that C holds accumulators.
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

    /// Whether a kernel can read the operands' elements, and C lies along its vectors.
    #[inline(always)]
    fn suits(&self, element_bytes: usize) -> bool {
        let kernel = self.kernels[0];
        kernel.vector.is_plain()
            && kernel.scalar.is_plain()
            && self.c.is_contiguous(0, element_bytes)
    }

    /// Whether `V` is quick to read with no prefetch.
    #[inline(always)]
    fn is_v_near(&self) -> bool {
        let [m, n, k] = self.size;
        let most = if n == 1 && m >= 16 { READ_ONCE_BYTES } else { IN_PLACE_BYTES };
        m * k * self.kernels[0].vector.word_bytes <= most
    }

    /// Whether a kernel can use the operands as they stand, and few of its lanes would be idle.
    #[inline(always)]
    fn fits_in_place(&self, element_bytes: usize) -> bool {
        let ([m, n, k], word_bytes) = (self.size, self.kernels[0].vector.word_bytes);
        self.suits(element_bytes)
            && self.v.is_contiguous(0, word_bytes)
            && self.is_v_near()
            && (m >= 4 || (k < DEEP && n <= DEEP / 2))
    }

    #[inline(always)]
    fn block<'b>(&self, v: Grid) -> Block<'b> {
        let Self { s, c, size, scaling, .. } = *self;
        let [v, s] = [v, s].map(|words| Feed { words, panels: None });
        Block { v, s, size, from: self.resumes.then_some(c), to: c, scaling, blocks: None }
    }

    /// Runs the product if a kernel can use the operands as they stand.
    ///
    /// # Safety
    ///
    /// Nothing else is using C. Its sums are not to be taken in blocks.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn run_in_place(self, acc_bytes: usize) -> bool {
        let it = if self.c.is_contiguous(1, acc_bytes) { self.t() } else { self };
        let fits = it.fits_in_place(acc_bytes) && it.can_scale();
        if fits {
            // SAFETY: the kernel can read `v` and write C as they lie.
            unsafe { it.block(it.v).run_in_cache(it.kernels[0]) };
        }
        fits
    }

    #[inline(always)]
    fn can_scale(&self) -> bool {
        self.scaling.kind == 0 || self.kernels[0].scales
    }

    /// The size of the copy of `V` that tiles need, unless they can read it in place.
    #[inline(always)]
    fn transposed_bytes(&self) -> Option<usize> {
        let (word_bytes, [m, _, k]) = (self.kernels[0].vector.word_bytes, self.size);
        (!self.v.is_contiguous(0, word_bytes)).then(|| m.next_multiple_of(16) * k * word_bytes)
    }

    #[inline(always)]
    fn suits_dots(&self) -> bool {
        let Self { kernels: [kernel, _], v, s, size: [m, n, k], .. } = *self;
        n <= kernel.dots.len()
            && k >= DEEP / 2
            && kernel.vector.is_words_along_k(v, k)
            && kernel.scalar.is_words_along_k(s, k)
            && m * k * kernel.vector.source_bytes <= READ_ONCE_BYTES
            && m * n * kernel.acc_bytes + OVERSHOOT <= STACK_BYTES / 2
    }

    /// The kind of routine, and the orientation, if either needs no more scratch than L1 can hold.
    /// An axis of length 1 must have the stride that makes it contiguous.
    #[inline(always)]
    fn choose(
        [own, turned]: [&Self; 2],
        element_bytes: usize,
        may_reorder: bool,
    ) -> Option<(Summation, &Self)> {
        let (tall, wide) = if own.size[0] > own.size[1] { (own, turned) } else { (turned, own) };
        // What `run_in_place` would have taken by tiles is always taken by tiles.
        let is_in_place = || tall.fits_in_place(element_bytes) || wide.fits_in_place(element_bytes);
        if may_reorder && tall.suits_dots() && !is_in_place() {
            return Some((Summation::Dots, tall));
        }
        let it = if tall.c.is_contiguous(0, element_bytes) { tall } else { wide };
        let fits = it.transposed_bytes().map_or(it.is_v_near(), |bytes| bytes <= IN_PLACE_BYTES);
        (it.suits(element_bytes) && fits).then_some((Summation::Tiles, it))
    }

    /// How [`Self::run`] takes a sum that may be reordered. It goes by the shape and the strides
    /// alone, so that the driver can keep to it when some option leaves the product to the driver.
    pub fn summation(&self, element_bytes: usize) -> Summation {
        Self::choose([self, &self.t()], element_bytes, true).map_or(Summation::Cheapest, |it| it.0)
    }

    /// Runs the product in any way that needs no more scratch than L1 can hold.
    ///
    /// # Safety
    ///
    /// Nothing else is using C, which `finish` writes too. An axis of length 1 has the stride that
    /// makes it contiguous.
    #[inline(never)]
    pub unsafe fn run(
        &self,
        may_reorder: bool,
        blocks: Option<&SumBlocks>,
        finish: &dyn Finish,
    ) -> bool {
        // Made in place: a debug build would give each temporary on the way its own room.
        let mut stack = MaybeUninit::<Stack>::uninit();
        let (scratch, turned) = (stack.as_mut_ptr().cast(), self.t());
        // SAFETY: `choose` found that the kernel can read the operands, and that the scratch will do.
        unsafe {
            match Self::choose([self, &turned], self.kernels[0].acc_bytes, may_reorder) {
                Some((Summation::Dots, tall)) => {
                    let is_turned = self.size[0] <= self.size[1];
                    tall.run_by_dots(blocks, (finish, is_turned), scratch);
                    true
                }
                Some((_, it)) => it.run_by_tiles(blocks, scratch),
                None => false,
            }
        }
    }

    unsafe fn run_by_tiles(&self, blocks: Option<&SumBlocks>, scratch: *mut u8) -> bool {
        let (kernel, [m, _, k]) = (self.kernels[0], self.size);
        // Blocks are added up in C, which leaves nowhere to apply alpha and beta.
        if !self.can_scale() || (blocks.is_some() && (self.scaling.kind != 0 || !kernel.scales)) {
            return false;
        }
        let word_bytes = kernel.vector.word_bytes;
        let mut v = self.v;
        let pooled;
        if let Some(bytes) = self.transposed_bytes() {
            v = Grid::dense(scratch, m.next_multiple_of(16), word_bytes);
            if bytes > STACK_BYTES {
                let Ok(buffer) = Buffer::take(bytes) else { return false };
                pooled = buffer;
                v.first = pooled.as_ptr();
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
        }
        let mut block = Block { blocks, ..self.block(v) };
        if let Some(blocks) = blocks.filter(|_| self.resumes) {
            (block.from, block.scaling) = (None, blocks.adding);
        }
        // SAFETY: `v` holds `V`, and the kernel scales if there are blocks.
        unsafe { block.run_in_cache(kernel) };
        true
    }

    /// `is_turned` says whether `finish` has C's rows and columns the other way round.
    unsafe fn run_by_dots(
        &self,
        blocks: Option<&SumBlocks>,
        (finish, is_turned): (&dyn Finish, bool),
        scratch: *mut u8,
    ) {
        let Self { kernels: [kernel, _], v, s, c, size: [m, n, k], .. } = *self;
        let (bytes, size) = (kernel.acc_bytes, [m, n, kernel.vector.words(k)]);
        // SAFETY: each half of the scratch has room for the sums, and C is of their shape.
        unsafe {
            let halves = [scratch, scratch.add(STACK_BYTES / 2)];
            let sums = dots::sum(kernel, ([v, s], size), blocks, halves, false);
            if self.scaling.kind != 0 {
                let (shape, sums) = if is_turned { ([n, m], sums.t()) } else { ([m, n], sums) };
                finish.store([0, 0], shape, sums, usize::from(is_turned != (n > 1)));
            } else if n == 1 && c.is_contiguous(0, bytes) {
                c.first.copy_from_nonoverlapping(sums.first, m * bytes);
            } else if bytes == 8 {
                copy_each::<u64>(sums, c, [m, n]);
            } else {
                copy_each::<u32>(sums, c, [m, n]);
            }
        }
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
