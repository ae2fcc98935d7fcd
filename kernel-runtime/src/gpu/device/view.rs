//! Views of matrices in device buffers, with the checks of the CPU's views.

use std::marker::PhantomData;
use std::{fmt, ptr};

use crate::Error;
use crate::gpu::ptx::{Buffer, Pod};
use crate::view::Raw;

/// A matrix in a [`Buffer`], borrowed for reading: the device's [`MatRef`](crate::MatRef).
pub struct MatRef<'a, T> {
    /// Its pointer is a device address, and is never followed.
    raw: Raw<T>,
    pub(super) device: usize,
    borrow: PhantomData<&'a Buffer<T>>,
}

/// A matrix in a [`Buffer`], borrowed for writing: the device's [`MatMut`](crate::MatMut).
#[derive(Debug)]
pub struct MatMut<'a, T> {
    view: MatRef<'a, T>,
    borrow: PhantomData<&'a mut Buffer<T>>,
}

// SAFETY: it stands for a shared reference to a buffer.
unsafe impl<T: Sync> Send for MatRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatRef<'_, T> {}

impl<'a, T: Pod> MatRef<'a, T> {
    /// The matrix whose rows lie one after another at the start of `buffer`.
    pub fn row_major(buffer: &'a Buffer<T>, rows: usize, cols: usize) -> Result<Self, Error> {
        Self::new(buffer, |elements| Raw::row_major(elements, rows, cols))
    }

    /// The matrix whose columns lie one after another at the start of `buffer`.
    pub fn col_major(buffer: &'a Buffer<T>, rows: usize, cols: usize) -> Result<Self, Error> {
        Self::new(buffer, |elements| Raw::col_major(elements, rows, cols))
    }

    /// The matrix whose element `(i, j)` is `buffer[first + i * strides.0 + j * strides.1]`.
    pub fn strided(
        buffer: &'a Buffer<T>,
        first: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        Self::new(buffer, |elements| Raw::strided(elements, first, shape, strides))
    }

    fn new(
        buffer: &'a Buffer<T>,
        view: impl FnOnce(*mut [T]) -> Result<Raw<T>, Error>,
    ) -> Result<Self, Error> {
        let first = ptr::without_provenance_mut(buffer.raw() as usize);
        let raw = view(ptr::slice_from_raw_parts_mut(first, buffer.len()))?.normalised();
        Ok(Self { raw, device: buffer.device(), borrow: PhantomData })
    }
}

impl<T> MatRef<'_, T> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.raw.shape.0
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.raw.shape.1
    }

    /// The transpose, with no copy.
    pub fn t(self) -> Self {
        Self { raw: self.raw.t(), ..self }
    }

    /// The part of `shape` that starts at `origin`. Both are `(row, column)` pairs.
    pub fn block(self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        Ok(Self { raw: self.raw.block(origin, shape)?, ..self })
    }

    pub(super) fn shape(self) -> (usize, usize) {
        self.raw.shape
    }

    /// The first element's address, and the strides in bytes.
    pub(super) fn words(self) -> [u64; 3] {
        let bytes = |stride: isize| (stride as i64 * size_of::<T>() as i64).cast_unsigned();
        [self.raw.first.addr() as u64, bytes(self.raw.strides.0), bytes(self.raw.strides.1)]
    }
}

impl<'a, T: Pod> MatMut<'a, T> {
    /// As [`MatRef::row_major`].
    pub fn row_major(buffer: &'a mut Buffer<T>, rows: usize, cols: usize) -> Result<Self, Error> {
        MatRef::row_major(buffer, rows, cols).map(Self::new)
    }

    /// As [`MatRef::col_major`].
    pub fn col_major(buffer: &'a mut Buffer<T>, rows: usize, cols: usize) -> Result<Self, Error> {
        MatRef::col_major(buffer, rows, cols).map(Self::new)
    }

    /// As [`MatRef::strided`]. It is an error for two positions to share an element.
    pub fn strided(
        buffer: &'a mut Buffer<T>,
        first: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        let view = MatRef::strided(buffer, first, shape, strides)?;
        view.raw.distinct().map(|_| Self::new(view))
    }
}

impl<'a, T> MatMut<'a, T> {
    fn new(view: MatRef<'a, T>) -> Self {
        Self { view, borrow: PhantomData }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.view.rows()
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.view.cols()
    }

    /// The same matrix, for a shorter time, so that a call can consume it.
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut::new(self.view)
    }

    /// The same matrix, for reading.
    pub fn as_ref(&self) -> MatRef<'_, T> {
        self.view
    }

    /// The transpose, with no copy.
    pub fn t(self) -> Self {
        Self::new(self.view.t())
    }

    /// As [`MatRef::block`].
    pub fn block(self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        self.view.block(origin, shape).map(Self::new)
    }
}

impl_copy!([T] MatRef<'_, T>);

impl<T> fmt::Debug for MatRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Raw { shape: (rows, cols), strides, .. }, device) = (self.raw, self.device);
        write!(f, "MatRef({rows}×{cols}, strides {strides:?}, on device {device})")
    }
}
