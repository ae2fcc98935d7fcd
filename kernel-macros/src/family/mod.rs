//! The attributes. Each is a [`Family`] of kernels: a signature, the routines that it schedules, and
//! the fields of its table. [`pipeline`] does all the rest, in the same way for each.

pub mod adagrad;
mod attributes;
pub mod block_kernel;
pub mod epilogue;
pub mod lookup_kernel;
pub mod microkernel;
mod pipeline;
pub mod row_kernel;
mod rows;

use proc_macro2::TokenStream;
use syn::{Attribute, ItemFn, Result};

pub use self::attributes::Attributes;
pub use self::pipeline::expand;
#[cfg(test)]
use self::pipeline::take_markers;
use crate::compile::{Assembly, compile, compile_or_spill};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::ir::{Pool, Routine};
use crate::legalize::Unsupported;
use crate::regalloc::OutOfRegisters;
use crate::target::Target;

/// A function that has been read as one kind of kernel.
pub trait Family: Sized {
    /// The attribute's name, and every argument that it takes.
    const NAME: &'static str;
    const KEYS: &'static [&'static str];
    /// The error for a second use of it on one function, unless that is allowed.
    const IF_STACKED: Option<&'static str>;
    /// Whether attributes on the parameters are its own, and not for rustc.
    const MARKS_PARAMETERS: bool = false;
    /// The items that it gives the function, beside `TABLE` and `ASSEMBLY`.
    const MEMBERS: &'static [&'static str];
    /// What to do about a kernel that unrolls to too much.
    const IF_TOO_LARGE: &'static str;

    /// The body in one target's operations. An extension that leaves it equal gets no variant.
    type Legal: PartialEq;

    /// Checks the signature, and reads the body. `markers` are each parameter's attributes.
    fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Self>;

    fn names(&self) -> &Names;

    fn legalize(&self, target: Target) -> std::result::Result<Self::Legal, Unsupported>;

    /// About how many operations its routines would have, for these targets and for a GPU.
    fn operations(&self, targets: &[(Target, Self::Legal)]) -> usize;

    /// Schedules and compiles the routines of one variant, and describes them to the runtime.
    fn compile(&self, legal: Self::Legal, routines: &mut Routines) -> Compiled<TokenStream>;

    fn table(&self, function: &ItemFn, wants_ptx: bool) -> Result<Table>;
}

/// Why a target has no variant.
pub enum Obstacle {
    /// It lacks an operation. That leaves the work to the tiers below, unless the user named it.
    Operation(Unsupported),
    /// Even spilling did not make room.
    Frame(OutOfRegisters),
    /// What the user asked for cannot be done.
    Refused(syn::Error),
}

pub type Compiled<T> = std::result::Result<T, Obstacle>;

/// The first of the plans that fits the registers, or else the last, spilled.
fn fastest<P: Copy>(
    plans: &[P],
    pool: &mut Pool,
    schedule: impl Fn(P, &mut Pool) -> Routine,
) -> Compiled<Assembly> {
    let (&leanest, faster) = plans.split_last().expect("there is always a plan");
    match faster.iter().find_map(|&plan| compile(&schedule(plan, pool), pool).ok()) {
        Some(assembly) => Ok(assembly),
        None => compile_or_spill(&schedule(leanest, pool), pool).map_err(Obstacle::Frame),
    }
}

#[cfg(test)]
pub mod testing {
    use super::*;

    pub fn read<F: Family>(arguments: &[TokenStream], mut function: ItemFn) -> F {
        let given = Attributes::parse(arguments.to_vec(), F::KEYS).unwrap();
        let markers = take_markers(&mut function);
        F::read(&function, &markers, &given).unwrap()
    }

    /// The expansion, or the message of its error.
    pub fn expansion<F: Family>(
        arguments: TokenStream,
        function: &ItemFn,
    ) -> std::result::Result<String, String> {
        let (given, mut function) = (Attributes::parse(vec![arguments], F::KEYS), function.clone());
        let markers = take_markers(&mut function);
        let tokens = given.and_then(|given| pipeline::compile::<F>(&function, &markers, &given));
        tokens.map(|tokens| tokens.to_string()).map_err(|error| error.to_string())
    }
}
