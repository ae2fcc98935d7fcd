//! Plans for made-up kernels and operands. Planning reads neither, so nothing here can be run.

use std::fmt::Write;

use super::*;
use crate::cpu::Caches;
use crate::gemm::output::{Finisher, Store};
use crate::gemm::pack::{Format, OperandData, Words};
use crate::gemm::table::kernel::{Dot, Kernel, Parameters, Routine, Tiles};
use crate::grid::Grid;
use crate::view::Raw;

const NEVER_RUN: Routine = |_| unreachable!("a plan was run");
const WIDTHS: [Tiles; 2] = [Tiles { routine: NEVER_RUN, widest: 1 }; 2];
const DOT: Dot = Dot { rows: 4, tall: NEVER_RUN, single: NEVER_RUN };

/// What the planner sees of the stock `f32` kernels.
const AVX2: Kernel = Kernel {
    lanes: 8,
    mr: 24,
    padded_mr: 24,
    nr: 4,
    acc_bytes: 4,
    unroll: 4,
    prefetch: 4,
    scales: true,
    is_exact: true,
    vector: Format::new::<f32, f32, 1>(),
    scalar: Format::new::<f32, f32, 1>(),
    strided: &[WIDTHS; 3],
    slim: &[],
    shallow: None,
    fixed_height: &[],
    streamed: &[],
    lines: None,
    copied: None,
    panel: NEVER_RUN,
    packed: NEVER_RUN,
    dots: &[DOT; 2],
    lone_dot: None,
    dots_cut_words: false,
    transposer: None,
    widened: None,
};
const AVX512: Kernel = Kernel {
    lanes: 16,
    mr: 64,
    padded_mr: 64,
    nr: 6,
    strided: &[WIDTHS; 4],
    dots: &[DOT; 4],
    ..AVX2
};
const NEON: Kernel = Kernel { lanes: 4, mr: 16, padded_mr: 16, nr: 6, ..AVX512 };
const UNSCALED: Kernel =
    Kernel { lanes: 8, mr: 8, padded_mr: 8, scales: false, strided: &[WIDTHS], ..AVX2 };

/// Visits the two orientations of a product. In `layout`, `N` is row-major, `T` is column-major and
/// `P` is packed, for A, B and C.
fn with_problems<T>(
    (kernel, size @ [m, n, k]): (&'static Kernel, [usize; 3]),
    (layout, beta): (&str, f32),
    visit: impl FnOnce(&[Problem; 2]) -> T,
) -> T {
    let raw = |at: usize, shape: (usize, usize)| {
        let is_transposed = layout.as_bytes()[at] == b'T';
        let strides = if is_transposed { (1, shape.0 as isize) } else { (shape.1 as isize, 1) };
        Raw::<f32> { first: std::ptr::null_mut(), shape, strides }
    };
    let (a, b) = (Grid::of(raw(0, (m, k))), Grid::of(raw(1, (k, n))).t());
    let [a, b_as_s] = [a, b].map(OperandData::Matrix);
    let panels = OperandData::Packed(Words { grid: b, panels: Some((kernel.mr, 0)) }, [0, 0]);
    let b_as_v = if layout.contains('P') { panels } else { b_as_s };

    let store = Store::<f32, f32>::default();
    let finisher = Finisher::new(raw(2, (m, n)), [1.0, beta], &store);
    let blocks = (k > LONGEST_UNBLOCKED).then(|| SumBlocks::new::<f32>(size));
    let (output, blocks) = (finisher.output(false), blocks.as_ref());
    visit(&[
        Problem {
            kernel,
            parameters: Parameters::NONE,
            v: b_as_v,
            s: a,
            size: [n, m, k],
            output: output.t(),
            blocks,
        },
        Problem { kernel, parameters: Parameters::NONE, v: a, s: b_as_s, size, output, blocks },
    ])
}

/// m, n, k and the layout: one or more for each strategy.
const SHAPES: [([usize; 3], &str); 36] = [
    ([96, 96, 96], "NNN"),
    ([128, 128, 128], "NNN"),
    ([256, 256, 256], "NNN"),
    ([1024, 1024, 1024], "NNN"),
    ([2048, 2048, 2048], "NNN"),
    ([2048, 2048, 2048], "TTT"),
    ([511, 513, 509], "NNN"),
    ([300, 200, 400], "TTN"),
    ([1, 64, 1216], "NNN"),
    ([1, 64, 3000], "NNN"),
    ([1, 64, 50_000], "NNN"),
    ([1, 7680, 2560], "NNN"),
    ([1, 50257, 768], "NTN"),
    ([2, 4096, 4096], "NTN"),
    ([4, 3072, 1024], "NNN"),
    ([4, 11008, 4096], "NTN"),
    ([16, 1760, 1760], "NNN"),
    ([16, 4096, 4096], "NTN"),
    ([32, 32, 65536], "NNN"),
    ([32, 1024, 512], "TNN"),
    ([49, 512, 4608], "NNN"),
    ([64, 800, 320], "NNN"),
    ([128, 2048, 2048], "NTN"),
    ([384, 384, 64], "NTN"),
    ([1500, 128, 1280], "NNN"),
    ([2048, 1, 256], "NTN"),
    ([2048, 8, 2048], "NNN"),
    ([3136, 256, 64], "NNN"),
    ([2000, 3000, 4], "NNN"),
    ([2000, 3000, 16], "NTN"),
    ([1, 4097, 2048], "NNN"),
    ([1, 3000, 2048], "NNN"),
    ([1, 4096, 4096], "NPN"),
    ([4, 3072, 1024], "NPN"),
    ([16, 4096, 4096], "NPN"),
    ([512, 3072, 768], "NPN"),
];

fn describe(kernel: &'static Kernel, tuning: &Tuning) -> String {
    let mut text = String::new();
    for (size @ [m, n, k], layout) in SHAPES {
        with_problems((kernel, size), (layout, 0.0), |orientations| {
            let Choice { problem, by_dots, cost } =
                choose(orientations, Summation::Cheapest, tuning);
            let v = if problem.output.is_transposed { 'B' } else { 'A' };
            _ = write!(text, "{:20} V = {v}  ", format!("{m}×{n}×{k} {layout}"));
            _ = match Plan::new(problem, by_dots, tuning) {
                Plan::Dots(Dots { rows, .. }) => write!(text, "Dots, {rows} rows"),
                Plan::Tiles(Blocking { strategy, mc, kc, nc, s, .. }) => {
                    let packs_s = if s.is_some() { ", packs S" } else { "" };
                    write!(text, "{strategy:?}, mc {mc}, kc {kc}, nc {nc}{packs_s}")
                }
            };
            _ = match depth_parts(problem, cost, &tuning.threads) {
                1 => writeln!(text),
                parts => writeln!(text, ", k in {parts} parts"),
            };
        });
    }
    text
}

#[test]
fn skylake_x() {
    let caches = Caches::plausible([32 << 10, 1 << 20, 32 << 20]);
    insta::assert_snapshot!(describe(&AVX512, &Tuning::skylake_x(caches)));
}

#[test]
fn zen_3() {
    let caches = Caches::plausible([32 << 10, 512 << 10, 32 << 20]);
    insta::assert_snapshot!(describe(&AVX2, &Tuning::zen_3(caches)));
}

#[test]
fn zen_4() {
    let caches = Caches::plausible([32 << 10, 1 << 20, 32 << 20]);
    insta::assert_snapshot!(describe(&AVX512, &Tuning::zen_4(caches)));
}

#[test]
fn zen_5() {
    let caches = Caches::plausible([48 << 10, 1 << 20, 32 << 20]);
    insta::assert_snapshot!(describe(&AVX512, &Tuning::zen_5(caches)));
}

#[test]
fn neoverse_n1() {
    let caches = Caches::plausible([64 << 10, 1 << 20, 32 << 20]);
    insta::assert_snapshot!(describe(&NEON, &Tuning::skylake_x(caches)));
}

/// How a row-major product is taken at once, and the rows of its `V`. `None` if it is left to a plan.
fn taken_at_once(size @ [m, n, k]: [usize; 3], layout: &str) -> Option<(Summation, usize)> {
    let grid = |shape: (usize, usize), letter: u8| {
        let strides = if letter == b'T' { (1, shape.0 as isize) } else { (shape.1 as isize, 1) };
        Grid::of(Raw::<f32> { first: std::ptr::null_mut(), shape, strides }.normalised())
    };
    let [a, b] = *layout.as_bytes() else { panic!("A and B have a letter each") };
    let small = Small {
        kernels: [&AVX512; 2],
        v: grid((m, k), a),
        s: grid((k, n), b).t(),
        c: grid((m, n), b'N'),
        size,
        resumes: false,
    };
    Small::choose([&small, &small.t()], size_of::<f32>(), true)
        .map(|(summation, it)| (summation, it.size[0]))
}

#[test]
fn small_products_avoid_idle_tiles_and_single_sums() {
    assert!(taken_at_once([2048, 1, 256], "NT").is_none());
    assert!(taken_at_once([512, 1, 256], "NT") == Some((Summation::Dots, 512)));
    assert!(taken_at_once([1, 3, 4000], "NT") == Some((Summation::Dots, 1)));
    assert!(taken_at_once([8, 64, 8], "NN") == Some((Summation::Tiles, 64)));
    assert!(taken_at_once([23, 13, 262], "NN") == Some((Summation::Tiles, 13)));
    assert!(taken_at_once([14, 4, 32], "NT") == Some((Summation::Dots, 14)));
    assert!(taken_at_once([200, 2, 262], "NN") == Some((Summation::Dots, 200)));
}

#[test]
fn scratch_is_bounded_whatever_the_size() {
    // Four more MiB are for the panels that threads share.
    const BESIDES_L2: usize = 12 << 20;
    let sides = [1, 6, 24, 100, 512, 8192, 1 << 20];
    let sizes = sides.map(|m| sides.map(|n| sides.map(|k| [m, n, k])));
    let layouts = ["NNN", "NTN", "TNN", "TTN"].into_iter().flat_map(|it| [(it, 0.0), (it, 1.0)]);
    for l2 in [0, 128 << 10, 1 << 20, 4 << 20] {
        let caches = Caches::plausible([0, l2, 0]);
        let tuning = Tuning::skylake_x(caches);
        for &size in sizes.as_flattened().as_flattened() {
            for (kernel, layout) in layouts.clone().flat_map(|it| [(&AVX512, it), (&UNSCALED, it)])
            {
                with_problems((kernel, size), layout, |orientations| {
                    for problem in orientations {
                        let plan = Plan::new(problem, false, &tuning);
                        let bytes = plan.scratch_bytes(problem);
                        assert!(bytes <= caches.l2 + BESIDES_L2, "{size:?}: {bytes} for {plan:?}");
                    }
                });
            }
        }
    }
}
