//! Turns nodes of a legalised graph into instructions.

use super::{Builder, Constant, Reg, Source};
use crate::graph::{Graph, Id, Op};

/// Where the nodes computed so far are. A schedule clones it on entering an unrolled loop, so
/// that what was computed outside is shared and what is computed inside is not.
#[derive(Clone)]
pub struct Values<'g> {
    graph: &'g Graph,
    sources: Vec<Option<Source>>,
}

impl<'g> Values<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { graph, sources: vec![None; graph.len()] }
    }

    pub fn bind(&mut self, id: Id, source: impl Into<Source>) {
        self.sources[id.0] = Some(source.into());
    }

    pub fn has(&self, id: Id) -> bool {
        self.sources[id.0].is_some()
    }

    /// Takes `nodes` as `other` has them.
    pub fn adopt(&mut self, other: &Values, nodes: &[Id]) {
        for id in nodes {
            self.sources[id.0] = other.sources[id.0];
        }
    }
}

impl Builder<'_> {
    /// The value of `id`, computing whatever of it is not in `values`. Constants stay in memory.
    pub fn evaluate(&mut self, values: &mut Values, id: Id) -> Source {
        if let Some(source) = values.sources[id.0] {
            return source;
        }
        let node = &values.graph[id];
        let mut constant = |word| {
            let offset = self.pool.offset(&[word]);
            Source::Splat(self.pool_base().at(offset), node.ty.bytes().max(4))
        };
        let source = match node.op {
            Op::Input(position) => unreachable!("the schedule did not bind input {position}"),
            Op::Literal(bits) => constant(Constant::literal(node.ty, bits)),
            Op::Named(index) => constant(Constant::Named(index)),
            op => {
                let args = self.operands(values, id);
                self.compute(op, node.ty, &args).into()
            }
        };
        values.bind(id, source);
        source
    }

    /// As [`Self::evaluate`], with the last instruction writing `dst`.
    pub fn evaluate_into(&mut self, values: &mut Values, id: Id, dst: Reg) {
        let node = &values.graph[id];
        let is_leaf = node.args.is_empty() && node.op != Op::Literal(0);
        if is_leaf || values.sources[id.0].is_some() {
            let source = self.evaluate(values, id);
            self.assign(dst, source);
        } else {
            let args = self.operands(values, id);
            self.compute_into(dst, node.op, node.ty, &args);
        }
    }

    /// Computes `nodes` now and keeps them in registers.
    pub fn hold(&mut self, values: &mut Values, nodes: &[Id]) {
        for &id in nodes {
            let source = self.evaluate(values, id);
            let reg = self.load(source);
            values.bind(id, reg);
        }
    }

    fn operands(&mut self, values: &mut Values, id: Id) -> Vec<Source> {
        let graph = values.graph;
        graph[id].args.iter().map(|&arg| self.evaluate(values, arg)).collect()
    }
}
