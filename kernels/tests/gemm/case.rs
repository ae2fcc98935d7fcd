//! Random products of small integers, which every order of summation gets exactly right.

use std::sync::LazyLock;

use fastrand::Rng;
use kernels::stock::sgemm;
use kernels::{Number, Product};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::support::matrix::{Layout, Matrix};

/// m, n and k.
pub type Shape = (usize, usize, usize);

pub trait Float: Number + Product<Acc = Self> + From<i8> + From<f32> + Into<f64> {}

impl Float for f32 {}
impl Float for f64 {}

/// More workers than a small machine has, so that every split is really made.
pub static POOL: LazyLock<ThreadPool> = LazyLock::new(|| pool(8));

pub fn pool(workers: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(workers).build().unwrap()
}

/// Sides from 0 to a few tiles, with the short ones as likely as the long.
pub fn small_shape(rng: &mut Rng) -> Shape {
    let mut side = || match rng.u8(..30) {
        0 => 0,
        1..12 => rng.usize(1..6),
        12..24 => rng.usize(6..36),
        _ => rng.usize(36..140),
    };
    (side(), side(), side())
}

/// One for each way to drive a product: blocked along every axis, thin, deep, and with a vector.
pub fn large_shapes() -> Vec<Shape> {
    // Unoptimised, the portable kernel is a thousand times slower.
    if sgemm::TABLE.selected().isa() == "portable" {
        return vec![(11, 9, 2111), (300, 9, 33), (5, 700, 9), (3, 2, 16_500), (1, 90, 600)];
    }
    let blocked =
        [(201, 263, 211), (70, 67, 2111), (1301, 45, 277), (37, 4500, 70), (530, 510, 17)];
    let thin = [(3, 700, 900), (900, 4, 700), (13, 600, 700), (18, 21, 17_000)];
    let shallow = [(301, 2503, 2), (5000, 67, 9)];
    [&blocked[..], &thin, &shallow, &[(1, 900, 1100), (1100, 1, 900), (1, 1, 300_001)]].concat()
}

#[derive(Clone)]
pub struct Case<T> {
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    /// C as it is before the product.
    pub c: Matrix<T>,
}

impl<T: Copy> Case<T> {
    pub fn filled(layouts: [Layout; 3], mut next: impl FnMut() -> T) -> Self {
        let [a, b, c] = layouts.map(|layout| Matrix::periodic(layout, &mut next));
        Self { a, b, c }
    }

    pub fn layouts(&self) -> [Layout; 3] {
        [self.a.layout, self.b.layout, self.c.layout]
    }
}

pub fn random_layouts(rng: &mut Rng, (m, n, k): Shape) -> [Layout; 3] {
    [(m, k), (k, n), (m, n)].map(|(rows, cols)| Layout::random(rng, rows, cols))
}

/// Each of the eight choices of row-major and column-major.
pub fn dense_layouts((m, n, k): Shape) -> impl Iterator<Item = [Layout; 3]> {
    let [a, b, c] = [Layout::both(m, k), Layout::both(k, n), Layout::both(m, n)];
    (0..8).map(move |bits| [a[bits & 1], b[bits >> 1 & 1], c[bits >> 2]])
}

impl<T: Float> Case<T> {
    pub fn exact(rng: &mut Rng, layouts: [Layout; 3]) -> Self {
        Self::filled(layouts, || T::from((rng.u8(..) % 7) as i8 - 3))
    }

    /// Values whose sums round, so that the order of summation shows.
    pub fn inexact(rng: &mut Rng, layouts: [Layout; 3]) -> Self {
        Self::filled(layouts, || T::from(rng.f32() - 0.5))
    }

    /// Checks that `result` is `alpha * A * B + beta * C`, and that C's gaps are as they were.
    /// Both sides are multiplied by a random vector, which takes far less time than the product.
    #[track_caller]
    pub fn assert_product(&self, result: &Matrix<T>, alpha: i8, beta: i8) {
        let mut rng = Rng::with_seed(0);
        let probe: Vec<f64> = (0..self.c.layout.shape.1).map(|_| rng.u16(1..).into()).collect();
        let (product, old) = (times(&self.a, &times(&self.b, &probe)), times(&self.c, &probe));
        for (i, found) in times(result, &probe).into_iter().enumerate() {
            let expected = f64::from(alpha) * product[i] + f64::from(beta) * old[i];
            assert_eq!(found, expected, "row {i}, {alpha} and {beta}, {:?}", self.layouts());
        }
        let layout @ Layout { shape: (m, n), .. } = self.c.layout;
        let has_gaps = layout.len() > m * n;
        assert!(!has_gaps || result.mapped(|at, _| self.c[at]) == self.c, "a gap of {layout:?}");
    }
}

fn times<T: Float>(matrix: &Matrix<T>, vector: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.layout.shape.0];
    matrix.for_each(|(i, j), element| sums[i] += element.into() * vector[j]);
    sums
}
