//! Conversions to and from `ndarray`'s views. None copies an element.

use std::ptr::NonNull;

use ndarray::{
    ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis, Ix2, LayoutRef, ShapeBuilder,
    StrideShape,
};

use super::{BatchMut, BatchRef, MatMut, MatRef, Raw};
use crate::{Error, Operand};

/// The first matrix of an array whose last two axes are its rows and columns.
fn first_matrix<T>(first: *const T, shape: &[usize], strides: &[isize]) -> Raw<T> {
    let (&[.., rows, cols], &[.., down, across]) = (shape, strides) else {
        unreachable!("the array has at least two axes")
    };
    Raw { first: first.cast_mut(), shape: (rows, cols), strides: (down, across) }.normalised()
}

/// The count and the stride of a batch along the first axis.
fn batch_axis(shape: &[usize], strides: &[isize]) -> (usize, isize) {
    (shape[0], if shape[0] > 1 && !shape.contains(&0) { strides[0] } else { 0 })
}

impl<'a, T> From<ArrayView2<'a, T>> for MatRef<'a, T> {
    fn from(array: ArrayView2<'a, T>) -> Self {
        Self::new(first_matrix(array.as_ptr(), array.shape(), array.strides()))
    }
}

impl<'a, T> From<ArrayViewMut2<'a, T>> for MatMut<'a, T> {
    fn from(mut array: ArrayViewMut2<'a, T>) -> Self {
        Self::new(first_matrix(array.as_mut_ptr(), array.shape(), array.strides()))
    }
}

impl<'a, T> From<ArrayView3<'a, T>> for BatchRef<'a, T> {
    /// The first axis counts the matrices.
    fn from(array: ArrayView3<'a, T>) -> Self {
        let first = MatRef::new(first_matrix(array.as_ptr(), array.shape(), array.strides()));
        let (count, stride) = batch_axis(array.shape(), array.strides());
        Self { first, count, stride }
    }
}

impl<'a, T> From<ArrayViewMut3<'a, T>> for BatchMut<'a, T> {
    /// The first axis counts the matrices.
    fn from(mut array: ArrayViewMut3<'a, T>) -> Self {
        let first = MatMut::new(first_matrix(array.as_mut_ptr(), array.shape(), array.strides()));
        let (count, stride) = batch_axis(array.shape(), array.strides());
        Self { first, count, stride }
    }
}

impl<'a, T> From<ArrayView2<'a, T>> for Operand<'a, T> {
    fn from(array: ArrayView2<'a, T>) -> Self {
        MatRef::from(array).into()
    }
}

impl<'a, T> From<ArrayView3<'a, T>> for Operand<'a, T> {
    fn from(array: ArrayView3<'a, T>) -> Self {
        BatchRef::from(array).into()
    }
}

impl<'a, T> From<ArrayViewMut2<'a, T>> for BatchMut<'a, T> {
    fn from(array: ArrayViewMut2<'a, T>) -> Self {
        MatMut::from(array).into()
    }
}

impl<T> Raw<T> {
    /// The matrix with each negative stride's axis reversed, since `ndarray` takes no such stride.
    fn ascending(self) -> Result<(StrideShape<Ix2>, *mut T), Error> {
        let Self { shape: (rows, cols), strides: (down, across), .. } = self;
        let reach = |count: usize, stride: isize| count.saturating_sub(1) * stride.unsigned_abs();
        if isize::try_from(rows.max(cols).max(reach(rows, down) + reach(cols, across))).is_err() {
            return Err(Error::TooLarge { shape: self.shape });
        }
        let lowest = |count: usize, stride: isize| if stride < 0 { count - 1 } else { 0 };
        let first = match rows * cols {
            0 => NonNull::dangling().as_ptr(),
            _ => self.at(lowest(rows, down), lowest(cols, across)),
        };
        // `ndarray` can find an overlap in the zero strides of an empty matrix.
        let strides = (down.unsigned_abs(), across.unsigned_abs());
        Ok((if rows * cols == 0 { self.shape.into() } else { self.shape.strides(strides) }, first))
    }

    /// Undoes the reversals of [`Self::ascending`].
    fn restore(self, array: &mut LayoutRef<T, Ix2>) {
        let strides = [self.strides.0, self.strides.1];
        (0..2).filter(|&axis| strides[axis] < 0).for_each(|axis| array.invert_axis(Axis(axis)));
    }
}

impl<'a, T> TryFrom<MatRef<'a, T>> for ArrayView2<'a, T> {
    type Error = Error;

    /// Fails only if a side is longer than `isize::MAX`, as an empty matrix's can be.
    fn try_from(matrix: MatRef<'a, T>) -> Result<Self, Error> {
        let (shape, first) = matrix.raw().ascending()?;
        // SAFETY: these are the matrix's own elements, within the limits that were just checked.
        let mut array = unsafe { Self::from_shape_ptr(shape, first) };
        matrix.raw().restore(array.as_mut());
        Ok(array)
    }
}

impl<'a, T> TryFrom<MatMut<'a, T>> for ArrayViewMut2<'a, T> {
    type Error = Error;

    /// Also fails if both the rows and the columns interleave, as with strides `(2, 3)`.
    fn try_from(matrix: MatMut<'a, T>) -> Result<Self, Error> {
        let raw @ Raw { shape: (rows, cols), strides: (down, across), .. } = matrix.raw();
        let (shape, first) = raw.ascending()?;
        let clears = |outer: isize, count: usize, inner: isize| {
            outer.unsigned_abs() > count.saturating_sub(1) * inner.unsigned_abs()
        };
        if rows * cols > 1 && !clears(down, cols, across) && !clears(across, rows, down) {
            return Err(Error::Interleaved { shape: raw.shape, strides: raw.strides });
        }
        // SAFETY: as for a shared view, and the matrix's borrow is unique.
        let mut array = unsafe { Self::from_shape_ptr(shape, first) };
        raw.restore(array.as_mut());
        Ok(array)
    }
}
