//! Any strides, any threads and any size give the function's result, and touch nothing else.

use kernels::{MatMut, MatRef, Row, f16, row_kernel};

use crate::counting::ALLOCATIONS;
use crate::numbers;

#[row_kernel]
fn layer(
    #[stored(f16)] y: &mut Row,
    residual: &mut Row,
    norm: &mut f32,
    x: Row,
    #[per_col] gain: Row,
) {
    *residual += x;
    let slow = *residual / (gain * gain + 1.0);
    *norm = (slow * slow).sum().sqrt();
    *y = slow / (*norm + 1.0);
}

/// The first element and the strides of matrices that fit `2 * (rows + 1) * (cols + 1)` elements.
fn layouts(rows: usize, cols: usize) -> [(usize, (isize, isize)); 5] {
    let (down, across) = (cols as isize, rows as isize);
    [
        (0, (down, 1)),
        (1, (down + 1, 1)),
        (0, (1, across)),
        (rows * cols - 1, (-down, -1)),
        (0, (2 * down + 1, 2)),
    ]
}

#[test]
fn every_layout_gives_the_same_rows() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..100 {
        let (most_rows, most_cols) = [(80, 20), (10, 300)][seed % 2];
        let shape @ (rows, cols) = (random.usize(1..most_rows), random.usize(1..most_cols));
        let len = 2 * (rows + 1) * (cols + 1);
        let [at_y, at_residual, mut at_x] =
            [(); 3].map(|()| layouts(rows, cols)[random.usize(..5)]);
        if seed % 7 == 0 {
            at_x.1 = [(0, at_x.1.1), (at_x.1.0, 0)][seed % 2];
        }
        let (x, gain, before) = (numbers(1, len), numbers(2, cols), numbers(3, len));
        let x = MatRef::strided(&x, at_x.0, shape, at_x.1).unwrap();

        let [found, expected] = [false, true].map(|is_reference| {
            let (mut y, mut residual, mut norms) =
                (vec![f16::MAX; len], before.clone(), vec![0.0; rows]);
            let mut y_view = MatMut::strided(&mut y, at_y.0, shape, at_y.1).unwrap();
            let mut view =
                MatMut::strided(&mut residual, at_residual.0, shape, at_residual.1).unwrap();
            if !is_reference {
                layer::with(y_view, view, &mut norms, x, &gain).run().unwrap();
                return (y, residual, norms);
            }
            for i in 0..rows {
                let copy = |matrix: MatRef<f32>| {
                    Vec::from_iter((0..cols).map(|j| *matrix.get(i, j).unwrap()))
                };
                let (mut y, mut residual, x) =
                    (vec![f16::ZERO; cols], copy(view.as_ref()), copy(x));
                let rows = (
                    MatMut::row_major(&mut y, 1, cols).unwrap(),
                    MatMut::row_major(&mut residual, 1, cols).unwrap(),
                );
                layer::with(
                    rows.0,
                    rows.1,
                    &mut norms[i..=i],
                    MatRef::row_major(&x, 1, cols).unwrap(),
                    &gain,
                )
                .reference()
                .unwrap();
                for j in 0..cols {
                    (*y_view.get_mut(i, j).unwrap(), *view.get_mut(i, j).unwrap()) =
                        (y[j], residual[j]);
                }
            }
            (y, residual, norms)
        });
        assert!(found == expected, "{shape:?} at {at_y:?}, {at_residual:?} and {at_x:?}");
    }
}

/// What `layer` leaves of row-major matrices.
fn run(rows: usize, cols: usize, threads: usize) -> (Vec<f16>, Vec<f32>, Vec<f32>) {
    let (mut y, mut residual, mut norms) =
        (vec![f16::ZERO; rows * cols], numbers(1, rows * cols), vec![0.0; rows]);
    let (x, gain) = (numbers(2, rows * cols), numbers(3, cols));
    let outputs = (
        MatMut::row_major(&mut y, rows, cols).unwrap(),
        MatMut::col_major(&mut residual, rows, cols).unwrap(),
    );
    let x = MatRef::row_major(&x, rows, cols).unwrap();
    layer::with(outputs.0, outputs.1, &mut norms, x, &gain).threads(threads).run().unwrap();
    (y, residual, norms)
}

#[test]
fn results_do_not_depend_on_the_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for (rows, cols) in [(5, 40_001), (30_011, 7), (301, 700)] {
        let alone = run(rows, cols, 1);
        assert!(alone.2.iter().all(|&norm| norm > 0.0));
        for threads in 2..=4 {
            assert!(
                pool.install(|| run(rows, cols, threads)) == alone,
                "{rows}×{cols} on {threads}"
            );
        }
    }
}

#[row_kernel]
fn normalized(x: &mut Row) {
    *x /= x.abs().sum();
}

#[test]
fn a_call_on_rows_that_lie_by_rows_allocates_nothing() {
    let mut x = numbers(1, 100 * 3000);
    let mut run = || {
        normalized::with(MatMut::row_major(&mut x, 100, 3000).unwrap()).threads(1).run().unwrap()
    };
    run();
    let before = ALLOCATIONS.get();
    run();
    assert_eq!(ALLOCATIONS.get(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn idle_lanes_raise_no_flag() {
    for variant in 0..normalized::TABLE.variants().len() {
        for (rows, cols) in [(1, 1), (3, 5), (11, 21)] {
            let mut x = numbers(1, rows * cols);
            let bound = normalized::with(MatMut::row_major(&mut x, rows, cols).unwrap());
            let Some(bound) = bound.with_variant(variant) else { continue };
            assert_eq!(crate::support::flags::flags_of(|| bound.run().unwrap()), 0);
        }
    }
}

#[cfg(unix)]
#[test]
fn no_variant_touches_a_byte_outside_its_operands() {
    use crate::support::guard::{Guarded, Side};

    for (variant, side) in
        (0..layer::TABLE.variants().len()).flat_map(|it| Side::BOTH.map(|side| (it, side)))
    {
        for (rows, cols) in (1..=35).chain([63, 130]).map(|cols| (1 + cols % 11, cols)) {
            let [mut residual, x, gain, mut norms] = [rows * cols, rows * cols, cols, rows]
                .map(|len| Guarded::new(&vec![1.0; len], side));
            let mut y = Guarded::new(&vec![f16::ZERO; rows * cols], side);
            let outputs = (
                MatMut::row_major(&mut y, rows, cols).unwrap(),
                MatMut::row_major(&mut residual, rows, cols).unwrap(),
            );
            let bound = layer::with(
                outputs.0,
                outputs.1,
                &mut norms,
                MatRef::row_major(&x, rows, cols).unwrap(),
                &gain,
            );
            let Some(bound) = bound.with_variant(variant) else { continue };
            bound.run().unwrap();
            assert_eq!(*norms, vec![(cols as f32).sqrt(); rows]);
        }
    }
}
