//! The two ways to make a complex product real, and the choice that copies the least.

use num_complex::Complex;

use super::factor::Form;
use super::{Part, Product};
use crate::Epilogue;
use crate::gemm::call::Input;
use crate::grid::even_block;

/// The scratch for sums: more of it for deeper products, whose operands cost more to pack again.
const SUM_BYTES_PER_STEP: usize = 16 << 10;
const FEWEST_SUM_BYTES: usize = 256 << 10;
const MOST_SUM_BYTES: usize = 8 << 20;

/// The blocks across a triangle. Those on its diagonal are computed whole, and each packs X anew.
const TRIANGLE_BLOCKS: usize = 12;

/// Both take four real multiply-adds for each complex one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each element of X becomes `[re -im; im re]`, and Y's parts alternate along k. The sums are
    /// complex numbers as they stand. This is the 1m method.
    Expanded,
    /// The parts of both alternate along their lines, so each part of X meets each of Y in a sum
    /// of its own. The four sums are the same whichever operand is X.
    FourSums,
}

impl Method {
    pub fn forms(self) -> [Form; 2] {
        match self {
            Method::Expanded => [Form::Expanded, Form::AlongSteps],
            Method::FourSums => [Form::AlongLines; 2],
        }
    }

    /// The sums of one element of C.
    pub fn sum_bytes<T>(self) -> usize {
        size_of::<Complex<T>>() * if self == Method::Expanded { 1 } else { 2 }
    }

    /// The lines of X and Y whose sums are kept at a time: as square as the size allows.
    pub(super) fn block<T: Part, E>(self, product: &Product<T, E>) -> [usize; 2] {
        let [x, y] = product.lines;
        let bytes = product.depth.saturating_mul(SUM_BYTES_PER_STEP);
        let elements = bytes.clamp(FEWEST_SUM_BYTES, MOST_SUM_BYTES) / self.sum_bytes::<T>();
        // Blocks of a packed X must start at its panels, which are of the table's tile.
        let tile = product.table.selected().mr();
        if product.finisher.triangle.is_some() {
            let columns = even_block(y, (y / TRIANGLE_BLOCKS).clamp(tile, elements.isqrt()), 1);
            return [even_block(x, elements / columns, tile).min(x), columns];
        }
        if x * y <= elements {
            return [x, y];
        }
        let rows = even_block(x, elements / y.min(elements.isqrt()), tile).min(x);
        [rows, even_block(y, elements / rows, 1)]
    }
}

/// The method, and whether B is to be X. Neither depends on the threads.
pub(super) fn choose<T: Part, E: Epilogue>(product: &Product<T, E>) -> (Method, bool) {
    let Product { inputs, lines, depth, finisher, options, .. } = product;
    let (lines, depth) = (lines.map(|lines| lines as f32), *depth as f32);
    // Costs count elements that are moved.
    let copying = |side: usize, axis: usize| match &inputs[side] {
        Input::Matrix(grid) if grid.is_contiguous(axis, size_of::<Complex<T>>()) => 0.0,
        _ => lines[side] * depth,
    };
    let finishing = |x: usize| {
        let is_across = !finisher.is_contiguous(x) && finisher.is_contiguous(1 - x);
        lines[0] * lines[1] * if is_across { 3.0 } else { 2.0 }
    };
    let four_sums = |x: usize| {
        let is_packed = matches!(&inputs[x], Input::Packed(packed) if packed.is_upright());
        let packing_with = if is_packed { 0.0 } else { copying(x, 0) } + copying(1 - x, 0);
        // A few lines leave most of a vector idle.
        let idling = (4.0 - lines[x]).max(0.0) * lines[1 - x] * depth;
        (packing_with + idling + 1.5 * finishing(x), Method::FourSums, x)
    };
    let expanded = |x: usize| {
        let finishing = if finisher.is_real_along(x) { 0.0 } else { finishing(x) };
        (2.0 * lines[x] * depth + copying(1 - x, 1) + finishing, Method::Expanded, x)
    };

    let cheaper = |a: (f32, _, _), b: (f32, _, _)| if b.0 < a.0 { b } else { a };
    let mut best = cheaper(four_sums(0), four_sums(1));
    if !options.is_reproducible {
        best = cheaper(best, cheaper(expanded(0), expanded(1)));
    }
    (best.1, best.2 == 1)
}
