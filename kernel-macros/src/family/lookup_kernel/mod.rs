//! `#[lookup_kernel]`: how an element of a table's row joins the sum of a bag.

mod signature;
mod table;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, ItemFn, Result};

use super::{Attributes, Compiled, Family, fastest};
use crate::expand::{Routines, Table};
use crate::front::Names;
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Graph, Id};
use crate::ir::Class;
use crate::legalize::Unsupported;
use crate::schedule::lookup::{RowForm, Step, bags, singles};
use crate::target::Target;

/// The vectors of each routine in the widest registers. The sums may take half of those.
const VECTORS: [usize; 10] = [1, 2, 3, 4, 5, 6, 8, 12, 16, WHOLE_ROW];
/// In place of a number of vectors, for the routine of bags that have one index each. The runtime has it too.
const WHOLE_ROW: usize = 0;
/// Narrower registers serve only the widths that the next size up cannot fill.
const NARROW_VECTORS: [usize; 2] = [1, 2];

pub struct LookupKernel {
    form: RowForm,
    graph: Graph,
    result: Id,
    names: Names,
    may_panic: bool,
}

impl Family for LookupKernel {
    const NAME: &str = "lookup_kernel";
    const KEYS: &[&str] = &["bits", "isa", "inline", "crate"];
    const IF_STACKED: Option<&str> = Some("a lookup kernel takes one attribute; merge the two");
    const MEMBERS: &[&str] = &[];
    const IF_TOO_LARGE: &str = "shorten the body";

    /// For each size of register, from the narrowest: without weights, and with them.
    type Legal = Vec<[Step; 2]>;

    fn read(function: &ItemFn, _: &[Vec<Attribute>], given: &Attributes) -> Result<Self> {
        signature::read(function, given)
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn legalize(&self, target: Target) -> std::result::Result<Self::Legal, Unsupported> {
        let sizes = [16, 32, 64].into_iter().filter(|&bytes| bytes <= target.vector_bytes);
        let steps = sizes.map(|bytes| {
            let step = |is_weighted| {
                Step::new(
                    (&self.graph, self.result),
                    &self.form,
                    is_weighted,
                    target.narrowed(bytes),
                )
            };
            Ok([step(false)?, step(true)?])
        });
        steps.try_collect_vec()
    }

    fn operations(&self, targets: &[(Target, Self::Legal)]) -> usize {
        targets.len() * 2 * VECTORS.iter().sum::<usize>() * self.graph.len()
    }

    fn compile(&self, sizes: Self::Legal, routines: &mut Routines) -> Compiled<TokenStream> {
        let (target, mut list) = (routines.target, Vec::new());
        let most = target.backend().registers(target, Class::Vector).len() / 2;
        for (at, steps) in sizes.iter().enumerate() {
            let (lanes, is_widest) = (steps[0].vector_bytes / 4, at + 1 == sizes.len());
            let groups = if is_widest { &VECTORS[..] } else { &NARROW_VECTORS };
            for &vectors in groups {
                if vectors > most || !(routines.is_assembled || vectors == 4) {
                    continue;
                }
                let [plain, weighted] =
                    [(&steps[0], ""), (&steps[1], "_weighted")].map_each(|(step, suffix)| {
                        let lay_out = |holds, pool: &mut _| match vectors {
                            WHOLE_ROW => singles::schedule(&self.form, step, holds, target, pool),
                            _ => bags::schedule(&self.form, step, (vectors, holds), target, pool),
                        };
                        let assembly = fastest(&[true, false], routines.pool, lay_out)?;
                        let size = if vectors == WHOLE_ROW {
                            "rows_".into()
                        } else {
                            format!("{vectors}x")
                        };
                        Ok(routines.add(&format!("{size}{lanes}{suffix}"), assembly))
                    });
                let (plain, weighted) = (plain?, weighted?);
                list.push(quote!((#lanes, #vectors, [#plain, #weighted])));
            }
        }
        Ok(quote!(&[#(#list),*]))
    }

    fn table(&self, function: &ItemFn, _: bool) -> Result<Table> {
        Ok(table::table(self, &function.sig.ident))
    }
}
