//! The variants of a lookup kernel, and a caller's table together with one of them.

use std::fmt;
use std::marker::PhantomData;
use std::slice;

use super::routine::{Routine, Step};
use crate::Number;
use crate::dispatch::{Dispatch, Identity, Requirements, impl_table};
use crate::number::ElementType;

/// What a `#[lookup_kernel]` function was compiled into. It reads tables that are slices of `T`.
pub struct LookupTable<T> {
    pub(super) dispatch: Dispatch<LookupVariant>,
    pub(super) form: &'static RowForm,
    element: PhantomData<fn(T)>,
}

/// A lookup kernel's code for one ISA.
pub struct LookupVariant {
    requirements: Requirements,
    /// The narrowest first, and one for whole rows last.
    routines: &'static [Routine],
}

impl_table!(LookupTable<T>, LookupVariant);

/// A row has its elements, and then these fields with no padding.
#[doc(hidden)]
pub struct RowForm {
    pub element_bits: usize,
    pub fields: &'static [ElementType],
    pub as_written: Step,
    pub zero_sign_is_free: bool,
}

/// A table of any kind, and the routines that read it.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct AnyTable<'t> {
    pub(crate) bytes: &'t [u8],
    pub(crate) form: &'static RowForm,
    /// The second list is portable. It is for tables that are too narrow or too long for the first.
    pub(super) routines: [&'static [Routine]; 2],
}

/// # Safety
///
/// Each variant computes the form's function under the contract of `LookupArgs` on any CPU that meets its
/// requirements. The last is portable, and has a routine of one column. The form's elements are `T`s.
pub const unsafe fn lookup_table<T>(
    identity: &'static Identity,
    variants: &'static [LookupVariant],
    form: &'static RowForm,
) -> LookupTable<T> {
    LookupTable { dispatch: Dispatch { identity, variants }, form, element: PhantomData }
}

#[doc(hidden)]
pub const fn lookup_variant(
    requirements: Requirements,
    routines: &'static [Routine],
) -> LookupVariant {
    LookupVariant { requirements, routines }
}

impl<T: Number> LookupTable<T> {
    #[doc(hidden)]
    pub fn reading<'t>(&self, table: &'t [T]) -> AnyTable<'t> {
        self.reading_with(self.selected(), table)
    }

    /// The variant is one of this table's that can run.
    pub(super) fn reading_with<'t>(&self, variant: &LookupVariant, table: &'t [T]) -> AnyTable<'t> {
        let portable = self.variants().last().expect("every table ends in a portable variant");
        AnyTable::new(table, self.form, [variant.routines, portable.routines])
    }
}

impl RowForm {
    /// The bytes of so many columns. Saturates, since no table has such rows.
    #[inline]
    pub(crate) fn bytes(&self, columns: usize) -> usize {
        if self.element_bits < 8 {
            columns.div_ceil(2)
        } else {
            columns.saturating_mul(self.element_bits / 8)
        }
    }

    #[inline]
    pub(crate) fn row_bytes(&self, width: usize) -> usize {
        self.fields
            .iter()
            .fold(self.bytes(width), |bytes, field| bytes.saturating_add(field.bytes()))
    }
}

impl<'t> AnyTable<'t> {
    pub(super) fn new<T: Number>(
        table: &'t [T],
        form: &'static RowForm,
        routines: [&'static [Routine]; 2],
    ) -> Self {
        // SAFETY: a number has no padding.
        let bytes = unsafe { slice::from_raw_parts(table.as_ptr().cast(), size_of_val(table)) };
        Self { bytes, form, routines }
    }
}

impl fmt::Debug for AnyTable<'_> {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RowForm { element_bits, fields, .. } = self.form;
        f.debug_struct("Table")
            .field("bytes", &self.bytes.len())
            .field("bits", element_bits)
            .field("fields", fields)
            .finish()
    }
}

impl fmt::Debug for LookupVariant {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LookupVariant")
            .field("isa", &self.isa())
            .field("features", &self.features())
            .finish()
    }
}

impl fmt::Display for LookupVariant {
    /// As its ISA.
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
