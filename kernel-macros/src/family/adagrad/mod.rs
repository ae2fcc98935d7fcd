//! `#[adagrad_kernel]`: the update of one row, compiled into the kernels of a sparse optimiser.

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
use crate::compile::{self, Assembly};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::graph::rust::option;
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::schedule::rows::indexed::{self, Plan, RegisterUse};
use crate::schedule::rows::rule::Rule;
use crate::target::Target;

/// The operations in all of a variant's unrolled routines. A width that would take it past this
/// runs the general routine: so much code would not stay in any instruction cache.
const MOST_UNROLLED: usize = 1 << 17;
/// The vectors that a pass of the general routine lays out: blocks of four, two and one, and tails.
const GENERAL_VECTORS: usize = 9;

pub struct Adagrad {
    body: Body,
    stochastic: Option<Rule>,
    block_sizes: Vec<usize>,
    prefetch: Option<usize>,
}

impl Family for Adagrad {
    const NAME: &str = "adagrad_kernel";
    const KEYS: &[&str] =
        &["block_size", "prefetch", "isa", "cuda", "fast_math", "inline", "crate"];
    const IF_STACKED: Option<&str> = Some("a rule takes one attribute; merge the two");
    const MARKS_PARAMETERS: bool = true;
    const MEMBERS: &[&str] = &["apply", "apply_on", "reference"];
    const IF_TOO_LARGE: &str = "take fewer sums that depend on each other";

    /// Each width is legalised on its own, and no extension has anything for rows of `f32`.
    type Legal = ();

    fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        signature::read(function, markers, given)
    }

    fn names(&self) -> &Names {
        &self.body.names
    }

    fn legalize(&self, _: Target) -> std::result::Result<(), Unsupported> {
        Ok(())
    }

    fn operations(&self, targets: &[(Target, ())]) -> usize {
        targets.len() * GENERAL_VECTORS * self.body.rule.operations()
    }

    fn compile(&self, (): (), routines: &mut Routines) -> Compiled<TokenStream> {
        let nearest = self.compile_rule(&self.body.rule, "", routines)?;
        let stochastic = self.stochastic.as_ref().filter(|_| routines.is_assembled);
        let stochastic =
            match stochastic.map(|rule| self.compile_rule(rule, "_stochastic", routines)) {
                // A tier that lacks an operation leaves these calls to the one below.
                None | Some(Err(Obstacle::Operation(_))) => None,
                Some(compiled) => Some(compiled?),
            };
        let stochastic = option(stochastic);
        Ok(quote!(#nearest, #stochastic))
    }

    fn table(&self, function: &ItemFn, wants_ptx: bool) -> Result<Table> {
        Ok(table::table(self, &function.sig.ident, wants_ptx))
    }
}

impl Adagrad {
    /// The general routine, and those of the block sizes.
    fn compile_rule(
        &self,
        rule: &Rule,
        suffix: &str,
        routines: &mut Routines,
    ) -> Compiled<TokenStream> {
        let (target, lists_widths) = (routines.target, routines.is_assembled);
        let mut add = |width: Option<usize>| {
            let assembly = assemble(rule, target, width, routines.pool)?;
            Ok(routines
                .add(&(width.map_or("any".into(), |width| width.to_string()) + suffix), assembly))
        };
        let general = add(None)?;
        let (mut unrolled, mut allowance, operations) =
            (Vec::new(), MOST_UNROLLED, rule.operations());
        for &width in self.block_sizes.iter().filter(|_| lists_widths) {
            let routine = match allowance.checked_sub(operations * width.div_ceil(target.lanes(4)))
            {
                Some(left) => {
                    allowance = left;
                    add(Some(width))?
                }
                None => general.clone(),
            };
            unrolled.push(quote!((#width, #routine)));
        }
        Ok(quote!((#general, &[#(#unrolled),*])))
    }
}

/// The routine for one width or for any, holding as much in registers as fits.
fn assemble(
    rule: &Rule,
    target: Target,
    width: Option<usize>,
    pool: &mut Pool,
) -> Compiled<Assembly> {
    let plan = Plan::new(rule, target, width).map_err(Obstacle::Operation)?;
    let mut held = RegisterUse::everything(&plan);
    let spilled = loop {
        let routine = indexed::schedule(&plan, held, pool);
        held = match compile::compile(&routine, pool).map_err(|lack| held.less(lack.class)) {
            Ok(assembly) => return Ok(assembly),
            Err(Some(less)) => less,
            Err(None) => break compile::compile_or_spill(&routine, pool),
        };
    };
    spilled.or_else(|shortage| {
        assemble(rule, plan.target.halved().ok_or(Obstacle::Frame(shortage))?, width, pool)
    })
}
