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
use crate::graph::rust::option;
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::regalloc::OutOfRegisters;
use crate::schedule::rows::dense::{self, Legal, Plan, Program, SCALAR_VECTOR_BYTES, Step};
use crate::schedule::rows::piece::Piece;
use crate::schedule::rows::rule::Extent;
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
        let steps = self.program.steps.iter().zip(&pieces).collect_vec();
        let mut functions = Vec::new();
        for (at, &(step, piece)) in steps.iter().enumerate() {
            let target = for_step(step, routines.target);
            let kind = if step.extent == Extent::Element { "pass" } else { "scalars" };
            let has_twin =
                routines.is_assembled && !(step.prefetches.is_empty() && step.streamed.is_empty());
            let mut add = |streams, suffix| {
                let assembly =
                    routine(&self.program, &[(step, piece)], streams, target, routines.pool)?;
                Ok(routines.add(&format!("{at}_{kind}{suffix}"), assembly))
            };
            let cached = add(false, "")?;
            let streaming = if has_twin { add(true, "_streaming")? } else { cached.clone() };
            functions.push(quote!([#cached, #streaming]));
        }
        let pipeline =
            routines.is_assembled.then(|| self.pipeline(&steps, routines.target, routines.pool));
        let pipeline = option(pipeline.flatten().map(|it| routines.add("pipeline", it)));
        Ok(quote!(&[#(#functions),*], #pipeline))
    }

    fn table(&self, function: &ItemFn, _: bool) -> Result<Table> {
        Ok(table::table(self, &function.sig.ident))
    }
}

impl RowKernel {
    fn pipeline(&self, steps: &[Legal], target: Target, pool: &mut Pool) -> Option<Assembly> {
        let passes =
            steps.iter().copied().filter(|it| it.0.extent == Extent::Element).collect_vec();
        self.program
            .is_pipelined()
            .then(|| routine(&self.program, &passes, true, target, pool).ok())?
    }

    fn legal_piece(&self, step: &Step, target: Target) -> std::result::Result<Piece, Unsupported> {
        let mut piece = step.piece.clone();
        for (_, output) in piece.outputs.iter_mut().filter(|_| self.body.rule.fast_math) {
            *output = piece.graph.relax(*output, target.can_fuse());
        }
        if step.extent == Extent::Element && target.can_fuse() {
            piece.balance(step.sinks.iter().filter(|(_, reduction)| reduction.is_some()).count());
        }
        piece.legalize(target)
    }
}

fn for_step(step: &Step, target: Target) -> Target {
    if step.extent == Extent::Element { target } else { target.narrowed(SCALAR_VECTOR_BYTES) }
}

/// The fastest plan that fits the registers, or else the leanest, spilled.
fn routine(
    program: &Program,
    steps: &[Legal],
    streams: bool,
    target: Target,
    pool: &mut Pool,
) -> Compiled<Assembly> {
    let plans = Plan::choices(&program.places, steps[0].0, streams);
    let mut fit = |plan| compile(&dense::schedule(program, steps, plan, target, pool), pool);
    for &plan in &plans {
        // A constant that is not held takes a register for a moment, and a multiply-add may have two.
        let with_fewer = |lack: OutOfRegisters| plan.freeing(lack.needed - lack.available + 2);
        if let Ok(assembly) = fit(plan).or_else(|lack| fit(with_fewer(lack))) {
            return Ok(assembly);
        }
    }
    let leanest = plans[plans.len() - 1].freeing(usize::MAX);
    compile_or_spill(&dense::schedule(program, steps, leanest, target, pool), pool).or_else(
        |shortage| {
            routine(
                program,
                steps,
                streams,
                target.halved().ok_or(Obstacle::Frame(shortage))?,
                pool,
            )
        },
    )
}
