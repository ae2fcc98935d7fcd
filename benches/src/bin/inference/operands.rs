//! Operands of any types, and calls on them whose results are checked.

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::gemm::Shape;
use benches::timing::Entry;
use fastrand::Rng;
use kernels::{Error, MatMut, MatRef};

const SAMPLES: usize = 200;

/// A call that owns its operands.
pub type Call = Entry<'static, ()>;

pub trait Element: Copy + Default + Into<f64> + 'static {}

impl<T: Copy + Default + Into<f64> + 'static> Element for T {}

pub struct Operands<A, B, C> {
    pub shape: Shape,
    pub a: Buffer<A>,
    pub b: Buffer<B>,
    pub c: Buffer<C>,
}

impl<A: Element, B: Element, C: Element> Operands<A, B, C> {
    pub fn new(shape: Shape, a: impl Fn(&mut Rng) -> A, b: impl Fn(&mut Rng) -> B) -> Self {
        let (Shape { m, n, k, .. }, rng) = (shape, &mut Rng::with_seed(1));
        Self {
            shape,
            a: Buffer::new(m * k, 0, || a(rng)),
            b: Buffer::new(k * n, 0, || b(rng)),
            c: Buffer::new(m * n, 0, C::default),
        }
    }

    pub fn views(&mut self) -> (MatRef<'_, A>, MatRef<'_, B>, MatMut<'_, C>) {
        self.shape.views(&self.a, &self.b, &mut self.c)
    }

    /// Makes `call` once, and hands it back if a sample of C is exactly A times B.
    pub fn product(
        self,
        call: impl FnMut(&mut Self) -> Result<(), Error> + 'static,
    ) -> Result<Call> {
        self.checked(call, 0.0, |terms, _| dot(terms))
    }

    /// As `product`, but an element should be within `tolerance`, relative to its size or to one,
    /// of what `expected` makes of its column's index and its pairs from A and B.
    pub fn checked(
        mut self,
        mut call: impl FnMut(&mut Self) -> Result<(), Error> + 'static,
        tolerance: f64,
        expected: impl Fn(&[(f64, f64)], usize) -> f64,
    ) -> Result<Call> {
        call(&mut self)?;
        let (Shape { m, n, k, .. }, mut rng) = (self.shape, Rng::with_seed(2));
        let (a, b, c) = self.views();
        let samples = (0..SAMPLES).map(|_| (rng.usize(..m), rng.usize(..n)));
        for (i, j) in samples.chain([(m - 1, n - 1)]) {
            let terms: Vec<_> = (0..k).map(|p| (at(a, i, p), at(b, p, j))).collect();
            let (found, expected) = (at(c.as_ref(), i, j), expected(&terms, j));
            let is_near = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
            ensure!(is_near, "C[{i}, {j}] of {m}x{n}x{k} is {found}, not {expected}");
        }
        Ok(Entry::new(move |()| call(&mut self).expect("the same call has passed")))
    }
}

fn at<T: Element>(matrix: MatRef<T>, row: usize, col: usize) -> f64 {
    (*matrix.get(row, col).expect("samples lie inside the matrix")).into()
}

pub fn dot(terms: &[(f64, f64)]) -> f64 {
    terms.iter().map(|(a, b)| a * b).sum()
}

/// Eighths up to a half: every float type holds them, and f32 sums their products exactly.
pub fn eighths(rng: &mut Rng) -> f32 {
    f32::from(rng.i8(-4..=4)) / 8.0
}
