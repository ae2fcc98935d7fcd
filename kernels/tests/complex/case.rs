//! A product of small whole numbers, whose result no order of summing can change.

use std::fmt::Debug;

use fastrand::Rng;
use kernels::{Complex, Gemm, MatMut, MatRef, Operand, Packed, Product};

use crate::support::matrix::{Layout, Matrix};

pub type Whole = Complex<i32>;

pub trait Element: Product<Acc = Self> {
    fn of(z: Whole) -> Self;
}

impl Element for Complex<f32> {
    fn of(z: Whole) -> Self {
        Self::new(z.re as f32, z.im as f32)
    }
}

impl Element for Complex<f64> {
    fn of(z: Whole) -> Self {
        Self::new(z.re.into(), z.im.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Given {
    Plain,
    Packed,
    /// Packed for the other side.
    Mispacked,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// Of A, B and C.
    pub layouts: [Layout; 3],
    pub given: [Given; 2],
    pub conjugates: [bool; 2],
    pub alpha: Whole,
    pub beta: Whole,
    pub accumulates: bool,
    pub is_reproducible: bool,
    pub split: Option<(usize, usize)>,
}

fn small(rng: &mut Rng) -> Whole {
    let bits = rng.i32(0..64);
    Whole::new(bits % 8 - 4, bits / 8 - 3)
}

impl Case {
    /// Bit 0 of `orders` makes A column-major, bit 1 B and bit 2 C.
    pub fn dense([m, n, k]: [usize; 3], orders: usize) -> Self {
        let layout = |bit: usize, rows, cols| Layout::both(rows, cols)[orders >> bit & 1];
        Self {
            layouts: [layout(0, m, k), layout(1, k, n), layout(2, m, n)],
            given: [Given::Plain; 2],
            conjugates: [false; 2],
            alpha: Whole::ONE,
            beta: Whole::ZERO,
            accumulates: false,
            is_reproducible: false,
            split: None,
        }
    }

    pub fn random(rng: &mut Rng, [m, n, k]: [usize; 3]) -> Self {
        let given = |rng: &mut Rng| match rng.u8(..8) {
            0 => Given::Packed,
            1 => Given::Mispacked,
            _ => Given::Plain,
        };
        let scalar = |rng: &mut Rng, usual| match rng.u8(..4) {
            0 => small(rng),
            1 => small(rng).re.into(),
            _ => usual,
        };
        Self {
            layouts: [(m, k), (k, n), (m, n)].map(|(rows, cols)| Layout::random(rng, rows, cols)),
            given: [given(rng), given(rng)],
            conjugates: [rng.bool(), rng.bool()],
            alpha: scalar(rng, Whole::ONE),
            beta: scalar(rng, Whole::ZERO),
            accumulates: rng.u8(..5) == 0,
            is_reproducible: rng.u8(..5) == 0,
            split: (rng.u8(..5) == 0).then(|| (rng.usize(1..4), rng.usize(1..4))),
        }
    }

    pub fn check<T: Element>(&self) {
        self.check_in::<T, _>(<[T]>::to_vec);
    }

    /// Keeps each matrix in memory that `hold` gives.
    pub fn check_in<T: Element, M: std::ops::DerefMut<Target = [T]>>(
        &self,
        hold: impl Fn(&[T]) -> M,
    ) {
        let mut rng = Rng::with_seed(7);
        let [a, b, c] = self.layouts.map(|layout| Matrix::new(layout, || small(&mut rng)));
        let convert =
            |whole: &Matrix<Whole>| whole.data.iter().map(|&z| T::of(z)).collect::<Vec<_>>();
        let [a_data, b_data, mut c_data] = [&a, &b, &c].map(|whole| hold(&convert(whole)));
        self.run(a.layout.view(&a_data), b.layout.view(&b_data), c.layout.view_mut(&mut c_data));
        assert!(*c_data == convert(&self.expected(&a, &b, &c)), "{self:?}");
    }

    fn run<T: Element>(&self, a: MatRef<T>, b: MatRef<T>, c: MatMut<T>) {
        let packed = [(a, 0), (b, 1)].map(|(matrix, side)| match (self.given[side], side) {
            (Given::Plain, _) => None,
            (Given::Packed, 0) | (Given::Mispacked, 1) => Some(Packed::lhs(matrix).unwrap()),
            _ => Some(Packed::rhs(matrix).unwrap()),
        });
        let operand =
            |side: usize| packed[side].as_ref().map_or([a, b][side].into(), Operand::from);
        let mut gemm =
            Gemm::new(operand(0), operand(1)).alpha(T::of(self.alpha)).beta(T::of(self.beta));
        let options: [(bool, fn(_) -> _); 4] = [
            (self.conjugates[0], Gemm::conj_a),
            (self.conjugates[1], Gemm::conj_b),
            (self.accumulates, Gemm::accumulate),
            (self.is_reproducible, Gemm::reproducible),
        ];
        for (_, option) in options.into_iter().filter(|&(is_set, _)| is_set) {
            gemm = option(gemm);
        }
        if let Some((rows, cols)) = self.split {
            gemm = gemm.split(rows, cols);
        }
        gemm.run(c).unwrap();
    }

    fn expected(&self, a: &Matrix<Whole>, b: &Matrix<Whole>, c: &Matrix<Whole>) -> Matrix<Whole> {
        let k = a.layout.shape.1;
        let signs = self.conjugates.map(|conjugate| if conjugate { -1 } else { 1 });
        let line = |sign: i32, element: &dyn Fn(usize) -> Whole| -> Vec<[i32; 2]> {
            (0..k).map(element).map(|z| [z.re, sign * z.im]).collect()
        };
        let rows: Vec<_> = (0..a.layout.shape.0).map(|i| line(signs[0], &|p| a[(i, p)])).collect();
        let cols: Vec<_> = (0..b.layout.shape.1).map(|j| line(signs[1], &|p| b[(p, j)])).collect();
        c.mapped(|(i, j), old| {
            let mut sum = if self.accumulates { old } else { Whole::ZERO };
            // Unoptimised, iterators here would cost many times the product under test.
            let (row, col, mut p) = (&rows[i][..], &cols[j][..], 0);
            while p < k {
                let ([a, b], [c, d]) = (row[p], col[p]);
                (sum.re, sum.im, p) = (sum.re + a * c - b * d, sum.im + a * d + b * c, p + 1);
            }
            self.alpha * sum + self.beta * old
        })
    }
}
