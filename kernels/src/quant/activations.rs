//! Activations that are rounded once and multiplied several times.

use std::fmt;
use std::sync::Arc;

use kernel_runtime::private::RoundedRows;

use crate::{Error, MatRef, Operand};

/// A matrix rounded as [`Gemm::int8_activations`](crate::Gemm::int8_activations) rounds it, to be A in any
/// number of products with weights of any format. Each gives the same bits as it would with that option,
/// wherever that has an effect.
///
/// ```
/// use kernels::quant::{Format, Int8Activations, QuantizedMatrix};
/// use kernels::{Gemm, MatMut, MatRef};
///
/// let b = MatRef::row_major(&[-8.0f32; 32], 32, 1)?;
/// let (wq, wk) = (QuantizedMatrix::quantize(Format::Q4_0, b)?, QuantizedMatrix::quantize(Format::Q5_0, b)?);
///
/// let x = Int8Activations::new(MatRef::row_major(&[127.0; 32], 1, 32)?)?;
/// let (mut q, mut k) = ([0.0], [0.0]);
/// Gemm::new(&x, &wq).run(MatMut::row_major(&mut q, 1, 1)?)?;
/// Gemm::new(&x, &wk).run(MatMut::row_major(&mut k, 1, 1)?)?;
/// assert_eq!([q, k], [[-8.0 * 127.0 * 32.0]; 2]);
/// # Ok::<(), kernels::Error>(())
/// ```
#[derive(Clone)]
pub struct Int8Activations(Arc<RoundedRows>);

impl Int8Activations {
    /// Rounds the m×k matrix `x`, into 1.75 bytes for each element.
    #[inline]
    pub fn new(x: MatRef<f32>) -> Result<Self, Error> {
        Ok(Self(RoundedRows::new(x, super::stock::q8_0::TABLE)?.into()))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.rows_and_cols().0
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.0.rows_and_cols().1
    }
}

impl<'a> From<&'a Int8Activations> for Operand<'a, f32> {
    #[inline]
    fn from(rounded: &'a Int8Activations) -> Self {
        rounded.0.operand()
    }
}

impl fmt::Debug for Int8Activations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Int8Activations({}×{})", self.rows(), self.cols())
    }
}
