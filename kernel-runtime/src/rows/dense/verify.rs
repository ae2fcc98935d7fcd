//! Checks each variant of a row kernel against the function as it was written.
//!
//! The functions are `#[inline]` so that only a program that verifies compiles them.

use std::marker::PhantomData;

use super::bound::{RowArgument, run};
use super::job::Steps;
use super::table::RowTable;
use crate::Error;
use crate::dispatch::{Numbers, SampleList, Samples};
use crate::grid::Grid;
use crate::rows::{Role, RowParameter};

/// The elements after each row, which must stay as they are.
const GAP: usize = 3;
/// Between them, these enter every loop of a streaming routine.
const STREAMED_WIDTHS: [usize; 2] = [176, 112];
/// Enough to fill the longest pipeline twice, and leave part of a block.
const STREAMED_ROWS: usize = 17;

impl RowTable {
    /// Runs every variant that this CPU can run, selected or not, on matrices of many shapes, and compares
    /// what it leaves with what the function does.
    ///
    /// They must be equal bit for bit, but for NaN payloads. A `fast_math` kernel must come within 0.1%,
    /// on positive numbers.
    ///
    /// # Errors
    ///
    /// The first difference.
    #[inline]
    pub fn verify(&self) -> Result<(), Error> {
        let function = &self.program.function;
        let reference =
            if function.may_panic { Steps::Of(self.portable()) } else { Steps::AsWritten };
        let cases = function.cases(STREAMED_WIDTHS.into_iter()).enumerate().map(
            |(case, (width, numbers))| {
                // The steps between passes have a lane for each row.
                let (shape, pitch) = match STREAMED_WIDTHS.contains(&width) {
                    true => ((STREAMED_ROWS, width), width),
                    false => ((1 + case % 19, width), width + GAP),
                };
                // SAFETY: the reference is Rust.
                (shape, pitch, numbers, unsafe { self.trial(reference, (shape, pitch), numbers) })
            },
        );
        let cases: Vec<_> = cases.collect();
        self.dispatch.verify(|variant| {
            for &(shape @ (rows, width), pitch, numbers, ref expected) in &cases {
                let steps =
                    if pitch == width { Steps::Streaming(variant) } else { Steps::Of(variant) };
                // SAFETY: the variant can run.
                let found = unsafe { self.trial(steps, (shape, pitch), numbers) }?;
                if let Some((name, at, how)) = function.difference(&found, expected.as_ref()?) {
                    return Err(format!(
                        "at {rows}×{width}, on {numbers:?} numbers, element {at} of {name} {how}"
                    ));
                }
            }
            Ok(())
        })
    }

    /// Every argument, after a run on matrices whose rows are `pitch` elements apart.
    ///
    /// # Safety
    ///
    /// The steps are this table's, and this CPU runs them.
    #[inline]
    unsafe fn trial(
        &self,
        steps: Steps,
        ((rows, width), pitch): ((usize, usize), usize),
        numbers: Numbers,
    ) -> Result<Vec<SampleList>, String> {
        let mut samples = Samples::new(width, numbers);
        let draw = |parameter: &RowParameter| {
            let (shape, pitch) = match parameter.role {
                Role::Table | Role::Batch => ((rows, width), pitch),
                Role::Entry => ((rows, 1), 1),
                Role::PerCol | Role::Scalar => ((1, width), 0),
            };
            samples.numbers = parameter.numbers(numbers);
            let mut list = samples.list(parameter.ty, shape.0 * pitch + shape.1);
            let (grid, scalar) =
                (Grid::dense(list.start(), pitch, parameter.ty.bytes()).t(), list.first_word());
            (RowArgument { grid, shape, scalar, borrow: PhantomData }, list)
        };
        let (arguments, lists): (Vec<_>, Vec<_>) =
            self.program.function.parameters.iter().map(draw).unzip();
        // SAFETY: each argument is a list of its own, of its parameter's type and of its shape.
        unsafe { run(self, steps, &arguments, Some(1)) }.map_err(|error| error.to_string())?;
        Ok(lists)
    }
}
