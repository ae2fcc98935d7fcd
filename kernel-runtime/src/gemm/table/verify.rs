//! Compares each routine of a variant with the function that it was compiled from.

use super::kernel::Kernel;
use super::{Table, Variant};
use crate::dispatch::{Numbers, Samples, are_same};
use crate::gemm::output::{Finisher, Store};
use crate::gemm::pack::{OperandData, Packing};
use crate::gemm::plan::{Blocking, Dots, Plan, Problem, Strategy};
use crate::gemm::run;
use crate::grid::Grid;
use crate::number::Number;
use crate::pool::Buffer;
use crate::scratch::Scratch;
use crate::tuning::small::FEWEST_SHALLOW_VECTORS;
use crate::view::Raw;

/// Past the largest unroll, and a vector of dot products, with some left over.
const DEPTH: usize = 20;
/// Two of the widest tile, and more.
const COLUMNS: usize = 14;

/// A product whose leading blocks are all the smaller cases. Every matrix is row-major.
struct Case<'f, A, B, Acc> {
    table: &'f Table<A, B, Acc>,
    size: [usize; 3],
    a: Vec<A>,
    /// Transposed.
    b: Vec<B>,
    start: Vec<Acc>,
    /// From the identity and from `start`, each with the error that is allowed.
    expected: [Vec<(Acc, f64)>; 2],
}

impl<'f, A: Number, B: Number, Acc: Number> Case<'f, A, B, Acc> {
    fn new(table: &'f Table<A, B, Acc>, size @ [m, n, k]: [usize; 3]) -> Self {
        let function = &table.function;
        let mut samples =
            Samples::new(1, if function.fast_math { Numbers::Signed } else { Numbers::Special });
        let (a, b, start) = (samples.take(m * k), samples.take(n * k), samples.take(m * n));
        let fold = |at: usize, mut acc: Acc| {
            let mut largest = 1.0f64;
            for (&a, &b) in a[at / n * k..][..k].iter().zip(&b[at % n * k..]) {
                acc = (function.step)(acc, a, b, &table.parameters);
                largest = largest.max(acc.as_f64().abs());
            }
            (acc, if function.fast_math { 4.0 * k as f64 * Acc::EPSILON * largest } else { 0.0 })
        };
        let expected = [false, true].map(|resumes| {
            (0..m * n)
                .map(|at| fold(at, if resumes { start[at] } else { function.identity }))
                .collect()
        });
        Self { table, size, a, b, start, expected }
    }

    fn compare(&self, resumes: bool, [row, col]: [usize; 2], found: Acc) -> Result<(), String> {
        let (expected, tolerance) = self.expected[usize::from(resumes)][row * self.size[1] + col];
        let is_near = (expected.as_f64() - found.as_f64()).abs() < tolerance;
        if is_near || are_same(found, expected, self.table.function.zero_sign_is_free) {
            return Ok(());
        }
        Err(format!("element ({row}, {col}) is {found:?} and not {expected:?}"))
    }

    /// Runs the first `shape` lines of `V` and `S`, with both contiguous along k or else along
    /// their lines.
    fn check(
        &self,
        (kernel, a_is_v): (&'static Kernel, bool),
        shape: [usize; 2],
        plan: Plan,
        trial: Trial,
    ) -> Result<(), String> {
        let ([m, n, k], [rows, cols]) =
            (self.size, if a_is_v { shape } else { [shape[1], shape[0]] });
        let a = Lines::new(&self.a, [m, k], trial.is_along_k);
        let b = Lines::new(&self.b, [n, k], trial.is_along_k);
        // Operands that are along k also get a C that lies across the vectors.
        let (down, across) = if a_is_v != trial.is_along_k { (1, rows) } else { (cols, 1) };
        let index = |[row, col]: [usize; 2]| row * down + col * across;
        let mut positions = (0..rows).flat_map(|row| (0..cols).map(move |col| [row, col]));
        let mut c = vec![Acc::ZERO; rows * cols];
        positions.clone().for_each(|at| c[index(at)] = self.start[at[0] * n + at[1]]);

        let (store, strides) = (Store::<Acc, Acc>::default(), (down as isize, across as isize));
        let raw = Raw { first: c.as_mut_ptr(), shape: (rows, cols), strides };
        let finisher = Finisher::new(raw, [Acc::ONE, Acc::ZERO], &store);
        let (output, size) = (finisher.output(trial.resumes), [shape[0], shape[1], k]);
        let (a, b) = (a.source(), b.source());
        let (v, s, output) = if a_is_v { (a, b, output) } else { (b, a, output.t()) };
        let problem = Problem {
            kernel,
            parameters: &self.table.parameters,
            v,
            s,
            size,
            output,
            blocks: None,
        };
        let scratch =
            Buffer::take(plan.scratch_bytes(&problem)).map_err(|error| error.to_string())?;
        // SAFETY: the variant can run, the buffers cover the shape, and `plans` offers only what
        // the kernel's formats allow.
        unsafe { run::task(&plan, &problem, &problem.whole(), Scratch::of(&scratch)) };
        positions
            .try_for_each(|at| self.compare(trial.resumes, at, c[index(at)]))
            .map_err(|fault| format!("in a {rows}×{cols}×{k} product by {plan:?}, {fault}"))
    }
}

#[derive(Clone, Copy)]
struct Trial {
    resumes: bool,
    is_along_k: bool,
}

struct Lines<T> {
    elements: Vec<T>,
    strides: [usize; 2],
}

impl<T: Copy> Lines<T> {
    fn new(by_rows: &[T], [lines, k]: [usize; 2], is_along_k: bool) -> Self {
        if is_along_k {
            return Self { elements: by_rows.to_vec(), strides: [k, 1] };
        }
        let elements = (0..lines * k).map(|at| by_rows[at % lines * k + at / lines]).collect();
        Self { elements, strides: [1, lines] }
    }

    fn source(&self) -> OperandData<'_> {
        let strides = self.strides.map(|stride| (stride * size_of::<T>()) as isize);
        OperandData::Matrix(Grid { first: self.elements.as_ptr().cast_mut().cast(), strides })
    }
}

/// One block of this shape, with `V` read in place.
#[inline]
fn in_cache(kernel: &Kernel, [m, n]: [usize; 2]) -> Blocking {
    let (mc, nc) = (m.next_multiple_of(kernel.mr), n.next_multiple_of(kernel.nr));
    Blocking {
        strategy: Strategy::InCache,
        mc,
        kc: 64,
        nc,
        region: mc,
        strip: nc,
        v: None,
        s: (!kernel.scalar.is_plain()).then_some(Packing::Lines),
        ahead: None,
        fetches_next: false,
        s_stays_in_l2: false,
    }
}

/// Shapes and plans that between them reach every routine.
// Inline, so that only a program that verifies compiles it.
#[inline]
fn plans(kernel: &Kernel) -> Vec<([usize; 2], Plan, Trial)> {
    let Kernel { mr, nr, lanes, .. } = *kernel;
    let whole = in_cache(kernel, [2 * mr, nr + COLUMNS]);
    let v = Some(Packing::vectors(kernel));
    let streamed = Blocking { strategy: Strategy::PackedBlocks, v, ahead: Some(0), ..whole };
    let packed = Blocking { s: Some(Packing::scalars(kernel)), ..streamed };
    let edges = if kernel.vector.is_plain() { whole } else { streamed };
    let trial = |turn: usize, is_along_k| Trial { resumes: turn % 2 == 1, is_along_k };

    let mut plans = Vec::new();
    let mut add = |shape, blocking, trial| plans.push((shape, Plan::Tiles(blocking), trial));
    for (vectors, routines) in kernel.strided.iter().enumerate() {
        for (masked, tiles) in routines.iter().enumerate() {
            for columns in 1..=tiles.widest {
                let tail = if masked == 1 { ((6 * columns) % lanes.max(2)) | 1 } else { lanes };
                let (shape, trial) =
                    ([vectors * lanes + tail, columns], trial(columns + vectors, false));
                add(shape, edges, trial);
                // The larger whole tiles may have a loop of their own for an `S` that is along k.
                if masked == 0 && vectors > 0 && columns > 2 && edges.s.is_none() {
                    add(shape, Blocking { s: Some(Packing::Lines), ..edges }, trial);
                }
            }
        }
    }
    let slim = kernel
        .slim
        .iter()
        .zip(kernel.strided.len()..)
        .map(|(&tiles, whole)| (whole * lanes + 1 + whole % lanes, tiles));
    for (rows, tiles) in kernel.fixed_height.iter().copied().chain(slim) {
        let mc = rows.next_multiple_of(mr);
        let whole = Blocking { mc, region: mc, ..edges };
        (1..=tiles.widest).for_each(|columns| add([rows, columns], whole, trial(columns, false)));
    }
    (1..=nr).for_each(|columns| add([mr, columns], streamed, trial(columns, true)));
    if kernel.vector.is_plain() {
        let in_place = Blocking { strategy: Strategy::DownColumns, v: None, ..streamed };
        (1..=nr).for_each(|columns| add([mr, columns], in_place, trial(columns + 1, false)));
    }
    for turn in 0..4 {
        let blocking = if turn < 2 { packed } else { streamed };
        add([2 * mr + 3, 2 * nr + 1], blocking, trial(turn / 2, turn % 2 == 1));
    }
    if !kernel.vector.converts {
        for (at, dot) in kernel.dots.iter().enumerate() {
            plans.push(([2 * dot.rows + 1, at + 1], by_dots(kernel, at % 2 == 1), trial(0, true)));
        }
    }
    plans
}

fn by_dots(kernel: &Kernel, prefetches: bool) -> Plan {
    Plan::Dots(Dots { rows: 24, packs_s: kernel.scalar.converts, piece: None, prefetches })
}

pub fn variant<A: Number, B: Number, Acc: Number>(
    table: &Table<A, B, Acc>,
    variant: &Variant,
) -> Result<(), String> {
    let with_widened = variant.kernels.map(|kernel| [Some(kernel), kernel.widened]);
    for (kernel, a_is_v) in with_widened.into_iter().flatten().zip([true, true, false, false]) {
        let Some(kernel) = kernel else { continue };
        let plans = plans(kernel);
        let [m, n] =
            [0, 1].map(|axis| plans.iter().map(|(shape, ..)| shape[axis]).max().unwrap_or(1));
        let k = (DEPTH + 1) * kernel.vector.group;
        let case = Case::new(table, if a_is_v { [m, n, k] } else { [n, m, k] });
        for (shape, plan, trial) in plans {
            case.check((kernel, a_is_v), shape, plan, trial)?;
        }
        for shallow in kernel.shallow.iter() {
            let heights = shallow
                .short
                .iter()
                .map(|it| it.0)
                .chain([(FEWEST_SHALLOW_VECTORS + 1) * kernel.lanes]);
            // Between them, these columns take the loop of each width.
            for (rows, k) in heights.flat_map(|rows| (1..=shallow.deepest).map(move |k| (rows, k)))
            {
                for shape @ [m, n] in
                    [[rows, 11], [rows - 1, 7], [rows + usize::from(rows > kernel.lanes), 3]]
                {
                    let (plan, trial) =
                        (in_cache(kernel, shape), Trial { resumes: false, is_along_k: false });
                    let case = Case::new(table, if a_is_v { [m, n, k] } else { [n, m, k] });
                    case.check((kernel, a_is_v), shape, Plan::Tiles(plan), trial)?;
                }
            }
        }
        let cuts_words = kernel.dots_cut_words && !kernel.vector.converts;
        for (at, dot) in kernel.dots.iter().enumerate().filter(|_| cuts_words) {
            // The partial word follows whole vectors, and some whole words or none.
            let (shape @ [m, n], group) = ([dot.rows + 1, at + 1], kernel.vector.group);
            let k = (kernel.lanes + at % 2 * (kernel.lanes - 1)) * group + 1 + at % (group - 1);
            let (case, trial) = (
                Case::new(table, if a_is_v { [m, n, k] } else { [n, m, k] }),
                Trial { resumes: false, is_along_k: true },
            );
            case.check((kernel, a_is_v), shape, by_dots(kernel, false), trial)?;
        }
        if kernel.lone_dot.is_some() && !kernel.vector.converts {
            let (shape, k) =
                ([2, 2], ((run::SHORTEST_LONE + 1) * kernel.lanes + 1) * kernel.vector.group);
            let trial = Trial { resumes: false, is_along_k: true };
            Case::new(table, [2, 2, k]).check(
                (kernel, a_is_v),
                shape,
                by_dots(kernel, false),
                trial,
            )?;
        }
    }

    let Some((routine, size @ [m, n, k])) = variant.fixed.zip(table.fixed_size) else {
        return Ok(());
    };
    let case = Case::new(table, size);
    let (b, mut c) = (Lines::new(&case.b, [n, k], false).elements, case.start.clone());
    let (a, b) = (case.a.as_ptr().cast_mut(), b.as_ptr().cast_mut());
    // SAFETY: the variant can run, and the matrices are of its size.
    unsafe { routine(a.cast(), b.cast(), c.as_mut_ptr().cast()) };
    (0..m * n)
        .try_for_each(|at| case.compare(false, [at / n, at % n], c[at]))
        .map_err(|fault| format!("in the fixed product, {fault}"))
}
