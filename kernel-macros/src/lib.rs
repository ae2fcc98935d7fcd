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
mod helper;
mod invocation;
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

use crate::family::Family;
use crate::family::adagrad::Adagrad;
use crate::family::block_kernel::BlockKernel;
use crate::family::epilogue::Epilogue;
use crate::family::lookup_kernel::LookupKernel;
use crate::family::microkernel::Microkernel;
use crate::family::row_kernel::RowKernel;
use crate::invocation::Invocation;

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

/// Compiles a function of one row into kernels that apply it to each row of dense matrices.
#[proc_macro_attribute]
pub fn row_kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<RowKernel>)
}

/// Compiles how a group of quantised weights joins a sum into the kernels of a format.
#[proc_macro_attribute]
pub fn block_kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<BlockKernel>)
}

/// Compiles how an element of a row joins a sum into the kernels of an embedding lookup.
#[proc_macro_attribute]
pub fn lookup_kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, family::expand::<LookupKernel>)
}

/// Makes a function one that kernels can call.
#[proc_macro_attribute]
pub fn helper(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, helper::expand)
}

/// Makes a function of `kernels::math` a helper that stands for the method of its name.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn method(arguments: TokenStream, item: TokenStream) -> TokenStream {
    on_function(arguments, item, helper::method)
}

/// Goes on with an attribute that stopped to fetch a helper.
#[doc(hidden)]
#[proc_macro]
pub fn resume(state: TokenStream) -> TokenStream {
    let expansion =
        Invocation::resume(state.into()).map(|(attribute, call)| match &*attribute.to_string() {
            Microkernel::NAME => family::expand::<Microkernel>(call),
            Epilogue::NAME => family::expand::<Epilogue>(call),
            Adagrad::NAME => family::expand::<Adagrad>(call),
            RowKernel::NAME => family::expand::<RowKernel>(call),
            BlockKernel::NAME => family::expand::<BlockKernel>(call),
            LookupKernel::NAME => family::expand::<LookupKernel>(call),
            _ => helper::expand(call),
        });
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn on_function(
    arguments: TokenStream,
    item: TokenStream,
    expand: fn(Invocation) -> proc_macro2::TokenStream,
) -> TokenStream {
    Invocation::parse(arguments.into(), item.into())
        .map_or_else(|expansion| expansion, expand)
        .into()
}
