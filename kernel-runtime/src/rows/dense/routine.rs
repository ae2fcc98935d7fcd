//! The contract of a row kernel's steps, and the loop of those that are written in Rust.

use std::ptr;

/// Takes a pointer to [`StepArgs`], and leaves them as they are.
pub type Routine = unsafe fn(*mut ());

/// What one round of a step's loop computes. The compiler has an enum of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Extent {
    /// What is the same for every row. It has one line, of one round.
    Call,
    /// The scalars of one row. It has one line, with a round for each row of the block.
    Row,
    /// One element of a row. Its lines are the rows of the block.
    Element,
}

/// `lines` lines of `length` rounds, both at least one unless the step is portable. Nothing need be
/// aligned beyond its type, and no byte outside the elements is touched.
#[repr(C)]
#[doc(hidden)]
pub struct StepArgs {
    pub length: usize,
    pub lines: usize,
    /// These follow in memory: the parameters, their exchanged copies, the width as a `u32`, the
    /// program's temporaries, and what a streaming routine prefetches, which need not exist.
    pub places: [Place; 0],
}

/// An operand's part for the block's first row, which is contiguous, and the bytes from each to the next.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Place {
    pub first: *mut u8,
    pub stride: isize,
}

/// One line of a step.
pub struct Line {
    places: *const Place,
    number: usize,
    length: usize,
}

/// Calls `compute` for each line.
///
/// # Safety
///
/// `args` points to [`StepArgs`].
#[inline(always)]
pub unsafe fn each_line(args: *mut (), compute: impl Fn(Line)) {
    let args = args.cast::<StepArgs>();
    // SAFETY: a routine is given its arguments.
    let (StepArgs { length, lines, .. }, places) =
        unsafe { (args.read(), (&raw const (*args).places).cast()) };
    for number in 0..lines {
        compute(Line { places, number, length });
    }
}

impl Line {
    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    /// A place's elements for this line: one for each round if it `varies`, and otherwise just one.
    ///
    /// # Safety
    ///
    /// The program has such a place.
    #[inline]
    pub unsafe fn part<T>(&self, place: usize, varies: bool) -> *mut [T] {
        // SAFETY: the arguments are followed by every place of the program.
        let Place { first, stride } = unsafe { self.places.add(place).read() };
        let first = first.wrapping_offset(self.number as isize * stride);
        ptr::slice_from_raw_parts_mut(first.cast(), if varies { self.length } else { 1 })
    }
}
