//! The routines of a `#[lookup_kernel]`. The runtime's `LookupArgs` documents their contract.
//!
//! The last vector of a row may overlap the one before it, and computes the same numbers there. Thus one routine
//! serves many widths with no masks.

pub mod bags;
mod row;
pub mod singles;

use super::Layout;
use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{Address, Builder, Inst, Int, Reg, Values};
use crate::legalize::{Legalizer, Unsupported};
use crate::target::Target;

#[rustfmt::skip]
pub static ARGS: Layout = Layout {
    name: "LookupArgs",
    fields: &[
        "indices", "step", "weights", "offsets", "last_offset", "pitch", "elements", "last_group", "to_last",
        "to_fields", "sums", "stride", "resumes", "ahead", "straddles", "pairs",
    ],
};

/// The function's inputs. Its fields follow these.
pub const ACC: usize = 0;
pub const ELEMENT: usize = 1;
pub const WEIGHT: usize = 2;
pub const FIELDS: usize = 3;

/// With no more sums than this, each term waits for the last.
const WAITING_SUMS: usize = 3;

/// What a row of a table holds: its elements, and then these fields with no padding.
#[derive(Clone, PartialEq)]
pub struct RowForm {
    pub element: Ty,
    /// Whether two elements share each byte, the first in its low bits.
    pub has_nibbles: bool,
    pub fields: Vec<Ty>,
}

/// The function, in the operations of a target.
#[derive(PartialEq)]
pub struct Step {
    pub vector_bytes: usize,
    is_weighted: bool,
    graph: Graph,
    /// The result, in the form that has the least latency, and in the one that has the most throughput.
    results: [Id; 2],
}

impl RowForm {
    pub fn element_bits(&self) -> usize {
        if self.has_nibbles { 4 } else { 8 * self.element.bytes() }
    }

    pub fn field_offset(&self, field: usize) -> usize {
        self.fields[..field].iter().map(|ty| ty.bytes()).sum()
    }
}

impl Step {
    pub fn new(
        (source, result): (&Graph, Id),
        form: &RowForm,
        is_weighted: bool,
        target: Target,
    ) -> Result<Self, Unsupported> {
        if form.has_nibbles && !target.backend().supports(target, Op::Shr, Ty::U32) {
            return Err(Unsupported { op: Op::Shr, ty: Ty::U32 });
        }
        let mut source = source.clone();
        let result = source.rewrite(result, |graph, node, args| match node.op {
            _ if is_weighted => None,
            Op::Input(WEIGHT) => Some(graph.float(Ty::F32, 1.0)),
            _ => graph.without_identities(node, args),
        });
        let mut results = [result; 2];
        // AMD's CPUs widen half floats on their adders, so the sum goes to a multiplier, with the same result.
        if let (Op::Add, Ty::F16, &[x, y]) =
            (source[result].op, form.element, &source[result].args[..])
            && target.can_fuse()
            && !is_weighted
        {
            let one = source.float(Ty::F32, 1.0);
            let [acc, term] = if source[x].op == Op::Input(ACC) { [x, y] } else { [y, x] };
            results[1] = source.add(Op::MulAdd, Ty::F32, &[term, one, acc]);
        }
        let mut lanes = Legalizer::new(target, 4);
        let legal = lanes.import(&source, &results, u64::from(form.has_nibbles) << ELEMENT, 0)?;
        let results = [legal[0], legal[1]];
        Ok(Self { vector_bytes: target.vector_bytes, is_weighted, graph: lanes.graph, results })
    }

    /// For a routine that has so many sums under way.
    fn result(&self, sums: usize) -> Id {
        self.results[usize::from(sums > WAITING_SUMS)]
    }

    /// Whether so many sums leave the CPU idle, because each term adds several operations to their chains.
    fn is_bound_by_latency(&self, sums: usize) -> bool {
        let nodes =
            self.graph.reachable(&[self.result(sums)]).into_iter().map(|id| &self.graph[id]);
        let chain = nodes.filter(|node| node.inputs & 1 << ACC != 0 && !node.args.is_empty());
        sums <= WAITING_SUMS && chain.count() > 1
    }

    fn constants(&self, b: &mut Builder, result: Id, are_held: bool) -> Values<'_> {
        let mut constants = Values::new(&self.graph);
        if are_held {
            b.hold(&mut constants, &self.graph.frontier(result, 0));
        }
        constants
    }

    fn input(&self, position: usize) -> Option<Id> {
        self.graph
            .reachable(&self.results)
            .into_iter()
            .find(|&id| self.graph[id].op == Op::Input(position))
    }
}

/// Points `dst` at the item of a list whose position is at `position`.
fn find(b: &mut Builder, dst: Reg, [list, bytes]: [Int; 2], position: Address) {
    b.push(Inst::LoadI32 { dst, from: position });
    b.multiply(dst, bytes);
    b.advance(dst, list);
}
