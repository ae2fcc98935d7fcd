//! Checks each variant of a rule against the function as it was written.
//!
//! The functions are `#[inline]` so that only a program that verifies compiles them.

use super::apply::apply;
use super::bind::Argument;
use super::request::Request;
use super::routine::Routine;
use super::rows::Rows;
use super::table::{RuleTable, RuleVariant};
use crate::Error;
use crate::dispatch::{Numbers, SampleList, Samples};
use crate::rows::{Role, RowParameter};

const TABLE_ROWS: usize = 5;
/// Row 2 must stay as it is, and row 3 must see its own first update. There are enough for a routine that
/// sums four runs ahead.
const INDICES: [i32; 9] = [3, 0, 4, 3, 1, 4, 1, 0, 3];

impl RuleTable {
    /// Runs every variant that this CPU can run, selected or not, at each block size and at every
    /// kind of other width, and compares its tables with those that the function leaves.
    ///
    /// They must be equal bit for bit, but for NaN payloads. A `fast_math` rule must come within
    /// 0.1%, on positive numbers.
    ///
    /// # Errors
    ///
    /// The first difference.
    #[inline]
    pub fn verify(&self) -> Result<(), Error> {
        let (rule, variants) = (&self.function, self.variants());
        self.dispatch.verify(|variant| {
            let seeds = [Some(None), variant.rounds_stochastically().then_some(Some(1))];
            let cases = |seed| rule.cases(variant.block_sizes()).map(move |case| (seed, case));
            for (seed, (width, numbers)) in seeds.into_iter().flatten().flat_map(cases) {
                let request = Request { seed, ..request(width, numbers) };
                let routine = |variant: &RuleVariant| {
                    variant.routine(&request).expect("it rounds in that way")
                };
                let portable = routine(&variants[variants.len() - 1]);
                let reference = if rule.may_panic { portable } else { self.reference(&request) };
                // SAFETY: the variant can run, and the reference is Rust that serves any width.
                let [found, expected] = [routine(variant), reference]
                    .map(|routine| unsafe { self.trial(routine, &request, numbers) });
                if let Some((name, at, how)) = rule.difference(&found?, &expected?) {
                    return Err(format!(
                        "at width {width}, on {numbers:?} numbers, {name}[{at}] {how}"
                    ));
                }
            }
            Ok(())
        })
    }

    /// Every argument, after a run.
    ///
    /// # Safety
    ///
    /// As for [`apply`].
    #[inline]
    unsafe fn trial(
        &self,
        routine: Routine,
        request: &Request,
        numbers: Numbers,
    ) -> Result<Vec<SampleList>, String> {
        let width = request.width;
        let (parameters, mut samples) = (self.function.parameters, Samples::new(width, numbers));
        let draw = |parameter: &RowParameter| {
            samples.numbers = parameter.numbers(numbers);
            let len = match parameter.role {
                Role::Table => TABLE_ROWS * width,
                Role::Entry => TABLE_ROWS,
                Role::Batch => INDICES.len() * width,
                Role::Scalar | Role::PerCol => 1,
            };
            samples.list(parameter.ty, len)
        };
        let mut lists: Vec<_> = parameters.iter().map(draw).collect();
        let arguments =
            lists.iter_mut().zip(parameters).map(|(list, it)| Argument::sampled(list, it));
        let arguments: Vec<_> = arguments.collect();
        // SAFETY: the routine is this rule's for the width, and this CPU runs it.
        unsafe { apply(self, routine, request, &arguments) }.map_err(|error| error.to_string())?;
        Ok(lists)
    }
}

/// With runs of one index, or of several.
#[inline]
fn request(width: usize, numbers: Numbers) -> Request<'static> {
    let rows = Rows::new(&INDICES, width).threads(1).prefetch(1);
    if (width + numbers as usize).is_multiple_of(2) {
        rows.request
    } else {
        rows.bags(&[0, 1, 1, 4, 5, 5, 7, 8, 9, 9]).request
    }
}
