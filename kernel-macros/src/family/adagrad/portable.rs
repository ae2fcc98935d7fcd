//! The two routines of a rule that are Rust: the portable variant, and the reference.

use proc_macro2::TokenStream;
use quote::quote;

use crate::expand;
use crate::family::rows::{Body, borrowed, part};
use crate::graph::lists::Collect;
use crate::graph::rust::{Renderer, reduction, type_path, variable};
use crate::graph::{Id, Op};
use crate::schedule::rows::rule::{Extent, Role, Rule};

/// A routine that evaluates `body` for each row, with a [`part`] in scope for each operand. The
/// parts are the parameters of a closure, so that the optimiser knows that they do not overlap.
fn routine(name: TokenStream, rule: &Rule, body: TokenStream) -> TokenStream {
    let operands = &rule.operands;
    let parts = (0..operands.len()).map(part);
    let types = operands.iter().map(|operand| {
        let element = type_path(operand.ty);
        borrowed(operand.is_mutable, quote!([#element]))
    });
    let values = operands.iter().enumerate().map(|(at, operand)| {
        let method = match operand.role {
            Role::Table => quote!(table),
            Role::Entry => quote!(entry),
            Role::Batch => quote!(batch),
            Role::PerCol => quote!(noise),
            Role::Scalar => quote!(hyperparameter),
        };
        borrowed(operand.is_mutable, quote!(*__row.#method(#at)))
    });
    quote! {
        // Each operand is borrowed once, in the role that the table declares for it.
        #[inline]
        unsafe fn #name(__args: *mut ()) {
            let __update = |__width: ::core::primitive::usize, #(#parts: #types),*| { #body };
            unsafe { __kernels::__private::each_row(__args, |__row| __update(__row.width(), #(#values),*)) }
        }
    }
}

/// Calls the function as the user wrote it.
pub fn reference(name: TokenStream, body: &Body, rule: &Rule) -> TokenStream {
    routine(name, rule, body.call_as_written(rule))
}

/// Computes the graph in loops over the elements.
pub fn portable(name: TokenStream, Body { names, .. }: &Body, rule: &Rule) -> TokenStream {
    let named = &expand::constant_names(&names.constants);
    let renderer = Renderer { graph: &rule.graph, named, fast_math: rule.fast_math };
    let writer = Writer { rule, extents: rule.extents(), renderer };

    let needed = rule.graph.reachable(&rule.roots()).into_iter();
    let hoisted = needed.filter(|id| writer.extents[id.0] == Extent::Call);
    let mut body = writer.statements(&hoisted.collect_vec());
    for stage in rule.stages() {
        body.extend(writer.statements(&stage.scalars));
        body.extend(writer.statements(&stage.reductions));
    }

    let (tables, roots): (Vec<_>, Vec<_>) = rule.writes_to(Role::Table).into_iter().unzip();
    let (elements, tables) = (writer.elements(&roots), tables.into_iter().map(part));
    let values = roots.into_iter().map(variable);
    body.extend(quote!(for __at in 0..__width { #elements #(#tables[__at] = #values;)* }));
    for (at, value) in rule.writes_to(Role::Entry) {
        let (entry, value) = (part(at), variable(value));
        body.extend(quote!(#entry[0] = #value;));
    }
    routine(name, rule, body)
}

struct Writer<'a> {
    rule: &'a Rule,
    extents: Vec<Extent>,
    renderer: Renderer<'a>,
}

impl Writer<'_> {
    /// The `let` that defines a node's variable. An element is the one at `__at`.
    fn statement(&self, id: Id) -> TokenStream {
        let node = &self.rule.graph[id];
        let (name, ty) = (variable(id), type_path(node.ty));
        let value = match node.op {
            Op::Input(at) => {
                let part = part(at);
                if self.rule.operands[at].role.is_row() {
                    quote!(#part[__at])
                } else {
                    quote!(#part[0])
                }
            }
            Op::Width => quote!(__width as #ty),
            Op::Reduce(kind) => {
                let (elements, term) = (self.elements(&node.args), variable(node.args[0]));
                let kind = reduction(kind);
                quote!(__kernels::__private::reduce(__width, [#kind], |__at| { #elements [#term] })[0])
            }
            _ => return self.renderer.statement(id),
        };
        quote!(let #name: #ty = #value;)
    }

    /// Defines one element of each row that `roots` need. The scalars are in scope already.
    fn elements(&self, roots: &[Id]) -> TokenStream {
        let (mut is_needed, mut nodes) = (vec![false; self.rule.graph.len()], Vec::new());
        roots.iter().for_each(|root| is_needed[root.0] = true);
        for id in self.rule.graph.reachable(roots).into_iter().rev() {
            if self.extents[id.0] == Extent::Element && is_needed[id.0] {
                self.rule.graph[id].args.iter().for_each(|arg| is_needed[arg.0] = true);
                nodes.push(id);
            }
        }
        nodes.reverse();
        self.statements(&nodes)
    }

    fn statements(&self, nodes: &[Id]) -> TokenStream {
        let statements = nodes.iter().map(|&id| self.statement(id));
        quote!(#(#statements)*)
    }
}
