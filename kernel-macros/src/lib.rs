//! The compiler behind the `kernels` crate. Use its attributes through that crate.
//!
//! `family/pipeline.rs` takes an annotated function through these stages, each a module:
//!
//! 1. `front` parses it into a typed expression `graph`.
//! 2. `legalize` rewrites the graph into the operations of one `target`.
//! 3. `schedule` unrolls it into routines of `ir`, over virtual registers. The attribute's own
//!    module of `family` says which.
//! 4. `backend` selects `machine` instructions, `regalloc` assigns and verifies their
//!    registers, and `compile` prints them.
//! 5. `expand` wraps the text in `asm!`, and builds the table.
//!
//! For a GPU, `ptx` takes the graph and stands in for stages 2 to 4.

mod backend;
mod compile;
mod elementary;
mod expand;
mod family;
mod features;
mod front;
#[cfg(test)]
mod fuzz;
mod graph;
mod ir;
mod legalize;
mod machine;
#[cfg(test)]
mod property;
mod ptx;
mod regalloc;
mod schedule;
mod target;

use proc_macro::TokenStream;

use crate::family::adagrad::Adagrad;
use crate::family::epilogue::Epilogue;
use crate::family::microkernel::Microkernel;
use crate::front::nesting;

/// Compiles one step of a fold over k into matrix-product kernels.
#[proc_macro_attribute]
pub fn microkernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<Microkernel>)
}

/// Compiles a function of one element into routines that finish a matrix product.
#[proc_macro_attribute]
pub fn epilogue(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<Epilogue>)
}

/// Expands `f32::exp(x)` and its kin to the arithmetic that kernels use for them.
#[doc(hidden)]
#[proc_macro]
pub fn elementary(call: TokenStream) -> TokenStream {
    elementary::inline(call.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Compiles the update of one row into kernels for a sparse optimiser.
#[proc_macro_attribute]
pub fn adagrad_kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<Adagrad>)
}

/// `expand` is given an error in place of the arguments if they, or the body, nest too deeply.
fn on_function(
    arguments: TokenStream,
    item: TokenStream,
    expand: fn(syn::Result<proc_macro2::TokenStream>, syn::ItemFn) -> proc_macro2::TokenStream,
) -> TokenStream {
    let (arguments, mut item) = (arguments.into(), item.into());
    let mut arguments = nesting::check(&arguments).map(|()| arguments);
    if let Err(error) = nesting::check(&item) {
        item = nesting::without_body(item);
        if nesting::check(&item).is_err() || syn::parse2::<syn::ItemFn>(item.clone()).is_err() {
            return error.into_compile_error().into();
        }
        arguments = Err(error);
    }
    let item = front::groups::parenthesize(item);
    let expansion = match syn::parse2(item.clone()) {
        Ok(syn::Item::Fn(function)) => expand(arguments, function),
        Ok(_) => {
            let error =
                syn::Error::new_spanned(&item, "this attribute goes on a function with a body");
            [error.to_compile_error(), item].into_iter().collect()
        }
        // rustc reports the syntax error itself.
        Err(_) => item,
    };
    expansion.into()
}
