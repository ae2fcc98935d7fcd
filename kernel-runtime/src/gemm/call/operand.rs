//! What a caller may give as A or B.

use std::panic::RefUnwindSafe;

use crate::gemm::pack::{Coded, Decoded, OperandData, Prepacked, Produce, Side, Unpacked};
use crate::gemm::table::Table;
use crate::gemm::table::kernel::Kernel;
use crate::grid::Grid;
use crate::number::convert;
use crate::pool::room_for;
use crate::view::Raw;
use crate::{BatchRef, Error, MatMut, MatRef, Number};

/// A or B of a product: made with `into` from a [`MatRef`], a [`BatchRef`], a `&Packed` or a
/// `&QuantizedMatrix`.
pub struct Operand<'a, T>(Kind<'a, T>);

enum Kind<'a, T> {
    Matrix(MatRef<'a, T>),
    Batch(BatchRef<'a, T>),
    Packed(&'a Prepacked<T>),
    /// Only if `T` is `f32`.
    #[cfg_attr(not(feature = "quant"), expect(dead_code, reason = "nothing else is coded"))]
    Coded(&'a dyn Coded),
    /// Of this many rows and columns.
    Computed(&'a (dyn Produce + RefUnwindSafe), (usize, usize)),
}

impl_copy!([T] Operand<'_, T>);

impl_copy!([T] Kind<'_, T>);

impl<'a, T> From<MatRef<'a, T>> for Operand<'a, T> {
    #[inline]
    fn from(matrix: MatRef<'a, T>) -> Self {
        Self(Kind::Matrix(matrix))
    }
}

impl<'a, T> From<&MatRef<'a, T>> for Operand<'a, T> {
    #[inline]
    fn from(matrix: &MatRef<'a, T>) -> Self {
        (*matrix).into()
    }
}

impl<'a, T> From<&'a MatMut<'_, T>> for Operand<'a, T> {
    #[inline]
    fn from(matrix: &'a MatMut<'_, T>) -> Self {
        matrix.as_ref().into()
    }
}

impl<'a, T> From<BatchRef<'a, T>> for Operand<'a, T> {
    #[inline]
    fn from(batch: BatchRef<'a, T>) -> Self {
        Self(Kind::Batch(batch))
    }
}

impl<'a, T> From<&BatchRef<'a, T>> for Operand<'a, T> {
    #[inline]
    fn from(batch: &BatchRef<'a, T>) -> Self {
        (*batch).into()
    }
}

impl<T> Prepacked<T> {
    #[inline]
    pub fn operand(&self) -> Operand<'_, T> {
        Operand(Kind::Packed(self))
    }
}

#[cfg(feature = "quant")]
impl<'a> Operand<'a, f32> {
    pub(in crate::gemm) fn coded(matrix: &'a dyn Coded) -> Self {
        Self(Kind::Coded(matrix))
    }
}

impl<'a, T> Operand<'a, T> {
    #[cfg(feature = "quant")]
    pub(super) fn as_coded<C: Coded>(self) -> Option<&'a C> {
        let Kind::Coded(matrix) = self.0 else { return None };
        (matrix as &dyn std::any::Any).downcast_ref()
    }

    /// # Safety
    ///
    /// It produces elements of `T` over the shape, by the lines of the side that it is used as.
    pub(in crate::gemm) unsafe fn computed(
        elements: &'a (dyn Produce + RefUnwindSafe),
        shape: (usize, usize),
    ) -> Self {
        Self(Kind::Computed(elements, shape))
    }

    #[inline]
    pub(in crate::gemm) fn shape(self) -> (usize, usize) {
        match self.0 {
            Kind::Matrix(matrix) | Kind::Batch(BatchRef { first: matrix, .. }) => {
                matrix.raw().shape
            }
            Kind::Packed(panels) => panels.shape(),
            Kind::Coded(matrix) => matrix.shape(),
            Kind::Computed(_, shape) => shape,
        }
    }

    #[inline]
    pub(in crate::gemm) fn matrix(self) -> Option<Raw<T>> {
        match self.0 {
            Kind::Matrix(matrix) => Some(matrix.as_given()),
            Kind::Packed(panels) => panels.as_matrix(),
            _ => None,
        }
    }

    #[cfg(feature = "quant")]
    pub(in crate::gemm) fn is_packed(self) -> bool {
        matches!(self.0, Kind::Packed(_))
    }

    pub(in crate::gemm) fn has_panels(self) -> bool {
        matches!(self.0, Kind::Packed(packed) if packed.as_plain().is_none())
    }

    /// Anything but a batch is repeated for each matrix of C.
    #[inline]
    pub(in crate::gemm) fn check_count(
        self,
        what: &'static str,
        expected: usize,
    ) -> Result<(), Error> {
        match self.0 {
            Kind::Batch(BatchRef { count: found, .. }) if found != expected => {
                Err(Error::Length { what, found, expected })
            }
            _ => Ok(()),
        }
    }

    pub(in crate::gemm) fn check_table<A, B, Acc>(
        self,
        table: &Table<A, B, Acc>,
    ) -> Result<(), Error> {
        match self.0 {
            Kind::Packed(panels) => panels.check(table),
            _ => Ok(()),
        }
    }

    /// The operand of one product of a batch.
    pub(in crate::gemm) fn nth(self, index: usize) -> Self {
        match self.0 {
            Kind::Batch(batch) => batch.get(index).expect("the counts were checked").into(),
            _ => self,
        }
    }

    /// Has `compute` fill `sums`, unless a packed operand remembers them.
    pub(in crate::gemm) fn line_sums<Acc: Number>(
        self,
        side: Side,
        sums: &mut [Acc],
        compute: impl FnOnce(&mut [Acc]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let cell = match self.0 {
            // Sums that wrapped at one width would be wrong at another.
            Kind::Packed(panels) if panels.side() == side && size_of::<Acc>() == 4 => {
                &panels.line_sums
            }
            _ => return compute(sums),
        };
        // Not `get_or_init`, which would hold a lock across a threaded product.
        match cell.get() {
            Some(known) => {
                sums.iter_mut().zip(known).for_each(|(sum, &known)| *sum = convert(known))
            }
            None => {
                compute(sums)?;
                let mut known = room_for(sums.len())?;
                known.extend(sums.iter().map(|&sum| convert::<Acc, i32>(sum)));
                _ = cell.set(known);
            }
        }
        Ok(())
    }
}

/// The operand of one product, by lines and steps.
pub enum Input<'a, T> {
    Matrix(Grid),
    Packed(Unpacked<'a, T>),
    Coded(Decoded<'a>),
    Computed(&'a (dyn Produce + RefUnwindSafe)),
}

impl<'a, T: Sync> Input<'a, T> {
    pub fn new(operand: Operand<'a, T>, side: Side) -> Self {
        match operand.0 {
            Kind::Matrix(matrix) | Kind::Batch(BatchRef { first: matrix, .. }) => {
                Input::Matrix(Grid::of(if side == Side::Lhs { matrix } else { matrix.t() }.raw()))
            }
            Kind::Packed(packed) => match packed.as_plain() {
                Some(lines) => Input::Matrix(if packed.side() == side { lines } else { lines.t() }),
                None => Input::Packed(Unpacked(packed, side)),
            },
            Kind::Coded(matrix) => Input::Coded(Decoded(matrix, side)),
            Kind::Computed(elements, _) => Input::Computed(elements),
        }
    }

    pub fn as_v(&self, kernel: &'static Kernel) -> OperandData<'_> {
        match self.as_s() {
            source @ OperandData::Computed(it) => it.as_vectors(kernel).unwrap_or(source),
            matrix => matrix,
        }
    }

    pub fn as_s(&self) -> OperandData<'_> {
        match self {
            Input::Matrix(grid) => OperandData::Matrix(*grid),
            Input::Packed(unpacked) => OperandData::Computed(unpacked),
            Input::Coded(decoded) => OperandData::Computed(decoded),
            Input::Computed(elements) => OperandData::Computed(*elements),
        }
    }
}
