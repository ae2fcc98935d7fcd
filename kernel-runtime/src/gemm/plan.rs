//! Chooses how to run a product, by rules about its sizes, its strides and the caches.
//!
//! Nothing here knows the number of threads, so the order of a sum cannot depend on it.

use super::blocked::{Blocking, needs_strip, partial_rows, partial_sums};
use super::dots::Dots;
use super::grid::even_block;
use super::operand::{Packing, Source};
use super::passes::{self, PAGE, Passes, SOME_COLUMNS};
use super::problem::{Problem, Task};
use super::sum::Summation;
use crate::cpu::Caches;

/// The most scratch for a packed `S`, which `V` is packed anew to meet, and for any other use.
const PACKED_S_BYTES: usize = 8 << 20;
const SCRATCH_BYTES: usize = 2 << 20;
const STRIP_COLUMNS: usize = 24;
const L1_WAYS: usize = 8;

/// Costs, in the time of one vector step.
const TRANSPOSED_VECTOR: f32 = 10.0;
const TRANSPOSED_OUTPUT: f32 = 16.0;
const DOT_REDUCTION: f32 = 5.0;
/// A tile of less than one vector loads a scalar for each step.
const SHORT_TILE_STEP: f32 = 1.3;
/// Dot products take more columns than a vector has lanes only up to this many, in this many bytes.
const SHORT_SIDE: usize = 48;
const NEAR_BYTES: usize = 256 << 10;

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

/// Which kind of routine is chosen, and at what cost, depends on the shape and the strides alone,
/// since it decides the order of the sums. An epilogue bears only on the orientation of tiles.
pub fn choose<'p, 'a>(orientations: &'p [Problem<'a>; 2], summation: Summation) -> Choice<'p, 'a> {
    let [first, second] = orientations;
    let costs = |has_epilogue| [first, second].map(|problem| cost_of_tiles(problem, has_epilogue));
    let plain = costs(false);
    let felt = if first.output.scaling.is_some() { plain } else { costs(true) };
    let problem = if felt[1] < felt[0] { second } else { first };
    let tiles = Choice { problem, by_dots: false, cost: plain[0].min(plain[1]) };
    match summation {
        Summation::Tiles => tiles,
        Summation::Dots => {
            let problem = if second.size[0] > second.size[1] { second } else { first };
            Choice { problem, by_dots: true, cost: cost_of_dots(problem).unwrap_or(tiles.cost) }
        }
        Summation::Cheapest => {
            let dots = orientations.iter().filter_map(|problem| {
                Some(Choice { problem, by_dots: true, cost: cost_of_dots(problem)? })
            });
            dots.fold(tiles, |best, next| if next.cost < best.cost { next } else { best })
        }
    }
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

fn cost_of_tiles(problem: &Problem, has_epilogue: bool) -> f32 {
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
        // An epilogue then takes a pass of its own, over short lines.
        false if output.c.is_contiguous(1, output.element_bytes) => {
            TRANSPOSED_OUTPUT * if has_epilogue { 2.0 } else { 1.0 }
        }
        false => by_element,
    };
    let (vectors, n, words) = (m.div_ceil(kernel.lanes) as f32, n as f32, format.words(k) as f32);
    let step = if m < kernel.lanes { SHORT_TILE_STEP } else { 1.0 };
    words * (vectors * (n * step + feed_v) + n * feed_s) + vectors * n * store
}

fn cost_of_dots(problem: &Problem) -> Option<f32> {
    let Problem { kernel, v: Source::Matrix(v), size: [m, n, k], .. } = *problem else {
        return None;
    };
    let is_wide = n > kernel.lanes;
    let s_bytes = n.saturating_mul(k).saturating_mul(kernel.scalar.source_bytes);
    let applies = !kernel.dots.is_empty()
        && (!is_wide || (n <= SHORT_SIDE && s_bytes <= NEAR_BYTES))
        && kernel.vector.is_words_along_k(v, k);
    if !applies
        || (packs_lines(problem) && Packing::Lines.bytes(&kernel.scalar, [n, k]) > SCRATCH_BYTES)
    {
        return None;
    }
    let words = kernel.vector.words(k);
    let packing = if packs_lines(problem) { 2 * n * words } else { 0 };
    let steps = words.div_ceil(kernel.lanes) as f32;
    let step = if is_wide { 1.3 } else { 1.2 };
    Some((m * n) as f32 * (step * steps + DOT_REDUCTION) + packing as f32)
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

fn packing_of_s(problem: &Problem, caches: Caches) -> Option<Packing> {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size);
    let format = &kernel.scalar;
    let grid = match problem.s {
        Source::Matrix(grid) => grid,
        Source::Packed(..) => return None,
        Source::Computed(_) => return Some(Packing::scalars(kernel)),
    };
    // Lines that are whole pages apart compete for one set of L1, and a few of the larger caches'.
    let is_reused = m >= 16 * kernel.mr;
    let collides = grid.strides[0].unsigned_abs().is_multiple_of(PAGE)
        && (kernel.nr >= L1_WAYS || (n * k).saturating_mul(format.source_bytes) >= 8 * caches.l2);
    if format.is_words_along_k(grid, k) && !(is_reused && collides) {
        None
    } else if grid.is_contiguous(1, format.source_bytes)
        || (is_reused && (kernel.nr + 1..=SOME_COLUMNS / 2).contains(&n))
    {
        Some(Packing::Lines)
    } else {
        let is_compact = grid.strides[1].unsigned_abs().saturating_mul(k) <= 2 * caches.l1;
        let stays = format.is_plain() && (is_compact || m <= kernel.mr);
        (!stays).then(|| Packing::scalars(kernel))
    }
}

fn blocking(problem: &Problem, caches: Caches) -> Blocking {
    let Problem { kernel, output, size: [m, n, _], .. } = *problem;
    let (mr, nr) = (kernel.mr, kernel.nr);
    let s = packing_of_s(problem, caches);
    let is_direct = output.direct(kernel).is_some();
    let Passes { depth, rows, packs, ahead, fetches_next } = passes::choose(problem, s, caches);

    let kc = problem.pass_steps(depth);
    let mc = even_block(m, if is_direct || n <= nr { rows } else { rows.min(512) }, mr);
    let column_bytes = kernel.scalar.words(kc) * kernel.scalar.word_bytes;
    let (mut region, mut columns) = (usize::MAX, usize::MAX);
    if mc == mr && m > mr {
        columns = caches.l2 / 2 / column_bytes;
    } else if s.is_some() && m > mc {
        columns = PACKED_S_BYTES / column_bytes;
    }
    let [total, running] = partial_sums(problem, kc);
    if total || running {
        let room = SCRATCH_BYTES / output.acc_bytes / (usize::from(total) + usize::from(running));
        region = match total {
            // Short passes read `V` along its lines, so a region has as many rows as can be.
            false => even_block(m, room / n.min(columns).clamp(1, room / mc), mc),
            true if s.is_some() || fetches_next => (512 / mc).max(1) * mc,
            true => mc,
        };
        columns = columns.min(room / partial_rows(region, m));
    }
    let nc = even_block(n, columns, nr);
    let strip = match (!needs_strip(problem), s) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::finish::Finisher;
    use crate::gemm::grid::Grid;
    use crate::gemm::portable::Portable;
    use crate::gemm::stages::Store;
    use crate::gemm::sum::{LONGEST_BLOCK, SumBlocks};
    use crate::gemm::table::Fold;
    use crate::view::Raw;

    struct Sum;

    impl Fold for Sum {
        type A = f64;
        type B = f64;
        type Acc = f64;
        const IDENTITY: f64 = 0.0;
        const REFERENCE: fn(f64, f64, f64) -> f64 = Self::step;
        const FAST_MATH: bool = false;
        const SUMS_INTEGER_PRODUCTS: bool = false;
        const IS_REORDERABLE: bool = false;
        const ZERO_SIGN_IS_FREE: bool = false;
        const IS_SYMMETRIC: bool = true;

        fn step(acc: f64, a: f64, b: f64) -> f64 {
            acc + a * b
        }

        fn exact_step(acc: f64, a: f64, b: f64) -> f64 {
            Self::step(acc, a, b)
        }
    }

    /// Plans a product of each layout, with and without beta and blocks. Null operands are fine
    /// until it runs.
    fn each_plan(
        size @ [m, n, k]: [usize; 3],
        [a, b, c]: [*mut f64; 3],
        mut visit: impl FnMut(&Problem),
    ) {
        for choice in 0..32 {
            let raw = |bit: usize, first, shape: (usize, usize)| {
                let strides = if choice >> bit & 1 == 0 {
                    (1, shape.0 as isize)
                } else {
                    (shape.1 as isize, 1)
                };
                Raw { first, shape, strides }
            };
            let store = Store::<f64, f64>::default();
            let finisher =
                Finisher::new(raw(2, c, (m, n)), [1.0, f64::from(choice >> 3 & 1)], &store);
            let [v, s] =
                [raw(0, a, (m, k)), raw(1, b, (n, k))].map(|raw| Source::Matrix(Grid::of(raw)));
            let kernel = Portable::<Sum, 32, 6>::VARIANT.kernels[0];
            let output = finisher.output(false);
            let blocks =
                (choice >> 4 == 1 && k > LONGEST_BLOCK).then(|| SumBlocks::new::<f64>(size));
            visit(&Problem { kernel, v, s, size, output, blocks: blocks.as_ref() });
        }
    }

    #[test]
    fn caches_that_are_not_reported_still_give_the_right_product() {
        let size @ [m, n, k] = [35, 26, 530];
        let (mut a, mut b, mut c) = (vec![1.0; m * k], vec![2.0; n * k], vec![0.0; m * n]);
        let pointers = [a.as_mut_ptr(), b.as_mut_ptr(), c.as_mut_ptr()];
        each_plan(size, pointers, |problem| {
            let method = Method::Blocked(blocking(problem, Caches::plausible([0; 3])));
            let scratch = crate::pool::Buffer::take(method.scratch_bytes(problem)).unwrap();
            // SAFETY: the vectors cover the size, and the portable kernel runs anywhere.
            let c = unsafe {
                pointers[2].write_bytes(0, m * n);
                method.run(problem, &problem.whole(), scratch.as_ptr());
                std::slice::from_raw_parts(pointers[2], m * n)
            };
            assert!(c.iter().all(|&sum| sum == 2.0 * k as f64));
        });
    }

    #[test]
    fn scratch_is_bounded_whatever_the_size() {
        // Four more MiB are for the panels that threads share.
        const BESIDES_L2: usize = 12 << 20;
        let sides = [1, 6, 24, 100, 512, 8192, 1 << 20];
        for l2 in [0, 128 << 10, 1 << 20, 4 << 20] {
            let caches = Caches::plausible([0, l2, 0]);
            for size in sides
                .iter()
                .flat_map(|&m| sides.iter().flat_map(move |&n| sides.map(|k| [m, n, k])))
            {
                each_plan(size, [std::ptr::null_mut(); 3], |problem| {
                    let blocking = blocking(problem, caches);
                    let bytes = blocking.regions(problem).bytes;
                    assert!(bytes <= caches.l2 + BESIDES_L2, "{size:?}: {bytes} for {blocking:?}");
                });
            }
        }
    }
}
