//! The mutable view.

use std::fmt;
use std::marker::PhantomData;

use super::{MatRef, Raw};
use crate::Error;

/// A matrix borrowed for writing, with any strides that keep its elements apart.
///
/// It borrows its elements and not the gaps between them, so blocks that interleave in memory can
/// be used at once.
pub struct MatMut<'a, T> {
    raw: Raw<T>,
    borrow: PhantomData<&'a mut T>,
}

// SAFETY: it stands for unique references to its elements.
unsafe impl<T: Send> Send for MatMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatMut<'_, T> {}

impl<'a, T> MatMut<'a, T> {
    /// The elements of `raw` must be distinct, and the view's alone for `'a`.
    #[inline]
    pub(super) fn new(raw: Raw<T>) -> Self {
        Self { raw, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> Raw<T> {
        self.raw.normalised()
    }

    /// The matrix whose rows lie one after another at the start of `slice`.
    #[inline]
    pub fn row_major(slice: &'a mut [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Raw::row_major(slice, rows, cols).map(Self::new)
    }

    /// The matrix whose columns lie one after another at the start of `slice`.
    #[inline]
    pub fn col_major(slice: &'a mut [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Raw::col_major(slice, rows, cols).map(Self::new)
    }

    /// The matrix whose element `(i, j)` is `slice[first + i * strides.0 + j * strides.1]`.
    /// It is an error for two positions to share an element.
    #[inline]
    pub fn strided(
        slice: &'a mut [T],
        first: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        Raw::strided(slice, first, shape, strides)?.distinct().map(Self::new)
    }

    /// The matrix whose element `(i, j)` is at `first.offset(i * strides.0 + j * strides.1)`.
    ///
    /// # Safety
    ///
    /// The elements are distinct, lie in one allocation, are aligned and initialised, and nothing
    /// else uses them during `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        first: *mut T,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Self {
        Self::new(Raw { first, shape, strides })
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.raw.shape.0
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.raw.shape.1
    }

    /// As [`MatRef::strides`].
    #[inline]
    pub fn strides(&self) -> (isize, isize) {
        self.raw().strides
    }

    /// The address of element `(0, 0)`, if the matrix is not empty.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.raw.first
    }

    /// The same matrix, for a shorter time, so that a call can consume it.
    #[inline]
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut::new(self.raw)
    }

    /// The same matrix, for reading.
    #[inline]
    pub fn as_ref(&self) -> MatRef<'_, T> {
        MatRef::new(self.raw)
    }

    /// An element, or `None` outside the matrix.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Option<&T> {
        self.as_ref().get(row, col)
    }

    /// An element to change, or `None` outside the matrix.
    #[inline]
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        // SAFETY: every element of the view is its alone, and `self` stays borrowed.
        self.raw.get(row, col).map(|element| unsafe { &mut *element })
    }

    /// The transpose, with no copy.
    #[inline]
    pub fn t(self) -> Self {
        Self::new(self.raw.t())
    }

    /// The part of `shape` that starts at `origin`. Both are `(row, column)` pairs.
    #[inline]
    pub fn block(self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        self.raw.block(origin, shape).map(Self::new)
    }

    /// The rows before `row`, and the rest.
    #[inline]
    pub fn split_at_row(self, row: usize) -> Result<(Self, Self), Error> {
        Ok(self.raw.split_at_row(row)?.map(Self::new).into())
    }

    /// The columns before `col`, and the rest.
    #[inline]
    pub fn split_at_col(self, col: usize) -> Result<(Self, Self), Error> {
        Ok(self.raw.split_at_col(col)?.map(Self::new).into())
    }
}

impl<'a, T> From<MatMut<'a, T>> for MatRef<'a, T> {
    #[inline]
    fn from(matrix: MatMut<'a, T>) -> Self {
        Self::new(matrix.raw)
    }
}

impl<T> fmt::Debug for MatMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MatMut({}×{}, strides {:?})", self.rows(), self.cols(), self.strides())
    }
}
