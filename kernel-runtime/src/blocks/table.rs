//! The variants of a block kernel, and the choice among them.

use std::fmt;

use super::form::{FieldWords, Form};
use super::routine::{MOST_COLUMNS, Routines};
use crate::dispatch::{Dispatch, Identity, Requirements, impl_table};

type ToWords<Fields> = fn(Fields) -> FieldWords;

/// What a `#[block_kernel]` function was compiled into. `G` is the fields of a group and `B` those of a
/// block: each a tuple, unless there is exactly one.
pub struct BlockTable<G, B> {
    pub(crate) dispatch: Dispatch<BlockVariant>,
    pub(crate) form: &'static Form,
    #[cfg_attr(not(feature = "quant"), expect(dead_code, reason = "no matrix can be made"))]
    pub(crate) to_words: (ToWords<G>, ToWords<B>),
}

/// A block kernel's code for one ISA.
pub struct BlockVariant {
    requirements: Requirements,
    /// Of a panel.
    pub(crate) columns: usize,
    pub(crate) routines: Routines,
}

impl_table!(BlockTable<G, B>, BlockVariant);

#[doc(hidden)]
#[inline]
pub const fn block_variant(
    requirements: Requirements,
    (columns, [rows, one_row, two_rows, f32_row, decode, round]): (usize, [unsafe fn(*mut ()); 6]),
) -> BlockVariant {
    assert!(MOST_COLUMNS.is_multiple_of(columns));
    BlockVariant {
        requirements,
        columns,
        routines: Routines { rows, one_row, two_rows, f32_row, decode, round },
    }
}

/// # Safety
///
/// Each variant computes the form's function under the contract of `BlockArgs` on any CPU that meets its
/// requirements, and the last is portable.
pub const unsafe fn block_table<G, B>(
    identity: &'static Identity,
    variants: &'static [BlockVariant],
    form: &'static Form,
    group_words: ToWords<G>,
    block_words: ToWords<B>,
) -> BlockTable<G, B> {
    BlockTable {
        dispatch: Dispatch { identity, variants },
        form,
        to_words: (group_words, block_words),
    }
}

impl fmt::Debug for BlockVariant {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut variant = f.debug_struct("BlockVariant");
        variant.field("isa", &self.isa()).field("features", &self.features()).finish()
    }
}

impl fmt::Display for BlockVariant {
    /// As its ISA.
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
