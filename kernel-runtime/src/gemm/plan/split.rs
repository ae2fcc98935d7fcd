//! Divides a product among threads.

use std::ops::Range;

use super::{Plan, Problem, Strategy, Task};
use crate::gemm::output::Triangle;
use crate::gemm::pack::Packing;
use crate::grid::{chunks, share};
use crate::pool::PAGE;
use crate::tuning::ThreadLimits;

/// How many threads a problem of this cost can keep busy.
pub fn useful_threads(problem: &Problem, cost: f32, limits: &ThreadLimits) -> usize {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size.map(|size| size as f32));
    let bytes = k * (m * kernel.vector.source_bytes as f32 + n * kernel.scalar.source_bytes as f32);
    let written = problem.output.columns().map_or(0.0, |_| m * n * kernel.acc_bytes as f32);
    (cost.max((bytes + written * limits.written_weight) / limits.bytes_per_step) / limits.steps)
        as usize
}

/// A grid of tasks over C, cut at multiples of `units`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub parts: [usize; 2],
    pub units: [usize; 2],
    /// If there is one, rows are cut into parts that have equal shares of it.
    pub triangle: Option<Triangle>,
}

impl Split {
    /// `given` has the parts along C's rows and columns, if the caller chose them.
    pub fn new(
        (problem, plan): (&Problem, &Plan),
        threads: usize,
        given: Option<[usize; 2]>,
        limits: &ThreadLimits,
    ) -> Self {
        let (kernel, [m, n, k], lines) = (problem.kernel, problem.size, limits.shared_lines);
        let fetch = |packing: Option<Packing>| limits.fetches[usize::from(packing.is_some())];
        let (units, fetches, least) = match plan {
            Plan::Tiles(it) => {
                // The hardware prefetches `V` well only if a task reads a page of each step.
                let is_streamed =
                    matches!(it.strategy, Strategy::PrefetchedBlocks | Strategy::BandByBand);
                let rows = if is_streamed { PAGE / kernel.vector.word_bytes } else { lines };
                // Threads that share a line of C take a cache line from each other, which a shallow fold cannot hide.
                let cut = problem.output.columns().map_or(0, |_| limits.cut_steps / k.max(1));
                (
                    [kernel.mr, kernel.nr],
                    [fetch(it.v), fetch(it.s) + cut],
                    [rows.max(it.mc), 2 * lines],
                )
            }
            Plan::Dots(_) => ([16, n], [0, 0], [2 * lines, n]),
        };
        match given {
            Some([down, across]) if problem.output.is_transposed => {
                Self::fixed([m, n], units, [across, down])
            }
            Some(parts) => Self::fixed([m, n], units, parts),
            None if problem.output.triangle.is_some() && m >= threads * units[0] => {
                // Each part packs its own `S`, for a band of which only half is wanted on average.
                let parts = threads * (m / (threads * 2 * lines)).clamp(1, limits.tasks_per_thread);
                Self { parts: [parts, 1], units, triangle: problem.output.triangle }
            }
            None => Self::best([m, n], units, fetches, threads).refined([m, n], least, limits),
        }
    }

    /// The split whose largest task is the least work, where each row and each column that a task
    /// has to fetch costs as much as `fetches` elements of C.
    fn best(shape: [usize; 2], units: [usize; 2], fetches: [usize; 2], threads: usize) -> Self {
        let side =
            |axis: usize, parts| share(&(0..shape[axis]), units[axis], (0, parts)).len() as u128;
        let work = |&[down, across]: &[usize; 2]| {
            let (rows, cols) = (side(0, down), side(1, across));
            rows * cols + rows * fetches[0] as u128 + cols * fetches[1] as u128
        };
        let candidates =
            (1..=threads).rev().map(|down| Self::fixed(shape, units, [down, threads / down]).parts);
        Self { parts: candidates.min_by_key(work).unwrap_or([1, 1]), units, triangle: None }
    }

    /// As near to `parts` as leaves no task empty.
    fn fixed(shape: [usize; 2], units: [usize; 2], parts: [usize; 2]) -> Self {
        let parts = [0, 1].map(|axis| parts[axis].clamp(1, shape[axis].div_ceil(units[axis])));
        Self { parts, units, triangle: None }
    }

    /// Cuts tasks smaller, down to `least` along an axis.
    fn refined(mut self, shape: [usize; 2], least: [usize; 2], limits: &ThreadLimits) -> Self {
        let most = self.tasks() * limits.tasks_per_thread;
        for axis in 0..2 {
            while self.parts[axis] > 1
                && self.tasks() < most
                && shape[axis] / self.parts[axis] >= 2 * least[axis]
            {
                self.parts[axis] *= 2;
            }
        }
        self
    }

    pub fn tasks(&self) -> usize {
        self.parts[0] * self.parts[1]
    }

    pub fn task(&self, of: &Task, index: usize) -> Task {
        let [down, across] = self.parts;
        let m = match self.triangle {
            Some(triangle) => share_of_triangle(triangle, of, self.units[0], (index % down, down)),
            None => share(&of.m, self.units[0], (index % down, down)),
        };
        Task { m, n: share(&of.n, self.units[1], (index / down, across)), ..of.clone() }
    }
}

/// As [`share`], but so that each part of the rows has as much of the triangle.
fn share_of_triangle(
    triangle: Triangle,
    of: &Task,
    unit: usize,
    (index, parts): (usize, usize),
) -> Range<usize> {
    let area = |rows: &Range<usize>| (rows.len() * triangle.trim(1, &of.n, rows).len()) as u128;
    let whole: u128 = chunks(&of.m, unit).map(|rows| area(&rows)).sum();
    // Some rows are in the part that has the middle of their area.
    let (mut before, mut own) = (0, None::<Range<usize>>);
    for rows in chunks(&of.m, unit) {
        if (2 * before + area(&rows)) * parts as u128 / (2 * whole + 1) == index as u128 {
            own = Some(own.map_or(rows.start, |own| own.start)..rows.end);
        }
        before += area(&rows);
    }
    own.unwrap_or_default()
}

/// The number of pieces into which a reorderable sum is cut along k: more than one only where C
/// is too small to share out. It depends on the shape alone.
pub fn depth_parts(problem: &Problem, cost: f32, limits: &ThreadLimits) -> usize {
    const FEWEST_PARTS: usize = 4;
    const MOST_PARTS: usize = 64;
    let [m, n, k] = problem.size;
    let bytes = (m * n).saturating_mul(problem.output.acc_bytes);
    if k < FEWEST_PARTS * limits.part_steps || bytes > limits.small_c_bytes {
        return 1;
    }
    let parts = (k / limits.part_steps).min(limits.parts_bytes / bytes);
    1 << parts.min(useful_threads(problem, cost, limits)).clamp(1, MOST_PARTS).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_get_even_shares_of_a_triangle() {
        let whole = Task { m: 0..4000, n: 0..4000, k: 0..1, starts: true, ends: true };
        for (triangle, parts) in [(Triangle::Lower, 2), (Triangle::Upper, 7), (Triangle::Lower, 16)]
        {
            let (split, mut next) =
                (Split { parts: [parts, 1], units: [16, 6], triangle: Some(triangle) }, 0);
            for rows in (0..parts).map(|index| split.task(&whole, index).m) {
                assert_eq!(std::mem::replace(&mut next, rows.end), rows.start);
                let area: usize =
                    rows.map(|row| triangle.trim(1, &whole.n, &(row..row + 1)).len()).sum();
                assert!((area * parts).abs_diff(8_000_000) < 1_000_000, "{area} of {parts}");
            }
            assert_eq!(next, 4000);
        }
    }

    #[test]
    fn sixty_four_threads_get_even_shares_that_cover_c_once() {
        for [m, n] in
            [[8192, 8192], [2048, 2048], [4096, 128], [128, 4096], [50257, 1], [3000, 1000]]
        {
            let whole = Task { m: 0..m, n: 0..n, k: 0..1, starts: true, ends: true };
            let split = Split::best([m, n], [64, 6], [16, 4], 64);
            let tasks: Vec<Task> =
                (0..split.tasks()).map(|index| split.task(&whole, index)).collect();
            let areas = tasks.iter().map(|task| task.m.len() * task.n.len());
            assert_eq!(areas.clone().sum::<usize>(), m * n);
            let overlap = |a: &Task, b: &Task| {
                a.m.start < b.m.end
                    && b.m.start < a.m.end
                    && a.n.start < b.n.end
                    && b.n.start < a.n.end
            };
            assert!(tasks.iter().all(|a| tasks.iter().filter(|b| overlap(a, b)).count() == 1));
            let excess = (areas.max().unwrap() * 64) as f64 / (m * n) as f64;
            assert!(tasks.len() <= 64 && excess < 1.09, "{m}×{n}: {split:?} is {excess} of even");
        }
    }
}
