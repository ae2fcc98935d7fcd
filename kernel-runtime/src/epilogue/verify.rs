//! Compares an epilogue's variants with its function.

use super::routine::{Cursor, EpilogueArgs, Origin, Routine};
use super::table::EpilogueTable;
use crate::dispatch::{Numbers, SampleList, Samples};
use crate::{Error, Number};

/// The attribute refuses a function with more.
const MAX_PARAMETERS: usize = 32;
const LINES: usize = 3;
/// Between them, these enter every loop of a routine, for any width of vector.
const LENGTHS: [usize; 14] = [1, 2, 3, 4, 7, 8, 13, 16, 24, 31, 48, 64, 139, 193];
/// The elements after each line, which must stay as they are.
const GAP: usize = 5;

impl<X: Number, Y: Number> EpilogueTable<X, Y> {
    /// Runs every variant that this CPU can, selected or not, on strips of many lengths in both
    /// directions. Each must return the function's bits, and write nothing else. With `fast_math`
    /// it must come within 0.1%, on positive numbers.
    ///
    /// # Errors
    ///
    /// The first difference.
    pub fn verify(&self) -> Result<(), Error> {
        self.dispatch.verify(|variant| {
            let mut cases = LENGTHS.into_iter().flat_map(|n| [(n, false), (n, true)]);
            cases.try_for_each(|(length, by_rows)| self.check(variant.routines, length, by_rows))
        })
    }

    /// The routines are of a variant that can run.
    fn check(&self, routines: [Routine; 2], length: usize, by_rows: bool) -> Result<(), String> {
        // SAFETY: both are this table's, and this CPU runs them.
        let [found, expected] =
            [routines, self.reference].map(|it| unsafe { self.trial(it, length, by_rows) });
        let Some((at, how)) = found.difference(&expected, self.agreement) else { return Ok(()) };
        let (line, element) = (at / (length + GAP), at % (length + GAP));
        let kind = if by_rows { "row" } else { "column" };
        Err(format!("element {element} of {kind} {line}, of length {length}, {how}"))
    }

    /// The lines that `routines` write, with their gaps. Every parameter has a whole strip, of which it may
    /// read only a part.
    ///
    /// # Safety
    ///
    /// The routines are this table's, and this CPU runs them.
    unsafe fn trial(&self, routines: [Routine; 2], length: usize, by_rows: bool) -> SampleList {
        let numbers = if self.agreement.fast_math { Numbers::Positive } else { Numbers::Any };
        let (mut samples, pitch) =
            (Samples::new(2 * length + usize::from(by_rows), numbers), length + GAP);
        let mut output = samples.list(Y::TYPE, LINES * pitch);
        let mut lists =
            Vec::from_iter(self.parameters.iter().map(|it| samples.list(it.ty, LINES * pitch)));
        let (to, to_stride) = (output.start(), (pitch * size_of::<Y>()) as isize);
        let mut inputs = [Cursor { first: to, stride: to_stride }; MAX_PARAMETERS];
        for ((input, parameter), list) in inputs.iter_mut().zip(self.parameters).zip(&mut lists) {
            if parameter.origin != Origin::Output {
                *input = Cursor { first: list.start(), stride: (pitch * list.ty.bytes()) as isize };
            }
        }
        let mut args = EpilogueArgs { length, lines: LINES, to, to_stride, inputs };
        // SAFETY: every cursor has `LINES` lines, of the types that the routines take.
        unsafe { routines[usize::from(by_rows)]((&raw mut args).cast()) };
        output
    }
}
