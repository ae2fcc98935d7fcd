//! Checks a call's arguments against its rule and its rows.

use std::marker::PhantomData;
use std::{ptr, slice};

use super::request::Request;
use super::routine::{RowArgs, Slot};
use crate::cpu;
use crate::dispatch::SampleList;
use crate::number::{ElementType, repeated};
use crate::rows::{Role, RowParameter};
use crate::{Error, Number};

/// An argument of a rule's `apply`. It is used by one call.
#[doc(hidden)]
pub struct Argument<'a> {
    slot: Slot,
    /// `None` for a number that is passed by value.
    len: Option<usize>,
    ty: ElementType,
    is_mutable: bool,
    borrow: PhantomData<&'a ()>,
}

// SAFETY: a shared argument gives only an address, or elements that it borrowed as shared.
unsafe impl Sync for Argument<'_> {}

#[doc(hidden)]
impl<'a> Argument<'a> {
    #[inline]
    pub fn value<T: Number>(value: T) -> Self {
        Self { slot: Slot { bits: repeated(value) }, len: None, ..Self::shared::<T>(&[]) }
    }

    #[inline]
    pub fn shared<T: Number>(list: &'a [T]) -> Self {
        let slot = Slot { start: list.as_ptr().cast_mut().cast() };
        Self { slot, len: Some(list.len()), ty: T::TYPE, is_mutable: false, borrow: PhantomData }
    }

    #[inline]
    pub fn mutable<T: Number>(list: &'a mut [T]) -> Self {
        let (len, slot) = (Some(list.len()), Slot { start: list.as_mut_ptr().cast() });
        Self { slot, len, ty: T::TYPE, is_mutable: true, borrow: PhantomData }
    }

    #[inline]
    pub(super) fn sampled(list: &'a mut SampleList, parameter: &RowParameter) -> Self {
        let (slot, len) = match parameter.role {
            Role::Scalar => (Slot { bits: list.first_word() }, None),
            _ => (Slot { start: list.start() }, Some(list.len)),
        };
        Self { slot, len, ty: list.ty, is_mutable: parameter.is_mutable, borrow: PhantomData }
    }

    /// Whether it is a table far larger than any cache or TLB covers.
    #[inline]
    pub(super) fn is_large_table(&self) -> bool {
        const LARGE_BYTES: usize = 64 << 20;
        self.is_mutable && self.len.is_some_and(|len| len * self.ty.bytes() > LARGE_BYTES)
    }

    /// Its elements, if it is a batch.
    #[inline]
    pub(super) fn batch(&self) -> Option<&'a [f32]> {
        let len = self.len.filter(|_| self.ty == ElementType::F32 && !self.is_mutable)?;
        // SAFETY: it was made from a shared slice of this type and length.
        Some(unsafe { slice::from_raw_parts(self.slot.start.cast(), len) })
    }

    /// Its slot, and its length if it is a slice. Panics unless it has the parameter's type.
    #[inline]
    fn bind(&self, &RowParameter { name, role, ty, is_mutable }: &RowParameter) -> (Slot, usize) {
        let fits = (self.ty, self.is_mutable, self.len.is_none())
            == (ty, is_mutable, role == Role::Scalar);
        assert!(fits, "`{name}` was given an argument of another type");
        (self.slot, self.len.unwrap_or(0))
    }
}

/// The arguments of a routine, all but its lists, the rows of the tables, and the request, without its offsets
/// if each bag has one index.
#[inline]
pub(super) fn bind<'r>(
    parameters: &[RowParameter],
    request: &Request<'r>,
    arguments: &[Argument],
) -> Result<(RowArgs, usize, Request<'r>), Error> {
    assert_eq!(parameters.len(), arguments.len(), "a rule takes one argument for each parameter");
    let width = request.width;
    let mut slots = [Slot { unused: () }; RowArgs::SLOTS];
    // It wraps only where no row exists for it to reach.
    let row_bytes = width.wrapping_mul(size_of::<f32>());
    let mut straddles = 0;
    let bound = parameters.iter().zip(arguments).zip(&mut slots);
    let lengths = bound.map(|((parameter, argument), slot)| {
        let length;
        (*slot, length) = argument.bind(parameter);
        if parameter.role == Role::Table {
            let bytes = width.wrapping_mul(parameter.ty.bytes());
            // SAFETY: a table is a slice.
            let starts = bytes | unsafe { slot.start }.addr();
            straddles |= usize::from(cpu::may_straddle(starts, bytes));
        }
        (parameter, length)
    });
    let (sizes, are_single) = request.check()?;
    let rows = sizes.check_arguments(lengths)?;
    let args = RowArgs {
        indices: ptr::null(),
        ahead: 0,
        to_noise: 0,
        runs: ptr::null_mut(),
        end: ptr::null_mut(),
        offset: 0,
        batch: 0,
        row_bytes,
        straddles,
        width,
        float_width: Slot { single: width as f32 },
        slots,
    };
    Ok((args, rows, Request { offsets: request.offsets.filter(|_| !are_single), ..*request }))
}
