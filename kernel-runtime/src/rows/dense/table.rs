//! A compiled row kernel: its steps, and their routines for each ISA.

use std::fmt;

use super::routine::{Extent, Routine};
use crate::dispatch::{Dispatch, Identity, Requirements, impl_table};
use crate::rows::{RowFunction, RowParameter};

/// The variants that `#[row_kernel]` made of one function, best first.
pub struct RowTable {
    pub(super) program: Program,
    pub(super) dispatch: Dispatch<RowVariant>,
}

/// A row kernel's routines for one ISA.
pub struct RowVariant {
    requirements: Requirements,
    /// For each step: one for matrices in cache, and one that streams them.
    pub(super) routines: &'static [[Routine; 2]],
    /// Streams with all the passes in one loop. It is given the arguments of each pass, one after another,
    /// for as many different blocks of the size that the first states.
    pub(super) pipeline: Option<Routine>,
}

impl_table!(RowTable, RowVariant);

/// What all variants share.
#[doc(hidden)]
pub struct Program {
    pub function: RowFunction,
    /// The values that one step leaves for another.
    pub temporaries: &'static [RowParameter],
    pub steps: &'static [Extent],
    pub prefetches: &'static [Prefetch],
    /// The matrices that streaming routines store past the caches. Each row of them must then start at a
    /// multiple of 16 bytes, and the stores must be fenced.
    pub streamed: &'static [usize],
    /// What one element takes, in all passes.
    pub operations: usize,
}

/// What a streaming routine fetches of the matrix `source`.
#[doc(hidden)]
pub struct Prefetch {
    pub source: usize,
    /// Whether it is for later rows, and not for a later pass over these.
    pub is_ahead: bool,
    /// Which half of the block it is for, if it fetches only half a row's bytes during each line.
    pub half: Option<usize>,
    /// If it is the pipeline's: how many blocks further on the pass that first reads the matrix is.
    pub lag: Option<usize>,
}

/// # Safety
///
/// Each variant has a routine for each step, which keeps the contract of `StepArgs` for the program's
/// places on any CPU that meets its requirements. So do its pipeline, and the reference as one pass. The last variant
/// is portable, and some parameter is a matrix.
pub const unsafe fn row_table(
    identity: &'static Identity,
    variants: &'static [RowVariant],
    program: Program,
) -> RowTable {
    RowTable { program, dispatch: Dispatch { identity, variants } }
}

#[doc(hidden)]
pub const fn row_variant(
    requirements: Requirements,
    routines: &'static [[Routine; 2]],
    pipeline: Option<Routine>,
) -> RowVariant {
    RowVariant { requirements, routines, pipeline }
}

impl RowTable {
    pub(super) fn portable(&self) -> &'static RowVariant {
        self.variants().last().expect("every table ends in a portable variant")
    }
}

impl fmt::Debug for RowVariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowVariant")
            .field("isa", &self.isa())
            .field("features", &self.features())
            .finish()
    }
}

impl fmt::Display for RowVariant {
    /// As its ISA.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
