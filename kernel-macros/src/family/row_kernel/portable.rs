//! The routines of a row kernel that are Rust: the steps of the portable variant, and the reference.

use proc_macro2::TokenStream;
use quote::quote;

use super::RowKernel;
use crate::expand;
use crate::family::rows::{borrowed, part};
use crate::graph::lists::Collect;
use crate::graph::rust::{Renderer, input, reduction, type_path, variable};
use crate::schedule::rows::dense::Step;
use crate::schedule::rows::rule::{Extent, Operand};

/// A place that a routine uses, and whether it writes there.
type Use = (usize, bool);

/// `__kernels_reference`: one pass, which calls the function as the user wrote it.
pub fn reference(kernel: &RowKernel) -> TokenStream {
    let parameters = kernel.body.declared.iter().map(|it| it.operand.is_mutable);
    let (uses, body) =
        (parameters.enumerate().collect_vec(), kernel.body.call_as_written(&kernel.body.rule));
    routine(&quote!(__kernels_reference), (&kernel.program.places, &uses), Extent::Element, body)
}

pub fn step(kernel: &RowKernel, step: &Step, name: &TokenStream) -> TokenStream {
    let (places, piece) = (&kernel.program.places, &step.piece);
    let element = |place: usize| {
        let part = part(place);
        if places[place].role.extent() == step.extent {
            quote!(#part[__at])
        } else {
            quote!(#part[0])
        }
    };
    let loads = step.sources.iter().enumerate().map(|(at, &place)| {
        let (name, element) = (input(at), element(place));
        quote!(let #name = #element;)
    });
    let named = &expand::constant_names(&kernel.body.names.constants);
    let renderer = Renderer { graph: &piece.graph, named, fast_math: kernel.body.rule.fast_math };
    let statements =
        piece.graph.reachable(&piece.roots()).into_iter().map(|id| renderer.statement(id));

    let (mut stores, mut kinds, mut terms, mut totals) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (&(place, kind), value) in step.sinks.iter().zip(piece.roots()) {
        let (element, value) = (element(place), variable(value));
        match kind {
            None => stores.push(quote!(#element = #value;)),
            Some(kind) => {
                kinds.push(reduction(kind));
                terms.push(value);
                totals.push(element);
            }
        }
    }
    let round = quote!(#(#loads)* #(#statements)* #(#stores)*);
    let body = match totals.is_empty() {
        true => quote!(for __at in 0..__width { #round }),
        false => quote! {
            let __totals = __kernels::__private::reduce(__width, [#(#kinds),*], |__at| { #round [#(#terms),*] });
            [#(#totals),*] = __totals;
        },
    };

    let is_written = |place| step.sinks.iter().any(|sink| sink.0 == place);
    let used =
        (0..places.len()).filter(|&place| is_written(place) || step.sources.contains(&place));
    routine(
        name,
        (places, &used.map(|place| (place, is_written(place))).collect_vec()),
        step.extent,
        body,
    )
}

/// A routine that evaluates `body` for each line, with a [`part`] in scope for each use. The parts are
/// the parameters of a closure, so that the optimiser knows that they do not overlap.
fn routine(
    name: &TokenStream,
    (places, uses): (&[Operand], &[Use]),
    extent: Extent,
    body: TokenStream,
) -> TokenStream {
    let declarations = uses.iter().map(|&(place, is_written)| {
        let (part, ty) = (part(place), type_path(places[place].ty));
        let ty = borrowed(is_written, quote!([#ty]));
        quote!(#part: #ty)
    });
    let values = uses.iter().map(|&(place, is_written)| {
        let varies = places[place].role.extent() == extent;
        borrowed(is_written, quote!(*__line.part(#place, #varies)))
    });
    quote! {
        // Each place is borrowed once, as the type that the table declares for it.
        #[inline]
        unsafe fn #name(__args: *mut ()) {
            let __compute = |__width: ::core::primitive::usize, #(#declarations),*| { #body };
            unsafe { __kernels::__private::each_line(__args, |__line| __compute(__line.length(), #(#values),*)) }
        }
    }
}
