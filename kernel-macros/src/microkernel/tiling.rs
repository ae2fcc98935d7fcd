//! Chooses a tile that fits the registers, or explains why the user's does not.

use proc_macro2::Span;
use quote::ToTokens;
use syn::{Error, Result};

use super::options::Tuning;
use crate::compile::fits;
use crate::ir::{Class, Pool};
use crate::regalloc::OutOfRegisters;
use crate::schedule::step::Step;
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
}

/// One tiling for the step in each of its roles. Decides too where they keep their constants.
pub fn choose(steps: &mut [Step], tuning: &Tuning, target: Target) -> Result<Tiling> {
    let (mr, nr) = (tuning.mr.as_ref().map(|mr| mr.value), tuning.nr.as_ref().map(|nr| nr.value));
    let is_short = steps[0].graph.len() <= SHORT_STEP_NODES;
    match search(steps, (mr, nr), target) {
        Ok((mr, nr)) => Ok(Tiling {
            mr,
            nr,
            unroll: tuning.unroll.unwrap_or(if is_short { DEFAULT_UNROLL } else { 1 }),
            prefetch: tuning.prefetch.unwrap_or(DEFAULT_PREFETCH),
        }),
        Err(shortage) => Err(explain(steps, tuning, target, shortage)),
    }
}

/// The fitting tile with the most arithmetic for each load, among those with the given sides.
fn search(
    steps: &mut [Step],
    (mr, nr): (Option<usize>, Option<usize>),
    target: Target,
) -> std::result::Result<(usize, usize), ((usize, usize), OutOfRegisters)> {
    let lanes = target.lanes(steps[0].lane_bytes);
    let available = target.backend().registers(target, Class::Vector).len();
    let heights = mr.map_or((1..=4).map(|vectors| vectors * lanes).collect(), |mr| vec![mr]);
    let widths = nr.map_or(1..=8, |nr| nr..=nr);
    let mut tiles: Vec<(usize, usize)> =
        heights.into_iter().flat_map(|mr| widths.clone().map(move |nr| (mr, nr))).collect();
    let intensity = |&(mr, nr): &(usize, usize)| {
        let vectors = mr.div_ceil(lanes);
        (1000 * vectors * nr / (vectors + nr), mr)
    };
    tiles.sort_by_key(intensity);

    let smallest = tiles[0];
    let could_fit = |&(mr, nr): &(usize, usize)| mr.div_ceil(lanes) * (nr + 1) < available;
    let found = tiles
        .into_iter()
        .rev()
        .filter(could_fit)
        .find(|&tile| try_tile(steps, tile, target).is_ok());
    found.map_or_else(
        || try_tile(steps, smallest, target).map(|()| smallest).map_err(|why| (smallest, why)),
        Ok,
    )
}

fn try_tile(
    steps: &mut [Step],
    (mr, nr): (usize, usize),
    target: Target,
) -> std::result::Result<(), OutOfRegisters> {
    let vectors = mr.div_ceil(target.lanes(steps[0].lane_bytes));
    let fit = |step: &Step| {
        [Operands::Strided, Operands::Copied, Operands::Lines].into_iter().try_for_each(
            |operands| {
                let masked =
                    operands == Operands::Strided || mr % target.lanes(step.lane_bytes) != 0;
                let tile = Tile { vectors, columns: nr, masked, unroll: 1, operands };
                let pool = &mut Pool::default();
                fits(&tile::schedule(step, tile, target, pool), pool)
            },
        )
    };
    steps.iter_mut().try_for_each(|step| {
        step.holds_constants = true;
        fit(step).or_else(|_| {
            step.holds_constants = false;
            fit(step)
        })
    })
}

fn explain(
    steps: &mut [Step],
    tuning: &Tuning,
    target: Target,
    ((mr, nr), shortage): ((usize, usize), OutOfRegisters),
) -> Error {
    let OutOfRegisters { class, needed, available } = shortage;
    let class = format!("{class:?}").to_lowercase();
    let problem = format!(
        "a tile of {mr}×{nr} needs {needed} {class} registers, and {} has {available}",
        target.isa.name()
    );
    let mut suggestions = [(Some(mr), None), (None, None)].into_iter();
    let advice = match suggestions.find_map(|sides| search(steps, sides, target).ok()) {
        Some((mr, nr)) => format!("`mr = {mr}, nr = {nr}` fits"),
        None => "keep fewer values alive at once in the step, or leave this ISA out".into(),
    };
    let message = format!("{problem}; {advice}");
    let mut sides = tuning.mr.iter().chain(&tuning.nr).map(|side| side.tokens.to_token_stream());
    match sides.next_back() {
        Some(tokens) => Error::new_spanned(tokens, message),
        None => Error::new(Span::call_site(), message),
    }
}
