//! Checks a call's arguments against its rule and its rows.

use std::ptr;

use super::routine::{RowArgs, Slot};
use super::rows::Request;
use super::table::{Parameter, Role};
use crate::Error;
use crate::cpu::CACHE_LINE;

/// An argument of a rule's `apply`.
#[derive(Debug)]
#[doc(hidden)]
pub enum Argument<'a> {
    Singles(&'a [f32]),
    Doubles(&'a [f64]),
    MutableSingles(&'a mut [f32]),
    MutableDoubles(&'a mut [f64]),
    Single(f32),
    Double(f64),
}

impl Argument<'_> {
    /// Its start, if it is a table far larger than any cache or TLB covers.
    #[inline]
    pub(super) fn large_table(&self) -> Option<*const f32> {
        const LARGE_BYTES: usize = 64 << 20;
        match self {
            Self::MutableSingles(list) if size_of_val(*list) > LARGE_BYTES => Some(list.as_ptr()),
            _ => None,
        }
    }

    /// Its slot, and its length if it is a slice. Panics unless it has the parameter's type.
    #[inline]
    fn bind(&mut self, parameter: &Parameter) -> (Slot, usize) {
        fn slice<T>(start: *const T, len: usize) -> (Slot, usize) {
            (Slot { start: start.cast_mut().cast() }, len)
        }
        let is_slice = parameter.role != Role::Hyperparameter;
        match (self, is_slice, parameter.is_mutable, parameter.is_double) {
            (Self::Singles(list), true, false, false) => slice(list.as_ptr(), list.len()),
            (Self::Doubles(list), true, false, true) => slice(list.as_ptr(), list.len()),
            (Self::MutableSingles(list), true, true, false) => slice(list.as_mut_ptr(), list.len()),
            (Self::MutableDoubles(list), true, true, true) => slice(list.as_mut_ptr(), list.len()),
            (&mut Self::Single(single), false, _, false) => (Slot { single }, 0),
            (&mut Self::Double(double), false, _, true) => (Slot { double }, 0),
            _ => panic!("`{}` was given an argument of another type", parameter.name),
        }
    }
}

/// The arguments of a routine, all but its list.
#[inline]
pub(super) fn bind(
    parameters: &[Parameter],
    request: &Request,
    arguments: &mut [Argument],
) -> Result<RowArgs, Error> {
    assert_eq!(parameters.len(), arguments.len(), "a rule takes one argument for each parameter");
    let width = request.width;
    let mut slots = [Slot { unused: () }; RowArgs::SLOTS];
    // These wrap only where no row exists for them to reach.
    let [row_bytes, stride] = [width, request.stride()].map(|n| n.wrapping_mul(size_of::<f32>()));
    let mut boundaries = row_bytes;
    let bound = parameters.iter().zip(arguments).zip(&mut slots);
    let lengths = bound.map(|((parameter, argument), slot)| {
        let length;
        (*slot, length) = argument.bind(parameter);
        if parameter.role == Role::Table {
            // SAFETY: a table is a slice.
            boundaries |= unsafe { slot.start }.addr();
        }
        (parameter, length)
    });
    let rows = request.check()?.check_arguments(lengths)?;
    Ok(RowArgs {
        cursor: ptr::null(),
        end: ptr::null(),
        step: 0,
        ahead: 0,
        offset: 0,
        stride,
        row_bytes,
        straddles: boundaries & (row_bytes.min(CACHE_LINE).next_power_of_two() - 1),
        rows,
        width,
        float_width: Slot { single: width as f32 },
        slots,
    })
}
