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
use super::walk::{BLOCK, Cursor, Span, Walk};
use crate::graph::Id;
use crate::graph::lists::{Collect, MapEach};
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
/// A CPU overlaps one round of a loop of so few operations with the next by itself.
const SHORT_PASS: usize = 8;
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
    holds_constants: bool,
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
        let plans = |&(lines, vectors): &_| {
            [true, false].map_each(|holds_constants| Plan {
                lines,
                vectors,
                holds_constants,
                streams,
            })
        };
        shapes.iter().flat_map(plans).collect_vec()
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

    if steps[0].0.extent != Extent::Element {
        group(b, &schedules, field("length"), None, 1);
        return builder.finish();
    }
    let line = b.scalar(0);
    for lines in [plan.lines, 1].into_iter().take(plan.lines) {
        let (again, fewer) = (b.here(), b.label());
        let past = b.int(IntOp::Add, line, lines);
        b.branch(past, Condition::Greater, field("lines"), fewer);
        group(b, &schedules, field("length"), Some(line), lines);
        b.advance(line, lines);
        b.push(Inst::Jump(again));
        b.place(fewer);
    }
    builder.finish()
}

/// Takes `count` lines of each step together, from `first` on.
fn group(
    b: &mut Builder,
    schedules: &[Schedule],
    length: Address,
    first: Option<Reg>,
    count: usize,
) {
    let nth = |b: &mut Builder, at: usize| {
        first.map(|first| if at == 0 { first } else { b.int(IntOp::Add, first, at) })
    };
    b.push(Inst::VectorBytes(b.target().vector_bytes));
    let (mut lines, mut cursors) = (Vec::new(), Vec::<Cursor>::new());
    lines.resize_with(schedules.len(), Vec::<Line>::new);
    for at in 0..count {
        let number = nth(b, at);
        for (schedule, lines) in schedules.iter().zip(&mut lines) {
            let line = schedule.start(b, number, at == 0);
            let walked =
                line.pointers.iter().zip(0..).filter_map(|(&it, place)| Some((it?, place)));
            cursors.extend(walked.map(|(pointer, place)| (pointer, schedule.bytes(place))));
            let fetched = line.upcoming.iter().zip(&schedule.prefetches);
            cursors.extend(fetched.map(|(&pointer, it)| (pointer, schedule.pace(it))));
            lines.push(line);
        }
    }

    let Schedule { step, piece, .. } = schedules[0];
    let is_unrolled = step.extent == Extent::Element && step.operations() <= LONG_PASS;
    let lanes = b.target().lanes(piece.lane_bytes);
    let walk = Walk { lanes, longest: if is_unrolled { BLOCK } else { 1 }, divides: false };
    let mut body = |b: &mut Builder, block: &[Span]| {
        schedules.iter().zip(&mut lines).for_each(|(it, lines)| it.block(b, lines, block));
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
                let (total, number) = (partials.finish(b), nth(b, at));
                let address = schedule.pointer(b, place, number).at(0);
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

/// The registers of one line.
struct Line<'s> {
    /// For each place that the step loads or stores along the line. Only the first line of a group has
    /// those of rows that are the same for all.
    pointers: Vec<Option<Reg>>,
    /// For each prefetch.
    upcoming: Vec<Reg>,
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
        if plan.holds_constants && step.extent == Extent::Element {
            let is_constant = |id: &Id| graph[*id].op.is_constant();
            b.hold(&mut constants, &nodes.iter().copied().filter(is_constant).collect_vec());
        }
        Self { places, step, piece, prefetches, plan, first_place, nodes, varies, constants }
    }

    fn bytes(&self, place: usize) -> usize {
        self.places[place].ty.bytes()
    }

    /// The bytes that a prefetch moves on for each element.
    fn pace(&self, prefetch: &Prefetch) -> usize {
        self.bytes(prefetch.source) / if prefetch.half.is_some() { 2 } else { 1 }
    }

    /// A new register that points at a place's part for `line`, or else at its first.
    fn pointer(&self, b: &mut Builder, place: usize, line: Option<Reg>) -> Reg {
        let first = self.first_place.plus(PLACE_BYTES * place);
        let has_lines = |it: &Operand| matches!(it.role, Role::Table | Role::Entry);
        match line.filter(|_| self.places.get(place).is_none_or(has_lines)) {
            Some(line) => {
                let pointer = b.int(IntOp::Mul, line, first.plus(8));
                b.advance(pointer, first);
                pointer
            }
            None => b.scalar(first),
        }
    }

    fn start(&self, b: &mut Builder, line: Option<Reg>, is_first: bool) -> Line<'s> {
        let Self { step, piece, varies, .. } = self;
        let (mut uniform, mut pointers) = (self.constants.clone(), vec![None; self.places.len()]);
        for (&(_, input), &place) in piece.inputs.iter().zip(&step.sources) {
            if !is_first && self.places[place].role == Role::PerCol {
                continue;
            }
            let pointer = self.pointer(b, place, line);
            match varies[input.0] {
                true => pointers[place] = Some(pointer),
                false => {
                    uniform.bind(input, b.load(Source::Splat(pointer.at(0), self.bytes(place))))
                }
            }
        }
        let is_computed = |id: &Id| !varies[id.0] && !piece.graph[*id].args.is_empty();
        b.hold(&mut uniform, &self.nodes.iter().copied().filter(is_computed).collect_vec());

        let mut partials = Vec::new();
        for &(place, reduction) in &step.sinks {
            partials.push(reduction.map(|reduction| Partials::new(b, reduction, None)));
            if reduction.is_none() && pointers[place].is_none() {
                pointers[place] = Some(self.pointer(b, place, line));
            }
        }
        let upcoming = self.prefetches.iter().map(|prefetch| self.pointer(b, prefetch.place, line));
        Line { pointers, upcoming: upcoming.collect_vec(), uniform, partials }
    }

    fn block(&self, b: &mut Builder, lines: &mut [Line<'s>], block: &[Span]) {
        let roots = self.piece.roots();
        for spans in block.chunks(self.plan.vectors) {
            // Only routines that take one line at a time prefetch.
            for (prefetch, pointer) in self.prefetches.iter().zip(&lines[0].upcoming) {
                let bytes = self.pace(prefetch);
                for span in spans.iter().filter(|span| span.starts_line(bytes)) {
                    let locality = if prefetch.is_ahead { Locality::L2 } else { Locality::Write };
                    b.prefetch(span.of(pointer.at(0), bytes).address, locality);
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
        let pointer = line.pointers[place].expect("a line points at each place that it walks");
        span.of(pointer.at(0), self.bytes(place))
    }

    /// The values for each span of each line. Lanes past a line's end repeat its first, so they raise no
    /// flag of their own.
    fn evaluate(&self, b: &mut Builder, lines: &[Line<'s>], spans: &[Span]) -> Vec<Values<'s>> {
        let (graph, roots) = (&self.piece.graph, self.piece.roots());
        let is_used_once = |id: Id| {
            let operands = self.nodes.iter().flat_map(|&user| &graph[user].args);
            operands.chain(&roots).filter(|&&arg| arg == id).count() == 1
        };
        let mut each = Vec::new();
        lines.iter().for_each(|line| each.resize(each.len() + spans.len(), line.uniform.clone()));
        for &id in self.nodes.iter().filter(|id| self.varies[id.0]) {
            let Some(at) = self.piece.inputs.iter().position(|input| input.1 == id) else {
                // Constants that are not held are loaded once for all the vectors.
                let is_in_memory =
                    |arg: &Id| graph[*arg].op.is_constant() && !self.constants.has(*arg);
                let in_memory = graph[id].args.iter().copied().filter(is_in_memory).collect_vec();
                let mut loaded = self.constants.clone();
                b.hold(&mut loaded, if spans.len() > 1 { &in_memory } else { &[] });
                each.iter_mut().for_each(|values| values.adopt(&loaded, &in_memory));
                b.evaluate_side_by_side(&mut each, id);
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
