//! An epilogue: one formula for every element of a strip, several vectors at a time.
//!
//! The runtime's `EpilogueArgs` documents the contract.

use super::Layout;
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{
    Address, Builder, Condition, Inst, IntOp, Pool, Reg, Routine, Run, Source, Values,
};
use crate::legalize::{Legalizer, Unsupported, lane_bytes};
use crate::target::Target;

/// `inputs` is an array of a pointer and a stride for each parameter.
pub static ARGS: Layout =
    Layout { name: "EpilogueArgs", fields: &["length", "lines", "to", "to_stride", "inputs"] };

/// What the main loop leaves of a line is taken in blocks of up to this many vectors.
const LONGEST_REMAINDER: usize = 3;
/// The most nodes of a formula that waits on its loads and stores, and has registers to spare for constants.
const SHORT_FORMULA: usize = 24;
/// The most inputs whose pointers are kept in registers.
const MOST_CURSORS: usize = 4;
/// The most operations in a block of several vectors.
const LONGEST_BLOCK: usize = 8192;

/// Where a parameter's value comes from. The runtime has an enum of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The first parameter: the finished element of the product.
    Sum,
    Scalar,
    PerRow,
    PerCol,
    PerElement,
    /// C's previous value.
    Output,
    /// The element's position. A routine reads it as it would a value for each row or column, or a scalar.
    RowIndex,
    ColIndex,
    BatchIndex,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub ty: Ty,
    pub origin: Origin,
}

/// A function of one element, legalised for a target.
#[derive(PartialEq)]
pub struct Formula {
    graph: Graph,
    lane_bytes: usize,
    /// As it is to lie in memory.
    result: Id,
    result_bytes: usize,
    /// What the result needs, in the order in which to compute it.
    nodes: Vec<Id>,
}

#[derive(Clone, Copy)]
pub struct Plan {
    /// The bit set of the inputs that change along a line. The others are broadcast.
    pub varying: u64,
    /// How many vectors advance through the formula together, to cover its latency.
    pub vectors: usize,
    /// Whether what is the same all along a line is kept in registers.
    pub hoists: bool,
}

impl Formula {
    pub fn new(source: &Graph, result: Id, target: Target) -> Result<Self, Unsupported> {
        let (ty, lane_bytes): (Ty, _) = (source[result].ty, lane_bytes(source, &[result]));
        let mut lanes = Legalizer::new(target, lane_bytes);
        let value = lanes.import(source, &[source.before_rounding(result)], 0, 0)?[0];
        let result = lanes.pack(value, ty)?;
        let (graph, as_written) = (&lanes.graph, lanes.graph.reachable(&[result]));
        let nodes = graph.better_order(&[result], &as_written).unwrap_or(as_written);
        Ok(Self { graph: lanes.graph, lane_bytes, result, result_bytes: ty.bytes(), nodes })
    }

    /// The most vectors that a loop should take at once. More hide more latency, but fit fewer
    /// lines and take longer to build.
    pub fn most_vectors(&self) -> usize {
        match self.nodes.len() {
            // A CPU overlaps one round of so short a loop with the next by itself.
            ..=SHORT_FORMULA => 4,
            nodes => (LONGEST_BLOCK / nodes).clamp(1, 6),
        }
    }
}

pub fn schedule(formula: &Formula, plan: Plan, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let (graph, lanes) = (&formula.graph, target.lanes(formula.lane_bytes));
    let inputs =
        graph.reachable(&[formula.result]).into_iter().filter_map(|id| match graph[id].op {
            Op::Input(position) => {
                let pointer = field("inputs").plus(16 * position);
                Some((id, Stream { pointer, bytes: graph[id].ty.bytes(), cursor: None }))
            }
            _ => None,
        });
    let (varying, uniform) = inputs.partition(|&(id, _)| graph[id].inputs & plan.varying != 0);
    let mut line = Line {
        formula,
        plan,
        output: Stream { pointer: field("to"), bytes: formula.result_bytes, cursor: None },
        varying,
        uniform,
        offsets: Vec::new(),
        held: Values::new(graph),
    };

    let lines = b.scalar(field("lines"));
    b.repeat(lines, |b| {
        line.start(b);
        let (left, end) = (b.scalar(field("length")), b.label());
        for vectors in
            (1..=plan.vectors).rev().filter(|&n| n == plan.vectors || n <= LONGEST_REMAINDER)
        {
            b.count_down(left, vectors * lanes, |b| {
                line.block(b, vectors, None);
                for &(bytes, offset) in &line.offsets {
                    b.advance(offset, vectors * lanes * bytes);
                }
            });
            b.branch(left, Condition::Equal, 0, end);
        }
        let tail = b.tail(left);
        line.block(b, 1, Some(tail));
        b.place(end);

        for stream in line.streams() {
            let next = b.scalar(stream.pointer);
            b.advance(next, stream.pointer.plus(8));
            b.push(Inst::StoreInt { to: stream.pointer, value: next });
        }
    });
    builder.finish()
}

/// An operand. Its pointer stays in the arguments, so that there may be any number of them.
#[derive(Clone, Copy)]
struct Stream {
    pointer: Address,
    bytes: usize,
    /// Where it has got to in the line, if there are few enough streams for each to have a register.
    cursor: Option<Reg>,
}

struct Line<'f> {
    formula: &'f Formula,
    plan: Plan,
    output: Stream,
    varying: Vec<(Id, Stream)>,
    uniform: Vec<(Id, Stream)>,
    /// What moves along a line, with the size of its elements: the cursors, or else the bytes done so far.
    offsets: Vec<(usize, Reg)>,
    held: Values<'f>,
}

impl Line<'_> {
    fn streams(&self) -> impl Iterator<Item = Stream> {
        self.varying.iter().chain(&self.uniform).map(|&(_, stream)| stream).chain([self.output])
    }

    fn start(&mut self, b: &mut Builder) {
        let has_cursors = self.varying.len() <= MOST_CURSORS;
        self.offsets.clear();
        for stream in self.varying.iter_mut().map(|it| &mut it.1).chain([&mut self.output]) {
            stream.cursor = has_cursors.then(|| b.scalar(stream.pointer));
            if has_cursors || self.offsets.iter().all(|it| it.0 != stream.bytes) {
                self.offsets.push((stream.bytes, stream.cursor.unwrap_or_else(|| b.scalar(0))));
            }
        }
        if self.plan.hoists {
            let mut held = self.held.clone();
            for id in self.formula.graph.frontier(self.formula.result, !self.plan.varying) {
                self.compute_uniform(b, &mut held, id);
            }
            if self.formula.nodes.len() <= SHORT_FORMULA {
                b.hold(&mut held, &self.formula.graph.frontier(self.formula.result, 0));
            }
            self.held = held;
        }
    }

    /// Brings a value that is the same all along the line into a register.
    fn compute_uniform(&self, b: &mut Builder, values: &mut Values, id: Id) {
        let graph = &self.formula.graph;
        for &(input, stream) in &self.uniform {
            if graph[input].inputs & graph[id].inputs != 0 && !values.has(id) && !values.has(input)
            {
                let element = Source::Splat(b.scalar(stream.pointer).at(0), stream.bytes);
                values.bind(input, b.load(element));
            }
        }
        b.hold(values, &[id]);
    }

    /// The next `vectors` registers' worth of a stream.
    fn runs(&self, b: &mut Builder, stream: Stream, vectors: usize, tail: Option<Reg>) -> Vec<Run> {
        let first = stream.cursor.unwrap_or_else(|| {
            let found = self.offsets.iter().find(|(bytes, _)| *bytes == stream.bytes);
            b.int(IntOp::Add, found.expect("each size has an offset").1, stream.pointer)
        });
        let (element_bytes, elements) = (stream.bytes, b.target().lanes(self.formula.lane_bytes));
        let address = |vector| first.at(vector * elements * element_bytes);
        (0..vectors)
            .map(|at| Run { address: address(at), element_bytes, elements, tail })
            .collect_vec()
    }

    /// Takes each step for all the vectors before the next, so that their chains overlap.
    fn block(&self, b: &mut Builder, vectors: usize, tail: Option<Reg>) {
        let Formula { ref graph, result, ref nodes, .. } = *self.formula;
        let varies = |id: Id| graph[id].inputs & self.plan.varying != 0;
        let mut shared = self.held.clone();
        let mut each = vec![shared.clone(); vectors];
        let mut share = |b: &mut Builder, each: &mut [Values], id: Id| {
            if graph[id].inputs != 0 && !varies(id) {
                self.compute_uniform(b, &mut shared, id);
                each.iter_mut().for_each(|values| values.adopt(&shared, &[id]));
            }
        };

        let mut unread = self.varying.clone();
        let steps = nodes.iter().copied().filter(|&id| varies(id) && !graph[id].args.is_empty());
        for id in steps.chain([result]) {
            // An input is loaded as late as can be, to leave its registers free until then.
            let is_wanted =
                |(input, _): &mut (Id, _)| *input == id || graph[id].args.contains(input);
            for (input, stream) in unread.extract_if(.., is_wanted) {
                let is_used_once = graph.uses(result, input) == 1;
                for (values, run) in each.iter_mut().zip(self.runs(b, stream, vectors, tail)) {
                    let run = run.padded();
                    values.bind(input, if is_used_once { run } else { b.load(run).into() });
                }
            }
            if !varies(id) {
                share(b, &mut each, id);
            } else if !each[0].has(id) {
                graph[id].args.iter().for_each(|&arg| share(b, &mut each, arg));
                b.evaluate_side_by_side(&mut each, id);
            }
        }
        for (values, run) in each.iter_mut().zip(self.runs(b, self.output, vectors, tail)) {
            let value = b.evaluate(values, result);
            b.store(run, value);
        }
    }
}
