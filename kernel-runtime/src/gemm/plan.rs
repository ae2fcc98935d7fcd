//! Chooses how to run a product, by rules about its sizes, its strides and the caches.
//!
//! Nothing here knows the number of threads, so the order of a sum cannot depend on it.

use super::blocked::Blocking;
use super::dots::Dots;
use super::grid::{Grid, even_block};
use super::operand::{Packing, Source};
use super::problem::{Problem, Task};
use crate::cpu::Caches;

/// The most scratch that one use of it may take: packed `S`, or partial sums.
const SCRATCH_BYTES: usize = 2 << 20;
const DEEPEST_BLOCK: usize = 512;
const STRIP_COLUMNS: usize = 24;
const PAGE: usize = 4096;

/// Costs, in the time of one vector step.
const TRANSPOSED_VECTOR: f32 = 10.0;
const TRANSPOSED_OUTPUT: f32 = 16.0;
const DOT_REDUCTION: f32 = 5.0;

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Blocked(Blocking),
    Dots(Dots),
}

impl Method {
    pub fn scratch_bytes(&self, problem: &Problem) -> usize {
        match self {
            Method::Blocked(blocking) => blocking.regions(problem).bytes,
            Method::Dots(dots) => dots.regions(problem).bytes,
        }
    }

    /// # Safety
    ///
    /// As for [`Blocking::run`].
    pub unsafe fn run(&self, problem: &Problem, task: &Task, scratch: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Method::Blocked(blocking) => blocking.run(problem, task, scratch),
                Method::Dots(dots) => dots.run(problem, task, scratch),
            }
        }
    }
}

/// One of a product's two orientations, and whether to take it by dot products.
#[derive(Clone, Copy)]
pub struct Choice<'p, 'a> {
    pub problem: &'p Problem<'a>,
    pub by_dots: bool,
    /// In vector steps.
    pub cost: f32,
}

pub fn choose<'p, 'a>(orientations: &'p [Problem<'a>; 2], may_reorder: bool) -> Choice<'p, 'a> {
    let mut best = Choice { problem: &orientations[0], by_dots: false, cost: f32::INFINITY };
    for problem in orientations {
        let by_dots = if may_reorder { cost_of_dots(problem) } else { None };
        for (by_dots, cost) in [(false, Some(cost_of_tiles(problem))), (true, by_dots)] {
            if let Some(cost) = cost.filter(|&cost| cost < best.cost) {
                best = Choice { problem, by_dots, cost };
            }
        }
    }
    best
}

impl Choice<'_, '_> {
    pub fn method(&self, problem: &Problem, caches: Caches) -> Method {
        if self.by_dots {
            Method::Dots(dots(problem, caches))
        } else {
            Method::Blocked(blocking(problem, caches))
        }
    }
}

fn cost_of_tiles(problem: &Problem) -> f32 {
    let Problem { kernel, output, size: [m, n, k], .. } = *problem;
    let (format, lanes) = (&kernel.vector, kernel.lanes as f32);
    let by_element = 2.0 * lanes * format.group as f32;
    let feed_v = match problem.v {
        Source::Packed(..) => 0.0,
        Source::Matrix(grid) if grid.is_contiguous(0, format.source_bytes) => 1.0,
        Source::Matrix(grid) if format.is_words_along_k(grid, 0) => TRANSPOSED_VECTOR,
        _ => by_element,
    };
    let feed_s = match problem.s {
        Source::Matrix(grid)
            if !kernel.scalar.converts && grid.is_contiguous(1, kernel.scalar.source_bytes) =>
        {
            0.0
        }
        Source::Matrix(_) => 0.5,
        _ => 4.0,
    };
    let store = match output.c.is_contiguous(0, output.element_bytes) {
        true => 0.0,
        false if output.c.is_contiguous(1, output.element_bytes) => TRANSPOSED_OUTPUT,
        false => by_element,
    };
    let (vectors, n, words) = (m.div_ceil(kernel.lanes) as f32, n as f32, format.words(k) as f32);
    words * (vectors * (n + feed_v) + n * feed_s) + vectors * n * store
}

fn cost_of_dots(problem: &Problem) -> Option<f32> {
    let Problem { kernel, v: Source::Matrix(v), size: [m, n, k], .. } = *problem else {
        return None;
    };
    let applies =
        !kernel.dots.is_empty() && n <= kernel.lanes && kernel.vector.is_words_along_k(v, k);
    if !applies
        || (packs_lines(problem) && Packing::Lines.bytes(&kernel.scalar, [n, k]) > SCRATCH_BYTES)
    {
        return None;
    }
    let words = kernel.vector.words(k);
    let packing = if packs_lines(problem) { 2 * n * words } else { 0 };
    let steps = words.div_ceil(kernel.lanes) as f32;
    Some((m * n) as f32 * (1.2 * steps + DOT_REDUCTION) + packing as f32)
}

fn packs_lines(problem: &Problem) -> bool {
    !matches!(problem.s, Source::Matrix(s) if problem.kernel.scalar.is_words_along_k(s, problem.size[2]))
}

fn dots(problem: &Problem, caches: Caches) -> Dots {
    let (kernel, [_, n, k]) = (problem.kernel, problem.size);
    // A multiple of every routine's height.
    const UNIT: usize = 24;
    let kept = caches.l2 / 4 / (k * kernel.vector.source_bytes).max(1);
    let rows = if n > kernel.dots.len() { (kept / UNIT).clamp(1, 8) * UNIT } else { 8 * UNIT };
    Dots { rows, packs_s: packs_lines(problem) }
}

/// The caller's matrix, if the kernel can read it as `V` where it is.
fn v_in_place(problem: &Problem) -> Option<Grid> {
    let format = &problem.kernel.vector;
    match problem.v {
        Source::Matrix(grid) if format.is_plain() && grid.is_contiguous(0, format.word_bytes) => {
            Some(grid)
        }
        _ => None,
    }
}

fn packing_of_s(problem: &Problem, caches: Caches) -> Option<Packing> {
    let (kernel, [m, _, k]) = (problem.kernel, problem.size);
    let format = &kernel.scalar;
    let grid = match problem.s {
        Source::Matrix(grid) => grid,
        Source::Packed(..) => return None,
        Source::Computed(_) => return Some(Packing::scalars(kernel)),
    };
    if format.is_words_along_k(grid, k) {
        None
    } else if grid.is_contiguous(1, format.source_bytes) {
        Some(Packing::Lines)
    } else {
        let is_compact = grid.strides[1].unsigned_abs().saturating_mul(k) <= 2 * caches.l1;
        let stays = format.is_plain() && (is_compact || m <= kernel.mr);
        (!stays).then(|| Packing::scalars(kernel))
    }
}

pub fn blocking(problem: &Problem, caches: Caches) -> Blocking {
    let Problem { kernel, output, size: [m, n, k], .. } = *problem;
    let (format, mr, nr) = (&kernel.vector, kernel.mr, kernel.nr);
    let pitch = kernel.padded_mr() * format.word_bytes;
    let s = packing_of_s(problem, caches);
    let is_direct = output.direct(kernel).is_some();

    // With few rows, deeper blocks let `S` stream in longer runs.
    let fitting = caches.l2 / 2 / (m.div_ceil(mr) * pitch);
    let deepest = DEEPEST_BLOCK.min(caches.l2 / 4 / pitch).max(fitting.min(4 * DEEPEST_BLOCK));
    let mut kc = even_block(k, deepest * format.group, 16 * format.group);
    let mut rows = caches.l2 / 2 / (format.words(kc) * pitch) * mr;
    if !is_direct {
        rows = rows.min(512);
    }
    let mut v = (!matches!(problem.v, Source::Packed(..))).then(|| Packing::vectors(kernel));
    let mut ahead = Some((kernel.prefetch * pitch) as isize);

    if let Some(grid) = v_in_place(problem) {
        let span = grid.strides[1].unsigned_abs().saturating_mul(k);
        if span <= caches.l2 / 8 && s.is_none() && !matches!(problem.s, Source::Packed(..)) {
            (v, ahead) = (None, None);
        } else if n <= 4 * nr && m * format.word_bytes >= PAGE / 2 {
            // Too few columns to hide a walk down `V`, so it is read along its lines.
            kc = if n <= nr { 8 } else { 32 };
            rows = caches.l2 / 4 / (kc * format.word_bytes).max(n * output.acc_bytes);
            if n <= nr {
                (v, ahead) = (None, Some(2 * pitch as isize));
            }
        } else if n <= nr {
            (v, ahead) = (None, Some(kernel.prefetch as isize * grid.strides[1]));
        }
    }

    let mc = even_block(m, rows, mr);
    let has_partial_sums =
        (k > kc && !output.keeps_partial_sums()) || (output.resumes && !output.is_tiled());
    let strip = if is_direct { STRIP_COLUMNS } else { 2 * STRIP_COLUMNS };
    let strip = strip.min(n).next_multiple_of(nr);
    let mut columns = usize::MAX;
    if s.is_some() && m > mc {
        columns = SCRATCH_BYTES / (kernel.scalar.words(kc) * kernel.scalar.word_bytes);
    }
    let mut region = usize::MAX;
    if has_partial_sums {
        region = if s.is_some() { (512 / mc).max(1) * mc } else { mc };
        columns = columns.min(SCRATCH_BYTES / (region * output.acc_bytes));
    }
    Blocking { mc, kc, nc: even_block(n, columns, strip), region, strip, v, s, ahead }
}
