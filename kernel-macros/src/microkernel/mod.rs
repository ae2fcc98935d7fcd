//! `#[microkernel]`: from one step of a fold to its dispatch table.

mod options;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod tiling;
mod variant;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, Meta, Result};

use self::options::{Options, Tuning};
use self::source::Source;
use self::tiling::Tiling;
use self::variant::VariantBuilder;
use crate::elementary;
use crate::expand::{self, Routines};
use crate::ir::Pool;
use crate::schedule::idiom;
use crate::schedule::step::{ACC, Step};
use crate::target::{Isa, Target};

pub fn expand(arguments: TokenStream, mut function: ItemFn) -> TokenStream {
    let stacked = expand::take_stacked(&mut function, "microkernel").into_iter().map(|attr| {
        match attr.meta {
            Meta::List(list) => list.tokens,
            _ => TokenStream::new(),
        }
    });
    let attributes = [arguments].into_iter().chain(stacked).collect();
    compile(attributes, &function)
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
    fn description(&self, krate: &TokenStream) -> TokenStream {
        let (requirements, parts) = (self.routines.requirements(krate), &self.parts);
        quote!(#krate::__private::variant(#requirements, #parts))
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
    let krate = expand::crate_path();
    let mut pool = Pool::default();

    let mut variants: Vec<Variant> = Vec::new();
    for isa in Isa::ALL.into_iter().filter(|isa| isa.is_enabled()) {
        let Some(tuning) = options.tuning(isa) else { continue };
        for (target, mut steps) in legalize(&source, isa, &options)? {
            let mut tiling = tiling::choose(&mut steps, &tuning, target);
            if isa == Isa::Avx && options.naming(isa).is_none() {
                // It needs more registers than `avx2` for the same step, and is seldom in mind.
                tiling = tiling.or_else(|_| tiling::choose(&mut steps, &Tuning::default(), target));
                if tiling.is_err() {
                    continue;
                }
            }
            let tiling = tiling?;
            if let Some(lent) = variants.last().and_then(|higher| higher.lent_to(target, tiling)) {
                variants.push(lent);
                continue;
            }
            let routines = Routines::new(&function.sig.ident, target);
            let builder = VariantBuilder { routines, tiling, pool: &mut pool, krate: &krate };
            variants.push(build(builder, &source, &steps, &options)?);
        }
    }

    let table = table::expand(function, &source, &options, (&variants, &pool), &krate)?;
    let companion = expand::companion(function, table);
    let function = elementary::redirect(function);
    Ok(quote!(#function #companion))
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

fn build(
    mut builder: VariantBuilder,
    source: &Source,
    steps: &[Step],
    options: &Options,
) -> Result<Variant> {
    let tiling = builder.tiling;
    let kernels = match &source.exchanged {
        Some(exchanged) => {
            let (a, b) = (
                builder.kernel("a", &source.fold, &steps[0]),
                builder.kernel("b", exchanged, &steps[1]),
            );
            quote!([&#a, &#b])
        }
        None => {
            let both = builder.kernel("", &source.fold, &steps[0]);
            quote!([&#both; 2])
        }
    };
    let fixed = match options.fixed {
        Some(size) => {
            let fold = source.exchanged.as_ref().unwrap_or(&source.fold);
            let mut step = [steps[steps.len() - 1].clone()];
            // Nothing packs the operands of a fixed size, so its step must read them as they lie.
            if !step[0].reads_unpacked(fold) {
                let target = builder.routines.target;
                step = [Step::new(fold, target).expect("an idiom only saves instructions")];
                builder.tiling = tiling::choose(&mut step, &Tuning::default(), target)?;
            }
            let routine = builder.fixed(&step[0], size);
            quote!(::core::option::Option::Some(#routine))
        }
        None => quote!(::core::option::Option::None),
    };
    Ok(Variant { routines: builder.routines, tiling, parts: quote!(#kernels, #fixed) })
}
