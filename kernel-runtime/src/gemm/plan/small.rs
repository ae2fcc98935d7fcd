//! Products that are over before a plan could help: which they are, and how each is taken.

use super::Summation;
use crate::gemm::table::kernel::{DOT_OVERSHOOT, Kernel, Parameters, Scaling};
use crate::grid::Grid;
use crate::tuning::small::*;

/// It is valid on the terms of a `Problem`, and if C holds accumulators.
#[derive(Clone, Copy)]
pub struct Small<'a> {
    /// With `v` as `V`, and with `s`.
    pub kernels: [&'static Kernel; 2],
    pub parameters: &'a Parameters,
    pub v: Grid,
    pub s: Grid,
    pub c: Grid,
    pub size: [usize; 3],
    pub scaling: Scaling,
    pub resumes: bool,
}

impl Small<'_> {
    /// The scratch that it may take on the stack.
    pub const STACK_BYTES: usize = 16 << 10;

    #[inline(always)]
    pub fn admits([m, n, k]: [usize; 3]) -> bool {
        (m | n | k) < LONGEST_SIDE && (1..=MOST_STEPS).contains(&(m as u64 * n as u64 * k as u64))
    }

    #[inline(always)]
    pub fn t(self) -> Self {
        let Self { kernels: [first, second], v, s, c, size: [m, n, k], .. } = self;
        Self { kernels: [second, first], v: s, s: v, c: c.t(), size: [n, m, k], ..self }
    }

    /// Whether a kernel can read the operands' elements, and C lies along its vectors.
    #[inline(always)]
    fn suits(&self, element_bytes: usize) -> bool {
        let kernel = self.kernels[0];
        kernel.vector.is_plain()
            && kernel.scalar.is_plain()
            && self.c.is_contiguous(0, element_bytes)
    }

    /// Whether `V` is quick to read with no prefetch.
    #[inline(always)]
    fn is_v_near(&self) -> bool {
        let [m, n, k] = self.size;
        let most = if n == 1 && m >= READ_ONCE_ROWS { READ_ONCE_BYTES } else { IN_PLACE_BYTES };
        m * k * self.kernels[0].vector.word_bytes <= most
    }

    /// Whether a kernel can use the operands as they stand, and few of its lanes would be idle.
    #[inline(always)]
    pub fn fits_in_place(&self, element_bytes: usize) -> bool {
        let ([m, n, k], word_bytes) = (self.size, self.kernels[0].vector.word_bytes);
        self.suits(element_bytes)
            && self.v.is_contiguous(0, word_bytes)
            && self.is_v_near()
            && (m >= FEWEST_ROWS || (n <= IDLE_TILE[0] && k <= IDLE_TILE[1]))
    }

    #[inline(always)]
    pub fn can_scale(&self) -> bool {
        self.scaling.kind == 0 || self.kernels[0].scales
    }

    /// The size of the copy of `V` that tiles need, unless they can read it in place.
    #[inline(always)]
    pub fn transposed_bytes(&self) -> Option<usize> {
        let (word_bytes, [m, _, k]) = (self.kernels[0].vector.word_bytes, self.size);
        (!self.v.is_contiguous(0, word_bytes)).then(|| m.next_multiple_of(16) * k * word_bytes)
    }

    #[inline(always)]
    fn suits_dots(&self) -> bool {
        let Self { kernels: [kernel, _], v, s, size: [m, n, k], .. } = *self;
        n <= kernel.dots.len()
            && k >= SHALLOWEST_DOT
            && kernel.vector.is_words_along_k(v, k)
            && kernel.scalar.is_words_along_k(s, k)
            && m * k * kernel.vector.source_bytes <= READ_ONCE_BYTES
            && m * n * kernel.acc_bytes + DOT_OVERSHOOT <= Self::STACK_BYTES / 2
    }

    /// The kind of routine, and the orientation, if either needs no more scratch than L1 can hold.
    /// An axis of length 1 must have the stride that makes it contiguous.
    #[inline(always)]
    pub fn choose(
        [own, turned]: [&Self; 2],
        element_bytes: usize,
        may_reorder: bool,
    ) -> Option<(Summation, &Self)> {
        let (tall, wide) = if own.size[0] > own.size[1] { (own, turned) } else { (turned, own) };
        // What `run::small_in_place` would have taken by tiles is always taken by tiles.
        if let Some(it) = [tall, wide].into_iter().find(|it| it.fits_in_place(element_bytes)) {
            return Some((Summation::Tiles, it));
        }
        if may_reorder && tall.suits_dots() {
            return Some((Summation::Dots, tall));
        }
        let it = if tall.c.is_contiguous(0, element_bytes) { tall } else { wide };
        let fits = it.transposed_bytes().map_or(it.is_v_near(), |bytes| bytes <= IN_PLACE_BYTES);
        (it.suits(element_bytes) && fits).then_some((Summation::Tiles, it))
    }

    /// How a sum that may be reordered is taken. It goes by the shape and the strides
    /// alone, so that the driver can keep to it when some option leaves the product to the driver.
    pub fn summation(&self, element_bytes: usize) -> Summation {
        Self::choose([self, &self.t()], element_bytes, true).map_or(Summation::Cheapest, |it| it.0)
    }
}
