//! Cuts a rule into the pieces of its row loop, for one target and perhaps one width.

use super::RUN_SCALARS;
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Op, Ty};
use crate::legalize::Unsupported;
use crate::schedule::rows::partials::SCALAR_BYTES;
use crate::schedule::rows::piece::{Piece, carried};
use crate::schedule::rows::rule::{Extent, Role, Rule};
use crate::target::Target;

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
    /// The scalars that follow from the first stage's sums and from no entry, and so are not the second stage's.
    pub per_run: Piece,
    /// Narrows the new value of each entry that is stored in less than a lane.
    pub narrowed: Piece,
}

pub struct PlannedStage {
    pub scalars: Piece,
    /// The terms of `reductions` or, in the last stage, the new elements of the tables.
    pub pass: Piece,
    pub reductions: Vec<Id>,
}

impl Plan {
    pub fn new(rule: &Rule, target: Target, width: Option<usize>) -> Result<Plan, Unsupported> {
        let target = width.map_or(target, |width| target.narrowed(4 * width));
        let rule = rule.rewritten(|graph, root| {
            let root = width.map_or(root, |width| fix_width(graph, root, width));
            if rule.fast_math { graph.relax(root, target.can_fuse()) } else { root }
        });
        let (graph, extents) = (&rule.graph, rule.extents());
        let needed = graph.reachable(&rule.roots());
        // Computes those of `nodes`, which are sorted, that are used elsewhere.
        let scalars = |nodes: &[Id]| {
            let mut roots = rule.used_outside(nodes, &needed);
            // A constant is copied into each piece that uses it, but one that is stored has no user.
            let stored = rule.writes_to(Role::Entry).into_iter().map(|(_, value)| value);
            roots.extend(stored.filter(|id| nodes.contains(id) && graph[*id].op.is_constant()));
            let outputs = roots.into_iter().map(|id| (id, carried(graph[id].ty))).collect_vec();
            let is_given = |id: Id| nodes.binary_search(&id).is_err() || graph[id].args.is_empty();
            Piece::cut(graph, &outputs, is_given).legalize(target.narrowed(SCALAR_BYTES))
        };
        let is_per_call = |id: &Id| extents[id.0] == Extent::Call;
        let hoisted = scalars(&needed.iter().copied().filter(is_per_call).collect_vec())?;
        let entries = rule.operands.iter().enumerate().filter(|it| it.1.role == Role::Entry);
        let (entries, mut stages) = (entries.fold(0, |set, it| set | 1 << it.0), rule.stages());
        let mut per_run = Vec::new();
        if let Some(second) = stages.get_mut(1) {
            (per_run, second.scalars) =
                second.scalars.iter().partition(|&&id| graph[id].inputs & entries == 0);
        }
        let per_run = scalars(&per_run)?;
        let stages = stages.into_iter().map(|stage| {
            let roots = match &stage.reductions[..] {
                [] => rule.writes_to(Role::Table).into_iter().map(|(_, value)| value).collect_vec(),
                reductions => rule.terms(reductions),
            };
            let outputs = roots.into_iter().map(|id| (id, graph[id].ty)).collect_vec();
            let is_given = |id: Id| extents[id.0] != Extent::Element || graph[id].args.is_empty();
            Ok(PlannedStage {
                scalars: scalars(&stage.scalars)?,
                pass: Piece::cut(graph, &outputs, is_given).legalize(target)?,
                reductions: stage.reductions,
            })
        });
        let stages = stages.try_collect_vec()?;
        let entries = rule.writes_to(Role::Entry).into_iter().map(|(_, id)| (id, graph[id].ty));
        let narrow = entries.filter(|(_, ty)| ty.bytes() < 4).collect_vec();
        let narrowed =
            Piece::cut(graph, &narrow, |_| true).legalize(target.narrowed(SCALAR_BYTES))?;
        Ok(Plan { rule, extents, target, width, hoisted, stages, per_run, narrowed })
    }

    /// Whether the first sums depend on nothing but the batch, are long enough to be worth taking early, and
    /// leave no more than a run can keep.
    pub fn can_sum_early(&self) -> bool {
        let is_known_early = |&(id, _): &(Id, Id)| match self.rule.graph[id].op {
            Op::Input(at) if self.rule.operands[at].role == Role::Batch => true,
            _ => self.extents[id.0] == Extent::Call,
        };
        let kept = self.scalars_of_run();
        self.width.is_none_or(|width| 4 * width > SCALAR_BYTES)
            && (1..=RUN_SCALARS).contains(&kept.len())
            && kept.iter().all(|&id| self.rule.graph[id].ty.bytes() <= 4)
            && self.stages[0].pass.inputs.iter().all(is_known_early)
    }

    /// What the rest of the rule takes of the first sums, and of [`per_run`](Self::per_run).
    pub fn scalars_of_run(&self) -> Vec<Id> {
        let pieces = self.stages[1..].iter().flat_map(|stage| [&stage.scalars, &stage.pass]);
        let inputs = pieces.flat_map(|piece| &piece.inputs).map(|input| input.0);
        let taken = inputs.chain(self.rule.roots()).collect_vec();
        let sums = self.stages[0].reductions.iter().copied().filter(|id| taken.contains(id));
        sums.chain(self.per_run.outputs.iter().map(|output| output.0)).collect_vec()
    }

    /// Whether a pass before the writing one loads the row of a table.
    pub fn reduces_tables(&self) -> bool {
        let mut inputs = self.stages.iter().rev().skip(1).flat_map(|stage| &stage.pass.inputs);
        inputs.any(|input| {
            matches!(self.rule.graph[input.0].op, Op::Input(at) if self.rule.operands[at].role == Role::Table)
        })
    }

    pub fn writing_pass(&self) -> &Piece {
        &self.stages[self.stages.len() - 1].pass
    }

    pub fn is_element(&self, id: Id) -> bool {
        self.extents[id.0] == Extent::Element
    }
}

/// Makes the width a literal. Dividing by a power of two is the same as multiplying.
fn fix_width(graph: &mut Graph, root: Id, width: usize) -> Id {
    graph.rewrite(root, |graph, node, args| match node.op {
        Op::Width if node.ty == Ty::U32 => Some(graph.bits(Ty::U32, width as u64)),
        Op::Width => Some(graph.float(Ty::F32, width as f64)),
        Op::Div if width.is_power_of_two() && graph[node.args[1]].op == Op::Width => {
            let reciprocal = graph.float(Ty::F32, 1.0 / width as f64);
            Some(graph.add(Op::Mul, Ty::F32, &[args[0], reciprocal]))
        }
        _ => None,
    })
}
