//! Checks each variant of a rule against the function as it was written.
//!
//! The functions are `#[inline]` so that only a program that verifies compiles them.

use super::apply::apply;
use super::bind::Argument;
use super::routine::Routine;
use super::rows::{Request, Rows};
use super::table::{Role, Rule, RuleTable};
use crate::Error;
use crate::dispatch::{Numbers, Samples, are_same};

const TABLE_ROWS: usize = 5;
/// Row 2 must stay as it is, and row 3 must see its own first update. There are enough for a
/// routine that sums four rows ahead.
const INDICES: [i32; 6] = [3, 0, 4, 3, 1, 4];
/// For vectors of 4, 8 and 16: every remainder, each size of block, and two trips round the loop.
const WIDTHS: [usize; 24] =
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 24, 29, 32, 48, 61, 64, 96, 179];
const FAST_MATH_TOLERANCE: f64 = 1e-3;

/// The contents of one argument.
enum Values {
    Singles(Vec<f32>),
    Doubles(Vec<f64>),
}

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
        let (rule, variants) = (&self.rule, self.variants());
        let kinds = [Numbers::Positive, Numbers::Signed, Numbers::Special];
        let kinds = &kinds[..if rule.fast_math { 1 } else { kinds.len() }];
        self.dispatch.verify(|variant| {
            let widths = WIDTHS.into_iter().chain(variant.block_sizes());
            for (width, &numbers) in
                widths.flat_map(|width| kinds.iter().map(move |it| (width, it)))
            {
                let portable = variants[variants.len() - 1].routine(width);
                let reference = if rule.may_panic { portable } else { rule.reference };
                // SAFETY: the variant can run, and the reference is Rust that serves any width.
                let [found, expected] = [variant.routine(width), reference]
                    .map(|routine| unsafe { trial(rule, routine, width, numbers) });
                if let Some(what) = difference(rule, &found?, &expected?) {
                    return Err(format!("at width {width}, on {numbers:?} numbers, {what}"));
                }
            }
            Ok(())
        })
    }
}

/// Every argument, after a run with each form of list.
///
/// # Safety
///
/// As for [`apply`].
#[inline]
unsafe fn trial(
    rule: &Rule,
    routine: Routine,
    width: usize,
    numbers: Numbers,
) -> Result<Vec<Values>, String> {
    let mut values = starting_values(rule, width, numbers);
    let wide = INDICES.map(i64::from);
    let narrow = Rows::new(&INDICES, width).threads(1).prefetch(1);
    let request: Request = match (width + numbers as usize) % 3 {
        0 => narrow.request,
        1 => Rows::new(&wide, width).threads(1).request,
        _ => narrow.padding(0).request,
    };
    let mut arguments: Vec<_> = (rule.parameters.iter().zip(&mut values))
        .map(|(parameter, values)| match (values, parameter.role, parameter.is_mutable) {
            (Values::Singles(list), Role::Hyperparameter, _) => Argument::Single(list[0]),
            (Values::Doubles(list), Role::Hyperparameter, _) => Argument::Double(list[0]),
            (Values::Singles(list), _, true) => Argument::MutableSingles(list),
            (Values::Doubles(list), _, true) => Argument::MutableDoubles(list),
            (Values::Singles(list), _, false) => Argument::Singles(list),
            (Values::Doubles(list), _, false) => Argument::Doubles(list),
        })
        .collect();
    // SAFETY: the routine is this rule's for the width, and this CPU runs it.
    unsafe { apply(rule, routine, &request, &mut arguments) }.map_err(|error| error.to_string())?;
    Ok(values)
}

#[inline]
fn starting_values(rule: &Rule, width: usize, numbers: Numbers) -> Vec<Values> {
    let mut samples = Samples::new(width, numbers);
    let values = rule.parameters.iter().map(|parameter| {
        let len = match parameter.role {
            Role::Table => TABLE_ROWS * width,
            Role::Entry => TABLE_ROWS,
            Role::Batch => INDICES.len() * width,
            Role::Hyperparameter => 1,
        };
        // One special hyperparameter would spoil every result.
        let is_spared = parameter.role == Role::Hyperparameter && numbers == Numbers::Special;
        samples.numbers = if is_spared { Numbers::Signed } else { numbers };
        match parameter.is_double {
            true => Values::Doubles(samples.take(len)),
            false => Values::Singles(samples.take(len)),
        }
    });
    values.collect()
}

#[inline]
fn difference(rule: &Rule, found: &[Values], expected: &[Values]) -> Option<String> {
    let agree = |x: f64, y: f64| {
        are_same(x, y, rule.zero_sign_is_free)
            || (rule.fast_math && (x - y).abs() <= FAST_MATH_TOLERANCE * (1.0 + y.abs()))
    };
    rule.parameters.iter().zip(found.iter().zip(expected)).find_map(|(parameter, (x, y))| {
        let mut pairs = x.widened().into_iter().zip(y.widened()).enumerate();
        let (at, (x, y)) = pairs.find(|&(_, (x, y))| !agree(x, y))?;
        Some(format!("{}[{at}] is {x:?} and not {y:?}", parameter.name))
    })
}

impl Values {
    #[inline]
    fn widened(&self) -> Vec<f64> {
        match self {
            Values::Singles(list) => list.iter().copied().map(f64::from).collect(),
            Values::Doubles(list) => list.clone(),
        }
    }
}
