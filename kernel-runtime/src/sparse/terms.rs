//! Indices spelled out with their batch rows and weights.

use std::mem::offset_of;

use super::request::Request;
use super::routine::Pair;
use crate::rows::stochastic::TABLE_STEP;

/// An index, and the row that it brings.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Term {
    /// First, so that a routine can take a list of terms.
    pub pair: Pair,
    pub weight: f32,
    /// The random word for stochastic rounding.
    pub noise: u32,
    /// Where the index is in its list.
    pub position: usize,
}

/// Has rustc confirm what the compiler assumed.
#[doc(hidden)]
pub const fn assert_noise(offset: usize, table_step: u32) {
    assert!(
        table_step == TABLE_STEP && (offset == offset_of!(Term, noise) || size_of::<usize>() != 8)
    );
}

impl Request<'_> {
    /// What the mean multiplies each weight of a bag by.
    #[inline(always)]
    pub fn share(&self, bag: usize) -> f32 {
        let counts = |&position: &usize| Some(self.indices.get(position)) != self.padding;
        match self.padding {
            _ if !self.mean => 1.0,
            None => 1.0 / self.bag(bag).len() as f32,
            Some(_) => 1.0 / self.bag(bag).filter(counts).count() as f32,
        }
    }

    #[inline(always)]
    pub fn weight(&self, position: usize, share: f32) -> f32 {
        self.weights.map_or(share, |weights| weights[position] * share)
    }

    /// Visits the indices of one batch row that lie before `end`, padding aside, at offset 0.
    #[inline(always)]
    pub fn each_term(&self, row: usize, end: usize, mut visit: impl FnMut(Term)) {
        let (bag, share) = (self.bag(row), self.share(row));
        for position in bag.start..bag.end.min(end) {
            let pair = Pair { index: self.indices.get(position), offset: 0 };
            if Some(pair.index) != self.padding {
                visit(Term { pair, weight: self.weight(position, share), noise: 0, position });
            }
        }
    }
}
