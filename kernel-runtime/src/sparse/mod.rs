//! Sparse updates of embedding tables, and the lookup that goes with them.
//!
//! A call goes from [`Rows`] and its arguments through `bind`, where `sizes` checks every
//! length, to `apply`. Each thread makes a `list` of a few hundred indices at a time, and hands it to a
//! compiled `routine`. Rows of the batch that need weights go by way of a `stage`, and those that need sums by way
//! of `coalesce`.
//!
//! The driver is `#[inline]` throughout, so that only a program that uses it compiles it.

mod apply;
mod bind;
mod call;
mod coalesce;
mod filter;
mod huge;
mod indices;
mod list;
mod lookup;
mod many;
mod request;
mod routine;
mod rows;
pub(crate) mod sizes;
mod stage;
mod table;
mod terms;
mod verify;

pub use huge::HugePages;
pub use indices::{AnyRowIndex, RowIndex};
pub use rows::Rows;
pub use table::{RuleTable, RuleVariant};

/// What generated code names.
pub mod private {
    pub use super::apply::{apply_reference, apply_rule};
    pub use super::bind::Argument;
    pub use super::many::{Update, apply_to_all, look_up_all};
    pub use super::routine::{IndexRun, RowArgs, each_row};
    pub use super::table::{rule_table, rule_variant};
}
