//! Counts the operations in a kernel's routines, before any is compiled.
//!
//! The step is laid out once for each accumulator of each routine. The compiler's own tile shrinks
//! as the step grows, so only a given tile or a fixed size can come near the limit.

use super::options::{Options, Tuning};
use crate::schedule::fixed::Size;
use crate::schedule::step::{Fold, Step};
use crate::target::{Isa, Target};

/// No tile with more accumulators fits the registers, and that error says more.
const MOST_ACCUMULATORS: usize = 32;

pub fn estimate(variants: &[(Target, Vec<Step>, Tuning)], fold: &Fold, options: &Options) -> usize {
    let mut total = options.naming(Isa::Ptx).map_or(0, |(_, tuning)| {
        let [mr, nr] = tuning.sides().map(|side| side.unwrap_or(1));
        mr * nr * (tuning.unroll.unwrap_or(4) + 1) * fold.graph.operations(&[fold.next]).count()
    });
    for (target, steps, tuning) in variants {
        let lanes = target.lanes(steps[0].lane_bytes);
        let [mr, nr] = tuning.sides().map(|side| side.unwrap_or(1));
        if mr.div_ceil(lanes) * nr <= MOST_ACCUMULATORS {
            total += steps.iter().map(|step| tiles(step, mr.div_ceil(lanes), nr)).sum::<usize>();
        }
        if let Some(Size { m, n, k }) = options.fixed {
            total += k * steps[steps.len() - 1].cost(n.div_ceil(lanes), m);
        }
    }
    total
}

/// The operations in the routines that a tile needs: a whole and a masked one of each smaller
/// shape, up to two more of each width, and three of the full size.
fn tiles(step: &Step, vectors: usize, columns: usize) -> usize {
    let of_height = |height| (1..=columns).map(|width| step.cost(height, width)).sum::<usize>();
    2 * (1..=vectors).chain([vectors]).map(of_height).sum::<usize>()
        + 3 * step.cost(vectors, columns)
}
