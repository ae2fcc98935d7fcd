//! Block-quantised weights: the routines that multiply one panel of them, or decode it.
//!
//! A lane is a column of the weights, so no sum crosses lanes, and every target adds the same terms in the
//! same order. The runtime's `BlockArgs` documents the contract.

mod codes;
pub mod decoded;
mod dot;
pub mod form;
pub mod join;
mod panel;
pub mod products;
pub mod rounded;

use self::codes::Codes;
use self::dot::Multiplier;
use self::form::{Form, WORDS};
use self::join::Join;
use self::products::Plan;
use super::Layout;
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id};
use crate::ir::{Address, Builder, Class, Reg, Run};
use crate::legalize::Unsupported;
use crate::target::Target;

pub static ARGS: Layout = Layout {
    name: "BlockArgs",
    fields: &[
        "segment",
        "segments",
        "block",
        "left_in_block",
        "block_segments",
        "x",
        "rows",
        "sums",
        "decoded_stride",
        "staging",
        "ahead",
        "panels",
        "panel_stride",
    ],
};

/// The bytes between rows of sums, as in the runtime.
pub const SUMS_STRIDE: usize = 576;

/// A form and its function, in one target's operations.
#[derive(PartialEq)]
pub struct Program {
    form: Form,
    /// The registers that span a panel's columns.
    pub vectors: usize,
    /// For rounded activations.
    multiplier: Multiplier,
    join: Join,
    /// For decoding.
    codes: Codes,
    weight: Join,
}

/// Which constants stay in registers for a whole routine.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Hoisting {
    None,
    /// Those of its innermost work.
    Inner,
    All,
}

impl Hoisting {
    /// The fastest first.
    pub const CHOICES: [Self; 3] = [Self::All, Self::Inner, Self::None];
}

impl Program {
    pub fn new(function: (&Graph, Id), form: &Form, target: Target) -> Result<Self, Unsupported> {
        let (multiplier, codes) = (Multiplier::new(form, target)?, Codes::unsigned(form));
        Ok(Self {
            form: form.clone(),
            // A segment of each takes half of the registers.
            vectors: target.backend().registers(target, Class::Vector).len() / (2 * WORDS),
            join: Join::of_dot(function, form, multiplier.bias(), target)?,
            weight: Join::of_code(function, form, codes.bias, target)?,
            multiplier,
            codes,
        })
    }

    /// For [`products::many_rows`], the fastest first.
    pub fn plans(&self) -> Vec<Plan> {
        let (words, codes) = (self.form.group / 4, &self.multiplier.codes);
        // Unpacking that takes an instruction for each word costs no more than a load from staging.
        let residents = match codes.graph.operations(&codes.operands()).count() {
            ..=WORDS => vec![Some(words), None],
            _ => [words, words / 2, words / 4, 0].map(Some).into(),
        };
        let plan = |rows, resident| Plan { rows, resident, groups: 1, hoisting: Hoisting::Inner };
        // With two vectors, VNNI has chains enough in two rows, and a short round overlaps the next better.
        let is_wide_vnni = self.vectors > 1 && self.multiplier.is_vnni();
        let rows: &[_] = if is_wide_vnni { &[2] } else { &[4, 2] };
        let plans = rows.iter().flat_map(|&rows| residents.iter().map(move |&it| plan(rows, it)));
        // Half a segment is so little work for VNNI that loading and storing its sums would show.
        let whole = Plan { groups: 2, ..plan(2, Some(words)) };
        let whole = (self.form.groups() == 2 && is_wide_vnni).then_some(whole);
        whole
            .into_iter()
            .chain(plans)
            .chain([Plan { hoisting: Hoisting::None, ..plan(1, Some(0)) }])
            .collect_vec()
    }
}

/// A whole register of `f32`s or words.
fn vector_at(b: &Builder, address: Address) -> Run {
    Run { address, element_bytes: 4, elements: b.target().lanes(4), tail: None }
}

/// Each vector of each row of the sums.
fn sum_runs(b: &Builder, first: Reg, rows: usize, vectors: usize) -> Vec<Run> {
    let offset = |at| at / vectors * SUMS_STRIDE + at % vectors * b.target().vector_bytes;
    (0..rows * vectors).map(|at| vector_at(b, first.at(offset(at)))).collect_vec()
}
