//! The checks of what a quantised matrix is made from. Only this crate can make the errors that they give.

#![allow(missing_docs, reason = "each is named for the message of its error")]

use crate::Error;
use crate::private::bad_value;

pub fn shape(
    (what, found): (&'static str, (usize, usize)),
    (other, expected): (&'static str, (usize, usize)),
) -> Result<(), Error> {
    require(found == expected, Error::UnequalShapes { what, found, other, expected })
}

/// Whether a slice has `per_column` items for each column of a matrix. `None` is too many to count.
pub fn length(
    (what, found): (&'static str, usize),
    per_column: Option<usize>,
    shape: (usize, usize),
) -> Result<(), Error> {
    let expected = per_column.and_then(|items| items.checked_mul(shape.1));
    let expected = fits(expected, shape)?;
    require(found == expected, Error::Length { what, found, expected })
}

/// A count for a matrix of this shape, which is `None` if it overflowed.
pub fn fits(count: Option<usize>, shape: (usize, usize)) -> Result<usize, Error> {
    count.ok_or(Error::TooLarge { shape })
}

pub fn setting(
    what: &'static str,
    found: usize,
    allowed: &'static str,
    is_allowed: impl FnOnce(usize) -> bool,
) -> Result<(), Error> {
    if is_allowed(found) { Ok(()) } else { Err(bad_value(what, found, allowed)) }
}

pub fn whole_blocks(format: &'static str, block: usize, k: usize) -> Result<(), Error> {
    require(k.is_multiple_of(block), Error::PartialBlock { format, block, k })
}

/// `codes` go down a column from `origin`.
pub fn codes(codes: &[u8], bits: u32, (row, col): (usize, usize)) -> Result<(), Error> {
    let is_too_large = |code: u8| u32::from(code) >> bits != 0;
    // A search that can stop early is not vectorised, so it is made only once it must succeed.
    let any = is_too_large(codes.iter().fold(0, |all, code| all | code));
    match any.then(|| codes.iter().position(|&code| is_too_large(code))).flatten() {
        Some(at) => Err(Error::CodeTooLarge { code: codes[at], position: (row + at, col), bits }),
        None => Ok(()),
    }
}

pub fn unrepresentable(format: &'static str, value: f32, position: (usize, usize)) -> Error {
    Error::Unrepresentable { format, value: format!("{value:?}"), position }
}

fn require(holds: bool, otherwise: Error) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(otherwise) }
}
