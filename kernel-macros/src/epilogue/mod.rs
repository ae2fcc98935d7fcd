//! `#[epilogue]`: from a function of one element to the routines that finish a product.

pub mod source;
mod table;
#[cfg(test)]
pub mod tests;

use proc_macro2::{Ident, TokenStream};
use syn::{Attribute, Error, ItemFn, Result};

use self::source::{Role, Source};
use crate::compile::{Assembly, compile, compile_or_spill};
use crate::expand::{self, Routines};
use crate::front::attr::{Arguments, Spanned};
use crate::ir::Pool;
use crate::legalize::Unsupported;
use crate::limits::out_of_slots;
use crate::ptx;
use crate::regalloc::OutOfRegisters;
use crate::schedule::elementwise::{self, Formula, Plan};
use crate::target::{Isa, IsaChoice, Target};

pub fn expand(arguments: Result<TokenStream>, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "epilogue");
    let markers = source::take_markers(&mut function);
    let expansion = match stacked.first() {
        Some(again) => Err(Error::new_spanned(again, "one `#[epilogue]` is enough; remove this")),
        None => arguments.and_then(|arguments| build(arguments, &function, &markers)),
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
    let arguments = Arguments::parse(arguments, &["isa", "cuda", "crate"])?;
    let (choice, krate) = (arguments.isa()?, arguments.krate()?);
    let source = source::read(function, markers)?;
    let (name, mut pool) = (&function.sig.ident, Pool::default());

    let mut variants = Vec::new();
    let is_wanted = |isa: Isa| choice.as_ref().is_none_or(|choice| choice.value.includes(isa));
    for isa in Isa::ALL.into_iter().filter(|&isa| isa.is_enabled() && is_wanted(isa)) {
        match formulas(&source, isa) {
            Ok(formulas) => {
                for (target, formula) in formulas {
                    let variant =
                        variant(Routines::new(name, target), &source, &formula, &mut pool);
                    variants.push(variant.map_err(|shortage| out_of_slots(shortage, name))?);
                }
            }
            Err(lack) => refuse_if_named(choice.as_ref(), isa, &lack.explain(isa))?,
        }
    }

    let ptx = match arguments.wants_ptx()? {
        true => ptx::Variant::of_epilogue(name, &source)
            .map_err(|why| Error::new(function.sig.paren_token.span.join(), why))?,
        false => ptx::Variant::default(),
    };

    let table = table::expand(function, &source, (&variants, ptx), &pool);
    Ok(expand::success(function, krate.as_ref(), &source.types, table))
}

/// An ISA that lacks an operation leaves the work to the tiers below it, unless the user named it.
fn refuse_if_named(choice: Option<&Spanned<IsaChoice>>, isa: Isa, why: &str) -> Result<()> {
    match choice.filter(|choice| choice.value.named().contains(&isa)) {
        Some(choice) => {
            Err(Error::new_spanned(&choice.tokens, format!("{why}; leave this ISA out")))
        }
        None => Ok(()),
    }
}

/// The formula for the plain target of `isa`, after one for each extension that gains anything.
fn formulas(source: &Source, isa: Isa) -> std::result::Result<Vec<(Target, Formula)>, Unsupported> {
    let mut formulas: Vec<(Target, Formula)> = Vec::new();
    for target in isa.targets().into_iter().rev() {
        let formula = Formula::new(&source.graph, source.result, target)?;
        if formulas.iter().all(|(_, plainer)| *plainer != formula) {
            formulas.insert(0, (target, formula));
        }
    }
    Ok(formulas)
}

fn variant(
    mut routines: Routines,
    source: &Source,
    formula: &Formula,
    pool: &mut Pool,
) -> std::result::Result<Variant, OutOfRegisters> {
    let [columns, rows] = [Role::PerRow, Role::PerCol]
        .map(|along| source.inputs(&[Role::Sum, Role::PerElement, Role::Output, along]));
    let target = routines.target;
    let first = routines.add("columns", routine(formula, columns, target, pool)?);
    let second = match rows == columns {
        true => first.clone(),
        false => routines.add("rows", routine(formula, rows, target, pool)?),
    };
    Ok(Variant { routines, entries: [first, second] })
}

/// The fastest plan that fits the registers, or else the leanest, spilled.
fn routine(
    formula: &Formula,
    varying: u64,
    target: Target,
    pool: &mut Pool,
) -> std::result::Result<Assembly, OutOfRegisters> {
    let schedule = |vectors, hoists, pool: &mut Pool| {
        elementwise::schedule(formula, Plan { varying, vectors, hoists }, target, pool)
    };
    let mut plans = (1..=formula.most_vectors()).rev().flat_map(|n| [(n, true), (n, false)]);
    let leanest = plans.next_back().expect("there is always a plan of one vector");
    if let Some(fits) = plans.find_map(|(n, hoists)| compile(&schedule(n, hoists, pool), pool).ok())
    {
        return Ok(fits);
    }
    compile_or_spill(&schedule(leanest.0, leanest.1, pool), pool)
        .or_else(|shortage| routine(formula, varying, target.halved().ok_or(shortage)?, pool))
}
