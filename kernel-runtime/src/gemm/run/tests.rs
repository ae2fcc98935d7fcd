//! What no product of `kernels` reaches: a plan for another machine, and other kinds of operand and
//! of output.

use std::sync::Mutex;

use super::*;
use crate::cpu::Caches;
use crate::gemm::output::{Destination, Finish, Finisher, Output, Store};
use crate::gemm::pack::{Format, OperandData};
use crate::gemm::parallel::{Threading, product};
use crate::gemm::plan::{LONGEST_UNBLOCKED, Strategy, SumBlocks, Summation};
use crate::gemm::table::kernel::Parameters;
use crate::gemm::table::kernel::{Kernel, Routine, TileArgs, Tiles};
use crate::gemm::table::{Fold, Portable};
use crate::grid::Grid;
use crate::pool::Buffer;
use crate::tuning::Tuning;
use crate::view::Raw;

struct Sum;

impl Fold for Sum {
    type A = f64;
    type B = f64;
    type Acc = f64;
    const IDENTITY: f64 = 0.0;
    const FAST_MATH: bool = false;
    const SUMS_INTEGER_PRODUCTS: bool = false;
    const IS_REORDERABLE: bool = false;
    const ZERO_SIGN_IS_FREE: bool = false;
    const IS_SYMMETRIC: bool = true;

    fn step(acc: f64, a: f64, b: f64, _: &Parameters) -> f64 {
        acc + a * b
    }

    fn exact_step(acc: f64, a: f64, b: f64, parameters: &Parameters) -> f64 {
        Self::step(acc, a, b, parameters)
    }

    fn reference(acc: f64, a: f64, b: f64, parameters: &Parameters) -> f64 {
        Self::step(acc, a, b, parameters)
    }
}

/// Visits a product of each layout, with and without beta and blocks.
fn each_problem(
    size @ [m, n, k]: [usize; 3],
    [a, b, c]: [*mut f64; 3],
    mut visit: impl FnMut(&Problem),
) {
    for choice in 0..32 {
        let raw = |bit: usize, first, shape: (usize, usize)| {
            let strides =
                if choice >> bit & 1 == 0 { (1, shape.0 as isize) } else { (shape.1 as isize, 1) };
            Raw { first, shape, strides }
        };
        let store = Store::<f64, f64>::default();
        let finisher = Finisher::new(raw(2, c, (m, n)), [1.0, f64::from(choice >> 3 & 1)], &store);
        let [v, s] =
            [raw(0, a, (m, k)), raw(1, b, (n, k))].map(|raw| OperandData::Matrix(Grid::of(raw)));
        let kernel = Portable::<Sum, 32, 6>::KERNELS[0];
        let output = finisher.output(false);
        let blocks =
            (choice >> 4 == 1 && k > LONGEST_UNBLOCKED).then(|| SumBlocks::new::<f64>(size));
        visit(&Problem {
            kernel,
            parameters: Parameters::NONE,
            v,
            s,
            size,
            output,
            blocks: blocks.as_ref(),
        });
    }
}

/// Runs each kind of problem of this size as `tuning` plans it, and adds the strategies that it took.
fn check_plans(size @ [m, n, k]: [usize; 3], tuning: &Tuning, taken: &mut Vec<Strategy>) {
    let numbers = |len: usize| Vec::from_iter((0..len).map(|at| (at * at % 13) as f64));
    let (mut a, mut b, mut c) = (numbers(m * k), numbers(n * k), vec![0.0; m * n]);
    let pointers = [a.as_mut_ptr(), b.as_mut_ptr(), c.as_mut_ptr()];
    each_problem(size, pointers, |problem| {
        let plan = Plan::new(problem, false, tuning);
        let scratch = Buffer::take(plan.scratch_bytes(problem)).unwrap();
        let (Plan::Tiles(blocking), OperandData::Matrix(v), OperandData::Matrix(s)) =
            (plan, problem.v, problem.s)
        else {
            unreachable!("these are tiles of matrices");
        };
        taken.push(blocking.strategy);
        // SAFETY: the vectors cover the size, and the portable kernel runs anywhere.
        unsafe {
            pointers[2].write_bytes(0, m * n);
            task(&plan, problem, &problem.whole(), Scratch::of(&scratch));
            let read = |grid: Grid, line, step| *grid.at(line, step).cast::<f64>();
            for (i, j) in (0..n).map(|j| (m - 1 - j * 7 % m, j)) {
                let at = if problem.output.lies_along(0) { i + j * m } else { i * n + j };
                let expected: f64 = (0..k).map(|step| read(v, i, step) * read(s, j, step)).sum();
                assert_eq!(*pointers[2].add(at), expected, "{size:?}: {blocking:?}");
            }
        }
    });
}

#[test]
fn caches_that_are_not_reported_still_give_the_right_product() {
    check_plans([35, 26, 790], &Tuning::skylake_x(Caches::plausible([0; 3])), &mut Vec::new());
}

#[test]
fn the_strategies_of_every_cpu_give_the_right_product() {
    use Strategy::*;
    // With caches so small, small products take the strategies of large ones.
    let caches = Caches { l1: 2 << 10, l2: 32 << 10, l3: 256 << 10 };
    let mut taken = Vec::new();
    for entry in [Tuning::skylake_x, Tuning::zen_3, Tuning::zen_4, Tuning::zen_5] {
        for size in [[70, 13, 110], [260, 8, 60], [520, 2, 40], [40, 3, 500], [40, 45, 20]] {
            check_plans(size, &entry(caches), &mut taken);
        }
    }
    for strategy in
        [InLastLevel, BandByBand, ShortPasses, AlongLines, DownColumns, PrefetchedBlocks, Shallow]
    {
        assert!(taken.contains(&strategy), "no size takes {strategy:?}");
    }
}

struct RowSums(Mutex<Vec<f64>>);

impl Finish for RowSums {
    unsafe fn load(&self, _: [usize; 2], _: [usize; 2], _: Grid) {
        unreachable!("there is no C");
    }

    unsafe fn store(&self, [row, _]: [usize; 2], [rows, cols]: [usize; 2], sums: Grid, _: usize) {
        for (i, total) in self.0.lock().unwrap()[row..][..rows].iter_mut().enumerate() {
            // SAFETY: the sums are valid over the shape.
            *total += (0..cols).map(|j| unsafe { *sums.at(i, j).cast::<f64>() }).sum::<f64>();
        }
    }

    unsafe fn add(&self, _: Grid, _: Grid, _: [usize; 2]) {
        unreachable!("the sums have no blocks");
    }
}

/// A word of 32 steps: a scale, and four bits for each.
type Block = (f64, [u8; 16]);

unsafe fn quantize(from: Grid, to: Grid, [lines, depth]: [usize; 2]) {
    for (line, word) in (0..lines).flat_map(|line| (0..depth / 32).map(move |word| (line, word))) {
        // SAFETY: both grids are valid over the shape, which is of whole words.
        unsafe {
            let value = |step| *from.at(line, 32 * word + step).cast::<f64>();
            let code = |step| (value(step) / value(0)) as u8;
            let codes = std::array::from_fn(|at| code(at) | code(at + 16) << 4);
            to.at(line, word).cast::<Block>().write((value(0), codes));
        }
    }
}

/// Tiles of one element, with `S` in plain words of 32.
unsafe fn block_tiles(args: *mut ()) {
    // SAFETY: the arguments meet the kernel contract, for those formats.
    unsafe {
        let args = &*args.cast::<TileArgs>();
        for tile in 0..args.tiles as isize {
            let from = args.from.wrapping_offset(tile * args.from_next).cast::<f64>();
            let mut sum = from.as_ref().copied().unwrap_or(0.0);
            for word in 0..args.k as isize {
                let (scale, codes) =
                    *args.v.offset(tile * args.v_next + word * args.v_step).cast::<Block>();
                let s = *args.s.offset(tile * args.s_next + word * args.s_step).cast::<[f64; 32]>();
                let code = |at: usize| f64::from(codes[at % 16] >> (at / 16 * 4) & 15);
                sum += scale * (0..32).map(|at| code(at) * s[at]).sum::<f64>();
            }
            *args.to.offset(tile * args.to_next).cast() = sum;
        }
    }
}

#[test]
fn quantised_blocks_can_be_multiplied_into_a_reduction() {
    const PLAIN: Kernel = *Portable::<Sum, 1, 1>::KERNELS[0];
    const WORDS: Format = Format::new::<f64, f64, 32>();
    const CODING: Format = Format { coding: &(quantize, |_, _, _, _| unreachable!()), ..WORDS };
    static KERNEL: Kernel = Kernel {
        vector: Format { word_bytes: size_of::<Block>(), converts: true, ..CODING },
        scalar: WORDS,
        strided: &[[Tiles { routine: block_tiles, widest: 1 }; 2]],
        streamed: &[block_tiles as Routine],
        panel: block_tiles,
        packed: block_tiles,
        ..PLAIN
    };
    let size @ [m, n, k] = [5, 7, 32 * 2100];
    let value = |i: usize, step: usize| ((1 + i + step / 32 % 3) * (1 + step % 32 % 15)) as f64;
    // By columns, so that it is packed a few steps at a time.
    let mut a: Vec<f64> = (0..m * k).map(|at| value(at % m, at / m)).collect();
    let mut b = vec![2.0; n * k];
    let [v, s] = [(&mut a, m), (&mut b, n)]
        .map(|(it, lines)| OperandData::Matrix(Grid::dense(it.as_mut_ptr().cast(), lines, 8)));
    let finish = &RowSums(Mutex::new(vec![0.0; m]));
    let (c, acc_bytes, scaling) = (Destination::Reduction, 8, None);
    let output = Output {
        c,
        is_transposed: false,
        acc_bytes,
        resumes: false,
        reads_old: false,
        scaling,
        in_place: None,
        triangle: None,
        finish,
    };
    let problem =
        Problem { kernel: &KERNEL, parameters: Parameters::NONE, v, s, size, output, blocks: None };
    // SAFETY: the vectors cover the size, and the kernel is plain Rust.
    unsafe { product(&[problem; 2], Summation::Tiles, Threading::default()) }.unwrap();
    let expected = (0..m).map(|i| (0..k).map(|step| 2.0 * n as f64 * value(i, step)).sum::<f64>());
    assert_eq!(*finish.0.lock().unwrap(), expected.collect::<Vec<_>>());
}
