//! Random operands for a shape, and an exact check of their product in O(mn) time.

use anyhow::{Result, ensure};
use kernels::{MatMut, MatRef};

use super::{Call, Float, Shape};
use crate::buffer::Buffer;

/// The buffers that every contender uses, each exactly as long as its matrix.
pub struct Operands<'a, T> {
    shape: Shape,
    a: &'a [T],
    b: &'a [T],
    c: &'a mut [T],
}

impl<'a, T> Operands<'a, T> {
    /// Panics unless each buffer is exactly as long as its matrix.
    pub fn new(shape: Shape, a: &'a [T], b: &'a [T], c: &'a mut [T]) -> Self {
        let Shape { m, n, k, .. } = shape;
        assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
        Self { shape, a, b, c }
    }

    /// The shape, A, B and C.
    pub fn parts(&mut self) -> (Shape, &[T], &[T], &mut [T]) {
        (self.shape, self.a, self.b, self.c)
    }

    /// op(A), op(B) and C.
    #[inline]
    pub fn views(&mut self) -> (MatRef<'_, T>, MatRef<'_, T>, MatMut<'_, T>) {
        self.shape.views(self.a, self.b, self.c)
    }

    /// A, B and C for a foreign call that was prepared for `shape`.
    pub fn pointers(&mut self, shape: Shape) -> (*const T, *const T, *mut T) {
        debug_assert_eq!(shape, self.shape);
        (self.a.as_ptr(), self.b.as_ptr(), self.c.as_mut_ptr())
    }
}

/// Matrices of integers so small that every order of summation gives the same product.
pub struct Problem<T> {
    shape: Shape,
    a: Buffer<T>,
    b: Buffer<T>,
    c: Buffer<T>,
    answer: Answer,
}

impl<T: Float> Problem<T> {
    /// Each operand starts `offset` elements after a cache line.
    pub fn new(shape: Shape, offset: usize) -> Self {
        let Shape { m, n, k, .. } = shape;
        let mut random = fastrand::Rng::with_seed(1);
        let largest = ((1 << f32::MANTISSA_DIGITS) / k).isqrt().max(1) as i16;
        let mut matrix = |len| Buffer::new(len, offset, || T::from(random.i16(-largest..=largest)));
        let (a, b, c) = (matrix(m * k), matrix(k * n), matrix(m * n));

        let probe: Vec<i64> = (0..n).map(|_| random.i64(..) | 1).collect();
        let b_probe = times_vector(&b, shape.trans_b, &probe);
        let image = times_vector(&a, shape.trans_a, &b_probe);
        Self { shape, a, b, c, answer: Answer { probe, image } }
    }

    /// The operands, and what to check C against.
    pub fn split(&mut self) -> (Operands<'_, T>, &Answer) {
        (Operands::new(self.shape, &self.a, &self.b, &mut self.c), &self.answer)
    }
}

/// Freivalds' check: C times a random vector must equal A times B times that vector.
pub struct Answer {
    probe: Vec<i64>,
    image: Vec<i64>,
}

impl Answer {
    /// Makes the call on a C full of NaN, and hands it back if its product is right.
    pub fn check_call<'a, T: Float>(
        &self,
        mut call: Call<'a, T>,
        operands: &mut Operands<'a, T>,
    ) -> Result<Call<'a, T>> {
        operands.c.fill(T::from(f32::NAN));
        call.call(operands);

        let is_integer = |&value: &T| value.into() == value.into() as i64 as f64;
        let image = times_vector(operands.c, false, &self.probe);
        for (i, row) in operands.c.chunks(self.probe.len()).enumerate() {
            ensure!(row.iter().all(is_integer) && image[i] == self.image[i], "row {i} differs");
        }
        Ok(call)
    }
}

/// op(matrix) times `vector`, modulo 2⁶⁴.
fn times_vector<T: Float>(matrix: &[T], transposed: bool, vector: &[i64]) -> Vec<i64> {
    let add_product = |sum: i64, element: T, factor: i64| {
        sum.wrapping_add((element.into() as i64).wrapping_mul(factor))
    };
    if transposed {
        let mut sums = vec![0; matrix.len() / vector.len()];
        for (column, &factor) in matrix.chunks(sums.len()).zip(vector) {
            for (sum, &element) in sums.iter_mut().zip(column) {
                *sum = add_product(*sum, element, factor);
            }
        }
        sums
    } else {
        let dot =
            |row: &[T]| row.iter().zip(vector).fold(0, |sum, (&x, &y)| add_product(sum, x, y));
        matrix.chunks(vector.len()).map(dot).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the check accepts a plain product whose last element is then passed through `spoil`.
    fn accepts(shape: &str, spoil: fn(f32) -> f32) -> bool {
        let mut problem = Problem::<f32>::new(shape.parse().unwrap(), 0);
        let (mut operands, answer) = problem.split();
        let call = Call::<f32>::new(|Operands { shape, a, b, c }| {
            let (ars, acs) = if shape.trans_a { (1, shape.m) } else { (shape.k, 1) };
            let (brs, bcs) = if shape.trans_b { (1, shape.k) } else { (shape.n, 1) };
            for (index, sum) in c.iter_mut().enumerate() {
                let (i, j) = (index / shape.n, index % shape.n);
                *sum = (0..shape.k).map(|p| a[i * ars + p * acs] * b[p * brs + j * bcs]).sum();
            }
            c[c.len() - 1] = spoil(c[c.len() - 1]);
        });
        answer.check_call(call, &mut operands).is_ok()
    }

    #[test]
    fn only_the_exact_product_passes() {
        for shape in ["3x5x7", "3x5x7:NT", "3x5x7:TN", "3x5x5000:TT"] {
            assert!(accepts(shape, |x| x), "{shape}");
            assert!(!accepts(shape, |x| x + 1.0), "{shape}");
            assert!(!accepts(shape, |_| f32::NAN), "{shape}");
        }
    }
}
