//! Turns nodes of a legalised graph into instructions.

use super::{Builder, Constant, Reg, Source};
use crate::graph::lists::{Collect, sort_by_key};
use crate::graph::{Graph, Id, Op};

/// When to compute each node of a graph, where depth first is not best.
#[derive(Clone, PartialEq)]
pub struct Order {
    ranks: Option<Vec<usize>>,
}

/// Where the nodes computed so far are. A schedule clones it on entering an unrolled loop, so
/// that what was computed outside is shared and what is computed inside is not.
#[derive(Clone)]
pub struct Values<'g> {
    graph: &'g Graph,
    pub order: &'g Order,
    sources: Vec<Option<Source>>,
}

impl Order {
    pub const DEPTH_FIRST: &'static Order = &Order { ranks: None };

    /// The order in which `roots` take fewest registers.
    pub fn new(graph: &Graph, roots: &[Id]) -> Self {
        let ranks = graph.better_order(roots, &graph.depth_first(roots, |_| false)).map(|order| {
            // Any other node follows these, after its operands as in the graph.
            let mut ranks: Vec<usize> = (graph.len()..2 * graph.len()).collect();
            order.iter().enumerate().for_each(|(rank, id)| ranks[id.0] = rank);
            ranks
        });
        Self { ranks }
    }

    pub fn sort(&self, nodes: &mut [Id]) {
        if let Some(ranks) = &self.ranks {
            sort_by_key(nodes, |id| ranks[id.0]);
        }
    }
}

impl<'g> Values<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self::in_order(graph, Order::DEPTH_FIRST)
    }

    pub fn in_order(graph: &'g Graph, order: &'g Order) -> Self {
        Self { graph, order, sources: vec![None; graph.len()] }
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
        if !values.has(id) {
            self.evaluate_all(values, &values.graph[id].args);
        }
        self.evaluate_one(values, id)
    }

    /// Computes `roots` together, in the order of `values`.
    pub fn evaluate_all(&mut self, values: &mut Values, roots: &[Id]) {
        if roots.iter().all(|&id| values.has(id) || values.graph[id].args.is_empty()) {
            return;
        }
        let mut missing = values.graph.depth_first(roots, |id| values.has(id));
        values.order.sort(&mut missing);
        for id in missing {
            self.evaluate_one(values, id);
        }
    }

    /// As [`Self::evaluate`], for a node whose operands need no instruction.
    fn evaluate_one(&mut self, values: &mut Values, id: Id) -> Source {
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
            Op::Parameter(at) => {
                let list = self.parameters.expect("only tiles have parameters");
                Source::Splat(self.scalar(list).at(8 * at), node.ty.bytes().max(4))
            }
            op => {
                let args = self.operands(values, id);
                self.compute(op, node.ty, &args).into()
            }
        };
        values.bind(id, source);
        source
    }

    /// As [`Self::evaluate`], with the last instruction writing `dst`. `values` is of no use after.
    pub fn evaluate_into(&mut self, values: &mut Values, id: Id, dst: Reg) {
        let node = &values.graph[id];
        let is_leaf = node.args.is_empty() && node.op != Op::Literal(0);
        if is_leaf || values.sources[id.0].is_some() {
            let source = self.evaluate(values, id);
            self.assign(dst, source);
        } else {
            // A multiply-add overwrites its addend, so that is best computed in the same place.
            if let (Op::MulAdd, &[x, y, addend]) = (node.op, &node.args[..]) {
                self.evaluate_factor_into(values, ([x, y], addend), dst);
                self.evaluate_all(values, &[x, y]);
                let is_free = [x, y].iter().all(|it| values.sources[it.0] != Some(dst.into()));
                if is_free && !values.has(addend) && !values.graph[addend].args.is_empty() {
                    self.evaluate_into(values, addend, dst);
                    values.bind(addend, dst);
                }
            }
            self.evaluate_all(values, &node.args);
            let args = self.operands(values, id);
            self.compute_into(dst, node.op, node.ty, &args);
        }
    }

    /// If the addend is elsewhere already, and one factor is all that is missing, that can be overwritten instead.
    fn evaluate_factor_into(
        &mut self,
        values: &mut Values,
        ([x, y], addend): ([Id; 2], Id),
        dst: Reg,
    ) {
        let is_elsewhere = |id: Id| values.sources[id.0].is_some_and(|it| it != dst.into());
        let [missing, known] = if values.has(x) { [y, x] } else { [x, y] };
        let is_computed = !values.has(missing) && !values.graph[missing].args.is_empty();
        if is_computed && is_elsewhere(known) && is_elsewhere(addend) {
            self.evaluate_into(values, missing, dst);
            values.bind(missing, dst);
        }
    }

    /// Computes one node, whose operands are known, for each of several vectors. Their chains then
    /// overlap, however far the CPU looks ahead.
    pub fn evaluate_side_by_side(&mut self, each: &mut [Values], id: Id) {
        let graph = each[0].graph;
        for values in each {
            let args = graph[id].args.iter().map(|&arg| self.evaluate(values, arg)).collect_vec();
            values.bind(id, self.compute(graph[id].op, graph[id].ty, &args));
        }
    }

    /// As [`Self::evaluate_side_by_side`], but a constant that has no register is loaded once for all the vectors.
    pub fn evaluate_sharing_constants(&mut self, each: &mut [Values], id: Id) {
        let (graph, mut loaded) = (each[0].graph, Values::new(each[0].graph));
        let is_in_memory = |arg: &Id| graph[*arg].op.is_constant() && !each[0].has(*arg);
        let in_memory = graph[id].args.iter().copied().filter(is_in_memory).collect_vec();
        self.hold(&mut loaded, if each.len() > 1 { &in_memory } else { &[] });
        each.iter_mut().for_each(|values| values.adopt(&loaded, &in_memory));
        self.evaluate_side_by_side(each, id);
        // Its next use loads it again, so that the register is free in between.
        each.iter_mut().for_each(|values| values.adopt(&Values::new(graph), &in_memory));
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
        graph[id].args.iter().map(|&arg| self.evaluate_one(values, arg)).collect()
    }
}
