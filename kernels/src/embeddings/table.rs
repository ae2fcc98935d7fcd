//! A table together with the kernel that reads it.

use kernel_runtime::private::{AnyTable, fuse_4bit, fuse_8bit, look_up_all};

use super::stock;
use crate::{AnyRowIndex, Error, LookupTable, Number, Rows, bf16, f16};

/// A row-major table of any kind, for [`Rows::lookup_in`]. The width of its rows is that of the [`Rows`].
///
/// ```
/// use kernels::{Embeddings, Rows};
///
/// let bytes = Embeddings::quantize_4bit(&[0.0, 15.0, 1.0, 31.0], 2)?;
/// let mut pooled = [0.0; 2];
/// Rows::new(&[0, 1], 2).bags(&[0, 2]).lookup_in(Embeddings::fused_4bit(&bytes), &mut pooled)?;
/// assert_eq!(pooled, [1.0, 46.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Embeddings<'a>(AnyTable<'a>);

impl<'a> Embeddings<'a> {
    /// A table that a [`#[lookup_kernel]`](macro@crate::lookup_kernel) of yours reads.
    pub fn new<T: Number>(kernel: &LookupTable<T>, table: &'a [T]) -> Self {
        Self(kernel.reading(table))
    }

    /// Rows of `f32`.
    #[inline]
    pub fn f32(table: &'a [f32]) -> Self {
        Self::new(stock::sum_f32::TABLE, table)
    }

    /// Rows of `f16`.
    #[inline]
    pub fn f16(table: &'a [f16]) -> Self {
        Self::new(stock::sum_f16::TABLE, table)
    }

    /// Rows of `bf16`.
    #[inline]
    pub fn bf16(table: &'a [bf16]) -> Self {
        Self::new(stock::sum_bf16::TABLE, table)
    }

    /// FBGEMM's rows of 8 bits: a byte for each element, and then a scale and a bias in `f32`.
    #[inline]
    pub fn fused_8bit(table: &'a [u8]) -> Self {
        Self::new(stock::fused_8bit::TABLE, table)
    }

    /// FBGEMM's rows of 4 bits: a byte for each two elements, the first in its low bits, and then a scale and a bias
    /// in `f16`.
    #[inline]
    pub fn fused_4bit(table: &'a [u8]) -> Self {
        Self::new(stock::fused_4bit::TABLE, table)
    }

    /// The bytes for [`fused_8bit`](Self::fused_8bit), as FBGEMM would make them.
    ///
    /// # Errors
    ///
    /// A table that is no whole number of rows, an element that is not finite, or a row whose range is not.
    #[inline]
    pub fn quantize_8bit(table: &[f32], width: usize) -> Result<Vec<u8>, Error> {
        fuse_8bit(table, width)
    }

    /// The bytes for [`fused_4bit`](Self::fused_4bit), as FBGEMM would make them.
    ///
    /// # Errors
    ///
    /// As for [`quantize_8bit`](Self::quantize_8bit), and a row whose scale or bias is too large for `f16`.
    #[inline]
    pub fn quantize_4bit(table: &[f32], width: usize) -> Result<Vec<u8>, Error> {
        fuse_4bit(table, width)
    }

    /// Looks up in many tables, which threads share. They all have as many bags, and row `b` of `pooled` has bag `b`
    /// of each table, side by side. The least of their limits on threads applies.
    ///
    /// # Errors
    ///
    /// As for [`Rows::lookup`], with the number of the table, and for rows with a `batch_stride`. Nothing is written.
    pub fn lookup_all(
        tables: &[(Rows<impl AnyRowIndex>, Self)],
        pooled: &mut [f32],
    ) -> Result<(), Error> {
        look_up_all(tables, pooled)
    }
}

#[doc(hidden)]
impl<'a> From<Embeddings<'a>> for AnyTable<'a> {
    #[inline]
    fn from(embeddings: Embeddings<'a>) -> Self {
        embeddings.0
    }
}
