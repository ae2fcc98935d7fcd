//! `#[microkernel]`: from one step of a fold to its dispatch table.

mod options;
mod size;
mod source;
mod table;
#[cfg(test)]
pub mod tests;
mod tiling;
mod variant;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Ident, ItemFn, Meta, Result};

use self::options::{Options, Tuning};
use self::source::Source;
use self::tiling::{Shortage, Tiling};
use self::variant::VariantBuilder;
use crate::expand::{self, Routines};
use crate::ir::{Class, Pool};
use crate::limits::{self, out_of_slots};
use crate::regalloc::OutOfRegisters;
use crate::schedule::fixed::Size;
use crate::schedule::idiom;
use crate::schedule::step::{ACC, Step};
use crate::target::{Isa, Target};

pub fn expand(arguments: Result<TokenStream>, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "microkernel").into_iter().map(|attr| {
        match attr.meta {
            Meta::List(list) => list.tokens,
            _ => TokenStream::new(),
        }
    });
    arguments
        .and_then(|first| compile([first].into_iter().chain(stacked).collect(), &function))
        .unwrap_or_else(|error| expand::failure(function, &error, &["TABLE", "ASSEMBLY", "fixed"]))
}

/// One compiled variant.
struct Variant {
    routines: Routines,
    tiling: Tiling,
    /// Its kernels and its fixed routine, as the runtime's `variant` takes them.
    parts: TokenStream,
}

impl Variant {
    /// The runtime's `Variant`.
    fn description(&self) -> TokenStream {
        let (requirements, parts) = (self.routines.requirements(), &self.parts);
        quote!(__kernels::__private::variant(#requirements, #parts))
    }

    /// Saves compiling and linking the same code again for a lower tier.
    fn lent_to(&self, lower: Target, tiling: Tiling) -> Option<Variant> {
        let routines = self.routines.lent_to(lower).filter(|_| tiling == self.tiling)?;
        Some(Variant { routines, tiling, parts: self.parts.clone() })
    }
}

fn compile(attributes: Vec<TokenStream>, function: &ItemFn) -> Result<TokenStream> {
    let options = Options::parse(attributes)?;
    let source = source::read(function, &options)?;
    let mut legal = Vec::new();
    for isa in Isa::ALL.into_iter().filter(|&isa| isa.is_enabled()) {
        let Some(tuning) = options.tuning(isa) else { continue };
        let targets = legalize(&source, isa, &options)?.into_iter();
        legal.extend(targets.map(|(target, steps)| (target, steps, tuning.clone())));
    }
    let size = size::estimate(&legal, &source.fold, &options);
    limits::check_unrolled(size, &function.sig.ident, "leave out the tile or the fixed size")?;

    let (name, pool, variants) = (&function.sig.ident, Pool::default(), Vec::new());
    let mut kernel = Kernel { name, source: &source, fixed: options.fixed, pool, variants };
    for (target, mut steps, tuning) in legal {
        let mut variant = kernel.variant(target, &mut steps, &tuning);
        // It needs more registers than `avx2` for the same step, and is seldom in mind.
        if target.isa == Isa::Avx && options.naming(Isa::Avx).is_none() {
            variant = variant.or_else(|_| kernel.variant(target, &mut steps, &Tuning::default()));
        }
        let variant = variant.map_err(|lack| kernel.explain(lack, target, &mut steps, &tuning))?;
        kernel.variants.push(variant);
    }

    let table = table::expand(function, &source, &options, (&kernel.variants, &kernel.pool))?;
    Ok(expand::success(function, options.krate.as_ref(), &source.types, table))
}

/// The step in each of its roles, for each target of `isa` that can run it and gains by doing so.
fn legalize(source: &Source, isa: Isa, options: &Options) -> Result<Vec<(Target, Vec<Step>)>> {
    let mut legal: Vec<(Target, Vec<Step>)> = Vec::new();
    for target in isa.targets().into_iter().rev() {
        // With only 128-bit integer instructions, wider registers would be split at every step.
        let is_split = isa == Isa::Avx && source.fold.types[ACC].is_integer();
        let target = if is_split { target.narrowed(16) } else { target };
        let folds = [&source.fold].into_iter().chain(&source.exchanged);
        match (folds.map(|fold| idiom::fastest(fold, target)).collect(), options.naming(isa)) {
            (Ok(steps), _) if legal.iter().all(|(_, plainer)| *plainer != steps) => {
                legal.insert(0, (target, steps))
            }
            (Err(lack), Some((tokens, _))) => {
                let message = format!("{}; leave this ISA out", lack.explain(isa));
                return Err(Error::new_spanned(tokens, message));
            }
            _ => {}
        }
    }
    Ok(legal)
}

/// A kernel, with the variants that it has so far.
struct Kernel<'a> {
    name: &'a Ident,
    source: &'a Source,
    fixed: Option<Size>,
    pool: Pool,
    variants: Vec<Variant>,
}

impl Kernel<'_> {
    fn variant(
        &mut self,
        target: Target,
        steps: &mut [Step],
        tuning: &Tuning,
    ) -> std::result::Result<Variant, Shortage> {
        let tiling = tiling::choose(steps, tuning, target)?;
        match self.variants.last().and_then(|higher| higher.lent_to(target, tiling)) {
            Some(lent) => Ok(lent),
            None => self.build(target, steps, tiling).map_err(|why| ((tiling.mr, tiling.nr), why)),
        }
    }

    fn build(
        &mut self,
        target: Target,
        steps: &[Step],
        tiling: Tiling,
    ) -> std::result::Result<Variant, OutOfRegisters> {
        let (source, routines) = (self.source, Routines::new(self.name, target));
        let mut builder = VariantBuilder { routines, tiling, pool: &mut self.pool };
        let kernels = match &source.exchanged {
            Some(exchanged) => {
                let a = builder.kernel("a", &source.fold, &steps[0])?;
                let b = builder.kernel("b", exchanged, &steps[1])?;
                quote!([&#a, &#b])
            }
            None => {
                let both = builder.kernel("", &source.fold, &steps[0])?;
                quote!([&#both; 2])
            }
        };
        let fold = source.exchanged.as_ref().unwrap_or(&source.fold);
        let fixed = self.fixed.map(|size| builder.fixed(fold, &steps[steps.len() - 1], size));
        let fixed =
            fixed.transpose()?.flatten().map_or(quote!(None), |routine| quote!(Some(#routine)));
        Ok(Variant {
            routines: builder.routines,
            tiling,
            parts: quote!(#kernels, ::core::option::Option::#fixed),
        })
    }

    /// Says why the user's tile does not fit, and gives one with which the whole variant builds.
    fn explain(
        &mut self,
        ((mr, nr), shortage): Shortage,
        target: Target,
        steps: &mut [Step],
        tuning: &Tuning,
    ) -> Error {
        if shortage.class == Class::Slot {
            return out_of_slots(shortage, self.name);
        }
        let suggestion = [[Some(mr), None], [None; 2]].into_iter().find_map(|sides| {
            let tile = tiling::search(steps, sides, target).ok()?;
            self.build(target, steps, Tiling::new(tile, &steps[0], tuning)).ok().map(|_| tile)
        });
        let advice = match suggestion {
            Some((mr, nr)) => format!("`mr = {mr}, nr = {nr}` fits"),
            None => {
                "leave out `mr` and `nr`, and the compiler will keep some values in memory".into()
            }
        };
        let (isa, available) = (target.isa.name(), shortage.available);
        let message =
            format!("a tile of {mr}×{nr} needs {shortage}, and {isa} has {available}; {advice}");
        Error::new_spanned(
            tuning.nr.as_ref().or(tuning.mr.as_ref()).map(|side| &side.tokens),
            message,
        )
    }
}
