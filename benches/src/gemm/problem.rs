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
        assert_eq!([a.len(), b.len(), c.len()], shape.lengths());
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
    /// The same operands for every call with this shape.
    pub fn new(shape: Shape) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let largest = ((1 << f32::MANTISSA_DIGITS) / shape.k).isqrt().max(1) as i16;
        let [a, b, mut c] = shape
            .lengths()
            .map(|len| Buffer::new(len, shape.offset, || T::from(random.i16(-largest..=largest))));

        let probe: Vec<i64> = (0..shape.n).map(|_| random.i64(..) | 1).collect();
        let (left, right, _) = shape.views(&a, &b, &mut c);
        let image = times_vector(left, &times_vector(right, &probe));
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
        let (Shape { n, padding, .. }, image) =
            (operands.shape, times_vector(operands.views().2.as_ref(), &self.probe));
        for (i, row) in operands.c.chunks(n + padding).enumerate() {
            ensure!(
                row[..n].iter().all(is_integer) && image[i] == self.image[i],
                "row {i} differs"
            );
        }
        Ok(call)
    }
}

/// Modulo 2⁶⁴.
fn times_vector<T: Float>(matrix: MatRef<T>, vector: &[i64]) -> Vec<i64> {
    let mut sums = vec![0i64; matrix.rows()];
    let mut add = |i: usize, j: usize| {
        let element: f64 = (*matrix.get(i, j).expect("the position is inside")).into();
        sums[i] = sums[i].wrapping_add((element as i64).wrapping_mul(vector[j]));
    };
    let (rows, cols) = (0..matrix.rows(), 0..matrix.cols());
    match matrix.strides() {
        (_, 1) => rows.for_each(|i| cols.clone().for_each(|j| add(i, j))),
        _ => cols.for_each(|j| rows.clone().for_each(|i| add(i, j))),
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the check accepts a plain product whose last element is then passed through `spoil`.
    fn accepts(shape: &str, spoil: fn(f32) -> f32) -> bool {
        let mut problem = Problem::<f32>::new(shape.parse().unwrap());
        let (mut operands, answer) = problem.split();
        let call = Call::<f32>::new(|Operands { shape, a, b, c }| {
            let [lda, ldb, ldc] = shape.strides();
            let (ars, acs) = if shape.trans_a { (1, lda) } else { (lda, 1) };
            let (brs, bcs) = if shape.trans_b { (1, ldb) } else { (ldb, 1) };
            for (i, j) in (0..shape.m).flat_map(|i| (0..shape.n).map(move |j| (i, j))) {
                c[i * ldc + j] =
                    (0..shape.k).map(|p| a[i * ars + p * acs] * b[p * brs + j * bcs]).sum();
            }
            c[ldc + 1] = spoil(c[ldc + 1]);
        });
        answer.check_call(call, &mut operands).is_ok()
    }

    #[test]
    fn only_the_exact_product_passes() {
        for shape in ["3x5x7", "3x5x7:NT", "3x5x7:TN+3@1", "3x5x5000:TT"] {
            assert!(accepts(shape, |x| x), "{shape}");
            assert!(!accepts(shape, |x| x + 1.0), "{shape}");
            assert!(!accepts(shape, |_| f32::NAN), "{shape}");
        }
    }
}
