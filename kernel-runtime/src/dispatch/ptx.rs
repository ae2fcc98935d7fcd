//! The descriptor of a `ptx` variant. It exists with or without the `cuda` feature.

use super::{Listing, Requirements, listing};

/// A module that the compiler wrote, and how its entries are to be launched.
#[derive(Debug)]
#[doc(hidden)]
pub struct PtxModule {
    pub text: &'static str,
    /// A block's threads, down and across: over C's rows and columns, or over indices and their rows.
    pub threads: [usize; 2],
    /// The part of C that a thread of a product computes.
    pub tile: [usize; 2],
    /// How much of the start of a product's text an epilogue's module replaces, and how many words
    /// the product passes on to it.
    pub epilogue_bytes: usize,
    pub epilogue_words: usize,
    /// The widths for which a rule has an unrolled entry.
    pub block_sizes: &'static [usize],
}

impl PtxModule {
    pub const fn requirements(&'static self) -> Requirements {
        Requirements { isa: "ptx", features: &[], module: Some(self) }
    }

    pub const fn listing(&'static self) -> Listing {
        listing(self.requirements(), self.text)
    }
}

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
