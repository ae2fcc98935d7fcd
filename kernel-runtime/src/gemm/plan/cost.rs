//! Chooses which operand is `V`, and between tiles and dot products, by estimating each.

use super::dots::packs_s;
use super::{Problem, Summation};
use crate::gemm::pack::OperandData;
use crate::tuning::{Costs, Tuning};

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
pub fn choose<'p, 'a>(
    orientations: &'p [Problem<'a>; 2],
    summation: Summation,
    tuning: &Tuning,
) -> Choice<'p, 'a> {
    let [first, second] = orientations;
    let costs = |has_epilogue| [first, second].map(|it| of_tiles(it, has_epilogue, &tuning.costs));
    let plain = costs(false);
    let actual = if first.output.scaling.is_some() { plain } else { costs(true) };
    let problem = if actual[1] < actual[0] { second } else { first };
    let tiles = Choice { problem, by_dots: false, cost: plain[0].min(plain[1]) };
    match summation {
        Summation::Tiles => tiles,
        Summation::Dots => {
            let is_along_k = |it: &Problem| match it.v {
                OperandData::Matrix(v) => it.kernel.vector.is_words_along_k(v),
                _ => false,
            };
            let [longer, other] =
                if second.size[0] > second.size[1] { [second, first] } else { [first, second] };
            let problem = if is_along_k(longer) { longer } else { other };
            Choice { problem, by_dots: true, cost: of_dots(problem, tuning).unwrap_or(tiles.cost) }
        }
        Summation::Cheapest => {
            let dots = orientations.iter().filter_map(|problem| {
                Some(Choice { problem, by_dots: true, cost: of_dots(problem, tuning)? })
            });
            dots.fold(tiles, |best, next| if next.cost < best.cost { next } else { best })
        }
    }
}

fn of_tiles(problem: &Problem, has_epilogue: bool, costs: &Costs) -> f32 {
    let Problem { kernel, output, size: [m, n, k], .. } = *problem;
    let (vector, scalar) = (&kernel.vector, &kernel.scalar);
    let words = vector.words(k) as f32;
    let by_element = costs.element * (kernel.lanes * vector.group) as f32;
    let load_v = match problem.v {
        OperandData::Packed(..) => 0.0,
        OperandData::Matrix(v) if v.is_contiguous(0, vector.source_bytes) => {
            costs.contiguous_vector
        }
        // A partial square takes as long as a whole one.
        OperandData::Matrix(v) if vector.is_words_along_k(v) => {
            costs.transposed_vector * (kernel.lanes as f32 / words.max(1.0)).max(1.0)
        }
        _ => by_element,
    };
    let load_s = match problem.s {
        OperandData::Matrix(s) if scalar.is_words_along_k(s) => 0.0,
        OperandData::Matrix(_) => costs.strided_scalar,
        _ => costs.computed_scalar,
    };
    let store = match [0, 1].map(|axis| output.lies_along(axis)) {
        [true, _] => 0.0,
        [_, true] => costs.transposed_store[usize::from(has_epilogue)],
        _ => by_element,
    };
    let (vectors, n) = (m.div_ceil(kernel.lanes) as f32, n as f32);
    let step = if m < kernel.lanes { costs.short_tile_step } else { 1.0 };
    words * (vectors * (n * step + load_v) + n * load_s) + vectors * n * store
}

/// `None` if dot products cannot be used.
fn of_dots(problem: &Problem, tuning: &Tuning) -> Option<f32> {
    let Problem { kernel, v: OperandData::Matrix(v), size: [m, n, k], .. } = *problem else {
        return None;
    };
    let Tuning { costs, dots, .. } = tuning;
    let is_wide = n > kernel.lanes;
    let s_bytes = n.saturating_mul(k).saturating_mul(kernel.scalar.source_bytes);
    let applies = !kernel.dots.is_empty()
        && (!is_wide || (n <= dots.columns && s_bytes <= dots.s_bytes))
        && kernel.vector.is_words_along_k(v);
    applies.then(|| {
        let words = kernel.vector.words(k);
        let packing = match problem.s {
            _ if !packs_s(problem) => 0.0,
            OperandData::Matrix(s) if s.is_contiguous(1, kernel.scalar.source_bytes) => {
                costs.contiguous_vector * (n * words.div_ceil(kernel.lanes)) as f32
            }
            _ => costs.element * (n * words) as f32,
        };
        let steps = costs.dot_step[usize::from(is_wide)] * words.div_ceil(kernel.lanes) as f32;
        (m * n) as f32 * (steps + costs.dot_reduction) + packing
    })
}
