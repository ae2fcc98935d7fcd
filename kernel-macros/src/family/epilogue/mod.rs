//! `#[epilogue]`: a function of one element, compiled into the routines that finish a product.

mod signature;
mod table;
#[cfg(test)]
pub mod tests;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{Attribute, ItemFn, Result};

use super::{Attributes, Compiled, Family, Obstacle};
use crate::compile::{Assembly, compile, compile_or_spill};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::graph::lists::MapEach;
use crate::graph::{Graph, Id};
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::schedule::elementwise::{self, Formula, Origin, Parameter, Plan};
use crate::target::Target;

/// Parameter `i` is the graph's input `i`.
pub struct Epilogue {
    parameters: Vec<Parameter>,
    /// `None` for `_`.
    parameter_names: Vec<Option<Ident>>,
    graph: Graph,
    result: Id,
    names: Names,
    may_panic: bool,
    fast_math: bool,
}

impl Family for Epilogue {
    const NAME: &str = "epilogue";
    const KEYS: &[&str] = &["isa", "cuda", "fast_math", "inline", "crate"];
    const IF_STACKED: Option<&str> = Some("one `#[epilogue]` is enough; remove this");
    const MARKS_PARAMETERS: bool = true;
    const MEMBERS: &[&str] = &["with", "with_batch", "on_device"];
    const IF_TOO_LARGE: &str = "shorten the body";

    type Legal = Formula;

    fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        signature::read(function, markers, given)
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn legalize(&self, target: Target) -> std::result::Result<Formula, Unsupported> {
        let (graph, result) = self.relaxed(target.can_fuse());
        Formula::new(&graph, result, target)
    }

    /// A long formula has two routines, each with a loop and a tail.
    fn operations(&self, targets: &[(Target, Formula)]) -> usize {
        4 * targets.len() * self.graph.len()
    }

    /// One routine for lines that are columns of C, and one for lines that are rows.
    fn compile(&self, formula: Formula, routines: &mut Routines) -> Compiled<TokenStream> {
        let [columns, rows] =
            [[Origin::PerRow, Origin::RowIndex], [Origin::PerCol, Origin::ColIndex]].map_each(
                |along| {
                    self.inputs(&along)
                        | self.inputs(&[Origin::Sum, Origin::PerElement, Origin::Output])
                },
            );
        let mut add = |name, varying| {
            let assembly = routine(&formula, varying, routines.target, routines.pool)?;
            Ok(routines.add(name, assembly))
        };
        let first = add("columns", columns)?;
        let second = if rows == columns { first.clone() } else { add("rows", rows)? };
        Ok(quote!([#first, #second]))
    }

    fn table(&self, function: &ItemFn, wants_ptx: bool) -> Result<Table> {
        table::table(self, function, wants_ptx)
    }
}

impl Epilogue {
    /// The graph and its result, with whatever liberties it permits.
    fn relaxed(&self, can_fuse: bool) -> (Graph, Id) {
        let mut graph = self.graph.clone();
        let result = if self.fast_math { graph.relax(self.result, can_fuse) } else { self.result };
        (graph, result)
    }

    /// The bit set of the parameters that have one of these origins.
    fn inputs(&self, origins: &[Origin]) -> u64 {
        let bit = |(at, parameter): (usize, &Parameter)| {
            u64::from(origins.contains(&parameter.origin)) << at
        };
        self.parameters.iter().enumerate().map(bit).sum()
    }
}

/// The fastest plan that fits the registers, or else the leanest, spilled.
fn routine(formula: &Formula, varying: u64, target: Target, pool: &mut Pool) -> Compiled<Assembly> {
    let schedule = |vectors, hoists, pool: &mut Pool| {
        elementwise::schedule(formula, Plan { varying, vectors, hoists }, target, pool)
    };
    let mut plans = (1..=formula.most_vectors()).rev().flat_map(|n| [(n, true), (n, false)]);
    let leanest = plans.next_back().expect("there is always a plan of one vector");
    if let Some(fits) = plans.find_map(|(n, hoists)| compile(&schedule(n, hoists, pool), pool).ok())
    {
        return Ok(fits);
    }
    compile_or_spill(&schedule(leanest.0, leanest.1, pool), pool).or_else(|shortage| {
        routine(formula, varying, target.halved().ok_or(Obstacle::Frame(shortage))?, pool)
    })
}
