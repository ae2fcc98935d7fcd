//! The GEMM driver. Data flows one way:
//!
//! `job` checks the views, `plan` chooses a method and `driver` shares it among threads; `blocked`
//! or `dots` loops over it, `pack` feeds the `kernel` that `tiles` calls, and `output` and `finish`
//! take the sums to C. Only the two ends know the element types. `complex` makes real jobs.

mod blocked;
mod complex;
mod dots;
mod driver;
mod finish;
mod format;
mod grid;
mod halves;
mod input;
mod job;
mod kernel;
mod lend;
mod operand;
mod output;
mod pack;
mod packed;
mod passes;
mod plan;
mod portable;
mod problem;
mod small;
mod split;
mod stages;
mod streaming;
mod sum;
mod table;
mod tiles;
mod verify;
mod zero_points;

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(crate) use finish::check_readable;
pub use input::Operand;
pub use stages::Stores;
pub use table::{Table, Variant};
pub use zero_points::ZeroPoint;

/// What generated code and the builder name.
pub mod private {
    pub use super::complex::Part;
    pub use super::format::Format;
    pub use super::job::Job;
    pub use super::kernel::{
        Dot, DotArgs, Hint, Kernel, MoveArgs, Routine, Streaming, TileArgs, Transposer,
    };
    pub use super::lend::{Loan, borrow};
    pub use super::packed::{Panels, Side};
    pub use super::portable::Portable;
    pub use super::stages::{Chain, Map, Store};
    pub use super::table::{Fold, fixed, ptx_variant, table, variant};
}
