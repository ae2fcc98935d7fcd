//! Runs a small product at once, with no threads and no scratch beyond what L1 holds.

use std::mem::MaybeUninit;

use super::dots;
use super::tiles::Block;
use crate::gemm::output::Finish;
use crate::gemm::pack::{Words, transpose};
use crate::gemm::plan::{Small, SumBlocks, Summation};
use crate::grid::Grid;
use crate::pool::Buffer;
use crate::scratch::{OnStack, Scratch};
use crate::tuning::small::FEWEST_TRANSPOSED;

/// Runs the product if a kernel can use the operands as they stand.
///
/// # Safety
///
/// The product is valid, and nothing else is using its C. Its sums are not to be taken in blocks.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn small_in_place(small: Small, acc_bytes: usize) -> bool {
    let it = if small.c.is_contiguous(1, acc_bytes) { small.t() } else { small };
    let fits = it.fits_in_place(acc_bytes) && it.can_scale();
    if fits {
        // SAFETY: the kernel can read `v` and write C as they lie.
        unsafe { block(&it, it.v).run_in_cache(it.kernels[0]) };
    }
    fits
}

/// Runs the product if there is any way that needs so little scratch.
///
/// # Safety
///
/// The product is valid, and nothing else is using its C, which `finish` writes too. An axis of
/// length 1 has the stride that makes it contiguous.
#[inline(never)]
pub unsafe fn small(
    small: &Small,
    may_reorder: bool,
    blocks: Option<&SumBlocks>,
    finish: &dyn Finish,
) -> bool {
    let mut stack = MaybeUninit::<OnStack<{ Small::STACK_BYTES }>>::uninit();
    let (scratch, turned) = (Scratch::on_stack(&mut stack), small.t());
    // SAFETY: `choose` found that the kernel can read the operands in this way.
    unsafe {
        match Small::choose([small, &turned], small.kernels[0].acc_bytes, may_reorder) {
            Some((Summation::Dots, tall)) => {
                by_dots(tall, blocks, (finish, small.size[0] <= small.size[1]), scratch);
                true
            }
            Some((_, it)) => by_tiles(it, blocks, scratch),
            None => false,
        }
    }
}

#[inline(always)]
fn block<'b>(small: &Small<'b>, v: Grid) -> Block<'b> {
    let Small { parameters, s, c, size, scaling, resumes, .. } = *small;
    let [v, s] = [v, s].map(|grid| Words { grid, panels: None });
    Block { parameters, v, s, size, from: resumes.then_some(c), to: c, scaling, blocks: None }
}

/// # Safety
///
/// As for [`small`], in an orientation that [`Small::choose`] gave for tiles.
unsafe fn by_tiles(small: &Small, blocks: Option<&SumBlocks>, stack: Scratch) -> bool {
    let (kernel, [m, _, k]) = (small.kernels[0], small.size);
    // Blocks are added up in C, which leaves nowhere to apply alpha and beta.
    if !small.can_scale() || (blocks.is_some() && (small.scaling.kind != 0 || !kernel.scales)) {
        return false;
    }
    let word_bytes = kernel.vector.word_bytes;
    let mut v = small.v;
    let pooled;
    if let Some(bytes) = small.transposed_bytes() {
        let mut scratch = stack;
        if bytes > Small::STACK_BYTES {
            let Ok(buffer) = Buffer::take(bytes) else { return false };
            pooled = buffer;
            scratch = Scratch::of(&pooled);
        }
        v = scratch.grid([m.next_multiple_of(16), k], word_bytes);
        let suits = m * k >= FEWEST_TRANSPOSED && small.v.is_contiguous(1, word_bytes);
        // SAFETY: both grids are valid over m by k, and apart.
        unsafe {
            match kernel.vector.transposer.filter(|_| suits) {
                Some(transposer) => transpose(transposer, small.v, v, [m, k]),
                None => kernel.vector.encode(small.v, v, [m, k]),
            }
        }
    }
    let mut block = Block { blocks, ..block(small, v) };
    if let Some(blocks) = blocks.filter(|_| small.resumes) {
        (block.from, block.scaling) = (None, blocks.adding);
    }
    // SAFETY: `v` holds `V`, and the kernel scales if there are blocks.
    unsafe { block.run_in_cache(kernel) };
    true
}

/// `is_turned` says whether `finish` has C's rows and columns the other way round.
///
/// # Safety
///
/// As for [`small`], in an orientation that [`Small::choose`] gave for dot products.
unsafe fn by_dots(
    small: &Small,
    blocks: Option<&SumBlocks>,
    (finish, is_turned): (&dyn Finish, bool),
    stack: Scratch,
) {
    let Small { kernels: [kernel, _], v, s, c, size: [m, n, k], scaling, .. } = *small;
    let (bytes, size) = (kernel.acc_bytes, [m, n, kernel.vector.words(k)]);
    let halves = stack.regions([Small::STACK_BYTES / 2; 2]);
    // SAFETY: both operands are words along k, and C is of the shape of the sums.
    unsafe {
        let sums = dots::sum(kernel, ([v, s], size), (blocks, finish), halves, false);
        if scaling.kind != 0 {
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

/// Dot products have accumulators of four or eight bytes.
///
/// # Safety
///
/// Both grids are valid over the shape, with elements the size of `Word`.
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
