//! Products that are over before a plan could help: which they are, and how each is taken.

use super::Summation;
use super::strategy::outruns_l1;
use crate::cpu::CACHE_LINE;
use crate::gemm::table::kernel::{DOT_OVERSHOOT, Kernel};
use crate::grid::Grid;
use crate::tuning::small::*;
use crate::tuning::tuning;
use crate::view::Raw;

/// It is valid on the terms of a `Problem`, and if C holds accumulators.
#[derive(Clone, Copy)]
pub struct Small {
    /// With `v` as `V`, and with `s`.
    pub kernels: [&'static Kernel; 2],
    pub v: Grid,
    pub s: Grid,
    pub c: Grid,
    pub size: [usize; 3],
    pub resumes: bool,
}

/// Whether a `V` that is too large for L1 still needs no prefetch, and no passes. So large a product has time to ask.
#[inline(never)]
fn can_reread_from_l2(kernel: &Kernel, stride: isize, size @ [m, n, k]: [usize; 3]) -> bool {
    let (limits, stride) = (&tuning().in_place, stride.unsigned_abs());
    let room = if n <= kernel.nr { limits.read_once_bytes } else { limits.reread_bytes };
    m * k * kernel.vector.word_bytes <= room && !outruns_l1(kernel, stride, size, limits)
}

impl Small {
    /// The scratch that it may take on the stack.
    pub const STACK_BYTES: usize = 16 << 10;

    #[inline(always)]
    pub fn admits([m, n, k]: [usize; 3]) -> bool {
        (m | n | k) < LONGEST_SIDE && (1..=MOST_STEPS).contains(&(m as u64 * n as u64 * k as u64))
    }

    /// Whether C has contiguous lines, and is so small that an epilogue finds all of it still in cache.
    #[inline(always)]
    pub fn stays_in_l1<T>(c: Raw<T>, [m, n, _]: [usize; 3]) -> bool {
        let has_lines = (n > 1 && c.strides.1 == 1) || c.strides.0 == 1 || (m == 1 && n == 1);
        has_lines && m.saturating_mul(n).saturating_mul(size_of::<T>()) <= FINISHED_BYTES
    }

    #[inline(always)]
    pub fn t(self) -> Self {
        let Self { kernels: [first, second], v, s, c, size: [m, n, k], .. } = self;
        Self { kernels: [second, first], v: s, s: v, c: c.t(), size: [n, m, k], ..self }
    }

    /// Gives each axis of length 1 the stride that makes it contiguous. The very smallest products skip this, to save its time.
    #[inline(always)]
    pub fn tidied(self, element_bytes: usize) -> Self {
        // Copying an array whole would wait for the stores that have just written its parts.
        let Self { kernels: [kernel, other], v, s, c, size: [m, n, k], resumes } = self;
        Self {
            kernels: [kernel, other],
            v: v.tidied([m, k], kernel.vector.source_bytes),
            s: s.tidied([n, k], kernel.scalar.source_bytes),
            c: c.tidied([m, n], element_bytes),
            size: [m, n, k],
            resumes,
        }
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
        let [m, _, k] = self.size;
        let bytes = m * k * self.kernels[0].vector.word_bytes;
        bytes <= IN_PLACE_BYTES || can_reread_from_l2(self.kernels[0], self.v.strides[1], self.size)
    }

    /// Whether a kernel can use the operands as they stand.
    #[inline(always)]
    fn needs_no_copy(&self, element_bytes: usize) -> bool {
        self.suits(element_bytes)
            && self.v.is_contiguous(0, self.kernels[0].vector.word_bytes)
            && self.is_v_near()
    }

    /// Whether it needs no copy, and few of a kernel's lanes would be idle.
    #[inline(always)]
    pub fn fits_in_place(&self, element_bytes: usize) -> bool {
        let [m, n, k] = self.size;
        self.needs_no_copy(element_bytes)
            && (m >= self.kernels[0].lanes
                || n.max(FEWEST_SUMS) * (k + PARTIAL_STORE_STEPS) <= CHOOSING_STEPS
                || (k <= IDLE_TILE[1] && (m >= FEWEST_ROWS || n <= IDLE_TILE[0])))
    }

    /// The size of the copy of `V` that tiles need, unless they can read it in place.
    #[inline(always)]
    pub fn transposed_bytes(&self) -> Option<usize> {
        let (word_bytes, [m, _, k]) = (self.kernels[0].vector.word_bytes, self.size);
        (!self.v.is_contiguous(0, word_bytes)).then(|| m.next_multiple_of(16) * k * word_bytes)
    }

    /// The size of the copy of `S` that dot products need, unless they can read it in place.
    #[inline(always)]
    pub fn dot_s_bytes(&self) -> Option<usize> {
        let (format, [_, n, k]) = (&self.kernels[0].scalar, self.size);
        (!self.kernels[0].dots_read(format, self.s, k)).then(|| n * k * format.source_bytes)
    }

    /// The room for the sums of a group of columns.
    #[inline(always)]
    pub fn dot_sums_bytes(&self) -> usize {
        let (kernel, [m, n, _]) = (self.kernels[0], self.size);
        m * n.min(kernel.dots.len()) * kernel.acc_bytes + DOT_OVERSHOOT
    }

    #[inline(always)]
    fn suits_dots(&self) -> bool {
        let Self { kernels: [kernel, _], v, size: [m, n, k], .. } = *self;
        // Summing the lanes of each result must cost less than transposing `V` would, or than idle lanes.
        let is_deep = 4 * k >= 3 * n * kernel.lanes
            || (self.dot_s_bytes().is_none()
                && m <= kernel.lanes
                && k >= kernel.lanes
                && m * n * (kernel.vectors(k) + REDUCTION_STEPS)
                    < (FEWEST_SUMS + TRANSPOSED_STEPS) * k);
        let scratch = 2 * self.dot_sums_bytes() + self.dot_s_bytes().unwrap_or(0);
        ((n == 1 && k > 1) || (n <= DOT_COLUMNS && is_deep))
            && !kernel.dots.is_empty()
            && kernel.dots_read(&kernel.vector, v, k)
            && !kernel.scalar.converts
            && scratch + 3 * CACHE_LINE <= Self::STACK_BYTES
    }

    /// Whether its tiles, of less than a vector, take fewer steps in place than dot products would with a copy of `S`.
    #[inline(always)]
    fn beats_dots_of(&self, turned: &Self, element_bytes: usize) -> bool {
        let (kernel, [m, n, k]) = (self.kernels[0], self.size);
        let dots = m * n * (kernel.vectors(k) + REDUCTION_STEPS) + COPIED_STEPS * m * k;
        turned.dot_s_bytes().is_some()
            && self.needs_no_copy(element_bytes)
            && n.max(FEWEST_SUMS) * k * 5 / 4 < dots
    }

    /// Whether its tiles are mostly idle, and it is long enough to repay a plan that may find something better.
    #[inline(always)]
    fn is_wasteful(&self) -> bool {
        let [m, n, k] = self.size;
        let most_steps = if m < FEWEST_ROWS { MOSTLY_IDLE_STEPS } else { PARTLY_IDLE_STEPS };
        m < self.kernels[0].lanes && n > m && n * k > most_steps
    }

    /// Whether tiles had better read `V` in place into scratch, from which the sums are copied across to C,
    /// than have `other` write C itself, with a `V` that is transposed or is mostly idle lanes.
    #[inline(always)]
    fn suits_copied_sums(&self, other: &Self) -> bool {
        let (kernel, [m, n, k]) = (self.kernels[0], self.size);
        let steps = |m: usize, n: usize| kernel.vectors(m) * n;
        let transposed = other.transposed_bytes().map_or(0, |_| TRANSPOSED_STEPS);
        let own = steps(m, n).max(FEWEST_SUMS) * k + COPIED_SUM_STEPS * m * n;
        let others = (steps(n, m).next_multiple_of(FEWEST_SUMS) + steps(n, transposed)) * k
            + steps(n, m) * PARTIAL_STORE_STEPS;
        kernel.vector.is_plain()
            && kernel.scalar.is_plain()
            && self.transposed_bytes().is_none()
            && self.is_v_near()
            && m * n * kernel.acc_bytes <= Self::STACK_BYTES
            && own < others
            && !self.is_wasteful()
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
            if wide.beats_dots_of(tall, element_bytes) {
                return Some((Summation::Tiles, wide));
            }
            // Rows that fill no tile would each wait on their own sum, which columns do not.
            let dots = tall.kernels[0].dots;
            let turns = tall.size[0] < dots[tall.size[1].min(dots.len()) - 1].rows
                && wide.suits_dots()
                && wide.dot_s_bytes().is_none();
            return Some((Summation::Dots, if turns { wide } else { tall }));
        }
        // A tile of one or two sums would wait on them for longer than it takes to copy the other operand.
        if may_reorder && tall.size[0] <= 2 && tall.size[2] > IDLE_TILE[1] && wide.suits_dots() {
            return Some((Summation::Dots, wide));
        }
        let (it, other) =
            if tall.c.is_contiguous(0, element_bytes) { (tall, wide) } else { (wide, tall) };
        if !it.resumes && other.suits_copied_sums(it) {
            return Some((Summation::Tiles, other));
        }
        let fits = it.transposed_bytes().map_or(it.is_v_near(), |bytes| bytes <= IN_PLACE_BYTES);
        (it.suits(element_bytes) && fits && !it.is_wasteful()).then_some((Summation::Tiles, it))
    }

    /// How a sum that may be reordered is taken. It goes by the shape and the strides
    /// alone, so that the driver can keep to it when some option leaves the product to the driver.
    pub fn summation(&self, element_bytes: usize) -> Summation {
        Self::choose([self, &self.t()], element_bytes, true).map_or(Summation::Cheapest, |it| it.0)
    }
}
