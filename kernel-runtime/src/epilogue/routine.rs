//! The contract of an epilogue's routines, and the portable one.

use std::hint::black_box;

use crate::Number;
use crate::number::ElementType;

/// Runs over one strip, given a pointer to its [`EpilogueArgs`], which it may overwrite.
pub type Routine = unsafe fn(*mut ());

/// `lines` lines of `length` elements, both at least one. Nothing need be aligned beyond its
/// type, and no byte outside the elements is touched.
#[repr(C)]
#[doc(hidden)]
pub struct EpilogueArgs<const N: usize = 1> {
    pub length: usize,
    pub lines: usize,
    pub to: *mut u8,
    pub to_stride: isize,
    /// For each parameter, a line of contiguous elements if its origin varies along the line, and
    /// otherwise one element. Each element is read before its result is written.
    pub inputs: [Cursor; N],
}

/// The first line of an operand, and the bytes from each line to the next.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cursor {
    pub first: *const u8,
    pub stride: isize,
}

/// Where a parameter's value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Origin {
    Sum,
    Scalar,
    PerRow,
    PerCol,
    PerElement,
    Output,
    RowIndex,
    ColIndex,
    BatchIndex,
}

impl Origin {
    /// For an index, which of a batch's matrices, rows and columns it counts.
    #[inline(always)]
    pub(super) const fn axis(self) -> Option<usize> {
        match self {
            Origin::BatchIndex => Some(0),
            Origin::RowIndex => Some(1),
            Origin::ColIndex => Some(2),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn varies_along(self, lines_are_rows: bool) -> bool {
        match self {
            Origin::Scalar | Origin::BatchIndex => false,
            Origin::PerRow | Origin::RowIndex => !lines_are_rows,
            Origin::PerCol | Origin::ColIndex => lines_are_rows,
            Origin::Sum | Origin::PerElement | Origin::Output => true,
        }
    }
}

#[derive(Debug)]
#[doc(hidden)]
pub struct EpilogueParameter {
    pub name: &'static str,
    pub origin: Origin,
    pub ty: ElementType,
}

/// An epilogue of `N` parameters, as scalar Rust.
#[doc(hidden)]
pub trait Formula<const N: usize> {
    type Input: Number;
    type Output: Number;
    const PARAMETERS: &'static [EpilogueParameter; N];
    const ZERO_SIGN_IS_FREE: bool;
    const FAST_MATH: bool;

    /// One result. With `AS_WRITTEN` it calls the user's function, unless that could panic.
    ///
    /// # Safety
    ///
    /// Each of `elements` is a value of its parameter's type.
    unsafe fn compute<const AS_WRITTEN: bool>(elements: Elements<N>) -> Self::Output;
}

/// Where each parameter's value is.
pub struct Elements<const N: usize>([*const u8; N]);

impl<const N: usize> Elements<N> {
    /// # Safety
    ///
    /// The parameter has the type `T`.
    #[inline(always)]
    pub unsafe fn read<T>(&self, parameter: usize) -> T {
        // SAFETY: `portable` points each at an element, and the caller knows its type.
        unsafe { self.0[parameter].cast::<T>().read() }
    }
}

/// A [`Routine`] in plain Rust.
pub(super) unsafe fn portable<
    F: Formula<N>,
    const N: usize,
    const LINES_ARE_ROWS: bool,
    const AS_WRITTEN: bool,
>(
    args: *mut (),
) {
    // SAFETY: a routine is given its arguments.
    let EpilogueArgs { length, lines, to, to_stride, inputs } =
        unsafe { args.cast::<EpilogueArgs<N>>().read() };
    // Only `verify` runs the function as written, so no time is spent on vectorising it.
    let compute: unsafe fn(_) -> _ =
        if AS_WRITTEN { black_box(F::compute::<true> as _) } else { F::compute::<false> };
    for line in 0..lines as isize {
        let to = to.wrapping_offset(line * to_stride).cast::<F::Output>();
        for at in 0..length {
            let mut elements = Elements([std::ptr::null(); N]);
            #[allow(clippy::needless_range_loop, reason = "iterators would be slow to compile")]
            for parameter in 0..N {
                let EpilogueParameter { origin, ty, .. } = F::PARAMETERS[parameter];
                let Cursor { first, stride } = inputs[parameter];
                let along = if origin.varies_along(LINES_ARE_ROWS) { at * ty.bytes() } else { 0 };
                elements.0[parameter] = first.wrapping_offset(line * stride).wrapping_add(along);
            }
            // SAFETY: the arguments describe valid elements of the formula's types.
            unsafe { to.add(at).write(compute(elements)) };
        }
    }
}
