//! Cuts a rule into pieces that each run at one extent, and legalises them.
//!
//! Each piece has a lane width of its own, so an `f64` among the scalars does not slow the rest.

use crate::graph::{Comparison, Graph, Id, Op, Ty};
use crate::ir::Order;
use crate::legalize::{Legalizer, Unsupported, lane_bytes};
use crate::schedule::rule::{Extent, Role, Rule};
use crate::target::Target;

/// Scalars are computed in the narrowest vectors, where a root or a division costs least.
pub const SCALAR_BYTES: usize = 16;

/// Part of a rule, legalised. Values enter and leave it as they would lie in memory, and a truth
/// value as an `f32` of one or zero.
pub struct Piece {
    pub graph: Graph,
    /// Each pair is a node of the rule, and the node of `graph` that stands for it.
    pub inputs: Vec<(Id, Id)>,
    pub outputs: Vec<(Id, Id)>,
    pub order: Order,
}

/// A rule, ready to be scheduled for one target.
pub struct Plan {
    pub rule: Rule,
    pub extents: Vec<Extent>,
    pub target: Target,
    /// The one width that it serves, or `None` for any.
    pub width: Option<usize>,
    /// What is computed once for the whole call.
    pub hoisted: Piece,
    pub stages: Vec<PlannedStage>,
}

pub struct PlannedStage {
    pub scalars: Piece,
    /// The terms of `sums` or, in the last stage, the new elements of the tables.
    pub pass: Piece,
    pub sums: Vec<Id>,
}

impl Piece {
    pub fn roots(&self) -> Vec<Id> {
        self.outputs.iter().map(|&(_, output)| output).collect()
    }

    pub fn divides(&self) -> bool {
        self.graph.contains(&self.roots(), |node| matches!(node.op, Op::Div | Op::Sqrt))
    }
}

impl Plan {
    pub fn new(rule: &Rule, target: Target, width: Option<usize>) -> Result<Plan, Unsupported> {
        let target = width.map_or(target, |width| target.narrowed(4 * width));
        let can_fuse = target.backend().supports(target, Op::MulAdd, Ty::F32);
        let rule = rule.rewritten(|graph, root| {
            let root = width.map_or(root, |width| fix_width(graph, root, width));
            match (rule.fast_math, can_fuse) {
                (true, true) => graph.fuse(root),
                (true, false) => graph.unfuse(root),
                (false, _) => root,
            }
        });
        let extents = rule.extents();
        let cutter = Cutter { rule: &rule, needed: rule.graph.reachable(&rule.roots()) };
        let of_extent = |extent| -> Vec<Id> {
            cutter.needed.iter().copied().filter(|id| extents[id.0] == extent).collect()
        };

        let narrow = target.narrowed(SCALAR_BYTES);
        let hoisted = cutter.scalars(&of_extent(Extent::Call), narrow)?;
        let elements = of_extent(Extent::Element);
        let stages = rule.stages().into_iter().map(|stage| {
            let roots: Vec<Id> = if stage.sums.is_empty() {
                rule.writes_to(Role::Table).into_iter().map(|(_, value)| value).collect()
            } else {
                stage.sums.iter().map(|&sum| rule.graph[sum].args[0]).collect()
            };
            Ok(PlannedStage {
                scalars: cutter.scalars(&stage.scalars, narrow)?,
                pass: cutter.cut(&roots, &elements, target)?,
                sums: stage.sums,
            })
        });
        let stages = stages.collect::<Result<_, _>>()?;
        Ok(Plan { rule, extents, target, width, hoisted, stages })
    }

    /// Whether the first sums depend on no table, and are long enough to be worth taking early.
    pub fn can_sum_early(&self) -> bool {
        let is_known_early = |&(id, _): &(Id, Id)| match self.rule.graph[id].op {
            Op::Input(at) if self.rule.operands[at].role == Role::Batch => true,
            _ => self.extents[id.0] == Extent::Call,
        };
        let first = &self.stages[0];
        self.width.is_none_or(|width| 4 * width > SCALAR_BYTES)
            && !first.sums.is_empty()
            && first.pass.inputs.iter().all(is_known_early)
    }

    pub fn is_element(&self, id: Id) -> bool {
        self.extents[id.0] == Extent::Element
    }
}

/// Makes the width a literal. Dividing by a power of two is the same as multiplying.
fn fix_width(graph: &mut Graph, root: Id, width: usize) -> Id {
    graph.rewrite(root, |graph, node, args| match node.op {
        Op::Width => Some(graph.float(Ty::F32, width as f64)),
        Op::Div if width.is_power_of_two() && graph[node.args[1]].op == Op::Width => {
            let reciprocal = graph.float(Ty::F32, 1.0 / width as f64);
            Some(graph.add(Op::Mul, Ty::F32, &[args[0], reciprocal]))
        }
        _ => None,
    })
}

/// Every list of nodes that it takes is sorted.
struct Cutter<'r> {
    rule: &'r Rule,
    needed: Vec<Id>,
}

impl Cutter<'_> {
    /// The piece that computes those of `nodes` that are used elsewhere.
    fn scalars(&self, nodes: &[Id], target: Target) -> Result<Piece, Unsupported> {
        let graph = &self.rule.graph;
        let outside = self.needed.iter().filter(|id| nodes.binary_search(id).is_err());
        let mut is_used = vec![false; graph.len()];
        for id in outside.flat_map(|&id| &graph[id].args).chain(&self.rule.roots()) {
            is_used[id.0] = true;
        }
        let is_output = |id: &Id| is_used[id.0] && !graph[*id].args.is_empty();
        let mut roots: Vec<Id> = nodes.iter().copied().filter(is_output).collect();
        // A constant is copied into each piece that uses it, but one that is stored has no user.
        let stored = self.rule.writes_to(Role::Entry).into_iter().map(|(_, value)| value);
        roots.extend(stored.filter(|id| nodes.contains(id) && is_constant(graph[*id].op)));
        self.cut(&roots, nodes, target)
    }

    /// The piece that computes `roots`, and takes whatever is not `inside` as an input.
    fn cut(&self, roots: &[Id], inside: &[Id], target: Target) -> Result<Piece, Unsupported> {
        let source = &self.rule.graph;
        let is_computed = |id: Id| inside.binary_search(&id).is_ok() && !source[id].args.is_empty();
        let mut reached = vec![false; source.len()];
        roots.iter().for_each(|root| reached[root.0] = true);
        for &id in self.needed.iter().rev() {
            if reached[id.0] && is_computed(id) {
                source[id].args.iter().for_each(|arg| reached[arg.0] = true);
            }
        }

        let mut part = Graph::default();
        let mut copies = vec![Id(0); source.len()];
        let mut inputs = Vec::new();
        for &id in self.needed.iter().filter(|id| reached[id.0]) {
            let node = &source[id];
            copies[id.0] = if is_computed(id) || is_constant(node.op) {
                let args: Vec<Id> = node.args.iter().map(|arg| copies[arg.0]).collect();
                part.add(node.op, node.ty, &args)
            } else {
                inputs.push(id);
                receive(&mut part, inputs.len() - 1, node.ty)
            };
        }
        let sent: Vec<Id> = roots.iter().map(|root| send(&mut part, copies[root.0])).collect();

        let mut legalizer = Legalizer::new(target, lane_bytes(&part, &sent));
        let lanes = legalizer.import(&part, &sent, 0, 0)?;
        let mut outputs = Vec::new();
        for (&root, value) in roots.iter().zip(lanes) {
            outputs.push((root, legalizer.pack(value, carried(source[root].ty))?));
        }
        let mut graph = legalizer.graph;
        let input =
            |(at, id): (usize, Id)| (id, graph.add(Op::Input(at), carried(source[id].ty), &[]));
        let inputs = inputs.into_iter().enumerate().map(input).collect();
        let order = Order::new(&graph, &Vec::from_iter(outputs.iter().map(|&(_, output)| output)));
        Ok(Piece { graph, inputs, outputs, order })
    }
}

fn is_constant(op: Op) -> bool {
    matches!(op, Op::Literal(_) | Op::Named(_))
}

/// The type in which a value passes between pieces.
pub fn carried(ty: Ty) -> Ty {
    if ty == Ty::Bool { Ty::F32 } else { ty }
}

fn send(graph: &mut Graph, value: Id) -> Id {
    if graph[value].ty != Ty::Bool {
        return value;
    }
    let [one, zero] = [1.0, 0.0].map(|number| graph.float(Ty::F32, number));
    graph.select(value, one, zero)
}

fn receive(graph: &mut Graph, position: usize, ty: Ty) -> Id {
    let input = graph.add(Op::Input(position), carried(ty), &[]);
    if ty != Ty::Bool {
        return input;
    }
    let zero = graph.float(Ty::F32, 0.0);
    graph.compare(Comparison::Ne, input, zero)
}
