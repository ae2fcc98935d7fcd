//! The geometry that shared and mutable views have in common.

use crate::Error;

/// A matrix with no lifetime. Its strides count elements.
#[derive(Debug)]
pub struct Raw<T> {
    /// Element (0, 0), if there is one.
    pub first: *mut T,
    pub shape: (usize, usize),
    pub strides: (isize, isize),
}

impl_copy!([T] Raw<T>);

/// How far `count` steps of `stride` reach backwards and forwards. `None` on overflow.
#[inline]
fn reach(count: usize, stride: isize) -> Option<(usize, usize)> {
    let distance = count.saturating_sub(1).checked_mul(stride.unsigned_abs())?;
    Some(if stride < 0 { (distance, 0) } else { (0, distance) })
}

/// Whether every element of a grid with these `(count, stride)` axes is in `0..len`.
#[inline]
pub fn fits<const AXES: usize>(first: usize, axes: [(usize, isize); AXES], len: usize) -> bool {
    let widen = |(low, high): (usize, usize), &(count, stride)| {
        let (back, forward) = reach(count, stride)?;
        Some((low.checked_sub(back)?, high.checked_add(forward)?))
    };
    axes.iter().any(|&(count, _)| count == 0)
        || axes.iter().try_fold((first, first), widen).is_some_and(|(_, high)| high < len)
}

#[cold]
fn check(
    first: usize,
    shape: (usize, usize),
    strides: (isize, isize),
    len: usize,
) -> Result<(), Error> {
    if !fits(first, [(shape.0, strides.0), (shape.1, strides.1)], len) {
        return Err(Error::OutsideSlice { shape, first, strides, len });
    }
    // Zero strides let a matrix of any size fit. No loop could ever cover this one.
    match shape.0.checked_mul(shape.1).map(isize::try_from) {
        Some(Ok(_)) => Ok(()),
        _ => Err(Error::TooLarge { shape }),
    }
}

impl<T> Raw<T> {
    #[inline]
    pub fn strided(
        slice: *mut [T],
        first: usize,
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        // Tiny products make three views each. With numbers so small, and none negative, nothing can overflow.
        const SMALL: usize = 1 << (usize::BITS / 2 - 1);
        let [rows, cols] = [shape.0, shape.1].map(|count| count.wrapping_sub(1));
        let (down, across, len) = (strides.0 as usize, strides.1 as usize, slice.len());
        if (first | rows | cols | down | across) >= SMALL
            || first + rows * down + cols * across >= len
        {
            check(first, shape, strides, len)?;
        }
        Ok(Self { first: slice.cast::<T>().wrapping_add(first), shape, strides })
    }

    #[inline]
    pub fn row_major(slice: *mut [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Self::dense(slice, (rows, cols), (cols as isize, 1))
    }

    #[inline]
    pub fn col_major(slice: *mut [T], rows: usize, cols: usize) -> Result<Self, Error> {
        Self::dense(slice, (rows, cols), (1, rows as isize))
    }

    /// A cheaper check than `strided`'s, since tiny products make three views each.
    #[inline]
    fn dense(
        slice: *mut [T],
        shape: (usize, usize),
        strides: (isize, isize),
    ) -> Result<Self, Error> {
        let len = slice.len();
        match shape.0.checked_mul(shape.1) {
            Some(count) if count <= len.min(isize::MAX as usize) => {
                Ok(Self { first: slice.cast(), shape, strides })
            }
            _ => Err(Error::OutsideSlice { shape, first: 0, strides, len }),
        }
    }

    /// Clears the strides that are never stepped along, which may be too large to count in bytes.
    #[inline]
    pub fn normalised(self) -> Self {
        let (rows, cols) = self.shape;
        let used =
            |count: usize, stride| if count > 1 && rows != 0 && cols != 0 { stride } else { 0 };
        Self { strides: (used(rows, self.strides.0), used(cols, self.strides.1)), ..self }
    }

    /// Refuses a matrix in which two positions have one address.
    #[inline]
    pub fn distinct(self) -> Result<Self, Error> {
        let Self { shape: (rows, cols), strides, .. } = self;
        let (down, across) = (strides.0.unsigned_abs(), strides.1.unsigned_abs());
        let is_nested =
            |inner: usize, count, outer| inner > 0 && inner.saturating_mul(count) <= outer;
        let is_plain = is_nested(across, cols, down) || is_nested(down, rows, across);
        if is_plain || rows * cols <= 1 || !collides((rows, cols), (down, across)) {
            Ok(self)
        } else {
            Err(Error::Overlap { shape: self.shape, strides })
        }
    }

    #[inline]
    pub fn at(self, row: usize, col: usize) -> *mut T {
        let offset = |index: usize, stride: isize| (index as isize).wrapping_mul(stride);
        self.first
            .wrapping_offset(offset(row, self.strides.0).wrapping_add(offset(col, self.strides.1)))
    }

    #[inline]
    pub fn get(self, row: usize, col: usize) -> Option<*mut T> {
        (row < self.shape.0 && col < self.shape.1).then(|| self.at(row, col))
    }

    #[inline]
    pub fn t(self) -> Self {
        let Self { first, shape, strides } = self;
        Self { first, shape: (shape.1, shape.0), strides: (strides.1, strides.0) }
    }

    #[inline]
    pub fn block(self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        let within = self.shape;
        let fits =
            |start: usize, count, total| start.checked_add(count).is_some_and(|end| end <= total);
        if fits(origin.0, shape.0, within.0) && fits(origin.1, shape.1, within.1) {
            Ok(Self { first: self.at(origin.0, origin.1), shape, ..self })
        } else {
            Err(Error::OutsideMatrix { origin, shape, within })
        }
    }

    #[inline]
    pub fn split_at_row(self, row: usize) -> Result<[Self; 2], Error> {
        let (rows, cols) = self.shape;
        Ok([self.block((0, 0), (row, cols))?, self.block((row, 0), (rows - row, cols))?])
    }

    #[inline]
    pub fn split_at_col(self, col: usize) -> Result<[Self; 2], Error> {
        let (rows, cols) = self.shape;
        Ok([self.block((0, 0), (rows, col))?, self.block((0, col), (rows, cols - col))?])
    }
}

/// The nearest two positions with one address are `across / gcd` rows and `down / gcd` columns
/// apart.
fn collides((rows, cols): (usize, usize), (down, across): (usize, usize)) -> bool {
    let (mut gcd, mut rest) = (down, across);
    while rest != 0 {
        (gcd, rest) = (rest, gcd % rest);
    }
    gcd == 0 || (across / gcd < rows && down / gcd < cols)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_checks_agree_with_listing_every_element() {
        let mut data = [0u8; 24];
        let strides = (-7..=7).flat_map(|down| (-7..=7).map(move |across| (down, across)));
        for (strides, size) in strides.flat_map(|strides| (0..25).map(move |size| (strides, size)))
        {
            let (rows, cols) = (size / 5, size % 5);
            let offset = |at: usize| {
                11 + (at / cols) as isize * strides.0 + (at % cols) as isize * strides.1
            };
            let offsets: HashSet<isize> = (0..rows * cols).map(offset).collect();
            let raw = Raw::strided(&mut data[..], 11, (rows, cols), strides);
            assert_eq!(raw.is_ok(), offsets.iter().all(|offset| (0..24).contains(offset)));
            if let Ok(raw) = raw {
                assert_eq!(raw.distinct().is_ok(), offsets.len() == rows * cols, "{raw:?}");
            }
        }
    }
}
