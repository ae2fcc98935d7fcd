//! The read-only view.

use std::fmt;
use std::marker::PhantomData;

use super::Raw;
use crate::Error;

/// A matrix borrowed for reading, with any strides.
pub struct MatRef<'a, T> {
    // Held as bytes so that the view is covariant in `T`, as a shared slice is.
    raw: Raw<u8>,
    borrow: PhantomData<&'a T>,
}

// SAFETY: it stands for shared references to its elements.
unsafe impl<T: Sync> Send for MatRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatRef<'_, T> {}

impl_copy!([T] MatRef<'_, T>);

impl<'a, T> MatRef<'a, T> {
    /// The elements of `raw` must be readable, and unchanged, for `'a`.
    #[inline]
    pub(super) fn new(Raw { first, shape, strides }: Raw<T>) -> Self {
        Self { raw: Raw { first: first.cast(), shape, strides }, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(self) -> Raw<T> {
        self.as_given().normalised()
    }

    /// A stride that is never stepped along may be anything.
    #[inline]
    pub(crate) fn as_given(self) -> Raw<T> {
        Raw { first: self.raw.first.cast(), shape: self.raw.shape, strides: self.raw.strides }
    }

    /// The matrix whose rows lie one after another at the start of `slice`.
    #[inline]
    pub fn row_major(slice: &'a [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Raw::row_major(std::ptr::from_ref(slice).cast_mut(), rows, cols).map(Self::new)
    }

    /// The matrix whose columns lie one after another at the start of `slice`.
    #[inline]
    pub fn col_major(slice: &'a [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Raw::col_major(std::ptr::from_ref(slice).cast_mut(), rows, cols).map(Self::new)
    }

    /// The matrix whose element `(i, j)` is `slice[first + i * strides.0 + j * strides.1]`.
    /// Strides may be negative or zero.
    #[inline]
    pub fn strided(
        slice: &'a [T],
        first: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        Raw::strided(std::ptr::from_ref(slice).cast_mut(), first, shape, strides).map(Self::new)
    }

    /// The matrix whose element `(i, j)` is at `first.offset(i * strides.0 + j * strides.1)`.
    ///
    /// # Safety
    ///
    /// There are at most `isize::MAX` elements. They lie in one allocation, are aligned and
    /// initialised, and do not change during `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        first: *const T,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Self {
        Self::new(Raw { first: first.cast_mut(), shape, strides })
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

    /// The distances between rows and between columns, in elements. An axis of length 1 has
    /// stride 0, and so do both axes of an empty matrix.
    #[inline]
    pub fn strides(&self) -> (isize, isize) {
        self.raw().strides
    }

    /// The address of element `(0, 0)`, if the matrix is not empty.
    #[inline]
    pub fn as_ptr(&self) -> *const T {
        self.raw().first
    }

    /// An element, or `None` outside the matrix.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Option<&'a T> {
        // SAFETY: every element of the view is borrowed for `'a`.
        self.as_given().get(row, col).map(|element| unsafe { &*element })
    }

    /// The transpose, with no copy.
    #[inline]
    pub fn t(self) -> Self {
        Self::new(self.as_given().t())
    }

    /// The part of `shape` that starts at `origin`. Both are `(row, column)` pairs.
    #[inline]
    pub fn block(self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        self.as_given().block(origin, shape).map(Self::new)
    }

    /// The rows before `row`, and the rest.
    #[inline]
    pub fn split_at_row(self, row: usize) -> Result<(Self, Self), Error> {
        Ok(self.as_given().split_at_row(row)?.map(Self::new).into())
    }

    /// The columns before `col`, and the rest.
    #[inline]
    pub fn split_at_col(self, col: usize) -> Result<(Self, Self), Error> {
        Ok(self.as_given().split_at_col(col)?.map(Self::new).into())
    }
}

impl<T> fmt::Debug for MatRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MatRef({}×{}, strides {:?})", self.rows(), self.cols(), self.strides())
    }
}
