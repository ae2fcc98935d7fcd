//! Users' kernels, bit for bit against the left fold of their functions.

use std::fmt::Debug;

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef, Number, Table, microkernel};

use crate::case::{POOL, Shape, dense_layouts, large_shapes, random_layouts, small_shape};
use crate::support::matrix::{Matrix, fold};

#[microkernel(mr = 24, nr = 4, isa = "avx512")]
fn dgemm(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 24, nr = 4, isa = "avx512")]
pub fn sgemm(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(identity = f32::INFINITY)]
pub fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

#[microkernel(mr = 12, nr = 2)]
fn l1_distance(acc: f32, a: f32, b: f32) -> f32 {
    acc + (a - b).abs()
}

#[microkernel(mr = 8, nr = 3)]
fn excess(acc: f64, a: f32, b: f32) -> f64 {
    if a > b { acc + f64::from(a - b) } else { acc }
}

#[microkernel(mr = 8, nr = 2)]
fn hamming(acc: u32, a: u64, b: u64) -> u32 {
    acc + (a ^ b).count_ones()
}

/// Any step that is skipped, repeated, moved or given the wrong operand changes the result.
#[microkernel(identity = 17, mr = 11, nr = 3, unroll = 3)]
pub fn hash(acc: u32, a: u8, b: i16) -> u32 {
    acc.wrapping_mul(31).wrapping_add(a as u32 ^ (b as u32) << 3)
}

#[microkernel(fast_math, mr = 8, nr = 1)]
fn shortfall(acc: i32, a: f32, b: f32) -> i32 {
    acc + ((1.0f32 - a * b) * 1e9f32) as i32
}

/// The steps of the reference that one product may cost. Beyond them, elements are sampled.
const MOST_STEPS: usize = 100_000;

struct Kernel<A: 'static, B: 'static, Acc: 'static> {
    table: &'static Table<A, B, Acc>,
    step: fn(Acc, A, B) -> Acc,
    identity: Acc,
    sample: fn(&mut Rng) -> (Acc, A, B),
}

impl<A: Number, B: Number, Acc: Number> Kernel<A, B, Acc> {
    fn check(&self, large: &[Shape]) {
        self.table.verify().unwrap();
        let rng = &mut Rng::with_seed(1);
        let small: Vec<_> = (0..60).map(|_| small_shape(rng)).collect();
        for &shape in small.iter().chain(large) {
            let (m, n, k) = shape;
            let layouts = match rng.bool() {
                true => random_layouts(rng, shape),
                false => dense_layouts(shape).nth(rng.usize(..8)).unwrap(),
            };
            let a = Matrix::periodic(layouts[0], || (self.sample)(rng).1);
            let b = Matrix::periodic(layouts[1], || (self.sample)(rng).2);
            let before = Matrix::periodic(layouts[2], || (self.sample)(rng).0);

            let (mut c, accumulates) = (before.clone(), rng.bool());
            let gemm = Gemm::new(a.view(), b.view()).kernel(self.table).threads(rng.usize(1..=4));
            let gemm = if accumulates { gemm.accumulate() } else { gemm };
            POOL.install(|| gemm.run(c.view_mut())).unwrap();

            let spacing = (m * n * k).div_ceil(MOST_STEPS) | 1;
            for at in (0..m * n).rev().step_by(spacing).map(|index| (index / n, index % n)) {
                let start = if accumulates { before[at] } else { self.identity };
                let expected = fold((&a, &b), at, start, self.step);
                assert!(
                    same(c[at], expected),
                    "{:?} for {expected:?} at {at:?}, {layouts:?}",
                    c[at]
                );
            }
        }
    }
}

fn same<T: PartialEq + Debug>(x: T, y: T) -> bool {
    x == y || format!("{x:?} {y:?}") == "NaN NaN"
}

fn floats<Acc: From<f32>, T: From<f32>>(rng: &mut Rng) -> (Acc, T, T) {
    let value = rng.f32() - 0.5;
    (value.into(), value.into(), value.into())
}

#[test]
fn a_24_by_4_tile_in_both_precisions() {
    let large = &[(29, 9, 2111)];
    Kernel { table: dgemm::TABLE, step: dgemm, identity: 0.0, sample: floats }.check(large);
    Kernel { table: sgemm::TABLE, step: sgemm, identity: 0.0, sample: floats }.check(large);
    for variant in dgemm::TABLE.variants().iter().filter(|variant| variant.isa() == "avx512") {
        assert_eq!((variant.mr(), variant.nr()), (24, 4));
    }
}

#[test]
fn min_plus_ignores_a_nan_wherever_it_is() {
    let sample = |rng: &mut Rng| {
        let special = [f32::NAN, f32::INFINITY].get(rng.usize(..12)).copied();
        let value = special.unwrap_or(rng.f32());
        (value, value, value)
    };
    let kernel = Kernel { table: min_plus::TABLE, step: min_plus, identity: f32::INFINITY, sample };
    kernel.check(&[(19, 9, 2111)]);
}

#[test]
fn sums_that_are_not_of_products() {
    let (table, step) = (l1_distance::TABLE, l1_distance);
    Kernel { table, step, identity: 0.0, sample: floats }.check(&[(5, 7, 17_000)]);
    Kernel { table: excess::TABLE, step: excess, identity: 0.0, sample: floats }.check(&[]);
    let sample = |rng: &mut Rng| (rng.u32(..1000), rng.u64(..), rng.u64(..));
    Kernel { table: hamming::TABLE, step: hamming, identity: 0, sample }.check(&[(5, 7, 17_000)]);
}

#[test]
fn every_path_keeps_the_order_of_steps_and_operands() {
    let sample = |rng: &mut Rng| {
        let bits = rng.u32(..);
        (bits, bits as u8, bits as i16)
    };
    Kernel { table: hash::TABLE, step: hash, identity: 17, sample }.check(&large_shapes());
}

#[test]
fn alpha_and_beta_apply_once_and_unfused() {
    let rng = &mut Rng::with_seed(2);
    for shape in [(7, 29, 5), (29, 7, 1), (1, 9, 40), (9, 1, 40), (5, 26, 2500)] {
        for layouts in dense_layouts(shape).step_by(3).chain([random_layouts(rng, shape)]) {
            let [a, b, mut c] = layouts.map(|layout| Matrix::new(layout, || rng.f32() - 0.5));
            let expected = c.mapped(|at, old| 0.3 * fold((&a, &b), at, 0.0, sgemm) + 0.7 * old);
            let gemm = Gemm::new(a.view(), b.view()).kernel(sgemm::TABLE);
            gemm.alpha(0.3).beta(0.7).run(c.view_mut()).unwrap();
            assert!(c == expected, "{layouts:?}");
        }
    }
}

#[test]
fn reproducible_does_not_fuse_on_the_way_to_an_integer_sum() {
    // Their product rounds to 1, and a fused step would find it 2⁻²⁶ short.
    let (a, b, mut c) = ([1.0 + 1.0 / 8192.0f32], [1.0 - 1.0 / 8192.0f32], [7]);
    Gemm::new(MatRef::row_major(&a, 1, 1).unwrap(), MatRef::row_major(&b, 1, 1).unwrap())
        .kernel(shortfall::TABLE)
        .reproducible()
        .run(MatMut::row_major(&mut c, 1, 1).unwrap())
        .unwrap();
    assert_eq!([c[0], shortfall(0, a[0], b[0])], [0, 0]);
}
