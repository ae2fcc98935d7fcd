//! Rotary position embedding.
//!
//! It turns each pair `(a, b)` into `(a cos - b sin, b cos + a sin)`. The first of a pair is given the
//! negative of its angle, so that both are the same sum of two products.

use crate::{Row, row_kernel};

/// Which two elements of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pairing {
    /// Elements `2i` and `2i + 1`, as in GPT-J and in Llama's GGUF files: for [`rotary_pairs()`].
    Pairs,
    /// Elements `i` and `i + width / 2`, as in GPT-NeoX and Hugging Face's Llama: for [`rotary_halves()`].
    Halves,
}

impl Pairing {
    /// What [`rotary_angles()`] takes for heads of this width: `base.powf(-2i / width)` for both elements
    /// of pair `i`, negated for the first. `base` is often 10000.
    pub fn frequencies(self, width: usize, base: f32) -> Vec<f32> {
        let of_element = |at: usize| {
            let (pair, is_first) = match self {
                Pairing::Pairs => (at / 2, at.is_multiple_of(2)),
                Pairing::Halves if at < width / 2 => (at, true),
                Pairing::Halves => (at - width / 2, false),
            };
            let frequency =
                crate::math::powf(f64::from(base), -2.0 * pair as f64 / width as f64) as f32;
            if is_first { -frequency } else { frequency }
        };
        (0..width).map(of_element).collect()
    }
}

/// Fills the tables that the two rotations take, with a row for each position up to 2²¹.
///
/// The frequency of the first element of each pair must be negated, as [`Pairing::frequencies`] does.
///
/// ```
/// use kernels::nn::{self, Pairing};
/// use kernels::{MatMut, MatRef};
///
/// let frequencies = Pairing::Pairs.frequencies(2, 10_000.0);
/// let (mut cos, mut sin) = ([0.0; 4], [0.0; 4]);
/// let tables = (MatMut::row_major(&mut cos, 2, 2)?, MatMut::row_major(&mut sin, 2, 2)?);
/// nn::rotary_angles::with(tables.0, tables.1, &[0, 1], &frequencies).run()?;
///
/// let mut x = [1.0, 0.0, 1.0, 0.0];
/// let (cos, sin) = (MatRef::row_major(&cos, 2, 2)?, MatRef::row_major(&sin, 2, 2)?);
/// nn::rotary_pairs::with(MatMut::row_major(&mut x, 2, 2)?, cos, sin).run()?;
/// assert_eq!(x, [1.0, 0.0, kernels::math::cos(1.0), kernels::math::sin(1.0)]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[row_kernel]
pub fn rotary_angles(
    cos: &mut Row,
    sin: &mut Row,
    #[per_row] position: u32,
    #[per_col] frequencies: Row,
) {
    let angles = position as f32 * frequencies;
    *cos = angles.cos();
    *sin = angles.sin();
}

/// Turns each row of `x` by the angles of [`Pairing::Pairs`]. A row may be several heads, if the tables
/// repeat their frequencies for each.
#[row_kernel]
pub fn rotary_pairs(x: &mut Row, cos: Row, sin: Row) {
    *x = *x * cos + x.swap_pairs() * sin;
}

/// Turns each row of `x`, which is one head, by the angles of [`Pairing::Halves`].
#[row_kernel]
pub fn rotary_halves(x: &mut Row, cos: Row, sin: Row) {
    *x = *x * cos + x.swap_halves() * sin;
}
