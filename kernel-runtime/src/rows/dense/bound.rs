//! A row kernel with its arguments, and the checks of their shapes.

use std::marker::PhantomData;
use std::{fmt, ptr};

use super::job::{Job, Steps};
use super::table::{RowTable, RowVariant};
use crate::grid::Grid;
use crate::number::repeated;
use crate::rows::Role;
use crate::view::Raw;
use crate::{Error, MatMut, MatRef, Number};

/// Every argument but a scalar is a matrix, in which a stride of zero repeats an element.
#[doc(hidden)]
pub struct RowArgument<'a> {
    pub(super) grid: Grid,
    pub(super) shape: (usize, usize),
    pub(super) scalar: u64,
    pub(super) borrow: PhantomData<&'a ()>,
}

#[doc(hidden)]
impl<'a> RowArgument<'a> {
    #[inline]
    pub fn scalar<T: Number>(value: T) -> Self {
        Self { scalar: repeated(value), ..Self::per_col::<T>(&[]) }
    }

    #[inline]
    pub fn matrix<T: Number>(matrix: MatRef<'a, T>) -> Self {
        Self::new(matrix.raw())
    }

    #[inline]
    pub fn matrix_mut<T: Number>(matrix: MatMut<'a, T>) -> Self {
        Self::new(matrix.raw())
    }

    #[inline]
    pub fn per_row<T: Number>(values: &'a [T]) -> Self {
        Self::new(Raw {
            first: values.as_ptr().cast_mut(),
            shape: (values.len(), 1),
            strides: (1, 0),
        })
    }

    #[inline]
    pub fn per_row_mut<T: Number>(values: &'a mut [T]) -> Self {
        Self::new(Raw { first: values.as_mut_ptr(), shape: (values.len(), 1), strides: (1, 0) })
    }

    #[inline]
    pub fn per_col<T: Number>(values: &'a [T]) -> Self {
        Self::new(Raw {
            first: values.as_ptr().cast_mut(),
            shape: (1, values.len()),
            strides: (0, 1),
        })
    }

    #[inline]
    fn new<T>(mut raw: Raw<T>) -> Self {
        // An empty view may point anywhere, even at null, but a step makes a slice of each of its rows.
        if raw.shape.1 == 0 {
            (raw.first, raw.strides) = (ptr::dangling_mut(), (0, 0));
        }
        Self { grid: Grid::as_given(raw), shape: raw.shape, scalar: 0, borrow: PhantomData }
    }
}

/// What a row kernel's `with` returns: the function with its `N` arguments, ready to [run](Self::run).
#[must_use = "a row kernel does nothing until it is run"]
pub struct BoundRowKernel<'a, const N: usize> {
    table: &'static RowTable,
    variant: &'static RowVariant,
    arguments: [RowArgument<'a>; N],
    threads: Option<usize>,
}

/// # Safety
///
/// There is one argument for each of the table's parameters, of its role and type, and borrowed for
/// writing if that is mutable.
#[inline]
pub unsafe fn bind_rows<'a, const N: usize>(
    table: &'static RowTable,
    arguments: [RowArgument<'a>; N],
) -> BoundRowKernel<'a, N> {
    BoundRowKernel { table, variant: table.selected(), arguments, threads: None }
}

impl<const N: usize> BoundRowKernel<'_, N> {
    /// Uses at most this many threads of the current rayon pool, the caller among them. With 1, rayon is
    /// never touched. Results do not depend on it.
    #[inline]
    pub fn threads(self, limit: usize) -> Self {
        Self { threads: Some(limit), ..self }
    }

    /// Applies the function to each row.
    ///
    /// # Errors
    ///
    /// An argument whose shape or length does not agree with the first matrix, a width that the function
    /// cannot take, or a lack of memory. Nothing is then written.
    #[inline]
    pub fn run(self) -> Result<(), Error> {
        // SAFETY: `bind_rows` was given these arguments for this table, and the variant can run.
        unsafe { run(self.table, Steps::Of(self.variant), &self.arguments, self.threads) }
    }

    /// As [`run`](Self::run), but slowly, by calling the function as it was written.
    ///
    /// # Errors
    ///
    /// As for `run`.
    pub fn reference(self) -> Result<(), Error> {
        // SAFETY: `bind_rows` was given these arguments for this table.
        unsafe { run(self.table, Steps::AsWritten, &self.arguments, self.threads) }
    }

    /// Uses the table's variant at `index`, for tests. `None` unless this CPU runs it.
    #[doc(hidden)]
    pub fn with_variant(self, index: usize) -> Option<Self> {
        let variant = self.table.variants().get(index).filter(|variant| variant.can_run())?;
        Some(Self { variant, ..self })
    }
}

/// # Safety
///
/// The arguments are as [`bind_rows`] asks, and the steps are the table's, for this CPU.
#[inline]
pub(super) unsafe fn run(
    table: &RowTable,
    steps: Steps,
    arguments: &[RowArgument],
    threads: Option<usize>,
) -> Result<(), Error> {
    let (rows, width) = shape(table, arguments)?;
    let parameters = table.program.function.parameters;
    let writes_entries = || parameters.iter().any(|it| it.role == Role::Entry && it.is_mutable);
    if rows == 0 || (width == 0 && !writes_entries()) {
        return Ok(());
    }
    // No assembly takes an empty row, though it has a sum and a greatest element.
    let steps = if width == 0 { Steps::Of(table.portable()) } else { steps };
    // SAFETY: every argument is of this shape.
    unsafe { Job::new(&table.program, steps, arguments, [rows, width]).run(threads) }
}

/// That of the first matrix, if all the arguments agree with it.
#[inline]
fn shape(table: &RowTable, arguments: &[RowArgument]) -> Result<(usize, usize), Error> {
    let function = &table.program.function;
    let each = function
        .parameters
        .iter()
        .zip(arguments)
        .map(|(it, argument)| (it.name, it.role, argument.shape));
    let first = each.clone().find(|&(_, role, _)| role == Role::Table);
    let (other, _, expected @ (rows, width)) = first.expect("some parameter is a matrix");
    for (what, role, found) in each {
        return Err(match role {
            Role::Table if found != expected => {
                Error::UnequalShapes { what, found, other, expected }
            }
            Role::Entry if found.0 != rows => {
                Error::Length { what, found: found.0, expected: rows }
            }
            Role::PerCol if found.1 != width => {
                Error::Length { what, found: found.1, expected: width }
            }
            _ => continue,
        });
    }
    if u32::try_from(width).is_err() {
        return Err(Error::IndexOverflow {
            what: "the `len` of a row",
            value: width as u64,
            most: u32::MAX.into(),
        });
    }
    function.check_width(table.name(), width).map(|()| expected)
}

impl<const N: usize> fmt::Debug for BoundRowKernel<'_, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundRowKernel")
            .field("name", &self.table.name())
            .field("isa", &self.variant.isa())
            .finish()
    }
}
