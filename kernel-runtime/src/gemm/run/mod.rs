//! The loop nests, which one thread runs over its part of a product.

mod blocked;
mod dots;
mod shallow;
mod small;
mod streaming;
#[cfg(test)]
mod tests;
mod tiles;

pub use self::dots::SHORTEST_LONE;
pub use self::small::{Arithmetic, small, small_in_place};
use super::plan::{Plan, Problem, Task};
use crate::scratch::Scratch;

/// Panics if `scratch` is smaller than the plan asks for.
///
/// # Safety
///
/// The problem is valid, and the plan was made for it. The task lies within the operands and C, and is no
/// larger than the problem. No other thread is using `scratch`, or the task's part of C.
pub unsafe fn task(plan: &Plan, problem: &Problem, task: &Task, scratch: Scratch) {
    // SAFETY: each nest stays within the task, and reads the operands only as the plan allows.
    unsafe {
        match plan {
            Plan::Tiles(blocking) => blocked::run(blocking, problem, task, scratch),
            Plan::Dots(plan) => dots::run(plan, problem, task, scratch),
        }
    }
}
