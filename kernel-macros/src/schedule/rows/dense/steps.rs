//! Cuts a rule into steps that each take a whole block of rows, and finds a place for every value
//! that passes between them.
//!
//! The scalars that follow a pass are a step too, whose lanes are the rows of the block. So a root or
//! a division is shared by many rows, and no row waits for its own.

use super::SHORT_PASS;
use crate::graph::lists::{Collect, sort_by_key};
use crate::graph::{Id, Op, Reduction, Ty};
use crate::schedule::rows::piece::{Piece, carried};
use crate::schedule::rows::rule::{Extent, Operand, Role, Rule};

/// A value of more operations than this is kept for the later passes that need it. Any other costs
/// no more to compute again than to store and load.
const MOST_RECOMPUTED: usize = 2;
/// What a division or a root counts for.
const SLOW_OPERATION: usize = 8;
/// One loop of more passes than this would run out of registers.
const MOST_PIPELINED: usize = 4;

pub struct Program {
    /// The rule's operands, then its width as a `u32`, and then scratch.
    pub places: Vec<Operand>,
    /// Each has a place after those.
    pub prefetches: Vec<Prefetch>,
    pub steps: Vec<Step>,
}

/// A loop whose rounds each compute one value of this extent.
pub struct Step {
    pub extent: Extent,
    pub piece: Piece,
    /// The place of each input of the piece.
    pub sources: Vec<usize>,
    /// The place of each output, and how it is reduced on the way there, if it is.
    pub sinks: Vec<(usize, Option<Reduction>)>,
    /// For matrices that are too large for the caches: what it prefetches, and the places that it stores
    /// to directly in memory.
    pub prefetches: Vec<Prefetch>,
    pub streamed: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Prefetch {
    /// The place through which the runtime says what to fetch, and the matrix that it is of.
    pub place: usize,
    pub source: usize,
    /// Whether it is for later rows, and not for a later pass over these.
    pub is_ahead: bool,
    /// Which half of the block it is for, if another pass fetches the other.
    pub half: Option<usize>,
    /// If it is the pipeline's: the passes from the first that touches the matrix to the last.
    pub lag: Option<usize>,
}

impl Program {
    pub fn new(rule: &Rule) -> Self {
        // A float width is computed from the one that the runtime gives.
        let rule = &rule.rewritten(|graph, root| {
            let width = graph.add(Op::Width, Ty::U32, &[]);
            graph.rewrite(root, |graph, node, _| {
                (node.op == Op::Width).then(|| graph.cast(width, node.ty))
            })
        });
        let mut places = rule.operands.clone();
        places.push(Operand { role: Role::Scalar, ty: Ty::U32, is_mutable: false });
        let home = |at| match rule.graph[Id(at)].op {
            Op::Input(operand) => Some(operand),
            Op::Width => Some(rule.operands.len()),
            _ => None,
        };
        let mut cutter = Cutter {
            rule,
            extents: rule.extents(),
            needed: rule.graph.reachable(&rule.roots()),
            homes: (0..rule.graph.len()).map(home).collect_vec(),
            unwritten: rule.writes_to(Role::Table),
            program: Program { places, prefetches: Vec::new(), steps: Vec::new() },
        };
        cutter.cut();
        cutter.program.plan_streaming(rule.parameters());
        cutter.program
    }

    /// The operations that one element takes, in all passes.
    pub fn operations(&self) -> usize {
        self.passes().map(Step::operations).sum()
    }

    fn passes(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(|step| step.extent == Extent::Element)
    }

    /// Whether all its passes share one loop when it streams. A long pass needs the registers to itself, and
    /// two that store slow each other.
    pub fn is_pipelined(&self) -> bool {
        let passes = self.passes().collect_vec();
        let fits = |pass: &&Step| {
            pass.operations() <= SHORT_PASS && pass.piece.lane_bytes == passes[0].piece.lane_bytes
        };
        let stores = |pass: &&&Step| pass.sinks.iter().any(|(_, reduction)| reduction.is_none());
        (2..=MOST_PIPELINED).contains(&passes.len())
            && passes.iter().all(fits)
            && passes.iter().filter(stores).count() <= 1
    }

    /// Memory would be idle during the passes that only reread a matrix, so the longest one or two prefetch:
    /// earlier ones, or those of the block before. In a pipeline the last does, since it waits on its
    /// stores. A matrix that is only written need not be fetched at all.
    fn plan_streaming(&mut self, parameters: usize) {
        let is_pipelined = self.is_pipelined();
        let passes = (0..self.steps.len())
            .filter(|&at| self.steps[at].extent == Extent::Element)
            .collect_vec();
        for place in (0..parameters).filter(|&place| self.places[place].role == Role::Table) {
            let steps = &mut self.steps;
            let touches = |&at: &usize| {
                steps[at].sources.contains(&place) || steps[at].sinks.iter().any(|it| it.0 == place)
            };
            let Some(first) = passes.iter().position(touches) else { continue };
            let is_read = steps.iter().any(|step| step.sources.contains(&place));
            if !is_read {
                steps[passes[first]].streamed.push(place);
                continue;
            }
            let is_ahead = first == 0;
            let mut longest = passes[..if is_ahead { passes.len() } else { first }].to_vec();
            sort_by_key(&mut longest, |&at| steps[at].operations());
            let are_alike = |short: usize, long: usize| {
                2 * steps[short].operations() >= steps[long].operations()
            };
            let shares = match longest[..] {
                [_] if is_ahead => vec![],
                // The first of two short passes is over too soon to fetch a half.
                [_, _] if is_pipelined && is_ahead => vec![(passes[1], None)],
                [.., short, long]
                    if are_alike(short, long) && self.places[place].ty.bytes() > 1 =>
                {
                    vec![(short.min(long), Some(0)), (short.max(long), Some(1))]
                }
                _ => vec![(longest[longest.len() - 1], None)],
            };
            let mut add = |at: usize, is_ahead, half, lag| {
                let own = self.places.len() + self.prefetches.len();
                let prefetch = Prefetch { place: own, source: place, is_ahead, half, lag };
                steps[at].prefetches.push(prefetch);
                self.prefetches.push(prefetch);
            };
            shares.into_iter().for_each(|(at, half)| add(at, is_ahead, half, None));
            if is_pipelined {
                add(passes[passes.len() - 1], true, None, Some(passes.len() - 1 - first));
            }
        }
    }
}

impl Step {
    pub fn operations(&self) -> usize {
        self.piece.graph.operations(&self.piece.roots()).count() + self.sinks.len()
    }
}

struct Cutter<'r> {
    rule: &'r Rule,
    extents: Vec<Extent>,
    needed: Vec<Id>,
    /// The place that holds each node, after the steps so far.
    homes: Vec<Option<usize>>,
    /// The matrices that have yet to be given their new values.
    unwritten: Vec<(usize, Id)>,
    program: Program,
}

impl Cutter<'_> {
    fn cut(&mut self) {
        let (rule, stages) = (self.rule, self.rule.stages());
        let is_per_call = |id: &Id| self.extents[id.0] == Extent::Call;
        self.scalars(Extent::Call, &self.needed.iter().copied().filter(is_per_call).collect_vec());
        for (at, stage) in stages.iter().enumerate() {
            self.scalars(Extent::Row, &stage.scalars);
            let later = stages[at + 1..].iter().flat_map(|stage| rule.terms(&stage.reductions));
            self.reducing_pass(&stage.reductions, later.collect_vec());
        }
        // Entries come last, since any pass may read their old values.
        for (extent, writes) in [
            (Extent::Element, std::mem::take(&mut self.unwritten)),
            (Extent::Row, rule.writes_to(Role::Entry)),
        ] {
            let step = self.step(extent, &writes, &[]);
            self.program.steps.extend(step);
        }
    }

    /// Computes those of `nodes`, which are sorted, that are used elsewhere.
    fn scalars(&mut self, extent: Extent, nodes: &[Id]) {
        let mut outputs = self.rule.used_outside(nodes, &self.needed);
        outputs.retain(|id| self.homes[id.0].is_none());
        let stores = outputs.into_iter().map(|id| (self.scratch(id), id)).collect_vec();
        let step = self.step(extent, &stores, &[]);
        self.program.steps.extend(step);
        stores.into_iter().for_each(|(place, id)| self.homes[id.0] = Some(place));
    }

    /// `later` are the terms of the passes after it.
    fn reducing_pass(&mut self, reductions: &[Id], mut later: Vec<Id>) {
        later.extend(self.unwritten.iter().map(|it| it.1));
        let kept = self.worth_keeping(&self.rule.terms(reductions), &later);

        let graph = &self.rule.graph;
        let computed = graph.depth_first(&later, |id| self.is_known(id) || kept.contains(&id));
        let read = computed.iter().flat_map(|&id| &graph[id].args).chain(&later);
        let mut taken = read.filter_map(|id| self.homes[id.0]).collect_vec();
        // A value that is a matrix's new one goes straight there, and so chooses first.
        let (finals, others): (Vec<Id>, Vec<Id>) = kept.iter().partition(|&&id| self.is_final(id));
        let mut stores = Vec::new();
        for id in finals.into_iter().chain(others) {
            let place = self.free_matrix(id, &taken).unwrap_or_else(|| self.scratch(id));
            self.unwritten.retain(|&write| write != (place, id));
            taken.push(place);
            stores.push((place, id));
        }

        let totals = reductions.iter().map(|&id| (self.scratch(id), id)).collect_vec();
        let step = self.step(Extent::Element, &stores, &totals);
        self.program.steps.extend(step);
        for (place, id) in stores.into_iter().chain(totals) {
            self.homes
                .iter_mut()
                .filter(|home| **home == Some(place))
                .for_each(|home| *home = None);
            self.homes[id.0] = Some(place);
        }
    }

    /// Whether a pass takes the node as it is, with no arithmetic.
    fn is_known(&self, id: Id) -> bool {
        self.homes[id.0].is_some() || self.extents[id.0] != Extent::Element
    }

    fn is_final(&self, id: Id) -> bool {
        self.rule.graph[id].ty == Ty::F32 && self.unwritten.iter().any(|write| write.1 == id)
    }

    /// What a pass computes on its way to `terms`, and should store for the sake of `later`.
    fn worth_keeping(&self, terms: &[Id], later: &[Id]) -> Vec<Id> {
        let graph = &self.rule.graph;
        let mut computed = graph.depth_first(terms, |id| self.is_known(id));
        sort_by_key(&mut computed, |id| id.0);
        let rest =
            graph.depth_first(later, |id| self.is_known(id) || computed.binary_search(&id).is_ok());
        let mut is_wanted = vec![false; graph.len()];
        rest.iter()
            .flat_map(|&id| &graph[id].args)
            .chain(later)
            .for_each(|id| is_wanted[id.0] = true);

        let mut kept = Vec::new();
        for id in computed.into_iter().filter(|id| is_wanted[id.0]) {
            let again = graph.depth_first(&[id], |id| self.is_known(id) || kept.contains(&id));
            let is_slow = |id: Id| matches!(graph[id].op, Op::Div | Op::Sqrt);
            let cost: usize =
                again.into_iter().map(|id| if is_slow(id) { SLOW_OPERATION } else { 1 }).sum();
            if cost > MOST_RECOMPUTED || self.is_final(id) {
                kept.push(id);
            }
        }
        kept
    }

    /// A matrix that is yet to be written, and can hold `id` until then. Using it spares the cache.
    fn free_matrix(&self, id: Id, taken: &[usize]) -> Option<usize> {
        let ty = carried(self.rule.graph[id].ty);
        let is_free = |&&(place, _): &&(usize, Id)| {
            self.program.places[place].ty == ty && !taken.contains(&place)
        };
        let free = self.unwritten.iter().filter(is_free);
        free.min_by_key(|write| write.1 != id).map(|write| write.0)
    }

    /// A new place for `id`.
    fn scratch(&mut self, id: Id) -> usize {
        let role = match self.extents[id.0] {
            Extent::Call => Role::Scalar,
            Extent::Row => Role::Entry,
            Extent::Element => Role::Table,
        };
        let ty = carried(self.rule.graph[id].ty);
        self.program.places.push(Operand { role, ty, is_mutable: true });
        self.program.places.len() - 1
    }

    /// `None` if it would do nothing.
    fn step(&self, extent: Extent, stores: &[(usize, Id)], totals: &[(usize, Id)]) -> Option<Step> {
        let (rule, places) = (self.rule, &self.program.places);
        let stored = stores.iter().map(|&(place, id)| ((id, places[place].ty), (place, None)));
        let reduced = totals.iter().map(|&(place, id)| {
            ((rule.graph[id].args[0], Ty::F32), (place, Some(rule.reduction(id))))
        });
        let (outputs, sinks): (Vec<_>, Vec<_>) = stored.chain(reduced).unzip();
        let piece = Piece::cut(&rule.graph, &outputs, |id| self.homes[id.0].is_some());
        let sources = piece.inputs.iter().filter_map(|(id, _)| self.homes[id.0]).collect_vec();
        (!sinks.is_empty()).then_some(Step {
            extent,
            piece,
            sources,
            sinks,
            prefetches: Vec::new(),
            streamed: Vec::new(),
        })
    }
}
