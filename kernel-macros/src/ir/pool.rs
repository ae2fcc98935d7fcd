//! The parameter block: the constants that the routines of one expansion read.

use crate::graph::Ty;

/// Eight bytes of the block. A narrower value is repeated to fill them, so that it can be
/// broadcast at any width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    Bits(u64),
    /// An index into the function's named constants.
    Named(usize),
}

impl Constant {
    pub fn literal(ty: Ty, bits: u64) -> Constant {
        Constant::Bits(bits * (u64::MAX / ty.ones()))
    }
}

#[derive(Default)]
pub struct Pool {
    pub words: Vec<Constant>,
}

impl Pool {
    /// The byte offset of these consecutive words, which are added unless they are there.
    pub fn offset(&mut self, words: &[Constant]) -> usize {
        let found = self.words.windows(words.len()).position(|window| window == words);
        8 * found.unwrap_or_else(|| {
            self.words.extend(words);
            self.words.len() - words.len()
        })
    }
}
