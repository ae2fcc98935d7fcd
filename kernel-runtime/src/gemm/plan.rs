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
const L1_WAYS: usize = 8;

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
    let (kernel, [m, n, k]) = (problem.kernel, problem.size);
    // A multiple of every routine's height.
    const UNIT: usize = 24;
    let kept = caches.l2 / 4 / (k * kernel.vector.source_bytes).max(1);
    let rows = if n > kernel.dots.len() { (kept / UNIT).clamp(1, 8) * UNIT } else { 8 * UNIT };
    let prefetches = (m * k).saturating_mul(kernel.vector.source_bytes) > 4 * caches.l2;
    Dots { rows, packs_s: packs_lines(problem), prefetches }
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
    // Lines a page apart share one set of L1, which `V` passes through as well.
    let collides = kernel.nr >= L1_WAYS
        && grid.strides[0].unsigned_abs().is_multiple_of(PAGE)
        && m >= 16 * kernel.mr;
    if format.is_words_along_k(grid, k) && !collides {
        None
    } else if grid.is_contiguous(1, format.source_bytes) {
        Some(Packing::Lines)
    } else {
        let is_compact = grid.strides[1].unsigned_abs().saturating_mul(k) <= 2 * caches.l1;
        let stays = format.is_plain() && (is_compact || m <= kernel.mr);
        (!stays).then(|| Packing::scalars(kernel))
    }
}

/// The first decisions of a [`Blocking`], about `V`.
struct Passes {
    /// Words of k, and rows, in a block: at most.
    depth: usize,
    rows: usize,
    packs: bool,
    ahead: Option<isize>,
    fetches_next: bool,
}

fn passes(problem: &Problem, s: Option<Packing>, caches: Caches) -> Passes {
    let Problem { kernel, output, size: [m, n, k], .. } = *problem;
    let (format, mr, nr) = (&kernel.vector, kernel.mr, kernel.nr);
    let (words, pitch) = (format.words(k), kernel.padded_mr * format.word_bytes);
    let is_packed = matches!(problem.v, Source::Packed(..));
    let ahead = Some((2 * kernel.prefetch * pitch) as isize);

    // Half of L2 holds a block of `V`. With few rows it is deeper, so `S` streams in longer runs.
    let fitting = caches.l2 / 2 / (m.div_ceil(mr) * pitch);
    let depth = DEEPEST_BLOCK.min(caches.l2 / 4 / pitch).max(fitting.min(4 * DEEPEST_BLOCK));
    let rows = caches.l2 / 2 / (even_block(words, depth, 16) * pitch) * mr;
    let blocks = Passes { depth, rows, packs: !is_packed, ahead, fetches_next: false };
    let in_place = v_in_place(problem);
    if in_place.is_none() && !is_packed {
        return blocks;
    }

    if let Some(grid) = in_place {
        let span = grid.strides[1].unsigned_abs().saturating_mul(k);
        let is_aligned = (grid.first.addr() | grid.strides[1] as usize)
            .is_multiple_of(kernel.lanes * format.word_bytes);
        let cached = match n {
            _ if n <= nr => caches.l2 / 2,
            _ if is_aligned || n <= 4 * nr => caches.l2 / 16,
            _ => caches.l1 / 2,
        };
        let is_strided = s.is_none() && !matches!(problem.s, Source::Packed(..));
        if span <= cached && is_strided {
            return Passes { depth: words, packs: false, ahead: None, ..blocks };
        }
        let is_dense =
            is_aligned && grid.strides[1].unsigned_abs() <= kernel.tallest() * format.word_bytes;
        if is_dense && m <= kernel.tallest() && is_strided {
            // It is as good as packed, and one tile takes all of it.
            let depth = caches.l2 / 4 / (kernel.tallest() * format.word_bytes);
            return Passes {
                depth,
                rows: kernel.tallest().next_multiple_of(mr),
                packs: false,
                ahead: ahead.filter(|_| m == mr),
                ..blocks
            };
        }
        if n <= nr && m * format.word_bytes >= PAGE / 2 {
            // Nothing would hide a walk down `V`, so it is read along its lines.
            let rows = caches.l2 / 4 / (n * output.acc_bytes).max(8 * format.word_bytes);
            return Passes {
                depth: 8,
                rows,
                packs: false,
                ahead: Some(2 * pitch as isize),
                ..blocks
            };
        }
        if n <= nr {
            return Passes {
                packs: false,
                ahead: Some(2 * kernel.prefetch as isize * grid.strides[1]),
                ..blocks
            };
        }
    }
    if let Some(passes) = in_place.and_then(|grid| without_copy(problem, grid, caches)) {
        return passes;
    }
    if n <= nr {
        let depth = caches.l2 / 4 / (n * kernel.scalar.word_bytes);
        return Passes { depth, ahead: Some(PAGE as isize), ..blocks };
    }

    // While `S` stays in L2, each panel of `V` crosses it as the next is fetched.
    let is_far_apart = in_place.is_some_and(|grid| grid.strides[1].unsigned_abs() >= PAGE);
    let depth = DEEPEST_BLOCK.min(caches.l2 / 8 / pitch) / if is_far_apart { 2 } else { 1 };
    let s_bytes = n.saturating_mul(words.min(depth) * kernel.scalar.word_bytes);
    if s_bytes <= caches.l2 / 4 || (words <= 128 && m <= 8 * mr) {
        return Passes { depth, rows: mr, fetches_next: m > mr || words > depth, ..blocks };
    }
    blocks
}

/// Reads `V` where it is, if too few columns would use a copy to repay it.
fn without_copy(problem: &Problem, v: Grid, caches: Caches) -> Option<Passes> {
    let (kernel, [_, n, _]) = (problem.kernel, problem.size);
    let (stride, pitch) = (v.strides[1], kernel.padded_mr * kernel.vector.word_bytes);
    // Steps that are a large power of two apart compete for a few of L2's sets.
    let period = 1usize << stride.trailing_zeros().min(20);
    let depth = (caches.l2 / 8 / period.max(pitch)).clamp(32, DEEPEST_BLOCK);
    let is_aligned =
        (v.first.addr() | period).is_multiple_of(kernel.lanes * kernel.vector.word_bytes);
    let most_columns = if is_aligned && depth >= 64 { 96 } else { 24 };
    let has_lines =
        matches!(problem.s, Source::Matrix(s) if s.is_contiguous(1, kernel.scalar.source_bytes));
    (has_lines && n <= most_columns && stride != 0).then(|| {
        let depth = if n <= 24 { depth.min(64) } else { depth };
        let rows = (256 / depth).max(1) * kernel.mr;
        Passes {
            depth,
            rows,
            packs: false,
            ahead: Some(kernel.prefetch as isize * stride),
            fetches_next: true,
        }
    })
}

pub fn blocking(problem: &Problem, caches: Caches) -> Blocking {
    let Problem { kernel, output, size: [m, n, k], .. } = *problem;
    let (group, mr, nr) = (kernel.vector.group, kernel.mr, kernel.nr);
    let s = packing_of_s(problem, caches);
    let is_direct = output.direct(kernel).is_some();
    let Passes { depth, rows, packs, ahead, fetches_next } = passes(problem, s, caches);

    let kc = even_block(k, depth * group, depth.clamp(1, 16) * group);
    let mc = even_block(m, if is_direct || n <= nr { rows } else { rows.min(512) }, mr);
    let column_bytes = kernel.scalar.words(kc) * kernel.scalar.word_bytes;
    let (mut region, mut columns) = (usize::MAX, usize::MAX);
    if mc == mr && m > mr {
        columns = caches.l2 / 2 / column_bytes;
    } else if s.is_some() && m > mc {
        columns = SCRATCH_BYTES / column_bytes;
    }
    if (k > kc && !output.keeps_partial_sums()) || (output.resumes && !output.is_tiled()) {
        region = if s.is_some() || fetches_next { (512 / mc).max(1) * mc } else { mc };
        columns = columns.min(SCRATCH_BYTES / (region.min(m) * output.acc_bytes));
    }
    let nc = even_block(n, columns, nr);
    let strip = match (is_direct, s) {
        (true, None) if mc == mr => nc,
        (true, _) => STRIP_COLUMNS,
        (false, _) => 2 * STRIP_COLUMNS,
    };
    Blocking {
        mc,
        kc,
        nc,
        region,
        strip: strip.min(n).next_multiple_of(nr),
        v: packs.then(|| Packing::vectors(kernel)),
        s,
        ahead,
        fetches_next,
        s_stays_in_l2: nc.saturating_mul(column_bytes) <= caches.l2 / 2,
    }
}
