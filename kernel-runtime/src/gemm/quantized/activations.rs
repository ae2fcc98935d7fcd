//! Rounds activations to 8 bits, with a scale for each segment of a row.

use std::any::TypeId;
use std::array;
use std::mem::MaybeUninit;
use std::ops::Range;

use crate::blocks::{RoundArgs, RoundedSegment, Routines, SEGMENT};
use crate::gemm::output::{Reader, reader};
use crate::gemm::pack::Coded;
use crate::grid::{Grid, chunks, even_block};
use crate::pool::room_for;
use crate::tuning::tuning;
use crate::view::Raw;
use crate::{BlockTable, Error, MatRef, Operand};

/// A matrix of floats, with any strides.
#[derive(Clone, Copy)]
pub struct FloatRows {
    grid: Grid,
    k: usize,
    read: Reader<f32>,
    /// Whether each row is `f32`s with no gaps.
    is_plain: bool,
}

/// Rounded rows, in strips of a few dozen. A strip has a segment for every row, and then the next.
#[doc(hidden)]
pub struct RoundedRows {
    shape: (usize, usize),
    pub(super) strip_rows: usize,
    segments: Vec<RoundedSegment>,
}

/// The rows of a strip: as many as stay in L2, and no thin last strip.
pub fn strip_rows(m: usize, k: usize) -> usize {
    let limits = &tuning().quantized;
    let row_bytes = k.div_ceil(SEGMENT).max(1).saturating_mul(size_of::<RoundedSegment>());
    even_block(
        m,
        (limits.strip_bytes / row_bytes).clamp(limits.strip_rows[0], limits.strip_rows[1]),
        1,
    )
}

impl FloatRows {
    /// `None` unless the elements are `f32` or half floats.
    pub fn new<T: 'static>(raw: Raw<T>) -> Option<Self> {
        let grid = Grid::of(raw);
        let is_plain =
            TypeId::of::<T>() == TypeId::of::<f32>() && grid.is_contiguous(1, size_of::<T>());
        Some(Self { grid, k: raw.shape.1, read: reader::<f32, T>()?, is_plain })
    }

    /// One segment of a row, with zeros past the row's end.
    ///
    /// # Safety
    ///
    /// The matrix is still borrowed, and has this row.
    pub unsafe fn segment(self, row: usize, segment: usize) -> [f32; SEGMENT] {
        let first = segment * SEGMENT;
        if self.is_plain && first + SEGMENT <= self.k {
            // SAFETY: these 32 elements lie in the row, one after another.
            return unsafe { *self.grid.at(row, first).cast() };
        }
        // SAFETY: the element lies in the row, and `read` is for its type.
        let element = |step| unsafe { (self.read)(self.grid.at(row, step)) };
        array::from_fn(|at| if first + at < self.k { element(first + at) } else { 0.0 })
    }

    /// Fills `to` with these rows, as one strip.
    ///
    /// # Safety
    ///
    /// The matrix is still borrowed, and has these rows. The CPU can run the routines.
    pub unsafe fn round(
        self,
        rows: Range<usize>,
        to: &mut [MaybeUninit<RoundedSegment>],
        routines: Routines,
    ) {
        let (segments, stride) =
            (self.k.div_ceil(SEGMENT), rows.len() * size_of::<RoundedSegment>());
        assert_eq!(to.len(), segments * rows.len());
        let in_place = if self.is_plain { self.k / SEGMENT } else { 0 };
        for (at, row) in rows.enumerate() {
            let round = |from, first: usize, segments, to: &mut [MaybeUninit<RoundedSegment>]| {
                let to = to.as_mut_ptr().wrapping_add(at).wrapping_byte_add(first * stride).cast();
                // SAFETY: both calls below give whole segments, for each of which the strip has a place.
                unsafe { RoundArgs { from, segments, to, stride }.call(routines.round) }
            };
            if in_place > 0 {
                round(self.grid.at(row, 0).cast_const().cast(), 0, in_place, to);
            }
            for segment in in_place..segments {
                // SAFETY: the row lies in the matrix.
                round(&unsafe { self.segment(row, segment) }, segment, 1, to);
            }
        }
    }
}

impl RoundedRows {
    /// Every kernel rounds alike, so any table will do.
    pub fn new<G, B>(x: MatRef<f32>, table: &BlockTable<G, B>) -> Result<Self, Error> {
        let (shape @ (m, k), floats) =
            (x.raw().shape, FloatRows::new(x.raw()).expect("it is of f32"));
        let (strip_rows, per_row) = (strip_rows(m, k), k.div_ceil(SEGMENT));
        let mut segments = room_for(m * per_row)?;
        for rows in chunks(&(0..if k == 0 { 0 } else { m }), strip_rows) {
            let to = &mut segments.spare_capacity_mut()[rows.start * per_row..rows.end * per_row];
            // SAFETY: `x` is borrowed, and has these rows. A selected variant can run.
            unsafe { floats.round(rows, to, table.selected().routines) };
        }
        // SAFETY: the strips cover every row, and each of their segments has been written.
        unsafe { segments.set_len(m * per_row) };
        Ok(Self { shape, strip_rows, segments })
    }

    pub fn rows_and_cols(&self) -> (usize, usize) {
        self.shape
    }

    pub fn operand(&self) -> Operand<'_, f32> {
        Operand::coded(self)
    }

    /// The strip that has this row.
    pub(super) fn strip(&self, row: usize) -> &[RoundedSegment] {
        let (per_row, first) = (self.shape.1.div_ceil(SEGMENT), row - row % self.strip_rows);
        &self.segments[first * per_row..self.shape.0.min(first + self.strip_rows) * per_row]
    }
}

impl Coded for RoundedRows {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    unsafe fn decode(&self, rows: Range<usize>, cols: Range<usize>, to: Grid) {
        for (i, row) in rows.enumerate() {
            let (strip, within) = (self.strip(row), row % self.strip_rows);
            let height = self.strip_rows.min(self.shape.0 - (row - within));
            for (j, step) in cols.clone().enumerate() {
                let RoundedSegment { codes, scale, .. } = &strip[step / SEGMENT * height + within];
                // SAFETY: the position lies within the ranges, over which `to` is valid.
                unsafe {
                    to.at(i, j).cast::<f32>().write(scale * f32::from(codes[step % SEGMENT]))
                };
            }
        }
    }
}
