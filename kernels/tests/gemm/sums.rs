//! Long float sums are taken in blocks, in an order that no option but `accumulate` changes.

use fastrand::Rng;
use kernels::stock::{hgemm, sgemm};
use kernels::{BatchMut, Complex, Gemm, MatMut, MatRef, Packed, Product, bf16, f16, microkernel};

use crate::case::{Case, POOL, Shape, dense_layouts, large_shapes, random_layouts, small_shape};
use crate::support::matrix::{Layout, Matrix, fold};

#[microkernel(fast_math, mr = 8, nr = 2, isa = ["avx2", "neon"])]
fn l1_distance(acc: f32, a: f32, b: f32) -> f32 {
    acc + (a - b).abs()
}

/// Unoptimised, the portable kernel is a thousand times slower.
fn is_portable() -> bool {
    sgemm::TABLE.selected().isa() == "portable"
}

/// One for each way in which the driver walks a deep k.
fn deep_shapes(k: usize) -> Vec<Shape> {
    let sides: &[_] = match is_portable() {
        true => &[(1, 1), (2, 9), (9, 5)],
        false => &[(1, 1), (1, 40), (1, 600), (3, 70), (8, 8), (13, 150), (70, 67), (150, 130)],
    };
    sides.iter().map(|&(m, n)| (m, n, k)).collect()
}

/// A matrix of one value, which takes no memory.
fn all<T>(value: &T, shape: (usize, usize)) -> MatRef<'_, T> {
    MatRef::strided(std::slice::from_ref(value), 0, shape, (0, 0)).unwrap()
}

fn sum_of<A: Product<B>, B>(a: A, b: B, (m, n, k): Shape) -> Vec<A::Acc> {
    let mut c = vec![A::Acc::default(); m * n];
    let gemm = Gemm::new(all(&a, (m, k)), all(&b, (k, n)));
    gemm.run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
    c
}

#[test]
#[ignore = "needs an optimised build"]
fn millions_of_steps_lose_nothing() {
    assert!(sum_of(1.0f32, 1.0f32, (129, 129, 20_000_000)).iter().all(|&sum| sum == 2e7));
    let tenths = sum_of(0.1f32, 1.0f32, (256, 256, 1_000_000));
    assert!(tenths.iter().all(|sum| (sum - 1e5).abs() < 10.0), "{}", tenths[0]);
}

/// The first term is so large that one accumulator would ignore every later one. Blocks lose only
/// those that share its block, or its lane of a dot product.
fn assert_few_are_lost(found: f32, k: usize, case: &dyn std::fmt::Debug) {
    let lost = (k - 1) as f32 - (found - LARGE);
    assert!(lost.abs() <= 520.0, "{lost} of {k} terms were lost in {case:?}");
}

const LARGE: f32 = (1 << 25) as f32;

#[test]
fn every_path_starts_each_block_from_zero() {
    for shape @ (_, _, k) in deep_shapes(if is_portable() { 2100 } else { 9000 }) {
        for layouts in dense_layouts(shape) {
            let Case { a, b, c } = Case::filled(layouts, || 1.0f32);
            let mut a = a;
            (0..shape.0).for_each(|row| a[(row, 0)] = LARGE);
            let packed = Packed::rhs(b.view()).unwrap();
            let plain = || Gemm::new(a.view(), b.view());
            let check = |option: &str, scale: f32, run: &dyn Fn(MatMut<f32>)| {
                let mut c = c.clone();
                run(c.view_mut());
                for sum in [c.data[0], c.data[c.data.len() - 1]] {
                    assert_few_are_lost(sum / scale, k, &(option, layouts));
                }
            };
            check("plain", 1.0, &|c| plain().run(c).unwrap());
            check("scaled", 2.0, &|c| plain().alpha(2.0).beta(4.0).run(c).unwrap());
            check("accumulate", 1.0, &|c| plain().accumulate().run(c).unwrap());
            check("map", -1.0, &|c| plain().map(|sum| -sum).run(c).unwrap());
            check("packed", 1.0, &|c| Gemm::new(a.view(), &packed).run(c).unwrap());
        }
    }
}

#[test]
fn so_does_every_type_and_a_sum_that_is_not_of_products() {
    const K: usize = 3000;
    fn first_is<T: Copy>(large: T, one: T) -> Matrix<T> {
        let mut a = Matrix::new(Layout::col_major(5, K), || one);
        (0..5).for_each(|row| a[(row, 0)] = large);
        a
    }
    fn corner<A: Product<B> + Copy, B>(a: &Matrix<A>, b: B) -> A::Acc {
        let mut c = Matrix::new(Layout::col_major(5, 3), A::Acc::default);
        Gemm::new(a.view(), all(&b, (K, 3))).run(c.view_mut()).unwrap();
        c[(4, 2)]
    }
    let (singles, halves) = (first_is(LARGE, 1.0), first_is(bf16::from_f32(LARGE), bf16::ONE));
    assert_few_are_lost(corner(&singles, f16::ONE), K, &"f32 by f16");
    assert_few_are_lost(corner(&halves, bf16::ONE), K, &"bf16");
    let complex = first_is(Complex::from(LARGE), Complex::ONE);
    assert_few_are_lost(corner(&complex, Complex::<f32>::ONE).re, K, &"complex");
    let large = (1u64 << 54) as f64;
    let doubles = corner(&first_is(large, 1.0), 1.0) - large;
    assert_few_are_lost(doubles as f32 + LARGE, K, &"f64");

    let mut c = Matrix::new(Layout::col_major(5, 3), || 0.0);
    let distances = Gemm::new(singles.view(), all(&2.0, (K, 3))).kernel(l1_distance::TABLE);
    distances.run(c.view_mut()).unwrap();
    assert_few_are_lost(c[(4, 2)], K, &"a user's kernel");

    // One `f16` accumulator would stop at 2048.
    let mut c = Matrix::new(Layout::col_major(5, 3), || f16::ZERO);
    let gemm = Gemm::new(all(&f16::ONE, (5, K)), all(&f16::ONE, (K, 3))).kernel(hgemm::TABLE);
    gemm.run(c.view_mut()).unwrap();
    assert_eq!(c[(4, 2)].to_f32(), K as f32);
}

#[test]
fn accumulate_adds_each_block_to_c() {
    for layouts in dense_layouts((5, 7, 800)) {
        let Case { a, b, c } = Case::filled(layouts, || 1.0f32);
        for alpha in [1.0, 2.0] {
            let mut c = c.mapped(|_, _| LARGE);
            Gemm::new(a.view(), b.view()).accumulate().alpha(alpha).run(c.view_mut()).unwrap();
            assert!(c.data.iter().all(|&sum| sum == alpha * (LARGE + 800.0)));
        }
    }
}

/// OpenBLAS 0.3.34 gives 1.2e-7 at k = 1024, and 0.8e-7 at 4096.
#[test]
fn the_error_on_random_data_is_within_twice_that_of_openblas() {
    let rng = &mut Rng::with_seed(1);
    for (k, limit) in [(1024, 2.4e-7), (4096, 1.6e-7)] {
        let (m, n) = if is_portable() { (8, 8) } else { (16, 24) };
        let layouts = [(m, k), (k, n), (m, n)].map(|(rows, cols)| Layout::row_major(rows, cols));
        let [a, b, mut c] = layouts.map(|layout| Matrix::new(layout, || rng.f32()));
        Gemm::new(a.view(), b.view()).run(c.view_mut()).unwrap();
        let mut squares = 0.0;
        c.for_each(|at, found| {
            let exact = fold((&a, &b), at, 0.0, |sum, a, b| sum + f64::from(a) * f64::from(b));
            squares += (f64::from(found) / exact - 1.0).powi(2);
        });
        let error = (squares / (m * n) as f64).sqrt();
        assert!(error < limit, "{error:e} at k = {k}");
    }
}

#[test]
fn alpha_beta_the_epilogue_and_the_address_do_not_change_the_order() {
    let rng = &mut Rng::with_seed(2);
    let mut shapes: Vec<Shape> = (0..200).map(|_| small_shape(rng)).collect();
    shapes.extend([(1, 30, 20), (2000, 1, 20), (3, 2, 900), (40, 3, 5000)]);
    shapes.extend(deep_shapes(1100).into_iter().chain(large_shapes()));
    for shape @ (m, n, _) in shapes {
        let layouts = match rng.u8(..4) {
            0 => random_layouts(rng, shape),
            _ => dense_layouts(shape).nth(rng.usize(..8)).unwrap(),
        };
        let Case { a, b, c } = Case::<f32>::inexact(rng, layouts);
        let gemm = || Gemm::new(a.view(), b.view());
        let result = |run: &(dyn Fn(MatMut<f32>) -> Result<(), kernels::Error> + Sync)| {
            let mut c = c.clone();
            POOL.install(|| run(c.view_mut())).unwrap();
            c
        };
        let sums = result(&|c| gemm().threads(1).run(c));
        let scaled = sums.mapped(|at, sum| 0.3 * sum + 0.7 * c[at]);
        assert!(result(&|c| gemm().alpha(0.3).beta(0.7).run(c)) == scaled, "{layouts:?}");
        let tripled = sums.mapped(|_, sum| 3.0 * sum);
        assert!(result(&|c| gemm().alpha(3.0).run(c)) == tripled, "{layouts:?}");
        assert!(result(&|c| gemm().map(|sum| 3.0 * sum).run(c)) == tripled, "{layouts:?}");

        let moved = [&[0.0], &b.data[..]].concat();
        let moved = layouts[1].view(&moved[1..]);
        assert!(result(&|c| Gemm::new(a.view(), moved).run(c)) == sums, "{layouts:?}");

        if layouts[2] == Layout::row_major(m, n) && m * n <= 4096 {
            let mut both = vec![0.0; 2 * m * n];
            gemm().run(BatchMut::row_major(&mut both, 2, m, n).unwrap()).unwrap();
            assert!(both == sums.data.repeat(2), "{layouts:?}");
        }
    }
}

#[test]
fn nor_does_an_epilogue_where_only_one_orientation_reads_halves_in_place() {
    let rng = &mut Rng::with_seed(3);
    for (m, n, k) in
        (0..300).map(|_| (rng.usize(1..20), rng.usize(1..4), rng.usize(1..40))).collect::<Vec<_>>()
    {
        for layouts in dense_layouts((m, n, k)) {
            let [a, mut plain] = [0, 2].map(|at| Matrix::new(layouts[at], || rng.f32()));
            let (b, mut mapped) =
                (Matrix::new(layouts[1], || bf16::from_f32(rng.f32())), plain.clone());
            Gemm::new(a.view(), b.view()).run(plain.view_mut()).unwrap();
            Gemm::new(a.view(), b.view()).map(|sum| sum).run(mapped.view_mut()).unwrap();
            assert!(plain == mapped, "{layouts:?}");
        }
    }
}
