//! `#[adagrad_kernel]`: from the update of one row to its dispatch table.

mod options;
mod portable;
mod source;
mod table;
#[cfg(test)]
pub mod tests;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, Result};

use self::options::Options;
use crate::compile::{self, Assembly};
use crate::expand::{self, Routines};
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::limits;
use crate::regalloc::OutOfRegisters;
use crate::schedule::rows::{self, Plan, RegisterUse};
use crate::schedule::rule::Rule;
use crate::target::{Isa, Target};

/// The operations in all of a variant's unrolled routines. A width that would take it past this
/// runs the general routine: so much code would not stay in any instruction cache.
const MOST_UNROLLED: usize = 1 << 17;
/// The vectors that a pass of the general routine lays out: blocks of four, two and one, and tails.
const GENERAL_VECTORS: usize = 9;
/// The most that `clippy::too_many_arguments` lets a function have, by default.
const CLIPPY_PARAMETERS: usize = 7;

pub fn expand(arguments: Result<TokenStream>, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "adagrad_kernel");
    let expansion = match stacked.first() {
        Some(again) => Err(Error::new_spanned(again, "a rule takes one attribute; merge the two")),
        None => arguments.and_then(|arguments| compile(arguments, &function)),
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
    Slots(OutOfRegisters),
}

fn compile(arguments: TokenStream, function: &ItemFn) -> Result<TokenStream> {
    let options = Options::parse(arguments)?;
    let source = source::read(function, options.fast_math)?;
    let mut pool = Pool::default();

    let isas = Isa::ALL.into_iter().filter(|&isa| isa.is_enabled() && options.includes(isa));
    // No extension has anything for rows of `f32`.
    let targets: Vec<Target> = isas.filter_map(|isa| isa.targets().pop()).collect();
    let size = targets.len() * GENERAL_VECTORS * source.rule.operations();
    limits::check_unrolled(size, &function.sig.ident, "take fewer sums that depend on each other")?;

    let mut variants = Vec::new();
    for target in targets {
        let isa = target.isa;
        let routines = Routines::new(&function.sig.ident, target);
        match (build(routines, &source.rule, &options, &mut pool), options.naming(isa)) {
            (Ok(variant), _) => variants.push(variant),
            (Err(Obstacle::Operation(_)), None) => {}
            (Err(Obstacle::Operation(lack)), Some(tokens)) => {
                let message = format!("{}; leave this ISA out", lack.explain(isa));
                return Err(Error::new_spanned(tokens, message));
            }
            (Err(Obstacle::Slots(shortage)), _) => {
                return Err(limits::out_of_slots(shortage, &function.sig.ident));
            }
        }
    }

    let table = table::expand(function, &source, &options, (&variants, &pool));
    // `apply` takes one parameter more than the function, and `apply_on` two. Clippy counts them
    // even in a macro, so this is the one lint that an expansion ever allows.
    let count = source.names.len();
    let is_over = count <= CLIPPY_PARAMETERS
        && count + 1 + usize::from(options.wants_ptx) > CLIPPY_PARAMETERS;
    let allow = is_over.then(|| quote!(#[cfg_attr(clippy, allow(clippy::too_many_arguments))]));
    let table = quote!(#allow const _: () = { #table };);
    Ok(expand::success(function, options.krate.as_ref(), &source.types, table))
}

fn build(
    mut routines: Routines,
    rule: &Rule,
    options: &Options,
    pool: &mut Pool,
) -> std::result::Result<Variant, Obstacle> {
    let target = routines.target;
    let general = routines.add("any", assemble(rule, target, None, pool)?);
    let (mut unrolled, mut allowance) = (Vec::new(), MOST_UNROLLED);
    let operations = rule.operations();
    for &width in &options.block_sizes {
        let routine = match allowance.checked_sub(operations * width.div_ceil(target.lanes(4))) {
            Some(left) => {
                allowance = left;
                routines.add(&width.to_string(), assemble(rule, target, Some(width), pool)?)
            }
            None => general.clone(),
        };
        unrolled.push(quote!((#width, #routine)));
    }
    let requirements = routines.requirements();
    let description =
        quote!(__kernels::__private::rule_variant(#requirements, #general, &[#(#unrolled),*]));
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
    let mut held = RegisterUse::everything(&plan);
    let spilled = loop {
        let routine = rows::schedule(&plan, held, pool);
        held = match compile::compile(&routine, pool).map_err(|lack| held.less(lack.class)) {
            Ok(assembly) => return Ok(assembly),
            Err(Some(less)) => less,
            Err(None) => break compile::compile_or_spill(&routine, pool),
        };
    };
    spilled.or_else(|shortage| {
        assemble(rule, plan.target.halved().ok_or(Obstacle::Slots(shortage))?, width, pool)
    })
}
