//! faer, the one peer that is linked rather than loaded.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::{Call, Contender, Float, Shape};

pub struct Faer(Par);

impl Faer {
    pub fn new(threads: usize) -> Self {
        Self(if threads == 1 { Par::Seq } else { Par::rayon(threads) })
    }
}

impl<T: Float> Contender<T> for Faer {
    fn prepare<'a>(&self, _: Shape) -> Option<Call<'a, T>> {
        let threads = self.0;
        Some(Call::new(move |operands| {
            let (Shape { m, n, k, trans_a, trans_b }, a, b, c) = operands.parts();
            let (a, b) = (view(a, m, k, trans_a), view(b, k, n, trans_b));
            let c = MatMut::from_row_major_slice_mut(c, m, n);
            matmul(c, Accum::Replace, a, b, T::from(1i16), threads);
        }))
    }
}

fn view<T>(data: &[T], rows: usize, cols: usize, transposed: bool) -> MatRef<'_, T> {
    if transposed {
        MatRef::from_column_major_slice(data, rows, cols)
    } else {
        MatRef::from_row_major_slice(data, rows, cols)
    }
}
