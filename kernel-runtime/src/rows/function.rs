//! What the compiler tells the runtime about a function of rows.

use crate::Error;
use crate::dispatch::{Agreement, Numbers, SampleList};
use crate::number::ElementType;

/// What all variants of a function share.
#[derive(Debug)]
#[doc(hidden)]
pub struct RowFunction {
    pub parameters: &'static [RowParameter],
    /// The copies that its routines read after the parameters.
    pub exchanged: &'static [Exchanged],
    /// What those copies ask of a row's width.
    pub width_multiple: usize,
    /// Calls the function as it was written.
    pub reference: unsafe fn(*mut ()),
    pub fast_math: bool,
    /// Whether the function as written can panic where its variants do not.
    pub may_panic: bool,
    pub zero_sign_is_free: bool,
}

#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct RowParameter {
    pub name: &'static str,
    pub role: Role,
    /// Of an element, in memory.
    pub ty: ElementType,
    pub is_mutable: bool,
}

/// The compiler has an enum of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Role {
    /// The current row of a table or a matrix.
    Table,
    /// The current row's number, in a list that has one for each.
    Entry,
    /// The next row of the batch, where rows are indexed.
    Batch,
    /// The same row each time, where they are not.
    PerCol,
    Scalar,
}

/// A copy of the row of the parameter `source`, with its pairs or its halves swapped, or both.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Exchanged {
    pub source: usize,
    pub pairs: bool,
    pub halves: bool,
}

impl RowFunction {
    #[inline]
    pub(crate) fn check_width(&self, kernel: &'static str, width: usize) -> Result<(), Error> {
        let multiple = self.width_multiple;
        // It is a power of two.
        if width & (multiple - 1) == 0 {
            Ok(())
        } else {
            Err(Error::UnevenWidth { kernel, width, multiple })
        }
    }

    /// The widths and the numbers on which to verify it. For vectors of 4, 8 and 16, the widths have
    /// every remainder, each size of block, and two trips round a loop.
    pub(crate) fn cases(
        &self,
        more_widths: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, Numbers)> {
        let widths = (1..=16).chain([24, 29, 32, 48, 61, 64, 96, 179]).chain(more_widths);
        let kinds = &[Numbers::Positive, Numbers::Signed, Numbers::Special]
            [..if self.fast_math { 1 } else { 3 }];
        widths.flat_map(move |width| {
            kinds.iter().map(move |&it| (width.next_multiple_of(self.width_multiple), it))
        })
    }

    /// Where the arguments after two runs first disagree: in which parameter, at which element, and how.
    #[inline]
    pub(crate) fn difference(
        &self,
        found: &[SampleList],
        expected: &[SampleList],
    ) -> Option<(&'static str, usize, String)> {
        let agreement =
            Agreement { zero_sign_is_free: self.zero_sign_is_free, fast_math: self.fast_math };
        self.parameters.iter().zip(found.iter().zip(expected)).find_map(
            |(parameter, (found, expected))| {
                found.difference(expected, agreement).map(|(at, how)| (parameter.name, at, how))
            },
        )
    }
}

impl RowParameter {
    /// The numbers to draw for it. One special scalar would spoil every result.
    pub(crate) fn numbers(&self, wanted: Numbers) -> Numbers {
        if self.role == Role::Scalar && wanted == Numbers::Special {
            Numbers::Signed
        } else {
            wanted
        }
    }
}

impl Exchanged {
    /// Makes the copy of one row.
    ///
    /// # Safety
    ///
    /// Both rows have `width` aligned elements of this type, and are apart. The width has passed
    /// [`RowFunction::check_width`].
    #[inline]
    pub(crate) unsafe fn copy(self, ty: ElementType, from: *const u8, to: *mut u8, width: usize) {
        unsafe fn swap_pairs<T: Copy>(from: *const u8, to: *mut u8, count: usize) {
            let (from, to) = (from.cast::<[T; 2]>(), to.cast::<[T; 2]>());
            for at in 0..count / 2 {
                // SAFETY: the pair lies within both runs.
                unsafe {
                    let [first, second] = from.add(at).read();
                    to.add(at).write([second, first]);
                }
            }
        }
        let (runs, length) = if self.halves { (2, width / 2) } else { (1, width) };
        for run in 0..runs {
            let bytes = length * ty.bytes();
            // SAFETY: each run lies within its row, and is of whole pairs if those are swapped.
            unsafe {
                let (from, to) = (from.add((runs - 1 - run) * bytes), to.add(run * bytes));
                match ty.bytes() {
                    _ if !self.pairs => to.copy_from_nonoverlapping(from, bytes),
                    1 => swap_pairs::<u8>(from, to, length),
                    2 => swap_pairs::<u16>(from, to, length),
                    _ => swap_pairs::<u32>(from, to, length),
                }
            }
        }
    }
}
