//! One step of a `#[row_kernel]`, over a block of rows.
//!
//! The runtime's `StepArgs` documents the contract. Its lines are the rows of the block or, in a step
//! over scalars, one line with an element for each row.
//!
//! If the matrices are too large for the caches, memory would be idle during some short passes and the limit
//! in others. So a *pipeline* has all the passes in one loop, each on a block of its own.

mod steps;

pub use self::steps::{Prefetch, Program, Step};
use super::partials::{Padding, Partials};
use super::piece::Piece;
use super::rule::{Extent, Operand, Role};
use super::walk::{BLOCK, Cursor, SHORT_PASS, Span, Walk};
use crate::graph::Id;
use crate::graph::lists::{Collect, sort_by_key};
use crate::ir::{
    Address, Builder, Condition, Inst, IntOp, Locality, Pool, Reg, Routine, Run, Source, Values,
};
use crate::schedule::Layout;
use crate::target::Target;

/// `places` is an array of a pointer and a stride for each.
pub static ARGS: Layout = Layout { name: "StepArgs", fields: &["length", "lines", "places"] };

/// The bytes of the arguments before their places, and of each place.
const HEADER_BYTES: usize = 16;
const PLACE_BYTES: usize = 16;
/// A pass of more operations than this gains nothing from unrolling.
const LONG_PASS: usize = 256;
/// The least that can be stored past the caches.
const STREAMED_BYTES: usize = 16;
/// Wider vectors take longer to divide, and a block seldom has the rows to fill them.
pub const SCALAR_VECTOR_BYTES: usize = 32;

/// How much of a step is in registers at once.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The lines that advance together. Each addition to a sum waits for the last, so a short pass
    /// needs more than one. And they share each cache line of a row that is the same for all.
    lines: usize,
    /// The vectors of a line that go through the arithmetic together, to cover its latency.
    vectors: usize,
    /// The constants that stay in memory. The others have registers.
    unheld: usize,
    /// Whether it is for matrices that are too large for the caches.
    streams: bool,
}

impl Plan {
    /// From the fastest to the leanest.
    pub fn choices(places: &[Operand], step: &Step, streams: bool) -> Vec<Plan> {
        let reduces = step.sinks.iter().any(|(_, reduction)| reduction.is_some());
        let shares = step.sources.iter().any(|&place| places[place].role == Role::PerCol);
        let shapes: &[_] = match step.operations() {
            _ if step.extent != Extent::Element => &[(1, 1)],
            // Memory is quickest one line after another.
            ..=SHORT_PASS if (reduces || shares) && !streams => {
                &[(2, BLOCK), (2, 2), (2, 1), (1, 1)]
            }
            operations if (SHORT_PASS + 1..=LONG_PASS).contains(&operations) => {
                &[(1, BLOCK), (1, 2), (1, 1)]
            }
            _ => &[(1, 1)],
        };
        shapes
            .iter()
            .map(|&(lines, vectors)| Plan { lines, vectors, unheld: 0, streams })
            .collect_vec()
    }

    /// The same, with up to so many more registers free.
    pub fn freeing(self, registers: usize) -> Plan {
        Plan { unheld: self.unheld.saturating_add(registers), ..self }
    }
}

/// A step, and its piece in the operations of a target.
pub type Legal<'s> = (&'s Step, &'s Piece);

/// One step, or the passes of a pipeline, whose arguments lie one after another.
pub fn schedule(
    program: &Program,
    steps: &[Legal],
    plan: Plan,
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let args_bytes = HEADER_BYTES + PLACE_BYTES * (program.places.len() + program.prefetches.len());
    let each = steps.iter().enumerate().map(|(at, &step)| {
        let places = (&program.places[..], field("places").plus(at * args_bytes));
        let applies = |it: &&Prefetch| plan.streams && it.lag.is_some() == (steps.len() > 1);
        Schedule::new(b, places, step, step.0.prefetches.iter().filter(applies).collect_vec(), plan)
    });
    let schedules = each.collect_vec();

    let pointers = |b: &mut Builder, first, count| {
        let of = |it: &Schedule| (0..count).map(|nth| it.pointers(b, first, nth)).collect_vec();
        schedules.iter().map(of).collect_vec()
    };
    if steps[0].0.extent != Extent::Element {
        let pointers = pointers(b, None, 1);
        group(b, &schedules, field("length"), None, &pointers);
        return builder.finish();
    }
    let line = b.scalar(0);
    for count in [plan.lines, 1].into_iter().take(plan.lines) {
        let pointers = pointers(b, Some(line), count);
        let (again, fewer) = (b.here(), b.label());
        let past = b.int(IntOp::Add, line, count);
        b.branch(past, Condition::Greater, field("lines"), fewer);
        group(b, &schedules, field("length"), Some(line), &pointers);
        for (schedule, lines) in schedules.iter().zip(&pointers) {
            lines.iter().for_each(|pointers| schedule.advance(b, pointers, count));
        }
        b.advance(line, count);
        b.push(Inst::Jump(again));
        b.place(fewer);
    }
    builder.finish()
}

/// Takes some lines of each step together, from `first` on.
fn group(
    b: &mut Builder,
    schedules: &[Schedule],
    length: Address,
    first: Option<Reg>,
    pointers: &[Vec<Pointers>],
) {
    b.push(Inst::VectorBytes(b.target().vector_bytes));
    // The bytes done so far along a line, for each size of element.
    let mut cursors = Vec::<Cursor>::new();
    let mut lines = Vec::new();
    for (schedule, pointers) in schedules.iter().zip(pointers) {
        for &(place, _) in &pointers[0] {
            let bytes = schedule.pace(place);
            if cursors.iter().all(|it| it.1 != bytes) {
                cursors.push((b.scalar(0), bytes));
            }
        }
        let start = |(nth, pointers)| schedule.start(b, first, nth, pointers);
        lines.push(pointers.iter().enumerate().map(start).collect_vec());
    }

    let Schedule { step, piece, .. } = schedules[0];
    let is_unrolled = step.extent == Extent::Element && step.operations() <= LONG_PASS;
    let lanes = b.target().lanes(piece.lane_bytes);
    let walk = Walk { lanes, longest: if is_unrolled { BLOCK } else { 1 }, shortens_tail: false };
    let mut body = |b: &mut Builder, block: &[Span]| {
        schedules
            .iter()
            .zip(&mut lines)
            .for_each(|(it, lines)| it.block(b, lines, &cursors, block));
    };
    match step.extent {
        Extent::Call => walk.unrolled(b, 1, &mut body),
        // The next pass waits for these, and a masked access cannot be forwarded from or to a plain one.
        Extent::Row => {
            let left = b.scalar(length);
            for elements in [lanes, 1] {
                b.count_down(left, elements, |b| {
                    body(b, &[Span { first: 0, elements, tail: None }]);
                    cursors.iter().for_each(|&(cursor, bytes)| b.advance(cursor, bytes * elements));
                });
            }
        }
        Extent::Element => walk.looped(b, (length, None), &cursors, &mut body),
    }

    for (schedule, lines) in schedules.iter().zip(lines) {
        for (at, line) in lines.into_iter().enumerate() {
            for (partials, &(place, _)) in line.partials.into_iter().zip(&schedule.step.sinks) {
                let Some(partials) = partials else { continue };
                let (total, address) = (partials.finish(b), schedule.entry(b, place, first, at));
                b.store(Run { address, element_bytes: 4, elements: 1, tail: None }, total.into());
            }
        }
    }
}

struct Schedule<'s> {
    places: &'s [Operand],
    step: &'s Step,
    piece: &'s Piece,
    /// Those of the step's that are for this routine.
    prefetches: Vec<&'s Prefetch>,
    plan: Plan,
    /// Where the arguments have the first of the places.
    first_place: Address,
    /// What the outputs need, in the order in which to compute it.
    nodes: Vec<Id>,
    /// Whether each node changes along a line.
    varies: Vec<bool>,
    constants: Values<'s>,
}

/// Where a line starts, in each place that a step loads, stores or prefetches along it. Only the first line
/// of a group has those of rows that are the same for all.
type Pointers = Vec<(usize, Reg)>;

/// The registers of one line.
struct Line<'s> {
    pointers: &'s Pointers,
    /// The address of the current block, for each pointer.
    block: Vec<Address>,
    /// What is the same all along it.
    uniform: Values<'s>,
    /// For each output that is reduced.
    partials: Vec<Option<Partials>>,
}

impl<'s> Schedule<'s> {
    fn new(
        b: &mut Builder,
        (places, first_place): (&'s [Operand], Address),
        (step, piece): Legal<'s>,
        prefetches: Vec<&'s Prefetch>,
        plan: Plan,
    ) -> Self {
        let graph = &piece.graph;
        let mut nodes = graph.depth_first(&piece.roots(), |_| false);
        piece.order.sort(&mut nodes);
        let mut varies = vec![false; graph.len()];
        for (&(_, input), &place) in piece.inputs.iter().zip(&step.sources) {
            varies[input.0] =
                step.extent != Extent::Call && places[place].role.extent() == step.extent;
        }
        for &id in &nodes {
            varies[id.0] |= graph[id].args.iter().any(|arg| varies[arg.0]);
        }
        let mut constants = Values::in_order(graph, &piece.order);
        if step.extent == Extent::Element {
            let mut held =
                nodes.iter().copied().filter(|&id| graph[id].op.is_constant()).collect_vec();
            // Those with most uses go first.
            sort_by_key(&mut held, |&id| usize::MAX - piece.uses(&nodes, id));
            b.hold(&mut constants, &held[..held.len().saturating_sub(plan.unheld)]);
        }
        Self { places, step, piece, prefetches, plan, first_place, nodes, varies, constants }
    }

    fn bytes(&self, place: usize) -> usize {
        self.places[place].ty.bytes()
    }

    /// The bytes that a place moves on for each element.
    fn pace(&self, place: usize) -> usize {
        match self.prefetches.iter().find(|it| it.place == place) {
            Some(it) => self.bytes(it.source) / if it.half.is_some() { 2 } else { 1 },
            None => self.bytes(place),
        }
    }

    /// Where the arguments have a place's pointer, and after it the stride.
    fn argument(&self, place: usize) -> Address {
        self.first_place.plus(PLACE_BYTES * place)
    }

    fn has_lines(&self, place: usize) -> bool {
        self.places.get(place).is_none_or(|it| matches!(it.role, Role::Table | Role::Entry))
    }

    /// Those of the `nth` line from `first`, or else of the only one.
    fn pointers(&self, b: &mut Builder, first: Option<Reg>, nth: usize) -> Pointers {
        let inputs = self.piece.inputs.iter().zip(&self.step.sources);
        let loaded = inputs.filter(|(input, _)| self.varies[input.1.0]).map(|(_, &place)| place);
        let stored = self.step.sinks.iter().filter(|it| it.1.is_none()).map(|it| it.0);
        let mut pointers = Pointers::new();
        for place in loaded.chain(stored).chain(self.prefetches.iter().map(|it| it.place)) {
            if pointers.iter().any(|it| it.0 == place) || (nth > 0 && !self.has_lines(place)) {
                continue;
            }
            let pointer = b.scalar(self.argument(place));
            if let Some(first) = first.filter(|_| self.has_lines(place)) {
                let line = b.int(IntOp::Add, first, nth);
                let bytes = b.int(IntOp::Mul, line, self.argument(place).plus(8));
                b.advance(pointer, bytes);
            }
            pointers.push((place, pointer));
        }
        pointers
    }

    fn advance(&self, b: &mut Builder, pointers: &Pointers, lines: usize) {
        for &(place, pointer) in pointers.iter().filter(|it| self.has_lines(it.0)) {
            (0..lines).for_each(|_| b.advance(pointer, self.argument(place).plus(8)));
        }
    }

    /// A scalar, or the entry of the `nth` line from `first`. A block's entries have no gaps.
    fn entry(&self, b: &mut Builder, place: usize, first: Option<Reg>, nth: usize) -> Address {
        let (base, bytes) = (b.scalar(self.argument(place)), self.bytes(place));
        match first.filter(|_| self.has_lines(place)) {
            Some(first) => base.indexed(first, bytes as u8).plus(nth * bytes),
            None => base.at(0),
        }
    }

    fn start(
        &self,
        b: &mut Builder,
        first: Option<Reg>,
        nth: usize,
        pointers: &'s Pointers,
    ) -> Line<'s> {
        let Self { step, piece, varies, .. } = self;
        let mut uniform = self.constants.clone();
        for (&(_, input), &place) in piece.inputs.iter().zip(&step.sources) {
            if !varies[input.0] {
                let entry = self.entry(b, place, first, nth);
                uniform.bind(input, b.load(Source::Splat(entry, self.bytes(place))));
            }
        }
        let is_computed = |id: &Id| !varies[id.0] && !piece.graph[*id].args.is_empty();
        b.hold(&mut uniform, &self.nodes.iter().copied().filter(is_computed).collect_vec());

        let partials =
            step.sinks.iter().map(|it| Some(Partials::new(b, it.1?, None))).collect_vec();
        Line { pointers, block: Vec::new(), uniform, partials }
    }

    fn block(&self, b: &mut Builder, lines: &mut [Line<'s>], cursors: &[Cursor], block: &[Span]) {
        for line in &mut *lines {
            let address = |&(place, pointer): &(usize, Reg)| {
                let cursor = cursors.iter().find(|it| it.1 == self.pace(place));
                b.sum_as_address(pointer, cursor.expect("each size has a cursor").0)
            };
            line.block = line.pointers.iter().map(address).collect_vec();
        }
        let roots = self.piece.roots();
        for spans in block.chunks(self.plan.vectors) {
            // Only routines that take one line at a time prefetch.
            for prefetch in &self.prefetches {
                for &span in spans.iter().filter(|it| it.starts_line(self.pace(prefetch.place))) {
                    let locality = if prefetch.is_ahead { Locality::L2 } else { Locality::Write };
                    b.prefetch(self.run(&lines[0], prefetch.place, span).address, locality);
                }
            }
            for (nth, mut values) in self.evaluate(b, lines, spans).into_iter().enumerate() {
                let (line, span) = (&mut lines[nth / spans.len()], spans[nth % spans.len()]);
                // Every load comes before the first store, which may be to the same place.
                let in_register = |&root| {
                    let value = b.evaluate(&mut values, root);
                    b.load(value)
                };
                let outputs = roots.iter().map(in_register).collect_vec();
                for (at, (value, &(place, _))) in
                    outputs.into_iter().zip(&self.step.sinks).enumerate()
                {
                    match &mut line.partials[at] {
                        Some(partials) => partials.add(b, span, value, Padding::Copies),
                        None => self.store(b, place, self.run(line, place, span), value),
                    }
                }
            }
        }
        for line in lines.iter().filter(|_| block[0].tail.is_none()) {
            line.partials.iter().flatten().for_each(|partials| partials.rotate(b, block.len()));
        }
    }

    fn store(&self, b: &mut Builder, place: usize, to: Run, value: Reg) {
        let is_whole = to.tail.is_none() && to.elements * to.element_bytes >= STREAMED_BYTES;
        let streams = self.plan.streams && is_whole && self.step.streamed.contains(&place);
        b.push(if streams { Inst::Stream { to, value } } else { Inst::Store { to, value } });
    }

    fn run(&self, line: &Line, place: usize, span: Span) -> Run {
        let at = line.pointers.iter().position(|it| it.0 == place);
        span.of(
            line.block[at.expect("a line points at each place that it walks")],
            self.pace(place),
        )
    }

    /// The values for each span of each line. Lanes past a line's end repeat its first, so they raise no
    /// flag of their own.
    fn evaluate(&self, b: &mut Builder, lines: &[Line<'s>], spans: &[Span]) -> Vec<Values<'s>> {
        let is_used_once = |id: Id| self.piece.uses(&self.nodes, id) == 1;
        let mut each = Vec::new();
        lines.iter().for_each(|line| each.resize(each.len() + spans.len(), line.uniform.clone()));
        for &id in self.nodes.iter().filter(|id| self.varies[id.0]) {
            let Some(at) = self.piece.inputs.iter().position(|input| input.1 == id) else {
                b.evaluate_sharing_constants(&mut each, id);
                continue;
            };
            let place = self.step.sources[at];
            let is_shared = lines.len() > 1 && self.places[place].role == Role::PerCol;
            for nth in 0..each.len() {
                let (line, span) = (nth / spans.len(), nth % spans.len());
                let value = if is_shared && line > 0 {
                    b.evaluate(&mut each[span], id)
                } else {
                    match self.run(&lines[line], place, spans[span]) {
                        Run { address, element_bytes, elements: 1, .. } => {
                            b.load(Source::Splat(address, element_bytes)).into()
                        }
                        run if is_used_once(id) && !is_shared => run.padded(),
                        run => b.load(run.padded()).into(),
                    }
                };
                each[nth].bind(id, value);
            }
        }
        each
    }
}
