//! Compares an epilogue's variants with its function.

use super::routine::{Cursor, EpilogueArgs, EpilogueParameter, Role, Routine};
use super::table::EpilogueTable;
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
        for (length, lines_are_rows) in LENGTHS.into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let case = Case::new(self.parameters, length, lines_are_rows);
            // SAFETY: the case was made for the table's parameters, and the reference is Rust.
            let expected = unsafe { case.run::<Y>(self.reference) };
            for variant in self.variants().iter().filter(|variant| variant.can_run()) {
                // SAFETY: as above, and this CPU runs the variant.
                let found = unsafe { case.run::<Y>(variant.routines) };
                if let Some(at) = (0..found.len()).find(|&at| !self.agree(found[at], expected[at]))
                {
                    let (line, element) = (at / (length + GAP), at % (length + GAP));
                    let kind = if lines_are_rows { "row" } else { "column" };
                    let case = format!(
                        "element {element} of {kind} {line}, of length {length}, is {:?} and not {:?}",
                        found[at], expected[at]
                    );
                    return Err(Error::Verification {
                        kernel: self.name,
                        isa: variant.isa(),
                        case,
                    });
                }
            }
        }
        Ok(())
    }

    fn agree(&self, found: Y, expected: Y) -> bool {
        let (x, y) = (found.as_f64(), expected.as_f64());
        let signs_agree = self.zero_sign_is_free || x.is_sign_negative() == y.is_sign_negative();
        (x.is_nan() && y.is_nan()) || (found == expected && signs_agree)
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
        let mut state = (2 * length + usize::from(lines_are_rows)) as u64;
        let mut samples = |parameter: &EpilogueParameter| {
            let mut words = vec![0u64; LINES * (length + GAP)];
            for at in 0..words.len() {
                state = (state ^ state >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
                // SAFETY: no element is larger than a word.
                unsafe {
                    (parameter.sample)(
                        state,
                        words.as_mut_ptr().cast::<u8>().add(at * parameter.bytes),
                    )
                };
            }
            words
        };
        Self {
            inputs: parameters.iter().map(&mut samples).collect(),
            parameters,
            length,
            lines_are_rows,
        }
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
            if parameter.role == Role::Output {
                // SAFETY: both hold this many `Y`s.
                unsafe { to.copy_from_nonoverlapping(first, LINES * to_stride as usize) };
            } else {
                *input = Cursor { first, stride: (pitch * parameter.bytes) as isize };
            }
        }
        let mut args = EpilogueArgs { length: self.length, lines: LINES, to, to_stride, inputs };
        // SAFETY: every cursor has `LINES` lines, and the caller vouches for the routines.
        unsafe { routines[usize::from(self.lines_are_rows)]((&raw mut args).cast()) };
        output
    }
}
