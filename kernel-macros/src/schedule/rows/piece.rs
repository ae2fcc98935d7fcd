//! Cuts out of a rule a part that runs at one extent, and legalises it.
//!
//! Each has a lane width of its own, so an `f64` among the scalars does not slow the rest.

use crate::graph::lists::{Collect, MapEach, sort_by_key};
use crate::graph::{Comparison, Graph, Id, Op, Ty};
use crate::ir::Order;
use crate::legalize::{Legalizer, Unsupported, lane_bytes};
use crate::target::Target;

/// Part of a rule. Values enter and leave it as they would lie in memory.
#[derive(Clone, PartialEq)]
pub struct Piece {
    pub graph: Graph,
    /// Each pair is a node of the rule, and the node of `graph` that stands for it.
    pub inputs: Vec<(Id, Id)>,
    pub outputs: Vec<(Id, Id)>,
    pub order: Order,
    pub lane_bytes: usize,
}

/// The type in which a computed value passes between pieces: a truth value as one or zero, and
/// nothing narrower than a lane.
pub fn carried(ty: Ty) -> Ty {
    match ty {
        Ty::Bool | Ty::F16 | Ty::Bf16 => Ty::F32,
        _ if ty.bytes() < 4 => Ty::I32,
        _ => ty,
    }
}

impl Piece {
    /// Computes each of `outputs`, as the type beside it, from constants and from what is `given`. An
    /// operand comes in its own type, and anything else as it is [`carried`].
    pub fn cut(source: &Graph, outputs: &[(Id, Ty)], given: impl Fn(Id) -> bool) -> Piece {
        let is_input = |id: Id| given(id) && !source[id].op.is_constant();
        let roots = outputs.iter().map(|it| it.0).collect_vec();
        let mut nodes = source.depth_first(&roots, is_input);
        let operands = nodes.iter().flat_map(|&id| &source[id].args).chain(&roots);
        nodes.extend(operands.copied().filter(|&id| is_input(id)).collect_vec());
        sort_by_key(&mut nodes, |id| id.0);
        nodes.dedup();

        let (mut graph, mut inputs) = (Graph::default(), Vec::new());
        let mut copies = vec![Id(0); source.len()];
        for id in nodes {
            let node = &source[id];
            copies[id.0] = if is_input(id) {
                let ty = if let Op::Input(_) = node.op { node.ty } else { carried(node.ty) };
                inputs.push((id, graph.add(Op::Input(inputs.len()), ty, &[])));
                convert(&mut graph, inputs[inputs.len() - 1].1, node.ty)
            } else {
                graph.add(node.op, node.ty, &node.args.iter().map(|it| copies[it.0]).collect_vec())
            };
        }
        let sent = |&(id, ty): &(Id, Ty)| (id, convert(&mut graph, copies[id.0], ty));
        let outputs = outputs.iter().map(sent).collect_vec();
        let lane_bytes = lane_bytes(&graph, &outputs.iter().map(|it| it.1).collect_vec());
        Piece { graph, inputs, outputs, order: Order::DEPTH_FIRST.clone(), lane_bytes }
    }

    /// The same piece, in the operations of `target`.
    pub fn legalize(&self, target: Target) -> Result<Piece, Unsupported> {
        let (source, roots) = (&self.graph, self.roots());
        let mut legalizer = Legalizer::new(target, self.lane_bytes);
        let unrounded = roots.iter().map(|&root| source.before_rounding(root)).collect_vec();
        let mut outputs = self.outputs.clone();
        for (output, value) in outputs.iter_mut().zip(legalizer.import(source, &unrounded, 0, 0)?) {
            output.1 = match &source[output.1] {
                node if node.op == Op::CastTowardZero => {
                    legalizer.pack_toward_zero(value, node.ty)?
                }
                node => legalizer.pack(value, node.ty)?,
            };
        }
        let mut graph = legalizer.graph;
        let input = |&(id, own): &(Id, Id)| (id, graph.add(source[own].op, source[own].ty, &[]));
        let inputs = self.inputs.iter().map(input).collect_vec();
        let order = Order::new(&graph, &outputs.iter().map(|it| it.1).collect_vec());
        Ok(Piece { graph, inputs, outputs, order, lane_bytes: self.lane_bytes })
    }

    /// Makes subtractions into multiply-adds, with the same results, if the piece would otherwise leave the
    /// multipliers idle. AMD's CPUs have adders and multipliers apart. `sums` of its outputs are added up.
    pub fn balance(&mut self, sums: usize) {
        let roots = self.roots();
        let count = |ops: &[Op]| {
            self.graph
                .operations(&roots)
                .filter(|node| node.ty == Ty::F32 && ops.contains(&node.op))
                .count()
        };
        let [additions, subtractions] = [Op::Add, Op::Sub].map_each(|op| count(&[op]));
        if sums + additions < count(&[Op::Mul, Op::MulAdd]) + subtractions {
            return;
        }
        for (_, output) in &mut self.outputs {
            *output = self.graph.rewrite(*output, |graph, node, args| {
                (node.op == Op::Sub && node.ty == Ty::F32).then(|| {
                    let minus_one = graph.float(Ty::F32, -1.0);
                    graph.add(Op::MulAdd, Ty::F32, &[args[1], minus_one, args[0]])
                })
            });
        }
    }

    pub fn roots(&self) -> Vec<Id> {
        self.outputs.iter().map(|&(_, output)| output).collect_vec()
    }

    /// How often `nodes` and the outputs take `id`.
    pub fn uses(&self, nodes: &[Id], id: Id) -> usize {
        let operands = nodes.iter().flat_map(|&user| &self.graph[user].args);
        operands.chain(self.outputs.iter().map(|it| &it.1)).filter(|&&arg| arg == id).count()
    }

    pub fn divides(&self) -> bool {
        self.graph.contains(&self.roots(), |node| matches!(node.op, Op::Div | Op::Sqrt))
    }
}

/// To or from the type in which `value` is carried. No value changes.
fn convert(graph: &mut Graph, value: Id, to: Ty) -> Id {
    match (graph[value].ty, to) {
        (Ty::Bool, Ty::F32) => {
            let [one, zero] = [1.0, 0.0].map_each(|number| graph.float(to, number));
            graph.select(value, one, zero)
        }
        (from, Ty::Bool) => {
            let zero = graph.float(from, 0.0);
            graph.compare(Comparison::Ne, value, zero)
        }
        _ => graph.cast(value, to),
    }
}
