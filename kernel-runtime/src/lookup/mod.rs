//! What a `#[lookup_kernel]` is compiled into, and the sums of bags that its routines take. `sparse/lookup.rs` feeds
//! them from a caller's indices.
//!
//! The functions here are `#[inline]` so that only programs with a lookup compile them.

mod bags;
mod columns;
mod fused;
mod plain;
mod routine;
mod table;
mod verify;

pub(crate) use self::bags::Bags;
pub(crate) use self::columns::{List, Source, Terms};
pub(crate) use self::plain::plain_f32;
pub use self::table::{AnyTable, LookupTable, LookupVariant};

/// What generated code names.
pub mod private {
    pub use super::fused::{fuse_4bit, fuse_8bit};
    pub use super::routine::{LookupArgs, each_bag};
    pub use super::table::{AnyTable, RowForm, lookup_table, lookup_variant};
}
