//! The listings of `ptx` variants. These exist with or without the `cuda` feature.

use crate::dispatch::{Listing, Requirements, listing};

/// No CPU meets these, so a variant that has them is never selected.
pub(crate) const PTX: Requirements = Requirements { isa: "ptx", features: &[] };

/// Writes each value into the text at its position, as 16 hexadecimal digits.
pub const fn fill_holes<const N: usize>(mut text: [u8; N], mut holes: &[(usize, u64)]) -> [u8; N] {
    while let [(start, value), rest @ ..] = holes {
        let mut digit = 0;
        while digit < 16 {
            text[*start + digit] = b"0123456789abcdef"[(*value >> (60 - 4 * digit)) as usize & 15];
            digit += 1;
        }
        holes = rest;
    }
    text
}

/// # Safety
///
/// `text` must be UTF-8. Checking a whole module would slow constant evaluation.
pub const unsafe fn ptx_listing(text: &'static [u8]) -> Listing {
    // SAFETY: the caller's promise.
    listing(PTX, unsafe { str::from_utf8_unchecked(text) })
}
