//! `#[epilogue]`: from a function of one element to the routines that finish a product.

pub mod source;
mod table;
#[cfg(test)]
mod tests;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{Attribute, Error, ItemFn, Result};

use self::source::{Role, Source};
use crate::compile::{Assembly, compile};
use crate::elementary;
use crate::expand::{self, Routines};
use crate::front::attr::{Arguments, Spanned};
use crate::ir::Pool;
use crate::ptx;
use crate::regalloc::OutOfRegisters;
use crate::schedule::elementwise::{self, Formula, Plan};
use crate::target::{Isa, IsaChoice, Target};

/// The vectors that a loop takes at once. More hide more latency, but fit fewer lines.
const MOST_VECTORS: usize = 6;
const MOST_VECTORS_IF_SHORT: usize = 4;

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "epilogue");
    let markers = source::take_markers(&mut function);
    let expansion = match stacked.first() {
        Some(again) => Err(Error::new_spanned(again, "one `#[epilogue]` is enough; remove this")),
        None => build(arguments, &function, &markers),
    };
    expansion.unwrap_or_else(|error| {
        expand::failure(function, &error, &["TABLE", "ASSEMBLY", "with", "on_device"])
    })
}

/// One compiled variant.
struct Variant {
    routines: Routines,
    /// For lines that are columns of C, and for lines that are rows.
    entries: [Ident; 2],
}

fn build(
    arguments: TokenStream,
    function: &ItemFn,
    markers: &[Vec<Attribute>],
) -> Result<TokenStream> {
    let arguments = Arguments::parse(arguments, &["isa", "cuda"])?;
    let choice = arguments.isa()?;
    let source = source::read(function, markers)?;
    let mut pool = Pool::default();

    let mut variants = Vec::new();
    let is_wanted = |isa: Isa| choice.as_ref().is_none_or(|choice| choice.value.includes(isa));
    for isa in Isa::ALL.into_iter().filter(|&isa| isa.is_enabled() && is_wanted(isa)) {
        match tier(&function.sig.ident, &source, isa, &mut pool) {
            Ok(compiled) => variants.extend(compiled),
            Err(why) => refuse_if_named(choice.as_ref(), isa, &why)?,
        }
    }

    let ptx = match arguments.wants_ptx()? {
        true => ptx::Variant::of_epilogue(&function.sig.ident, &source, &expand::crate_path())
            .map_err(|why| Error::new(function.sig.paren_token.span.join(), why))?,
        false => ptx::Variant::default(),
    };

    let table = table::expand(function, &source, (&variants, ptx), &pool);
    let (companion, function) =
        (expand::companion(function, table), elementary::redirect(function));
    Ok(quote!(#function #companion))
}

/// An ISA that the user did not ask for by name leaves the work to the tiers below it.
fn refuse_if_named(choice: Option<&Spanned<IsaChoice>>, isa: Isa, why: &str) -> Result<()> {
    match choice.filter(|choice| choice.value.named().contains(&isa)) {
        Some(choice) => {
            Err(Error::new_spanned(&choice.tokens, format!("{why}; leave this ISA out")))
        }
        None => Ok(()),
    }
}

/// A variant for the plain target of `isa`, after one for each extension that gains anything.
fn tier(
    name: &Ident,
    source: &Source,
    isa: Isa,
    pool: &mut Pool,
) -> std::result::Result<Vec<Variant>, String> {
    let mut formulas: Vec<(Target, Formula)> = Vec::new();
    for target in isa.targets().into_iter().rev() {
        let formula =
            Formula::new(&source.graph, source.result, target).map_err(|lack| lack.explain(isa))?;
        if formulas.iter().all(|(_, plainer)| *plainer != formula) {
            formulas.insert(0, (target, formula));
        }
    }
    let variant = |(target, formula): (Target, Formula)| {
        let mut routines = Routines::new(name, target);
        let [columns, rows] =
            [("columns", Role::PerRow), ("rows", Role::PerCol)].map(|(lines, along)| {
                let varying = source.inputs(&[Role::Sum, Role::PerElement, Role::Output, along]);
                routine(&formula, varying, target, pool)
                    .map(|assembly| routines.add(lines, assembly))
            });
        Ok(Variant { entries: [columns?, rows?], routines })
    };
    formulas.into_iter().map(variant).collect::<std::result::Result<_, _>>().map_err(
        |OutOfRegisters { needed, available, .. }| {
            format!("this body needs {needed} registers, and {} has {available}", isa.name())
        },
    )
}

/// The fastest plan that fits the registers.
fn routine(
    formula: &Formula,
    varying: u64,
    target: Target,
    pool: &mut Pool,
) -> std::result::Result<Assembly, OutOfRegisters> {
    let mut attempt = |vectors, hoists| {
        let plan = Plan { varying, vectors, hoists };
        compile(&elementwise::schedule(formula, plan, target, pool), pool)
    };
    let most = if formula.is_long() { MOST_VECTORS } else { MOST_VECTORS_IF_SHORT };
    let mut plans = (1..=most).rev().flat_map(|vectors| [(vectors, true), (vectors, false)]);
    let fitting = plans.find_map(|(vectors, hoists)| attempt(vectors, hoists).ok());
    fitting.map_or_else(|| attempt(1, false), Ok)
}
