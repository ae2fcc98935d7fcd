//! What needs a plan for another machine than this one. The tests of `kernels` cover the rest.

use super::*;
use crate::cpu::Caches;
use crate::gemm::grid::Grid;
use crate::gemm::output::{Finisher, Store};
use crate::gemm::pack::OperandData;
use crate::gemm::plan::{LONGEST_UNBLOCKED, SumBlocks};
use crate::gemm::table::{Fold, Portable};
use crate::pool::Buffer;
use crate::tuning::Tuning;
use crate::view::Raw;

struct Sum;

impl Fold for Sum {
    type A = f64;
    type B = f64;
    type Acc = f64;
    const IDENTITY: f64 = 0.0;
    const REFERENCE: fn(f64, f64, f64) -> f64 = Self::step;
    const FAST_MATH: bool = false;
    const SUMS_INTEGER_PRODUCTS: bool = false;
    const IS_REORDERABLE: bool = false;
    const ZERO_SIGN_IS_FREE: bool = false;
    const IS_SYMMETRIC: bool = true;

    fn step(acc: f64, a: f64, b: f64) -> f64 {
        acc + a * b
    }

    fn exact_step(acc: f64, a: f64, b: f64) -> f64 {
        Self::step(acc, a, b)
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
        visit(&Problem { kernel, v, s, size, output, blocks: blocks.as_ref() });
    }
}

#[test]
fn caches_that_are_not_reported_still_give_the_right_product() {
    let size @ [m, n, k] = [35, 26, 790];
    let (mut a, mut b, mut c) = (vec![1.0; m * k], vec![2.0; n * k], vec![0.0; m * n]);
    let pointers = [a.as_mut_ptr(), b.as_mut_ptr(), c.as_mut_ptr()];
    each_problem(size, pointers, |problem| {
        let plan = Plan::new(problem, false, &Tuning::skylake_x(Caches::plausible([0; 3])));
        let scratch = Buffer::take(plan.scratch_bytes(problem)).unwrap();
        // SAFETY: the vectors cover the size, and the portable kernel runs anywhere.
        let c = unsafe {
            pointers[2].write_bytes(0, m * n);
            task(&plan, problem, &problem.whole(), Scratch::of(&scratch));
            std::slice::from_raw_parts(pointers[2], m * n)
        };
        assert!(c.iter().all(|&sum| sum == 2.0 * k as f64));
    });
}
