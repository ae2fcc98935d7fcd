//! A blocked LU factorisation in place, whose updates read and write blocks of one matrix.

#![forbid(unsafe_code)]

use fastrand::Rng;
use kernels::{Error, Gemm, MatMut};

use crate::support::matrix::{Layout, Matrix, fold};

const BLOCK: usize = 16;

/// Eliminates below the first `pivots` diagonal elements, in their rows and columns only.
fn factor_border(matrix: &mut MatMut<f64>, pivots: usize) {
    let size = matrix.rows();
    for p in 0..pivots {
        for i in p + 1..size {
            let factor = matrix.get(i, p).unwrap() / matrix.get(p, p).unwrap();
            *matrix.get_mut(i, p).unwrap() = factor;
            for j in p + 1..if i < pivots { size } else { pivots } {
                *matrix.get_mut(i, j).unwrap() -= factor * matrix.get(p, j).unwrap();
            }
        }
    }
}

fn factor(mut matrix: MatMut<f64>) -> Result<(), Error> {
    while matrix.rows() > 0 {
        let pivots = BLOCK.min(matrix.rows());
        factor_border(&mut matrix, pivots);
        let (top, bottom) = matrix.split_at_row(pivots)?;
        let (_, upper) = top.split_at_col(pivots)?;
        let (lower, mut rest) = bottom.split_at_col(pivots)?;
        Gemm::new(lower.as_ref(), upper.as_ref()).alpha(-1.0).beta(1.0).run(rest.reborrow())?;
        matrix = rest;
    }
    Ok(())
}

#[test]
fn the_factors_multiply_back() {
    const SIZE: usize = 75;
    let mut rng = Rng::with_seed(1);
    for layout in Layout::both(SIZE, SIZE) {
        // A heavy diagonal needs no pivoting.
        let original = Matrix::new(layout, || rng.f64() - 0.5)
            .mapped(|(i, j), value| if i == j { value + SIZE as f64 } else { value });
        let mut both = original.clone();
        factor(both.view_mut()).unwrap();

        let lower = both.mapped(|(i, j), value| if i > j { value } else { f64::from(i == j) });
        let upper = both.mapped(|(i, j), value| if i <= j { value } else { 0.0 });
        original.for_each(|at, expected| {
            let found = fold((&lower, &upper), at, 0.0, |sum, l, u| sum + l * u);
            assert!((found - expected).abs() < 1e-12, "{found} for {expected} at {at:?}");
        });
    }
}
