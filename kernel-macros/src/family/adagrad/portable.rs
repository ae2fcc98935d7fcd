//! The two routines of a rule that are Rust: the portable variant, and the reference.

use std::collections::HashSet;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::Adagrad;
use crate::expand;
use crate::graph::rust::{Renderer, input, type_path, variable};
use crate::graph::{Id, Op};
use crate::schedule::rule::{Extent, Operand, Role, Rule};

/// The name of an operand's part for the current row.
fn part(position: usize) -> Ident {
    format_ident!("__part{position}")
}

/// A routine that evaluates `body` for each row, with every [`part`] in scope. The parts are the
/// parameters of a function, so that the optimiser knows that they do not overlap.
fn routine(name: TokenStream, rule: &Rule, body: TokenStream) -> TokenStream {
    let parts = (0..rule.operands.len()).map(part);
    let types = rule.operands.iter().map(super::table::part_type);
    let values = rule.operands.iter().enumerate().map(|(at, operand)| {
        let method = match (operand.role, operand.is_mutable) {
            (Role::Table, true) => quote!(table_mut),
            (Role::Table, false) => quote!(table),
            (Role::Entry, true) => quote!(entry_mut),
            (Role::Entry, false) => quote!(entry),
            (Role::Batch, _) => quote!(batch),
            (Role::Hyperparameter, _) => quote!(hyperparameter),
        };
        quote!(__row.#method(#at))
    });
    let allow = super::table::allow_parameters(rule.operands.len(), 1);
    quote! {
        // Each operand is taken once, in the role that the table declares for it.
        unsafe fn #name(__args: *mut ()) {
            #[inline]
            #allow
            fn __update(__width: ::core::primitive::usize, #(#parts: #types),*) { #body }
            unsafe { __kernels::__private::each_row(__args, |__row| __update(__row.width(), #(#values),*)) }
        }
    }
}

/// `__kernels_reference`, which calls the function as the user wrote it.
pub fn reference(function: &Ident, rule: &Rule) -> TokenStream {
    let (mut loads, mut arguments, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    for (at, &Operand { role, is_mutable, .. }) in rule.operands.iter().enumerate() {
        let (part, row) = (part(at), input(at));
        arguments.push(match role {
            Role::Table if is_mutable => {
                loads.push(quote!(let mut #row = __arena.load(#part);));
                stores.push(quote!(__arena.store(#row, #part);));
                quote!(&mut #row)
            }
            Role::Table => quote!(&__arena.load(#part)),
            Role::Batch => quote!(__arena.load(#part)),
            Role::Entry | Role::Hyperparameter => quote!(#part),
        });
    }
    let body = quote! {
        let __arena = __kernels::__private::Arena::open(__width);
        #(#loads)*
        #function(#(#arguments),*);
        #(#stores)*
    };
    routine(quote!(__kernels_reference), rule, body)
}

/// `__kernels_portable`, which computes the graph in loops over the elements.
pub fn portable(kernel: &Adagrad) -> TokenStream {
    let rule = &kernel.rule;
    let named = &expand::constant_names(&kernel.names.constants);
    let renderer = Renderer { graph: &rule.graph, named, fast_math: rule.fast_math };
    let writer = Writer { rule, extents: rule.extents(), renderer };

    let needed = rule.graph.reachable(&rule.roots()).into_iter();
    let hoisted = needed.filter(|id| writer.extents[id.0] == Extent::Call);
    let mut body: TokenStream = hoisted.map(|id| writer.statement(id)).collect();
    for stage in rule.stages() {
        body.extend(stage.scalars.iter().chain(&stage.sums).map(|&id| writer.statement(id)));
    }

    let (tables, roots): (Vec<_>, Vec<_>) = rule.writes_to(Role::Table).into_iter().unzip();
    let (elements, tables) = (writer.elements(&roots), tables.into_iter().map(part));
    let values = roots.into_iter().map(variable);
    body.extend(quote!(for __at in 0..__width { #elements #(#tables[__at] = #values;)* }));
    for (at, value) in rule.writes_to(Role::Entry) {
        let (entry, value) = (part(at), variable(value));
        body.extend(quote!(*#entry = #value;));
    }
    routine(quote!(__kernels_portable), rule, body)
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
                match self.rule.operands[at].role {
                    Role::Table | Role::Batch => quote!(#part[__at]),
                    Role::Entry => quote!(*#part),
                    Role::Hyperparameter => quote!(#part),
                }
            }
            Op::Width => quote!(__width as #ty),
            Op::Sum => {
                let (elements, term) = (self.elements(&node.args), variable(node.args[0]));
                quote!(__kernels::__private::sum(__width, |__at| { #elements #term }))
            }
            _ => return self.renderer.statement(id),
        };
        quote!(let #name: #ty = #value;)
    }

    /// Defines one element of each row that `roots` need. The scalars are in scope already.
    fn elements(&self, roots: &[Id]) -> TokenStream {
        let mut needed = HashSet::<Id>::from_iter(roots.iter().copied());
        let mut statements = Vec::new();
        for id in self.rule.graph.reachable(roots).into_iter().rev() {
            if self.extents[id.0] == Extent::Element && needed.contains(&id) {
                needed.extend(&self.rule.graph[id].args);
                statements.push(self.statement(id));
            }
        }
        statements.into_iter().rev().collect()
    }
}
