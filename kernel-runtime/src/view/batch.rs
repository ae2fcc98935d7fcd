//! Matrices of one shape, a constant distance apart.

use super::raw::fits;
use super::{MatMut, MatRef, Raw};
use crate::Error;

/// Matrices borrowed for reading: an operand of a batched product.
#[derive(Debug)]
pub struct BatchRef<'a, T> {
    pub(crate) first: MatRef<'a, T>,
    pub(crate) count: usize,
    pub(crate) stride: isize,
}

/// Matrices borrowed for writing: the output of a batched product.
#[derive(Debug)]
pub struct BatchMut<'a, T> {
    pub(crate) first: MatMut<'a, T>,
    pub(crate) count: usize,
    pub(crate) stride: isize,
}

impl_copy!([T] BatchRef<'_, T>);

/// The first matrix, which is never read if there are none, and the normalised batch stride.
fn check<T>(
    slice: *mut [T],
    first: usize,
    (count, rows, cols): (usize, usize, usize),
    (stride, down, across): (isize, isize, isize),
) -> Result<(Raw<T>, isize), Error> {
    let (shape, len) = ((rows, cols), slice.len());
    if count == 0 {
        return Ok((Raw { first: slice.cast(), shape, strides: (0, 0) }, 0));
    }
    let raw = Raw::strided(slice, first, shape, (down, across))?.normalised();
    if !fits(first, [(count, stride), (rows, down), (cols, across)], len) {
        return Err(Error::BatchOutsideSlice { count, shape, stride, len });
    }
    Ok((raw, if count > 1 && rows * cols > 0 { stride } else { 0 }))
}

fn nth<T>(raw: Raw<T>, stride: isize, index: usize) -> Raw<T> {
    Raw { first: raw.first.wrapping_offset((index as isize).wrapping_mul(stride)), ..raw }
}

fn dense_strides(rows: usize, cols: usize) -> (isize, isize, isize) {
    let signed = |size: usize| size.try_into().unwrap_or(isize::MAX);
    (signed(rows.saturating_mul(cols)), signed(cols), 1)
}

impl<'a, T> BatchRef<'a, T> {
    /// `count` row-major matrices, one after another at the start of `slice`.
    pub fn row_major(
        slice: &'a [T],
        count: usize,
        rows: usize,
        cols: usize,
    ) -> Result<Self, Error> {
        Self::strided(slice, 0, (count, rows, cols), dense_strides(rows, cols))
    }

    /// The batch of shape `(count, rows, cols)` in which element `(i, j)` of matrix `b` is
    /// `slice[first + b * strides.0 + i * strides.1 + j * strides.2]`. A batch stride of 0 repeats
    /// one matrix.
    pub fn strided(
        slice: &'a [T],
        first: usize,
        shape: (usize, usize, usize),
        strides: (isize, isize, isize),
    ) -> Result<Self, Error> {
        let (raw, stride) = check(std::ptr::from_ref(slice).cast_mut(), first, shape, strides)?;
        Ok(Self { first: MatRef::new(raw), count: shape.0, stride })
    }

    /// One matrix, `count` times.
    pub fn repeated(matrix: MatRef<'a, T>, count: usize) -> Self {
        Self { first: matrix, count, stride: 0 }
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of rows of each.
    pub fn rows(&self) -> usize {
        self.first.rows()
    }

    /// The number of columns of each.
    pub fn cols(&self) -> usize {
        self.first.cols()
    }

    /// One of the matrices, or `None` past the last.
    pub fn get(&self, index: usize) -> Option<MatRef<'a, T>> {
        (index < self.count).then(|| MatRef::new(nth(self.first.raw(), self.stride, index)))
    }

    /// The transpose of each matrix, with no copy.
    pub fn t(self) -> Self {
        Self { first: self.first.t(), ..self }
    }
}

impl<'a, T> BatchMut<'a, T> {
    /// `count` row-major matrices, one after another at the start of `slice`.
    pub fn row_major(
        slice: &'a mut [T],
        count: usize,
        rows: usize,
        cols: usize,
    ) -> Result<Self, Error> {
        Self::strided(slice, 0, (count, rows, cols), dense_strides(rows, cols))
    }

    /// As [`BatchRef::strided`]. Taken from the smallest to the largest, each stride must step
    /// past all that the smaller ones reach, so attention heads may interleave.
    pub fn strided(
        slice: &'a mut [T],
        first: usize,
        shape: (usize, usize, usize),
        strides: (isize, isize, isize),
    ) -> Result<Self, Error> {
        let (raw, stride) = check(slice, first, shape, strides)?;
        let (count, rows, cols) = shape;
        let mut axes = [(stride, count), (raw.strides.0, rows), (raw.strides.1, cols)]
            .map(|(stride, count)| (stride.unsigned_abs(), count));
        axes.sort_unstable();
        let is_empty = axes.iter().any(|&(_, count)| count == 0);
        let mut stepped = axes.into_iter().filter(|&(_, count)| count > 1);
        let nest =
            |reach: usize, (stride, count)| (stride > reach).then(|| reach + stride * (count - 1));
        if !is_empty && stepped.try_fold(0, nest).is_none() {
            return Err(Error::BatchOverlap { shape: raw.shape, strides: raw.strides, stride });
        }
        Ok(Self { first: MatMut::new(raw), count, stride })
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of rows of each.
    pub fn rows(&self) -> usize {
        self.first.rows()
    }

    /// The number of columns of each.
    pub fn cols(&self) -> usize {
        self.first.cols()
    }

    /// One of the matrices, or `None` past the last.
    pub fn get_mut(&mut self, index: usize) -> Option<MatMut<'_, T>> {
        (index < self.count).then(|| MatMut::new(nth(self.first.raw(), self.stride, index)))
    }

    /// Each of the matrices. They do not overlap, so all may be held at once.
    pub fn iter_mut(
        &mut self,
    ) -> impl DoubleEndedIterator<Item = MatMut<'_, T>> + ExactSizeIterator {
        let (first, stride) = (self.first.reborrow(), self.stride);
        (0..self.count).map(move |index| MatMut::new(nth(first.raw(), stride, index)))
    }

    /// The same batch, for a shorter time, so that a call can consume it.
    pub fn reborrow(&mut self) -> BatchMut<'_, T> {
        BatchMut { first: self.first.reborrow(), count: self.count, stride: self.stride }
    }

    /// The same batch, for reading.
    pub fn as_ref(&self) -> BatchRef<'_, T> {
        BatchRef { first: self.first.as_ref(), count: self.count, stride: self.stride }
    }

    /// The transpose of each matrix, with no copy.
    pub fn t(self) -> Self {
        Self { first: self.first.t(), ..self }
    }
}

impl<'a, T> From<MatRef<'a, T>> for BatchRef<'a, T> {
    /// A batch of one.
    #[inline]
    fn from(matrix: MatRef<'a, T>) -> Self {
        Self::repeated(matrix, 1)
    }
}

impl<'a, T> From<MatMut<'a, T>> for BatchMut<'a, T> {
    /// A batch of one.
    #[inline]
    fn from(first: MatMut<'a, T>) -> Self {
        Self { first, count: 1, stride: 0 }
    }
}

impl<'a, T> From<&'a mut MatMut<'_, T>> for BatchMut<'a, T> {
    #[inline]
    fn from(matrix: &'a mut MatMut<'_, T>) -> Self {
        matrix.reborrow().into()
    }
}

impl<'a, T> From<&'a mut BatchMut<'_, T>> for BatchMut<'a, T> {
    fn from(batch: &'a mut BatchMut<'_, T>) -> Self {
        batch.reborrow()
    }
}
