//! Operands that are packed once and multiplied many times.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use kernel_runtime::private::{Prepacked, bad_value};

use super::product::Real;
use crate::{Error, MatMut, MatRef, Number, Operand, Table, bf16, f16};

/// A copy of a matrix in the order that kernels read it: for weights.
///
/// ```
/// use kernels::{Gemm, MatMut, MatRef, Packed};
///
/// let weights = Packed::rhs(MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 2, 2)?)?;
/// let mut y = [0.0; 2];
/// Gemm::new(MatRef::row_major(&[1.0f32, 1.0], 1, 2)?, &weights)
///     .run(MatMut::row_major(&mut y, 1, 2)?)?;
/// assert_eq!(y, [4.0, 6.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// The order depends on the CPU, so it cannot be saved. Only one operand of a product gains from
/// being packed: a second is repacked at each call. Clones share one copy.
#[derive(Clone)]
pub struct Packed<T>(Arc<Prepacked<T>>);

/// The element types of the stock products. Sealed.
#[diagnostic::on_unimplemented(
    message = "no stock product takes `{Self}`",
    note = "to pack for a table of your own, use `Packed::rhs_for` or `Packed::lhs_for`"
)]
#[allow(private_bounds, reason = "it seals the trait")]
pub trait Packable:
    Layouts + Copy + fmt::Debug + Default + PartialEq + Send + Sync + 'static
{
}

#[diagnostic::do_not_recommend]
impl<T: Layouts + Copy + fmt::Debug + Default + PartialEq + Send + Sync + 'static> Packable for T {}

/// Packs for the stock table that is the most likely to use each side.
pub(super) trait Layouts: Sized {
    fn lhs(a: MatRef<Self>) -> Result<Prepacked<Self>, Error>;
    fn rhs(b: MatRef<Self>) -> Result<Prepacked<Self>, Error>;
}

trait Partnered: Real<Self::Partner> {
    /// The other operand of those tables.
    type Partner: Real<Self>;
}

impl<T: Partnered> Layouts for T {
    fn lhs(a: MatRef<T>) -> Result<Prepacked<T>, Error> {
        Prepacked::lhs(<T as Real<T::Partner>>::table(), a)
    }

    fn rhs(b: MatRef<T>) -> Result<Prepacked<T>, Error> {
        Prepacked::rhs(<T::Partner as Real<T>>::table(), b)
    }
}

macro_rules! partners {
    ($($ty:ty => $partner:ty),*) => {$(
        impl Partnered for $ty {
            type Partner = $partner;
        }
    )*};
}

partners!(f32 => f32, f64 => f64, f16 => f32, bf16 => f32, u8 => i8, i8 => u8, i16 => i16);

impl<T: Packable> Packed<T> {
    /// Packs `a`, to be A in any product of its type.
    pub fn lhs(a: MatRef<T>) -> Result<Self, Error> {
        Ok(Self(T::lhs(a)?.into()))
    }

    /// Packs `b`, to be B in any product of its type.
    pub fn rhs(b: MatRef<T>) -> Result<Self, Error> {
        Ok(Self(T::rhs(b)?.into()))
    }
}

impl<T: Number> Packed<T> {
    /// Packs `a`, to be A in products by `table`. Any other table refuses it.
    pub fn lhs_for<B, Acc>(table: &Table<T, B, Acc>, a: MatRef<T>) -> Result<Self, Error> {
        Ok(Self(Prepacked::lhs(table, a)?.only_for(table).into()))
    }

    /// Packs `b`, to be B in products by `table`. Any other table refuses it.
    pub fn rhs_for<A, Acc>(table: &Table<A, T, Acc>, b: MatRef<T>) -> Result<Self, Error> {
        Ok(Self(Prepacked::rhs(table, b)?.only_for(table).into()))
    }
}

impl<T> Packed<T> {
    /// The number of rows of the matrix that was packed.
    pub fn rows(&self) -> usize {
        self.0.shape().0
    }

    /// The number of its columns.
    pub fn cols(&self) -> usize {
        self.0.shape().1
    }

    /// The memory that the copy takes, or that it shares with the one that it is a block of.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

impl<T: Copy + Sync> Packed<T> {
    /// Some of the columns, as [`block`](Self::block) gives them.
    pub fn columns(&self, range: Range<usize>) -> Result<Self, Error> {
        if range.start > range.end {
            return Err(bad_value("the range of columns", range, "in rising order"));
        }
        self.block((0, range.start), (self.rows(), range.len()))
    }

    /// The part of this shape whose first element is at `origin`, packed for the same products.
    ///
    /// Whole columns of a B, or whole rows of an A, share this one's memory if the first is at a multiple
    /// of the tile's [`mr`](crate::Variant::mr). Any other block is copied, so make it once and keep it.
    ///
    /// # Errors
    ///
    /// The block does not fit the matrix.
    pub fn block(&self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        Ok(Self(self.0.block(origin, shape)?.into()))
    }

    /// Writes the matrix that was packed to `to`, which must be of its shape.
    pub fn unpack(&self, to: MatMut<T>) -> Result<(), Error> {
        self.0.unpack(to)
    }
}

impl<'a, T> From<&'a Packed<T>> for Operand<'a, T> {
    #[inline]
    fn from(packed: &'a Packed<T>) -> Self {
        packed.0.operand()
    }
}

impl<T> fmt::Debug for Packed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Packed({}×{})", self.rows(), self.cols())
    }
}
