//! `#[adagrad_kernel]`: from the update of one row to its dispatch table.

mod options;
mod portable;
mod source;
mod table;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, Result};

use self::options::Options;
use crate::compile::{self, Assembly};
use crate::elementary;
use crate::expand::{self, Routines};
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::regalloc::OutOfRegisters;
use crate::schedule::rows::{self, Held, Plan};
use crate::schedule::rule::Rule;
use crate::target::{Isa, Target};

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "adagrad_kernel");
    let expansion = match stacked.first() {
        Some(again) => Err(Error::new_spanned(again, "a rule takes one attribute; merge the two")),
        None => compile(arguments, &function),
    };
    expansion.unwrap_or_else(|error| {
        expand::failure(function, &error, &["TABLE", "ASSEMBLY", "apply", "apply_on", "reference"])
    })
}

/// One compiled variant.
struct Variant {
    routines: Routines,
    /// The runtime's `RuleVariant`.
    description: TokenStream,
}

/// Why a target gets no variant.
enum Obstacle {
    Operation(Unsupported),
    Registers(OutOfRegisters),
}

fn compile(arguments: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let options = Options::parse(arguments)?;
    let source = source::read(function, options.fast_math)?;
    let krate = expand::crate_path();
    let mut pool = Pool::default();

    let mut variants = Vec::new();
    for isa in Isa::ALL.into_iter().filter(|&isa| isa.is_enabled() && options.includes(isa)) {
        // No extension has anything for rows of `f32`.
        let Some(target) = isa.targets().pop() else { continue };
        let routines = Routines::new(&function.sig.ident, target);
        match (build(routines, &source.rule, &options, &mut pool, &krate), options.naming(isa)) {
            (Ok(variant), _) => variants.push(variant),
            (Err(Obstacle::Operation(_)), None) => {}
            (Err(Obstacle::Operation(lack)), Some(tokens)) => {
                let message = format!("{}; leave this ISA out", lack.explain(isa));
                return Err(Error::new_spanned(tokens, message));
            }
            (Err(Obstacle::Registers(OutOfRegisters { class, needed, available })), _) => {
                let message = format!(
                    "this rule needs {needed} {} registers at once, and {} has {available}; \
                     split it in two, or leave that ISA out with `isa = [..]`",
                    format!("{class:?}").to_lowercase(),
                    isa.name(),
                );
                return Err(Error::new_spanned(&function.sig.ident, message));
            }
        }
    }

    let table = table::expand(function, &source, &options, (&variants, &pool), &krate);
    let companion = expand::companion(function, table);
    let function = elementary::redirect(function);
    Ok(quote!(#function #companion))
}

fn build(
    mut routines: Routines,
    rule: &Rule,
    options: &Options,
    pool: &mut Pool,
    krate: &TokenStream,
) -> std::result::Result<Variant, Obstacle> {
    let target = routines.target;
    let general = routines.add("any", assemble(rule, target, None, pool)?);
    let mut unrolled = Vec::new();
    for &width in &options.block_sizes {
        let routine = routines.add(&width.to_string(), assemble(rule, target, Some(width), pool)?);
        unrolled.push(quote!((#width, #routine)));
    }
    let requirements = routines.requirements(krate);
    let description =
        quote!(#krate::__private::rule_variant(#requirements, #general, &[#(#unrolled),*]));
    Ok(Variant { routines, description })
}

/// The routine for one width or for any, holding as much in registers as fits.
fn assemble(
    rule: &Rule,
    target: Target,
    width: Option<usize>,
    pool: &mut Pool,
) -> std::result::Result<Assembly, Obstacle> {
    let plan = Plan::new(rule, target, width).map_err(Obstacle::Operation)?;
    let mut held = Held::everything(&plan);
    loop {
        held = match compile::compile(&rows::schedule(&plan, held, pool), pool) {
            Ok(assembly) => return Ok(assembly),
            Err(shortage) => held.less(shortage.class).ok_or(Obstacle::Registers(shortage))?,
        };
    }
}
