//! The user's function, as each kind of routine needs it.

use super::form::Form;
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Op, Ty};
use crate::legalize::{Legalizer, Unsupported};
use crate::target::Target;

/// The function's inputs. Its fields follow these.
pub const ACC: usize = 0;
pub const DOT: usize = 1;
pub const X_SCALE: usize = 2;
pub const X_SUM: usize = 3;
pub const FIELDS: usize = 4;

/// The function in a target's operations, with a dot product of operands that are `bias` too large.
#[derive(PartialEq)]
pub struct Join {
    pub graph: Graph,
    pub result: Id,
    /// Each input that the result needs, and its position.
    pub inputs: Vec<(usize, Id)>,
    /// The largest parts that depend on a block's fields alone, and on any fields alone.
    pub of_block: Vec<Id>,
    pub of_group: Vec<Id>,
}

impl Join {
    /// Adds a group to the accumulator.
    pub fn of_dot(
        function: (&Graph, Id),
        form: &Form,
        bias: i32,
        target: Target,
    ) -> Result<Self, Unsupported> {
        let (graph, result) = without_bias(function, bias);
        Self::legal((&graph, result), form, target)
    }

    /// Gives one weight: the result for an activation of 1, and an accumulator that changes no sum.
    pub fn of_code(
        function: (&Graph, Id),
        form: &Form,
        bias: i32,
        target: Target,
    ) -> Result<Self, Unsupported> {
        let (mut graph, result) = without_bias(function, bias);
        let result = graph.rewrite(result, |graph, node, args| match node.op {
            Op::Input(ACC) => Some(graph.float(Ty::F32, -0.0)),
            Op::Input(X_SCALE | X_SUM) => Some(graph.float(Ty::F32, 1.0)),
            _ => graph.without_identities(node, args),
        });
        Self::legal((&graph, result), form, target)
    }

    fn legal(
        (source, result): (&Graph, Id),
        form: &Form,
        target: Target,
    ) -> Result<Self, Unsupported> {
        let mut lanes = Legalizer::new(target, 4);
        let result = lanes.import(source, &[result], 0, 0)?[0];
        let graph = lanes.graph;
        let inputs = graph.reachable(&[result]).into_iter().filter_map(|id| match graph[id].op {
            Op::Input(position) => Some((position, id)),
            _ => None,
        });
        let [of_block, of_group] = [true, false].map(|only_blocks| {
            let fields = form.fields.iter().zip(FIELDS..);
            let fields = fields.filter(|(field, _)| field.is_per_block || !only_blocks);
            match fields.map(|(_, position)| 1 << position).sum() {
                0 => Vec::new(),
                inputs => graph.frontier(result, inputs),
            }
        });
        Ok(Self { inputs: inputs.collect_vec(), of_block, of_group, graph, result })
    }

    pub fn input(&self, position: usize) -> Option<Id> {
        self.inputs.iter().find(|input| input.0 == position).map(|input| input.1)
    }

    /// The constants that each row, or each weight, needs anew.
    pub fn inner_constants(&self) -> Vec<Id> {
        let roots = [self.result];
        let inner =
            self.graph.operations(&roots).filter(|node| node.inputs & ((1 << FIELDS) - 1) != 0);
        inner
            .flat_map(|node| node.args.clone())
            .filter(|&id| self.graph[id].inputs == 0)
            .collect_vec()
    }
}

/// Every integer here is below 2²⁴, so the correction is exact in `f32`, where it takes one instruction.
fn without_bias((source, result): (&Graph, Id), bias: i32) -> (Graph, Id) {
    let mut graph = source.clone();
    let result = graph.rewrite(result, |graph, node, _| {
        (node.op == Op::Input(DOT)).then(|| {
            let biased = graph.add(node.op, Ty::I32, &[]);
            let biased = graph.cast(biased, Ty::F32);
            let x_sum = graph.add(Op::Input(X_SUM), Ty::F32, &[]);
            let less = graph.float(Ty::F32, (-bias).into());
            if bias == 0 { biased } else { graph.add(Op::MulAdd, Ty::F32, &[less, x_sum, biased]) }
        })
    });
    (graph, result)
}
