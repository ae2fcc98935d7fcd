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
            let (shape @ Shape { m, n, k, trans_a, trans_b, .. }, a, b, c) = operands.parts();
            let [lda, ldb, ldc] = shape.strides();
            let (a, b) = (view(a, [m, k, lda], trans_a), view(b, [k, n, ldb], trans_b));
            let c = MatMut::from_column_major_slice_with_stride_mut(c, n, m, ldc).transpose_mut();
            matmul(c, Accum::Replace, a, b, T::from(1i16), threads);
        }))
    }
}

fn view<T>(data: &[T], [rows, cols, stride]: [usize; 3], transposed: bool) -> MatRef<'_, T> {
    if transposed {
        MatRef::from_column_major_slice_with_stride(data, rows, cols, stride)
    } else {
        MatRef::from_column_major_slice_with_stride(data, cols, rows, stride).transpose()
    }
}
