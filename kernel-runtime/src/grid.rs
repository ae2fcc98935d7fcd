//! Matrices with their types erased, and the blocks that loops cut them into.

use std::num::NonZeroU64;
use std::ops::Range;

use crate::view::Raw;

/// The addresses of a matrix's elements. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub first: *mut u8,
    pub strides: [isize; 2],
}

// SAFETY: it is only addresses. Each use of them is unsafe, and answers for its own threads.
unsafe impl Send for Grid {}
// SAFETY: sharing addresses reads and writes nothing.
unsafe impl Sync for Grid {}

impl Grid {
    /// An axis of length 1 is given the stride that makes it contiguous.
    #[inline]
    pub fn of<T>(raw: Raw<T>) -> Self {
        Self::as_given(raw).tidied(raw.shape.into(), size_of::<T>())
    }

    #[inline]
    pub fn tidied(self, shape: [usize; 2], element_bytes: usize) -> Self {
        let stride = |axis: usize| {
            if shape[axis] == 1 { element_bytes as isize } else { self.strides[axis] }
        };
        Self { strides: [stride(0), stride(1)], ..self }
    }

    /// A stride that is never stepped along may be anything.
    #[inline]
    pub fn as_given<T>(Raw { first, strides, .. }: Raw<T>) -> Self {
        let bytes = |stride: isize| stride.wrapping_mul(size_of::<T>() as isize);
        Self { first: first.cast(), strides: [bytes(strides.0), bytes(strides.1)] }
    }

    /// Lines of `length` elements along the first axis, with no gaps.
    pub fn dense(first: *mut u8, length: usize, element_bytes: usize) -> Self {
        Self { first, strides: [element_bytes as isize, (length * element_bytes) as isize] }
    }

    #[inline]
    pub fn at(self, i: usize, j: usize) -> *mut u8 {
        self.first.wrapping_offset(i as isize * self.strides[0] + j as isize * self.strides[1])
    }

    /// The grid whose first element is `(i, j)`.
    #[inline]
    pub fn from(self, i: usize, j: usize) -> Self {
        Self { first: self.at(i, j), ..self }
    }

    #[inline]
    pub fn t(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline]
    pub fn is_contiguous(self, axis: usize, element_bytes: usize) -> bool {
        self.strides[axis] == element_bytes as isize
    }

    /// Copies elements of this size, which is a power of two up to 16.
    ///
    /// # Safety
    ///
    /// Both grids are valid over the shape, and apart.
    pub unsafe fn copy_to(self, to: Grid, shape: [usize; 2], element_bytes: usize) {
        let has_runs = |&axis: &usize| {
            shape[axis] > 1 && [self, to].iter().all(|grid| grid.is_contiguous(axis, element_bytes))
        };
        if let Some(axis) = (0..2).find(has_runs) {
            let [from, to] = [self, to].map(|grid| if axis == 0 { grid } else { grid.t() });
            // SAFETY: each grid has so many runs of so many elements.
            return unsafe { copy_runs(from, to, shape[axis] * element_bytes, shape[1 - axis]) };
        }
        let copy =
            [copy_each::<1>, copy_each::<2>, copy_each::<4>, copy_each::<8>, copy_each::<16>]
                [element_bytes.ilog2() as usize];
        let reach =
            |axis: usize| self.strides[axis].unsigned_abs().max(to.strides[axis].unsigned_abs());
        // The inner loop takes the nearer elements, unless it would be too short to pay for itself.
        let is_turned =
            if shape[0].min(shape[1]) < 8 { shape[0] < shape[1] } else { reach(1) < reach(0) };
        // SAFETY: `copy` moves elements of this size, and turning both grids moves the same ones.
        unsafe {
            if is_turned {
                copy(&self.t(), &to.t(), shape[1], shape[0])
            } else {
                copy(&self, &to, shape[0], shape[1])
            }
        }
    }
}

/// # Safety
///
/// Both grids are valid over the shape, and apart.
unsafe fn copy_each<const BYTES: usize>(&from: &Grid, &to: &Grid, rows: usize, columns: usize) {
    for j in 0..if rows == 0 { 0 } else { columns } {
        // SAFETY: the position lies within the shape.
        (0..rows)
            .for_each(|i| unsafe { to.at(i, j).copy_from_nonoverlapping(from.at(i, j), BYTES) });
    }
}

/// A short run is two pieces of a fixed size, which overlap. A call to `memcpy` would take several times as long.
///
/// # Safety
///
/// Each of so many columns of the grids is a run of `bytes`, and the grids are apart.
unsafe fn copy_runs(from: Grid, to: Grid, bytes: usize, columns: usize) {
    #[inline(always)]
    unsafe fn in_pieces(from: Grid, to: Grid, [bytes, piece]: [usize; 2], columns: usize) {
        for j in 0..columns {
            for start in [0, bytes - piece].into_iter().take(if piece == bytes { 1 } else { 2 }) {
                // SAFETY: the piece lies within the run.
                unsafe {
                    to.at(0, j).add(start).copy_from_nonoverlapping(from.at(0, j).add(start), piece)
                };
            }
        }
    }
    // SAFETY: each piece is from half a run to a whole one.
    unsafe {
        match bytes {
            4..8 => in_pieces(from, to, [bytes, 4], columns),
            8..16 => in_pieces(from, to, [bytes, 8], columns),
            16..32 => in_pieces(from, to, [bytes, 16], columns),
            32..64 => in_pieces(from, to, [bytes, 32], columns),
            64..128 => in_pieces(from, to, [bytes, 64], columns),
            _ => in_pieces(from, to, [bytes; 2], columns),
        }
    }
}

/// `range` in pieces of `size`, the last perhaps shorter. An empty range is one empty piece, so
/// that a fold over no k still writes its result.
#[inline]
pub fn chunks(range: &Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let end = range.end;
    let piece = move |start: usize| start..end.min(start.saturating_add(size));
    std::iter::successors(Some(piece(range.start)), move |last| {
        (last.end < end).then(|| piece(last.end))
    })
}

/// The multiple of `unit` that cuts `total` into the fewest blocks of about `most`, as even as
/// can be, so that no thin last block remains.
pub fn even_block(total: usize, most: usize, unit: usize) -> usize {
    let blocks = if total <= most { 1 } else { total.div_ceil((most / unit).max(1) * unit) };
    total.div_ceil(blocks).max(1).next_multiple_of(unit)
}

/// Part `index` of `range` cut into `parts` that start at multiples of `unit` from its start.
pub fn share(range: &Range<usize>, unit: usize, (index, parts): (usize, usize)) -> Range<usize> {
    let units = range.len().div_ceil(unit);
    let edge = |index: usize| {
        let before = index * (units / parts) + index.min(units % parts);
        range.end.min(range.start + before * unit)
    };
    edge(index)..edge(index + 1)
}

/// The position of each bit that is set, from the lowest.
#[inline(always)]
pub fn set_bits(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut bits = bits.into();
    std::iter::from_fn(move || {
        let lowest = NonZeroU64::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest as usize)
    })
}
