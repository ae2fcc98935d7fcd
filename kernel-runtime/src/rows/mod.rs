//! The language of rows, which `#[adagrad_kernel]` and `#[row_kernel]` share, and the driver that
//! applies it to dense matrices. `sparse` has the one for indexed rows.

mod dense;
mod function;
mod reduce;
mod row;
pub(crate) mod stochastic;
mod stored;

pub use self::dense::{BoundRowKernel, RowTable, RowVariant};
pub(crate) use self::function::{Role, RowFunction, RowParameter};
pub use self::row::{Mask, Row, RowOperand};
pub use self::stochastic::HalfFloat;

/// What generated code names.
pub mod private {
    pub use super::dense::private::*;
    pub use super::function::{Exchanged, Role, RowFunction, RowParameter};
    pub use super::reduce::{Reduction, reduce};
    pub use super::row::{Arena, zip_rows};
    pub use super::stochastic::toward_zero;
    pub use super::stored::{Stored, widened};
}
