//! `#[block_kernel]`: how a group of quantised weights joins a sum, compiled into the routines of a format.

mod signature;
mod table;
#[cfg(test)]
pub mod tests;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, ItemFn, Result};

use super::{Attributes, Compiled, Family, fastest};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::graph::{Graph, Id};
use crate::ir::{Pool, Routine};
use crate::legalize::Unsupported;
use crate::schedule::blocks::form::{Form, SEGMENT};
use crate::schedule::blocks::{Hoisting, Program, decoded, products, rounded};
use crate::target::Target;

type Schedule = fn(&Program, Hoisting, Target, &mut Pool) -> Routine;

pub struct BlockKernel {
    form: Form,
    graph: Graph,
    result: Id,
    names: Names,
    may_panic: bool,
}

impl Family for BlockKernel {
    const NAME: &str = "block_kernel";
    const KEYS: &[&str] = &["bits", "group", "zero", "values", "isa", "inline", "crate"];
    const IF_STACKED: Option<&str> = Some("a block kernel takes one attribute; merge the two");
    const MARKS_PARAMETERS: bool = true;
    const MEMBERS: &[&str] = &[];
    const IF_TOO_LARGE: &str = "shorten the body";

    type Legal = Program;

    fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        signature::read(function, markers, given)
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn legalize(&self, target: Target) -> std::result::Result<Program, Unsupported> {
        Program::new((&self.graph, self.result), &self.form, target)
    }

    /// Most are in the two routines that apply the function to each weight.
    fn operations(&self, targets: &[(Target, Program)]) -> usize {
        targets.iter().map(|(_, it)| 3 * SEGMENT * it.vectors * self.graph.len()).sum()
    }

    fn compile(&self, program: Program, routines: &mut Routines) -> Compiled<TokenStream> {
        let target = routines.target;
        let many_rows = fastest(&program.plans(), routines.pool, |plan, pool| {
            products::many_rows(&program, plan, target, pool)
        })?;
        let mut functions = vec![routines.add("rows", many_rows)];
        let others: [(_, Schedule); _] = [
            ("one_row", products::few_rows::<1>),
            ("two_rows", products::few_rows::<2>),
            ("f32_row", decoded::f32_row),
            ("decode", decoded::decode),
            ("round", |_, _, target, pool| rounded::round(target, pool)),
        ];
        let wanted = if routines.is_assembled { others.len() } else { 1 };
        for (name, schedule) in others.into_iter().take(wanted) {
            let assembly = fastest(&Hoisting::CHOICES, routines.pool, |hoisting, pool| {
                schedule(&program, hoisting, target, pool)
            })?;
            functions.push(routines.add(name, assembly));
        }
        let columns = program.vectors * target.lanes(4);
        Ok(quote!((#columns, [#(#functions),*])))
    }

    fn table(&self, function: &ItemFn, _: bool) -> Result<Table> {
        Ok(table::table(self, &function.sig.ident))
    }
}
