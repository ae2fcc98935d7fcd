//! The update of one row, as a graph, and the order in which its parts can be computed.

use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Op, Reduction, Ty};

/// A sum adds element `i` into lane `i % SUM_LANES`, and then halves the lanes.
pub const SUM_LANES: usize = 16;

/// What a parameter of a rule stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The current row of a table or a matrix.
    Table,
    /// The current row's number, in a list that has one for each.
    Entry,
    /// The next row of the batch, where rows are indexed.
    Batch,
    /// The same row each time, where they are not.
    PerCol,
    Scalar,
}

impl Role {
    pub fn extent(self) -> Extent {
        match self {
            Role::Table | Role::Batch | Role::PerCol => Extent::Element,
            Role::Entry => Extent::Row,
            Role::Scalar => Extent::Call,
        }
    }

    pub fn is_row(self) -> bool {
        self.extent() == Extent::Element
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub role: Role,
    /// The type of one element, in memory.
    pub ty: Ty,
    pub is_mutable: bool,
}

/// The row of the operand `source`, in another order. The runtime has a struct of the same fields.
#[derive(Clone, Copy)]
pub struct Exchanged {
    pub source: usize,
    pub pairs: bool,
    pub halves: bool,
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
    /// The function's parameters, then one for each of `exchanged`, and then any noise.
    pub operands: Vec<Operand>,
    pub exchanged: Vec<Exchanged>,
    /// What exchanges ask of a row's width.
    pub width_multiple: usize,
    /// Each operand that changes, with its new value.
    pub writes: Vec<(usize, Id)>,
    pub fast_math: bool,
    /// Whether it has [noise](Self::noise_operand) to round its tables with.
    pub is_stochastic: bool,
}

/// Some scalars, and then one pass over the row. The last stage reduces nothing: its pass writes.
#[derive(Default)]
pub struct Stage {
    /// The values of [`Extent::Row`] that the reductions so far allow, operands first.
    pub scalars: Vec<Id>,
    pub reductions: Vec<Id>,
}

impl Rule {
    pub fn roots(&self) -> Vec<Id> {
        self.writes.iter().map(|&(_, value)| value).collect_vec()
    }

    pub fn parameters(&self) -> usize {
        self.operands.len() - self.exchanged.len() - usize::from(self.is_stochastic)
    }

    /// Which kind of reduction `id` is.
    pub fn reduction(&self, id: Id) -> Reduction {
        let Op::Reduce(reduction) = self.graph[id].op else { unreachable!("it is a stage's") };
        reduction
    }

    /// What these reductions take of each element.
    pub fn terms(&self, reductions: &[Id]) -> Vec<Id> {
        reductions.iter().map(|&id| self.graph[id].args[0]).collect_vec()
    }

    /// Those of `nodes`, which are sorted, that are computed and then written or used by the rest of
    /// `needed`.
    pub fn used_outside(&self, nodes: &[Id], needed: &[Id]) -> Vec<Id> {
        let (graph, mut is_used) = (&self.graph, vec![false; self.graph.len()]);
        let outside = needed.iter().filter(|id| nodes.binary_search(id).is_err());
        for id in outside.flat_map(|&id| &graph[id].args).chain(&self.roots()) {
            is_used[id.0] = true;
        }
        nodes
            .iter()
            .copied()
            .filter(|id| is_used[id.0] && !graph[*id].args.is_empty())
            .collect_vec()
    }

    /// The writes to operands of one role.
    pub fn writes_to(&self, role: Role) -> Vec<(usize, Id)> {
        self.writes.iter().copied().filter(|&(at, _)| self.operands[at].role == role).collect_vec()
    }

    /// The extent of each node of the graph, by position.
    pub fn extents(&self) -> Vec<Extent> {
        self.per_node(|op, of_operands| match op {
            Op::Input(at) => self.operands[at].role.extent(),
            Op::Reduce(_) => Extent::Row,
            _ => of_operands.unwrap_or(Extent::Call),
        })
    }

    /// As few stages as the reductions allow: those that do not depend on each other share a pass.
    pub fn stages(&self) -> Vec<Stage> {
        let depths = self
            .per_node(|op, depth| depth.unwrap_or(0) + usize::from(matches!(op, Op::Reduce(_))));
        let (extents, needed) = (self.extents(), self.graph.reachable(&self.roots()));
        let deepest = needed.iter().map(|id| depths[id.0]).max().unwrap_or(0);
        let mut stages = (0..=deepest).map(|_| Stage::default()).collect_vec();
        for id in needed.into_iter().filter(|id| extents[id.0] == Extent::Row) {
            match self.graph[id].op {
                Op::Reduce(_) => stages[depths[id.0] - 1].reductions.push(id),
                _ => stages[depths[id.0]].scalars.push(id),
            }
        }
        stages
    }

    /// The operations on one element, if each pass computes again whatever it needs of the row.
    pub fn operations(&self) -> usize {
        let (graph, extents) = (&self.graph, self.extents());
        let of_pass =
            |roots: &[Id]| graph.depth_first(roots, |id| extents[id.0] != Extent::Element).len();
        let of_stage = |stage: &Stage| of_pass(&self.terms(&stage.reductions));
        of_pass(&self.roots()) + self.stages().iter().map(of_stage).sum::<usize>()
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
