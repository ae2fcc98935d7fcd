//! Has all threads pack, once, an operand that several of their tasks would each pack.
//!
//! The product then runs in rounds, each as large as lets such operands fit their buffer.

use super::ThreadScratch;
use crate::Error;
use crate::gemm::pack::{Format, OperandData, Packing, pack};
use crate::gemm::plan::{Blocking, Plan, Problem, Split, Strategy, Task};
use crate::grid::{chunks, even_block, share};
use crate::pool::Buffer;
use crate::scratch::{Scratch, total_bytes};
use crate::tuning::ThreadLimits;

/// An operand that all threads pack together.
#[derive(Clone, Copy)]
struct Shared<'a> {
    packing: Packing,
    format: &'a Format,
    source: OperandData<'a>,
    /// The lines in a tile.
    unit: usize,
}

/// # Safety
///
/// The problem is valid, `own` was planned for it, and nothing else is using its C.
pub unsafe fn run(
    problem: &Problem,
    own: Blocking,
    (split, threads): (Split, usize),
    limits: &ThreadLimits,
) -> Result<(), Error> {
    let (kernel, whole) = (problem.kernel, problem.whole());
    let share_if =
        |axis: usize, packing: Option<Packing>, format: &'static Format, source, unit| {
            let bytes = (problem.size[axis] * problem.size[2]).saturating_mul(format.source_bytes);
            let is_worth_it = split.parts[1 - axis] > 1 && bytes > limits.unshared_bytes;
            Some(Shared { packing: packing.filter(|_| is_worth_it)?, format, source, unit })
        };
    let shared = [
        // A shallow `V` has one panel for each block, and tasks may start within a block.
        share_if(
            0,
            own.v.filter(|_| own.strategy != Strategy::Shallow),
            &kernel.vector,
            problem.v,
            kernel.mr,
        ),
        share_if(1, own.s, &kernel.scalar, problem.s, kernel.nr),
    ];
    let (shared, round) = round_size(problem, own.kc, &shared, (threads, limits))
        .map_or(([None; 2], problem.size), |round| (shared, round));
    let sizes = [0, 1].map(|axis| {
        shared[axis].map_or(0, |it| it.packing.bytes(it.format, [round[axis], round[2]]))
    });
    let buffer = Buffer::take(total_bytes(sizes))?;
    let panels = Scratch::of(&buffer).regions(sizes);
    let [v, s] = [0, 1].map(|axis| [own.v, own.s][axis].filter(|_| shared[axis].is_none()));
    let plan = Plan::Tiles(Blocking { v, s, ..own });
    let scratch = ThreadScratch::take(threads, plan.scratch_bytes(problem))?;

    for n in chunks(&whole.n, round[1]) {
        for m in chunks(&whole.m, round[0]) {
            for k in chunks(&whole.k, round[2]) {
                let mut operands = [problem.v, problem.s];
                for (axis, lines) in [&m, &n].into_iter().enumerate() {
                    let Some(Shared { packing, format, source, unit }) = shared[axis] else {
                        continue;
                    };
                    let words = packing.words_in(panels[axis], format, [lines.len(), k.len()]);
                    scratch.each(threads, &|part, staging| {
                        let own = share(lines, unit, (part, threads));
                        let to = words.from(own.start - lines.start, 0);
                        // SAFETY: the parts are whole panels of `words`, and apart.
                        unsafe { pack(format, source, (&own, &k), to, staging) };
                    });
                    operands[axis] = OperandData::Packed(words, [lines.start, k.start]);
                }
                let (starts, ends) = (k.start == 0, k.end == whole.k.end);
                let task = Task { m: m.clone(), n: n.clone(), k, starts, ends };
                let problem = Problem { v: operands[0], s: operands[1], ..*problem };
                // SAFETY: the shared operands are packed over the whole round.
                unsafe { scratch.run(&problem, &plan, split, &task) };
            }
        }
    }
    Ok(())
}

/// m, n and k of a round, or `None` if k is too deep to share anything.
fn round_size(
    problem: &Problem,
    kc: usize,
    shared: &[Option<Shared>; 2],
    (threads, limits): (usize, &ThreadLimits),
) -> Option<[usize; 3]> {
    let room = threads * limits.shared_bytes / shared.iter().flatten().count().max(1);
    // Partial sums outlive a round only in C, which holds whole blocks of a sum.
    let k = problem.size[2].max(1);
    let shallowest = match problem.blocks {
        _ if problem.output.partial_sums().is_none() => k,
        Some(blocks) => kc.max(blocks.steps).min(k),
        None => kc,
    };
    let mut round = problem.size;
    for (axis, operand) in shared.iter().enumerate() {
        let Some(Shared { packing, format, unit, .. }) = *operand else { continue };
        let lines = room / packing.bytes(format, [unit, shallowest]) * unit;
        if lines < limits.shared_lines.min(round[axis]) {
            return None;
        }
        round[axis] = even_block(round[axis], lines, unit);
        let blocks = room / packing.bytes(format, [round[axis], shallowest]);
        round[2] = round[2].min(blocks.max(1).saturating_mul(shallowest));
    }
    Some(round)
}
