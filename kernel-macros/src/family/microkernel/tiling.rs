//! Chooses a tile, and what its step must give up to fit the registers.
//!
//! A tile is tried on the few routines that need most registers. That is only a guide: `routines`
//! copes with any other that turns out to need more.

use super::options::Tuning;
use crate::compile::fits;
use crate::graph::lists::{Collect, sort_by_key};
use crate::ir::{Class, Pool};
use crate::regalloc::OutOfRegisters;
use crate::schedule::step::{Economy, LONGEST_ROUND, Step};
use crate::schedule::tile::{self, Operands, Tile};
use crate::target::Target;

const DEFAULT_UNROLL: usize = 4;
const DEFAULT_PREFETCH: usize = 4;
/// A step longer than this hides the loop's own instructions without unrolling.
const SHORT_STEP_NODES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tiling {
    pub mr: usize,
    pub nr: usize,
    pub unroll: usize,
    pub prefetch: usize,
    /// A tile that the user gives fails instead.
    pub may_spill: bool,
}

/// A tile that does not fit, and what it lacks.
pub type Shortage = ((usize, usize), OutOfRegisters);

impl Tiling {
    pub fn new((mr, nr): (usize, usize), step: &Step, tuning: &Tuning) -> Self {
        let is_short = step.graph.len() <= SHORT_STEP_NODES;
        Self {
            mr,
            nr,
            unroll: tuning.unroll.unwrap_or(if is_short { DEFAULT_UNROLL } else { 1 }),
            prefetch: tuning.prefetch.unwrap_or(DEFAULT_PREFETCH),
            may_spill: tuning.sides() == [None; 2],
        }
    }
}

/// One tiling for the step in each of its roles. Sets the economy of each too.
pub fn choose(steps: &mut [Step], tuning: &Tuning, target: Target) -> Result<Tiling, Shortage> {
    let tile = match tuning.sides() {
        [None, None] => {
            // One accumulator shares nothing with another, so it loses little by any economy.
            let has_choice = steps.iter().all(|step| step.cost(1, 1) <= LONGEST_ROUND);
            let found = has_choice.then(|| search(steps, [None; 2], target).ok()).flatten();
            found.unwrap_or_else(|| {
                steps.iter_mut().for_each(|step| step.economy = step.leanest());
                (target.lanes(steps[0].lane_bytes), 1)
            })
        }
        sides => search(steps, sides, target)?,
    };
    Ok(Tiling::new(tile, &steps[0], tuning))
}

/// The fitting tile with the most arithmetic for each load, among those with the given sides.
/// A small tile that computes nothing twice is preferred to a larger one that does.
pub fn search(
    steps: &mut [Step],
    [mr, nr]: [Option<usize>; 2],
    target: Target,
) -> Result<(usize, usize), Shortage> {
    let lanes = target.lanes(steps[0].lane_bytes);
    let available = target.backend().registers(target, Class::Vector).len();
    let heights = mr.map_or((1..=4).map(|vectors| vectors * lanes).collect_vec(), |mr| vec![mr]);
    let widths = nr.map_or(1..=8, |nr| nr..=nr);
    let mut tiles =
        heights.into_iter().flat_map(|mr| widths.clone().map(move |nr| (mr, nr))).collect_vec();
    let intensity = |&(mr, nr): &(usize, usize)| {
        let vectors = mr.div_ceil(lanes);
        1000 * vectors * nr / (vectors + nr)
    };
    // Of tiles that tie, the shorter stays first.
    sort_by_key(&mut tiles, intensity);

    let smallest = tiles.remove(0);
    steps.iter_mut().for_each(|step| step.economy = Economy::NONE);
    let recomputes = try_tile(steps, smallest, false, target).is_err();
    if recomputes {
        try_tile(steps, smallest, true, target).map_err(|why| (smallest, why))?;
    }
    let economies = steps.iter().map(|step| step.economy).collect_vec();
    for (mr, nr) in tiles.into_iter().rev() {
        let vectors = mr.div_ceil(lanes);
        steps.iter_mut().zip(&economies).for_each(|(step, &economy)| step.economy = economy);
        let is_worth_trying = vectors * (nr + 1) < available
            && steps.iter().all(|step| step.cost(vectors, nr) <= LONGEST_ROUND);
        if is_worth_trying && try_tile(steps, (mr, nr), recomputes, target).is_ok() {
            return Ok((mr, nr));
        }
    }
    steps.iter_mut().zip(economies).for_each(|(step, economy)| step.economy = economy);
    Ok(smallest)
}

/// Leaves each step at the first economy that fits, starting from the one that it has.
fn try_tile(
    steps: &mut [Step],
    (mr, nr): (usize, usize),
    may_recompute: bool,
    target: Target,
) -> Result<(), OutOfRegisters> {
    let lanes = target.lanes(steps[0].lane_bytes);
    let fit = |step: &Step, operands| {
        let masked = operands == Operands::Strided || mr % lanes != 0;
        let tile = Tile::new(mr.div_ceil(lanes), nr, masked, operands);
        let pool = &mut Pool::default();
        fits(&tile::schedule(step, tile, target, pool), pool)
    };
    let kinds = [Operands::Strided, Operands::Copied, Operands::Lines];
    steps.iter_mut().try_for_each(|step| {
        step.economize(may_recompute, |step| kinds.iter().try_for_each(|&kind| fit(step, kind)))
    })
}
