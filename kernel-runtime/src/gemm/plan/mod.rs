//! Decides how to run a product, from its sizes, its strides and a [`Tuning`].
//!
//! 1. [`choose`] estimates the cost of tiles and of dot products, with each operand as `V`.
//! 2. For tiles, `strategy` has the rules for how `V` reaches the kernel, and names a [`Strategy`].
//! 3. `blocking` turns that into the sizes of the loops, within the bounds on scratch.
//!
//! Nothing here reads an operand. Only `split` knows the number of threads, and it cuts C alone,
//! so the order of a sum cannot depend on that.

#![forbid(unsafe_code)]

mod blocking;
mod cost;
mod dots;
mod problem;
mod small;
mod split;
mod strategy;
mod sum;
#[cfg(test)]
mod tests;

pub use self::blocking::Blocking;
pub use self::cost::{Choice, choose};
pub use self::dots::Dots;
pub use self::problem::{Problem, Task};
pub use self::small::Small;
pub use self::split::{Split, depth_parts, useful_threads};
pub use self::strategy::Strategy;
pub use self::sum::{LONGEST_UNBLOCKED, SumBlocks, Summation};
use crate::scratch::total_bytes;
use crate::tuning::Tuning;

/// The loops that one thread runs.
#[derive(Clone, Copy, Debug)]
pub enum Plan {
    Tiles(Blocking),
    Dots(Dots),
}

impl Plan {
    pub fn new(problem: &Problem, by_dots: bool, tuning: &Tuning) -> Self {
        match by_dots {
            true => Plan::Dots(Dots::new(problem, tuning)),
            false => Plan::Tiles(Blocking::new(problem, tuning)),
        }
    }

    pub fn scratch_bytes(&self, problem: &Problem) -> usize {
        match self {
            Plan::Tiles(blocking) => total_bytes(blocking.regions(problem)),
            Plan::Dots(dots) => total_bytes(dots.regions(problem)),
        }
    }
}
