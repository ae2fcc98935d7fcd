//! `#[row_kernel]`: a function of one row, compiled into the steps that apply it to dense matrices.

mod portable;
mod signature;
mod table;
#[cfg(test)]
pub mod tests;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, ItemFn, Result};

use super::rows::Body;
use super::{Attributes, Compiled, Family, Obstacle};
use crate::compile::{Assembly, compile, compile_or_spill};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::graph::lists::Collect;
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::schedule::rows::dense::{self, Plan, Program, SCALAR_VECTOR_BYTES, Step};
use crate::schedule::rows::piece::Piece;
use crate::schedule::rows::rule::{Extent, Operand};
use crate::target::Target;

/// The vectors that the two routines of a step lay out: blocks of four, two and one, and a tail.
const VECTORS_PER_STEP: usize = 16;

pub struct RowKernel {
    body: Body,
    program: Program,
}

impl Family for RowKernel {
    const NAME: &str = "row_kernel";
    const KEYS: &[&str] = &["isa", "fast_math", "inline", "crate"];
    const IF_STACKED: Option<&str> = Some("a row kernel takes one attribute; merge the two");
    const MARKS_PARAMETERS: bool = true;
    const MEMBERS: &[&str] = &["with"];
    const IF_TOO_LARGE: &str = "shorten the body";

    /// The piece of each step.
    type Legal = Vec<Piece>;

    fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        let body = signature::read(function, markers, given)?;
        Ok(Self { program: Program::new(&body.rule), body })
    }

    fn names(&self) -> &Names {
        &self.body.names
    }

    fn legalize(&self, target: Target) -> std::result::Result<Vec<Piece>, Unsupported> {
        self.program
            .steps
            .iter()
            .map(|step| self.legal_piece(step, for_step(step, target)))
            .try_collect_vec()
    }

    fn operations(&self, targets: &[(Target, Vec<Piece>)]) -> usize {
        targets.len() * VECTORS_PER_STEP * self.program.operations()
    }

    fn compile(&self, pieces: Vec<Piece>, routines: &mut Routines) -> Compiled<TokenStream> {
        let mut functions = Vec::new();
        for (at, (step, piece)) in self.program.steps.iter().zip(&pieces).enumerate() {
            let (parts, target) =
                ((&self.program.places[..], step, piece), for_step(step, routines.target));
            let kind = if step.extent == Extent::Element { "pass" } else { "scalars" };
            let can_stream =
                routines.is_assembled && !(step.prefetches.is_empty() && step.streamed.is_empty());
            let mut add = |streams, suffix| {
                let assembly = routine(parts, streams, target, routines.pool)?;
                Ok(routines.add(&format!("{at}_{kind}{suffix}"), assembly))
            };
            let cached = add(false, "")?;
            let streaming = if can_stream { add(true, "_streaming")? } else { cached.clone() };
            functions.push(quote!([#cached, #streaming]));
        }
        Ok(quote!(&[#(#functions),*]))
    }

    fn table(&self, function: &ItemFn, _: bool) -> Result<Table> {
        Ok(table::table(self, &function.sig.ident))
    }
}

impl RowKernel {
    fn legal_piece(&self, step: &Step, target: Target) -> std::result::Result<Piece, Unsupported> {
        let mut piece = step.piece.clone();
        for (_, output) in piece.outputs.iter_mut().filter(|_| self.body.rule.fast_math) {
            *output = piece.graph.relax(*output, target.can_fuse());
        }
        piece.legalize(target)
    }
}

fn for_step(step: &Step, target: Target) -> Target {
    if step.extent == Extent::Element { target } else { target.narrowed(SCALAR_VECTOR_BYTES) }
}

/// The fastest plan that fits the registers, or else the leanest, spilled.
fn routine(
    parts: (&[Operand], &Step, &Piece),
    streams: bool,
    target: Target,
    pool: &mut Pool,
) -> Compiled<Assembly> {
    let mut plans = Plan::choices(parts.0, parts.1, streams);
    let leanest = plans.pop().expect("there is always a plan of one vector");
    let fits = |plan| compile(&dense::schedule(parts, plan, target, pool), pool).ok();
    if let Some(assembly) = plans.into_iter().find_map(fits) {
        return Ok(assembly);
    }
    compile_or_spill(&dense::schedule(parts, leanest, target, pool), pool).or_else(|shortage| {
        routine(parts, streams, target.halved().ok_or(Obstacle::Frame(shortage))?, pool)
    })
}
