//! The GEMM driver. A product passes through these folders in turn:
//!
//! | Folder | Job |
//! |---|---|
//! | `call` | Checks the request, and erases its types |
//! | `plan` | Chooses a `Strategy` and its block sizes, without touching the operands |
//! | `parallel` | Shares the plan among threads |
//! | `run` | Loops over it, calling the routines of a `table` |
//! | `pack` | Brings the operands into the form that those routines read |
//! | `output` | Takes finished sums to C |
//! | `reduce` | Stands in for `parallel` and for C, if only a little of each row is kept |
//!
//! `complex` makes complex products into real ones, and `quantized` multiplies by block-quantised
//! weights. `docs/architecture.md` defines the terms.

mod call;
mod complex;
mod output;
mod pack;
mod parallel;
mod plan;
#[cfg(feature = "quant")]
mod quantized;
mod reduce;
mod run;
mod table;

pub use call::{Operand, ZeroPoint};
pub use output::Stores;
#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(crate) use output::check_readable;
pub use reduce::Reducible;
pub use table::{Table, UnboundTable, Variant};

/// What generated code and the builder name.
pub mod private {
    pub use super::call::Job;
    pub use super::complex::Part;
    pub use super::output::{Chain, Map, Store, Triangle};
    pub use super::pack::{Format, Prepacked, Side};
    #[cfg(feature = "quant")]
    pub use super::quantized::{BlockMatrix, RoundedRows, check};
    pub use super::reduce::{Reducer, RowSums, Selection};
    pub use super::table::kernel::{
        Dot, DotArgs, Hint, Kernel, MoveArgs, Parameters, Routine, Shallow, Streaming, TileArgs,
        Tiles, Transposer,
    };
    pub use super::table::{Fold, Portable, bind_table, fixed, table, unbound_table, variant};
}
