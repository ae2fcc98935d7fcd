//! Divides a product among threads.

use super::grid::share;
use super::problem::{Problem, Task};

/// A thread must have this many vector steps to do, to be worth its start.
const STEPS_PER_THREAD: f32 = 25_000.0;
/// Reading this many bytes from beyond L2 takes as long as one vector step.
const BYTES_PER_STEP: f32 = 4.0;

/// How many threads a problem of this cost can keep busy.
pub fn useful_threads(problem: &Problem, cost: f32) -> usize {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size.map(|size| size as f32));
    let bytes = k * (m * kernel.vector.source_bytes as f32 + n * kernel.scalar.source_bytes as f32);
    (cost.max(bytes / BYTES_PER_STEP) / STEPS_PER_THREAD) as usize
}

/// A grid of tasks over C, cut at multiples of `units`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Split {
    pub parts: [usize; 2],
    pub units: [usize; 2],
}

impl Split {
    /// The split whose largest task is the least work, where each row and each column that a task
    /// has to fetch costs as much as `fetches` elements of C.
    pub fn best(shape: [usize; 2], units: [usize; 2], fetches: [usize; 2], threads: usize) -> Self {
        let side =
            |axis: usize, parts| share(&(0..shape[axis]), units[axis], (0, parts)).len() as u128;
        let work = |&[down, across]: &[usize; 2]| {
            let (rows, cols) = (side(0, down), side(1, across));
            rows * cols + rows * fetches[0] as u128 + cols * fetches[1] as u128
        };
        let candidates =
            (1..=threads).rev().map(|down| Self::fixed(shape, units, [down, threads / down]).parts);
        Self { parts: candidates.min_by_key(work).unwrap_or([1, 1]), units }
    }

    /// As near to `parts` as leaves no task empty.
    pub fn fixed(shape: [usize; 2], units: [usize; 2], parts: [usize; 2]) -> Self {
        let parts = [0, 1].map(|axis| parts[axis].clamp(1, shape[axis].div_ceil(units[axis])));
        Self { parts, units }
    }

    /// Cuts tasks smaller, down to `least` along an axis, so that a thread which is held up can
    /// leave some of its share to the others.
    pub fn refined(mut self, shape: [usize; 2], least: [usize; 2]) -> Self {
        const MOST_TASKS_PER_THREAD: usize = 8;
        let most = self.tasks() * MOST_TASKS_PER_THREAD;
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
        let m = share(&of.m, self.units[0], (index % down, down));
        Task { m, n: share(&of.n, self.units[1], (index / down, across)), ..of.clone() }
    }
}

/// The number of pieces into which a reorderable sum is cut along k: more than one only where C
/// is too small to share out. It depends on the shape alone.
pub fn depth_parts(problem: &Problem, cost: f32) -> usize {
    const SMALL_C_BYTES: usize = 64 << 10;
    const ALL_PARTS_BYTES: usize = 1 << 20;
    const SHALLOWEST: usize = 4096;
    let [m, n, k] = problem.size;
    let bytes = (m * n).saturating_mul(problem.output.acc_bytes);
    if k < 4 * SHALLOWEST || bytes > SMALL_C_BYTES {
        return 1;
    }
    let parts = (k / SHALLOWEST).min(ALL_PARTS_BYTES / bytes).min(useful_threads(problem, cost));
    1 << parts.clamp(1, 64).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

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
