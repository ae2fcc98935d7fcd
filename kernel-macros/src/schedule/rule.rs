//! The update of one row, as a graph, and the order in which its parts can be computed.

use crate::graph::{Graph, Id, Op, Ty};

/// A sum adds element `i` into lane `i % SUM_LANES`, and then halves the lanes.
pub const SUM_LANES: usize = 16;

/// What a parameter of a rule stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The indexed row of a table.
    Table,
    /// The indexed entry of a table with one number for each row.
    Entry,
    /// The next row of the batch.
    Batch,
    Hyperparameter,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub role: Role,
    /// The type of one element.
    pub ty: Ty,
    pub is_mutable: bool,
}

/// How often a value changes, least often first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Call,
    Row,
    Element,
}

/// Input `i` of the graph is operand `i`.
#[derive(Clone)]
pub struct Rule {
    pub graph: Graph,
    pub operands: Vec<Operand>,
    /// Each operand that changes, with its new value.
    pub writes: Vec<(usize, Id)>,
    pub fast_math: bool,
}

/// Some scalars, and then one pass over the row. The last stage has no sums: its pass writes.
#[derive(Default)]
pub struct Stage {
    /// The values of [`Extent::Row`] that the sums so far allow, operands first.
    pub scalars: Vec<Id>,
    pub sums: Vec<Id>,
}

impl Rule {
    pub fn roots(&self) -> Vec<Id> {
        self.writes.iter().map(|&(_, value)| value).collect()
    }

    /// The writes to operands of one role.
    pub fn writes_to(&self, role: Role) -> Vec<(usize, Id)> {
        self.writes.iter().copied().filter(|&(at, _)| self.operands[at].role == role).collect()
    }

    /// The extent of each node of the graph, by position.
    pub fn extents(&self) -> Vec<Extent> {
        self.per_node(|op, of_operands| match op {
            Op::Input(at) => match self.operands[at].role {
                Role::Table | Role::Batch => Extent::Element,
                Role::Entry => Extent::Row,
                Role::Hyperparameter => Extent::Call,
            },
            Op::Sum => Extent::Row,
            _ => of_operands.unwrap_or(Extent::Call),
        })
    }

    /// As few stages as the sums allow: those that do not depend on each other share a pass.
    pub fn stages(&self) -> Vec<Stage> {
        let depths = self.per_node(|op, depth| depth.unwrap_or(0) + usize::from(op == Op::Sum));
        let (extents, needed) = (self.extents(), self.graph.reachable(&self.roots()));
        let deepest = needed.iter().map(|id| depths[id.0]).max().unwrap_or(0);
        let mut stages: Vec<Stage> = (0..=deepest).map(|_| Stage::default()).collect();
        for id in needed.into_iter().filter(|id| extents[id.0] == Extent::Row) {
            match self.graph[id].op {
                Op::Sum => stages[depths[id.0] - 1].sums.push(id),
                _ => stages[depths[id.0]].scalars.push(id),
            }
        }
        stages
    }

    /// The operations on one element. Each pass computes again whatever it needs of the row.
    pub fn operations(&self) -> usize {
        let (graph, extents) = (&self.graph, self.extents());
        let of_pass =
            |roots: &[Id]| graph.depth_first(roots, |id| extents[id.0] != Extent::Element).len();
        let terms =
            |stage: &Stage| Vec::from_iter(stage.sums.iter().map(|&sum| graph[sum].args[0]));
        of_pass(&self.roots())
            + self.stages().iter().map(|stage| of_pass(&terms(stage))).sum::<usize>()
    }

    /// A fact about each node, from its operation and the greatest fact about its operands.
    fn per_node<T: Copy + Ord>(&self, fact: impl Fn(Op, Option<T>) -> T) -> Vec<T> {
        let mut facts: Vec<T> = Vec::with_capacity(self.graph.len());
        for node in (0..self.graph.len()).map(|at| &self.graph[Id(at)]) {
            facts.push(fact(node.op, node.args.iter().map(|arg| facts[arg.0]).max()));
        }
        facts
    }

    /// The same rule, with `change` applied to each value that it writes.
    pub fn rewritten(&self, change: impl Fn(&mut Graph, Id) -> Id) -> Rule {
        let mut rule = self.clone();
        for (_, value) in &mut rule.writes {
            *value = change(&mut rule.graph, *value);
        }
        rule
    }
}
