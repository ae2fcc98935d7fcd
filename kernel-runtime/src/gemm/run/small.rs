//! Runs a small product at once, with no threads and no scratch beyond what L1 holds.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::dots;
use super::tiles::Block;
use crate::gemm::output::Finish;
use crate::gemm::pack::{Words, transpose};
use crate::gemm::plan::{Small, SumBlocks, Summation};
use crate::gemm::table::kernel::{Kernel, Parameters, Scaling};
use crate::grid::{Grid, chunks};
use crate::pool::Buffer;
use crate::scratch::{OnStack, Scratch};
use crate::tuning::small::FEWEST_TRANSPOSED;

/// What the sums of a small product take besides its operands.
#[derive(Clone, Copy)]
pub struct Arithmetic<'a> {
    pub parameters: &'a Parameters,
    pub scaling: Scaling,
    pub blocks: Option<&'a SumBlocks>,
}

impl<'a> Arithmetic<'a> {
    #[inline(always)]
    fn suits(&self, kernel: &Kernel) -> bool {
        self.scaling.kind == 0 || kernel.scales
    }

    #[inline(always)]
    fn block(&self, small: &Small, v: Grid) -> Block<'a> {
        let (Self { parameters, scaling, blocks }, Small { s, c, size, resumes, .. }) =
            (*self, *small);
        let [v, s] = [v, s].map(|grid| Words { grid, panels: None });
        Block { parameters, v, s, size, from: resumes.then_some(c), to: c, scaling, blocks }
    }
}

/// Runs the product if a kernel can use the operands as they stand.
///
/// # Safety
///
/// The product is valid, and nothing else is using its C. Its sums are not to be taken in blocks.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn small_in_place(small: Small, arithmetic: Arithmetic, acc_bytes: usize) -> bool {
    let is_column = small.size[1] == 1 && small.size[2] == 1;
    let it = if small.c.is_contiguous(1, acc_bytes) && !is_column { small.t() } else { small };
    let fits = it.fits_in_place(acc_bytes) && arithmetic.suits(it.kernels[0]);
    if fits {
        // SAFETY: the kernel can read `v` and write C as they lie.
        unsafe { arithmetic.block(&it, it.v).run_in_cache(it.kernels[0]) };
    }
    fits
}

/// Runs the product if there is any way that needs so little scratch.
///
/// # Safety
///
/// The product is valid, and nothing else is using its C, which `finish` writes too.
#[inline(never)]
pub unsafe fn small(
    small: Small,
    may_reorder: bool,
    arithmetic: &Arithmetic,
    finish: &dyn Finish,
) -> bool {
    let mut stack = MaybeUninit::<OnStack<{ Small::STACK_BYTES }>>::uninit();
    let (scratch, acc_bytes) = (Scratch::on_stack(&mut stack), small.kernels[0].acc_bytes);
    let small = &small.tidied(acc_bytes);
    let turned = small.t();
    let Some((summation, it)) = Small::choose([small, &turned], acc_bytes, may_reorder) else {
        return false;
    };
    let to = (finish, std::ptr::eq(it, &turned));
    // SAFETY: `choose` found that the kernel can read the operands in this way.
    unsafe {
        if summation == Summation::Dots {
            by_dots(it, arithmetic, to, scratch);
            true
        } else if it.c.is_contiguous(0, acc_bytes) {
            by_tiles(it, arithmetic, scratch)
        } else {
            by_copied_tiles(it, arithmetic, to, scratch)
        }
    }
}

/// # Safety
///
/// As for [`small`], in an orientation that [`Small::choose`] gave for tiles.
unsafe fn by_tiles(small: &Small, arithmetic: &Arithmetic, stack: Scratch) -> bool {
    let (kernel, [m, _, k], blocks) = (small.kernels[0], small.size, arithmetic.blocks);
    // Blocks are added up in C, which leaves nowhere to apply alpha and beta.
    if !arithmetic.suits(kernel)
        || (blocks.is_some() && (arithmetic.scaling.kind != 0 || !kernel.scales))
    {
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
    let mut block = arithmetic.block(small, v);
    if let Some(blocks) = blocks.filter(|_| small.resumes) {
        (block.from, block.scaling) = (None, blocks.adding);
    }
    // SAFETY: `v` holds `V`, and the kernel scales if there are blocks.
    unsafe { block.run_in_cache(kernel) };
    true
}

/// C's `Finish`, and whether that has its rows and columns the other way round.
type Target<'f> = (&'f dyn Finish, bool);

/// # Safety
///
/// As for [`small`], in an orientation that [`Small::choose`] gave for tiles, and in which C lies across them.
unsafe fn by_copied_tiles(
    small: &Small,
    arithmetic: &Arithmetic,
    to: Target,
    stack: Scratch,
) -> bool {
    let (kernel, [m, n, _]) = (small.kernels[0], small.size);
    let can_add = arithmetic.blocks.is_none() || kernel.scales;
    if can_add {
        let sums = stack.grid([m, n], kernel.acc_bytes);
        // SAFETY: the kernel can read `V` as it lies, and the sums are of C's shape.
        unsafe {
            Block { to: sums, scaling: Scaling::default(), ..arithmetic.block(small, small.v) }
                .run_in_cache(kernel);
            store(small, arithmetic, (sums, 0), 0..n, to);
        }
    }
    can_add
}

/// # Safety
///
/// As for [`small`], in an orientation that [`Small::choose`] gave for dot products.
unsafe fn by_dots(small: &Small, arithmetic: &Arithmetic, to: Target, stack: Scratch) {
    let Small { kernels: [kernel, _], v, mut s, size: [m, n, k], .. } = *small;
    let bytes = small.dot_sums_bytes();
    let [sums, spare, copy] = stack.regions([bytes, bytes, small.dot_s_bytes().unwrap_or(0)]);
    let words = dots::block_words(kernel, arithmetic.blocks, kernel.vector.words(k));
    let (depth, width) = (words * kernel.vector.group, kernel.dots.len());
    let method = dots::Method { results: m * n, prefetches: false };
    // SAFETY: both operands are words along k once `S` is copied, and C has each group's columns.
    unsafe {
        if small.dot_s_bytes().is_some() {
            s = copy.grid([k, n], kernel.scalar.source_bytes).t();
            small.s.copy_to(s, [n, k], kernel.scalar.source_bytes);
        }
        for columns in chunks(&(0..n), width) {
            let operands = |steps: Range<usize>| {
                ([v.from(0, steps.start), s.from(columns.start, steps.start)], steps.len())
            };
            let blocks = chunks(&(0..k), depth).map(operands);
            let sums = dots::sum(kernel, (blocks, [m, columns.len()]), to.0, [sums, spare], method);
            store(small, arithmetic, (sums, usize::from(columns.len() > 1)), columns, to);
        }
    }
}

/// Takes the sums of some columns to C. They are contiguous along `axis`.
///
/// # Safety
///
/// As for [`small`], with sums that are valid over those columns of C.
#[inline]
unsafe fn store(
    small: &Small,
    arithmetic: &Arithmetic,
    (sums, axis): (Grid, usize),
    columns: Range<usize>,
    (finish, is_turned): Target,
) {
    let (bytes, c) = (small.kernels[0].acc_bytes, small.c.from(0, columns.start));
    let shape @ [m, n] = [small.size[0], columns.len()];
    // SAFETY: the sums and C are valid over the shape, and apart.
    unsafe {
        if arithmetic.scaling.kind == 0 {
            sums.copy_to(c, shape, bytes);
        } else if is_turned {
            finish.store([columns.start, 0], [n, m], sums.t(), 1 - axis);
        } else {
            finish.store([0, columns.start], shape, sums, axis);
        }
    }
}
