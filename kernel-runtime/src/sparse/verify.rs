//! Checks each variant of a rule against the function as it was written.
//!
//! The functions are `#[inline]` so that only a program that verifies compiles them.

use super::apply::apply;
use super::bind::Argument;
use super::routine::Routine;
use super::rows::{Request, Rows};
use super::table::{Role, Rule, RuleTable};
use crate::Error;

const TABLE_ROWS: usize = 5;
/// Row 2 must stay as it is, and row 3 must see its own first update. There are enough for a
/// routine that sums four rows ahead.
const INDICES: [i32; 6] = [3, 0, 4, 3, 1, 4];
/// For vectors of 4, 8 and 16: every remainder, each size of block, and two trips round the loop.
const WIDTHS: [usize; 24] =
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 24, 29, 32, 48, 61, 64, 96, 179];
const FAST_MATH_TOLERANCE: f64 = 1e-3;
const SPECIAL: [f32; 8] =
    [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 1e-42, 1e-30, f32::MAX];

/// The numbers that a trial starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Numbers {
    /// From 1/16 to 1, which suits roots, logarithms and decay rates.
    Positive,
    Signed,
    /// Signed, with some of [`SPECIAL`] in the slices.
    Special,
}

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
        let runnable: Vec<_> = variants.iter().filter(|variant| variant.can_run()).collect();
        let mut widths: Vec<usize> = WIDTHS.to_vec();
        widths.extend(runnable[0].block_sizes());
        let kinds = [Numbers::Positive, Numbers::Signed, Numbers::Special];
        for &numbers in &kinds[..if rule.fast_math { 1 } else { kinds.len() }] {
            for &width in &widths {
                let portable = variants[variants.len() - 1].routine(width);
                let reference = if rule.may_panic { portable } else { rule.reference };
                // SAFETY: both are Rust, and serve any width.
                let expected = unsafe { trial(rule, reference, width, numbers) }?;
                for variant in &runnable {
                    // SAFETY: the variant can run, and this is its routine for the width.
                    let found = unsafe { trial(rule, variant.routine(width), width, numbers) }?;
                    if let Some(what) = difference(rule, &found, &expected) {
                        let case = format!("at width {width}, on {numbers:?} numbers, {what}");
                        let (kernel, isa) = (rule.name, variant.isa());
                        return Err(Error::Verification { kernel, isa, case });
                    }
                }
            }
        }
        Ok(())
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
) -> Result<Vec<Values>, Error> {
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
    // SAFETY: the caller vouches for the routine.
    unsafe { apply(rule, routine, &request, &mut arguments) }?;
    Ok(values)
}

#[inline]
fn starting_values(rule: &Rule, width: usize, numbers: Numbers) -> Vec<Values> {
    let mut state = width as u64;
    let mut next = |role| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let unit = (state >> 11) as f64 / (1u64 << 53) as f64;
        let (choice, magnitude) = ((state >> 24) as usize, (1.0 + 15.0 * unit) / 16.0);
        match numbers {
            Numbers::Special if role != Role::Hyperparameter && choice % 11 == 0 => {
                SPECIAL[choice / 11 % SPECIAL.len()].into()
            }
            Numbers::Signed | Numbers::Special if choice % 3 == 0 => -magnitude,
            _ => magnitude,
        }
    };
    let values = rule.parameters.iter().map(|parameter| {
        let len = match parameter.role {
            Role::Table => TABLE_ROWS * width,
            Role::Entry => TABLE_ROWS,
            Role::Batch => INDICES.len() * width,
            Role::Hyperparameter => 1,
        };
        let list = (0..len).map(|_| next(parameter.role));
        if parameter.is_double {
            Values::Doubles(list.collect())
        } else {
            Values::Singles(list.map(|number| number as f32).collect())
        }
    });
    values.collect()
}

#[inline]
fn difference(rule: &Rule, found: &[Values], expected: &[Values]) -> Option<String> {
    let agree = |x: f64, y: f64| {
        x.to_bits() == y.to_bits()
            || (x.is_nan() && y.is_nan())
            || (rule.zero_sign_is_free && x == y)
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
