//! Compares an epilogue's variants with its function.

use super::routine::{Cursor, EpilogueArgs, EpilogueParameter, Origin, Routine};
use super::table::EpilogueTable;
use crate::dispatch::{Numbers, Samples, are_same};
use crate::number::from_bits;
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
    /// directions. Each must return the function's bits, and write nothing else.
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
        let case = Case::new(self.parameters, length, by_rows);
        // SAFETY: the case was made for the table's parameters, and this CPU runs both routines.
        let [found, expected] = [routines, self.reference].map(|it| unsafe { case.run::<Y>(it) });
        let differs = |&at: &usize| !are_same(found[at], expected[at], self.zero_sign_is_free);
        let Some(at) = (0..found.len()).find(differs) else { return Ok(()) };
        let (line, element) = (at / (length + GAP), at % (length + GAP));
        let kind = if by_rows { "row" } else { "column" };
        Err(format!(
            "element {element} of {kind} {line}, of length {length}, is {:?} and not {:?}",
            found[at], expected[at]
        ))
    }
}

/// Inputs for one strip. Every parameter has a whole one, of which it may read only a part.
struct Case {
    parameters: &'static [EpilogueParameter],
    inputs: Vec<Vec<u64>>,
    length: usize,
    lines_are_rows: bool,
}

impl Case {
    fn new(parameters: &'static [EpilogueParameter], length: usize, lines_are_rows: bool) -> Self {
        let mut samples = Samples::new(2 * length + usize::from(lines_are_rows), Numbers::Any);
        let strip = |&EpilogueParameter { sample, bytes, .. }: &EpilogueParameter| {
            let element = |_| sample(&mut samples).to_ne_bytes().into_iter().take(bytes);
            let elements: Vec<u8> =
                (0..8 * LINES * (length + GAP) / bytes).flat_map(element).collect();
            elements.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
        };
        Self { inputs: parameters.iter().map(strip).collect(), parameters, length, lines_are_rows }
    }

    /// The lines that `routines` write, with their gaps.
    unsafe fn run<Y: Number>(&self, routines: [Routine; 2]) -> Vec<Y> {
        let pitch = self.length + GAP;
        let mut output = vec![from_bits::<Y>(0x4242_4242_4242_4242); LINES * pitch];
        let (to, to_stride) = (output.as_mut_ptr().cast::<u8>(), (pitch * size_of::<Y>()) as isize);
        let mut inputs = [Cursor { first: to, stride: to_stride }; MAX_PARAMETERS];
        for ((input, parameter), words) in inputs.iter_mut().zip(self.parameters).zip(&self.inputs)
        {
            let first = words.as_ptr().cast::<u8>();
            if parameter.origin == Origin::Output {
                // SAFETY: both hold this many `Y`s.
                unsafe { to.copy_from_nonoverlapping(first, LINES * to_stride as usize) };
            } else {
                *input = Cursor { first, stride: (pitch * parameter.bytes) as isize };
            }
        }
        let mut args = EpilogueArgs { length: self.length, lines: LINES, to, to_stride, inputs };
        // SAFETY: every cursor has `LINES` lines, of the types that the routines take.
        unsafe { routines[usize::from(self.lines_are_rows)]((&raw mut args).cast()) };
        output
    }
}
