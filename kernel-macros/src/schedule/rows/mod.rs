//! The row compiler, behind `#[adagrad_kernel]` and `#[row_kernel]`.
//!
//! A body is a [`rule`]: a graph in which a row stands as one of its elements. Each reduction ends a
//! pass over the row, so the graph is cut into [`piece`]s that alternate between passes and the
//! scalars that follow from them. A pass [`walk`]s the row in vectors, and reduces into [`partials`].
//!
//! Two schedules lay those out. [`indexed`] takes one row at a time, since the next index may name
//! the same row. [`dense`] knows its rows to be apart, and takes a block of them through each piece.

pub mod dense;
mod exchange;
pub mod indexed;
mod partials;
pub mod piece;
pub mod rule;
pub mod stochastic;
mod walk;
