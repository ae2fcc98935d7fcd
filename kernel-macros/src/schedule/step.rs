//! One step of a fold, legalised for a target, and its application to a block of accumulators.

use super::idle::IdleLanes;
use crate::graph::lists::{Collect, MapEach, sort_by_key};
use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{Address, Builder, Order, Reg, Run, Source, Values};
use crate::legalize::{Legalizer, Unsupported, lane_bytes};
use crate::target::Target;

/// The inputs of a step. One operand is loaded as vectors, and the other broadcast.
pub const ACC: usize = 0;
pub const VECTOR: usize = 1;
pub const SCALAR: usize = 2;
/// An accumulator as it lies in memory.
const STORED: usize = 3;

/// The most operations that are worth laying out for one step of a tile. No CPU overlaps more, and
/// they cost build time.
pub const LONGEST_ROUND: usize = 1024;

/// A fold in the source graph, with its operands in their roles.
#[derive(Clone)]
pub struct Fold {
    pub graph: Graph,
    pub next: Id,
    pub identity: Id,
    /// The types of the three inputs.
    pub types: [Ty; 3],
    pub fast_math: bool,
    /// Whether terms may be added in any order, and zeros among them.
    pub is_reorderable: bool,
}

/// How a kernel wants an operand: `group` consecutive steps of `element`s make a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub element: Ty,
    pub group: usize,
}

/// A value that depends on the accumulator, with the parts of it that do not.
#[derive(Clone, PartialEq)]
pub struct Update {
    root: Id,
    order: Order,
    of_vector: Hoisted,
    of_scalar: Hoisted,
    /// Whether the scalar's one use could take it straight from memory.
    scalar_is_used_once: bool,
}

/// What can be computed from one operand alone, once for its row or column of a tile.
#[derive(Clone, PartialEq)]
struct Hoisted {
    all: Vec<Id>,
    /// The operand itself, and then the others from the costliest down.
    by_worth: Vec<Id>,
}

/// What a step gives up in order to take fewer registers.
#[derive(Clone, Copy, PartialEq)]
pub struct Economy {
    /// Whether constants are kept in registers, or read from memory at each use.
    holds_constants: bool,
    /// The most values that are kept for each operand. The rest are computed for each accumulator.
    most_hoisted: Option<usize>,
    /// An [`Order`] goes by an estimate, so now and then depth first takes fewer registers.
    is_depth_first: bool,
}

#[derive(Clone, PartialEq)]
pub struct Step {
    pub graph: Graph,
    pub lane_bytes: usize,
    pub acc_type: Ty,
    /// The type in which lanes hold the accumulator.
    pub acc_lane: Ty,
    pub vector: Format,
    pub scalar: Format,
    pub update: Update,
    pub idle_lanes: IdleLanes,
    /// A cheaper update, right as long as no accumulator starts as NaN.
    pub quick_update: Option<Update>,
    /// The update for a scalar of zero, if that adds something: an error that every column shares.
    baseline: Option<Update>,
    pub economy: Economy,
    /// The operations in `update` on the vector alone, on the scalar alone, and the rest.
    operations: [usize; 3],
    inputs: [Id; 4],
    identity: Id,
    loaded: Id,
    stored: Id,
}

/// The nodes of a legalised step, and the types and grouping of its inputs.
pub struct Parts {
    pub next: Id,
    pub quick: Option<Id>,
    pub baseline: Option<Id>,
    pub identity: Id,
    pub types: [Ty; 3],
    pub group: usize,
}

impl Format {
    pub fn word_bytes(self) -> usize {
        self.element.bytes() * self.group
    }
}

impl Economy {
    pub const NONE: Self =
        Self { holds_constants: true, most_hoisted: None, is_depth_first: false };
}

impl Hoisted {
    fn new(graph: &Graph, root: Id, operand: Id) -> Self {
        let all = graph.frontier(root, graph[operand].inputs);
        let mut costs: Vec<usize> = Vec::with_capacity(graph.len());
        for id in (0..graph.len()).map(Id) {
            costs.push(graph[id].args.iter().fold(1, |sum, arg| costs[arg.0].saturating_add(sum)));
        }
        let mut by_worth = all.iter().copied().filter(|&id| id != operand).collect_vec();
        sort_by_key(&mut by_worth, |id| usize::MAX - costs[id.0]);
        by_worth.insert(0, operand);
        Self { all, by_worth }
    }

    fn within(&self, economy: Economy) -> &[Id] {
        match economy.most_hoisted {
            Some(most) if most < self.all.len() => &self.by_worth[..most],
            _ => &self.all,
        }
    }
}

impl Update {
    fn new(graph: &Graph, root: Id, inputs: [Id; 4]) -> Self {
        let [of_vector, of_scalar] =
            [VECTOR, SCALAR].map_each(|at| Hoisted::new(graph, root, inputs[at]));
        let scalar = inputs[SCALAR];
        let scalar_is_used_once = of_scalar.all == [scalar] && graph.uses(root, scalar) == 1;
        Self { root, order: Order::new(graph, &[root]), of_vector, of_scalar, scalar_is_used_once }
    }
}

impl Step {
    /// The step on operands as they lie in memory.
    pub fn new(fold: &Fold, target: Target) -> Result<Step, Unsupported> {
        let mut source = fold.graph.clone();
        let mut next = fold.next;
        if fold.fast_math {
            next = source.relax(next, target.can_fuse());
        }
        let input_nodes =
            [ACC, VECTOR, SCALAR].map_each(|at| source.add(Op::Input(at), fold.types[at], &[]));
        let lane_bytes = lane_bytes(&source, &[&input_nodes[..], &[next]].concat());

        let mut lanes = Legalizer::new(target, lane_bytes);
        let roots = lanes.import(&source, &[next, fold.identity], 1 << ACC, 0)?;
        let quick = if source.numbers(1 << ACC)[next.0] {
            Some(lanes.import(&source, &[next], 1 << ACC, 1 << ACC)?[0])
                .filter(|&id| id != roots[0])
        } else {
            None
        };

        let (next, identity, types) = (roots[0], roots[1], fold.types);
        Self::assemble(lanes, Parts { next, quick, baseline: None, identity, types, group: 1 })
    }

    pub fn assemble(mut lanes: Legalizer, parts: Parts) -> Result<Step, Unsupported> {
        let Parts { next, quick, baseline, identity, types: [acc_type, vector, scalar], group } =
            parts;
        let (acc_lane, lane_bytes) = (lanes.lane_type(acc_type), lanes.lane_bytes);
        let types = [acc_lane, vector, scalar, acc_type];
        let inputs =
            [ACC, VECTOR, SCALAR, STORED].map(|at| lanes.graph.add(Op::Input(at), types[at], &[]));
        let loaded = lanes.unpack(inputs[STORED], acc_type)?;
        let stored = lanes.pack(inputs[ACC], acc_type)?;
        let idle_lanes = IdleLanes::of(&lanes.graph, [inputs[ACC], next], lanes.target);
        let graph = lanes.graph;
        let mut operations = [0; 3];
        for node in graph.operations(&[next]) {
            let alone = [VECTOR, SCALAR].iter().position(|input| node.inputs == 1 << input);
            operations[alone.unwrap_or(2)] += 1;
        }
        Ok(Step {
            lane_bytes,
            acc_type,
            acc_lane,
            idle_lanes,
            vector: Format { element: vector, group },
            scalar: Format { element: scalar, group },
            update: Update::new(&graph, next, inputs),
            quick_update: quick.map(|root| Update::new(&graph, root, inputs)),
            baseline: baseline.map(|root| Update::new(&graph, root, inputs)),
            economy: Economy::NONE,
            operations,
            inputs,
            identity,
            loaded,
            stored,
            graph,
        })
    }

    /// Whether this step of `fold` took none of the liberties of `fast_math`.
    pub fn is_exact(&self, fold: &Fold, target: Target) -> bool {
        let strict = Fold { fast_math: false, is_reorderable: false, ..fold.clone() };
        let is_same = |strict: Step| strict.graph == self.graph && strict.update == self.update;
        !fold.fast_math || super::idiom::fastest(&strict, target).is_ok_and(is_same)
    }

    pub fn reads_unpacked(&self, fold: &Fold) -> bool {
        let plain = [VECTOR, SCALAR].map_each(|at| Format { element: fold.types[at], group: 1 });
        [self.vector, self.scalar] == plain
    }

    /// The operations in one step of a tile.
    pub fn cost(&self, vectors: usize, columns: usize) -> usize {
        let [of_vector, of_scalar, rest] = self.operations;
        match self.economy.most_hoisted {
            None => vectors * of_vector + columns * of_scalar + vectors * columns * rest,
            Some(_) => vectors * columns * (of_vector + of_scalar + rest),
        }
    }

    /// Whether a column of a tile has enough arithmetic to hide a comparison and a branch.
    pub fn has_long_columns(&self, vectors: usize) -> bool {
        self.cost(vectors, 1) - self.cost(vectors, 0) >= 8
    }

    /// Whether its arithmetic hides all else, so that a routine needs only one plain loop.
    pub fn is_long(&self) -> bool {
        self.cost(1, 1) > LONGEST_ROUND / 4
    }

    /// Calls `attempt` at the current economy, and then at each leaner one until it succeeds.
    pub fn economize<T, E>(
        &mut self,
        may_recompute: bool,
        mut attempt: impl FnMut(&Step) -> Result<T, E>,
    ) -> Result<T, E> {
        let (current, mut result) = (self.economy, attempt(self));
        if result.is_ok() {
            return result;
        }
        for economy in self.economies().into_iter().skip_while(|&other| other != current).skip(1) {
            if result.is_ok() || (economy.most_hoisted.is_some() && !may_recompute) {
                break;
            }
            self.economy = economy;
            result = attempt(self);
        }
        result
    }

    pub fn leanest(&self) -> Economy {
        self.economies().pop().unwrap_or(Economy::NONE)
    }

    /// Those that make a difference to this step, from the fastest to the leanest.
    fn economies(&self) -> Vec<Economy> {
        let Update { root, order, of_vector, of_scalar, .. } = &self.update;
        let plain = Economy { holds_constants: false, ..Economy::NONE };
        let mut economies = vec![Economy::NONE];
        if order != Order::DEPTH_FIRST {
            economies.extend([Economy { is_depth_first: true, ..plain }, plain]);
        } else if !self.graph.frontier(*root, 0).is_empty() {
            economies.push(plain);
        }
        let hoisted = of_vector.all.len().max(of_scalar.all.len());
        let limits = [3, 1].into_iter().filter(|&most| most < hoisted);
        economies.extend(limits.map(|most| Economy { most_hoisted: Some(most), ..plain }));
        economies
    }

    /// What every step shares: its constants, if there is room for them.
    pub fn invariants(&self, b: &mut Builder) -> Values<'_> {
        let mut values = Values::new(&self.graph);
        if self.economy.holds_constants {
            b.hold(&mut values, &self.graph.frontier(self.update.root, 0));
        }
        values
    }

    /// A register's worth of the vector operand, or of the scalar one in a dot product.
    pub fn run(&self, b: &Builder, address: Address, bytes: usize, tail: Option<Reg>) -> Run {
        Run { address, element_bytes: bytes, elements: b.target().lanes(self.lane_bytes), tail }
    }

    /// Sets every accumulator to the identity.
    pub fn reset(&self, b: &mut Builder, accs: &[Reg]) {
        b.evaluate_into(&mut Values::new(&self.graph), self.identity, accs[0]);
        for &acc in &accs[1..] {
            match self.graph[self.identity].op {
                Op::Literal(0) => b.compute_into(acc, Op::Literal(0), self.acc_lane, &[]),
                _ => b.assign(acc, accs[0].into()),
            }
        }
    }

    pub fn load(&self, b: &mut Builder, acc: Reg, from: Run) {
        let mut values = Values::new(&self.graph);
        values.bind(self.inputs[STORED], self.idle_lanes.source(from));
        b.evaluate_into(&mut values, self.loaded, acc);
    }

    pub fn store(&self, b: &mut Builder, acc: Reg, to: Run) {
        let mut values = Values::new(&self.graph);
        values.bind(self.inputs[ACC], acc);
        let packed = b.evaluate(&mut values, self.stored);
        b.store(to, packed);
    }

    /// Computes, once, the part of `update` that depends only on the input `input`.
    pub fn prepare<'g>(
        &self,
        b: &mut Builder,
        update: &'g Update,
        invariants: &Values<'g>,
        (input, source): (usize, Source),
    ) -> Values<'g> {
        let mut values = invariants.clone();
        if !self.economy.is_depth_first {
            values.order = &update.order;
        }
        values.bind(self.inputs[input], source);
        let hoisted = if input == VECTOR { &update.of_vector } else { &update.of_scalar };
        let hoisted = hoisted.within(self.economy);
        if self.economy.most_hoisted.is_none() {
            b.hold(&mut values, hoisted);
        } else {
            // What they were computed from must not stay alive.
            let mut scratch = values.clone();
            b.hold(&mut scratch, hoisted);
            values.adopt(&scratch, hoisted);
        }
        values
    }

    /// Updates one accumulator from two prepared operands.
    pub fn combine(
        &self,
        b: &mut Builder,
        update: &Update,
        acc: Reg,
        [vector, scalar]: [&Values; 2],
    ) {
        let mut values = vector.clone();
        values.adopt(scalar, update.of_scalar.within(self.economy));
        values.bind(self.inputs[ACC], acc);
        b.evaluate_into(&mut values, update.root, acc);
    }

    /// A zeroed register for each of `vectors` in which to sum its baseline, if the step has one.
    pub fn start_baselines(&self, b: &mut Builder, vectors: usize) -> Vec<Reg> {
        let count = if self.baseline.is_some() { vectors } else { 0 };
        (0..count).map(|_| b.compute(Op::Literal(0), self.acc_lane, &[])).collect_vec()
    }

    pub fn update_baseline(&self, b: &mut Builder, baseline: Option<&Reg>, vector: &Values) {
        if let Some((update, &baseline)) = self.baseline.as_ref().zip(baseline) {
            self.combine(b, update, baseline, [vector; 2]);
        }
    }

    /// Takes a baseline off the accumulator beside it.
    pub fn settle<'r>(&self, b: &mut Builder, pairs: impl Iterator<Item = (&'r Reg, &'r Reg)>) {
        for (&acc, &baseline) in pairs {
            b.compute_into(acc, Op::Sub, self.acc_lane, &[acc.into(), baseline.into()]);
        }
    }

    /// One step of an outer product. `accs` holds, column by column, one register for each of
    /// `vectors`; `scalar` gives each column's operand in turn.
    pub fn apply(
        &self,
        b: &mut Builder,
        (update, invariants): (&Update, &Values),
        (accs, baselines): (&[Reg], &[Reg]),
        vectors: &[Source],
        mut scalar: impl FnMut(&mut Builder) -> Source,
    ) {
        let vectors = vectors
            .iter()
            .map(|&source| self.prepare(b, update, invariants, (VECTOR, source)))
            .collect_vec();
        for (at, vector) in vectors.iter().enumerate() {
            self.update_baseline(b, baselines.get(at), vector);
        }
        for column in accs.chunks(vectors.len()) {
            let source = scalar(b);
            let mut scalar = invariants.clone();
            if vectors.len() == 1 && update.scalar_is_used_once {
                scalar.bind(self.inputs[SCALAR], source);
            } else {
                scalar = self.prepare(b, update, invariants, (SCALAR, source));
            }
            for (&acc, vector) in column.iter().zip(&vectors) {
                self.combine(b, update, acc, [vector, &scalar]);
            }
        }
    }
}
