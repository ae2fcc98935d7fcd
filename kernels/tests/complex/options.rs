//! What is left unread, closures, batches and refusals.

use kernels::{BatchMut, BatchRef, Complex, Error, Gemm, MatMut, MatRef, Packed};

use crate::support::matrix::Layout;

type C32 = Complex<f32>;

const NAN: C32 = C32::new(f32::NAN, f32::NAN);

fn filled(value: &C32, rows: usize, cols: usize) -> MatRef<'_, C32> {
    MatRef::strided(std::slice::from_ref(value), 0, (rows, cols), (0, 0)).unwrap()
}

#[test]
fn c_is_unread_at_beta_zero() {
    for (layout, alpha) in Layout::both(17, 33).into_iter().zip([C32::ONE, C32::I]) {
        let mut c = vec![NAN; layout.len()];
        let gemm = Gemm::new(filled(&C32::I, 17, 5), filled(&C32::I, 5, 33));
        gemm.alpha(alpha).run(layout.view_mut(&mut c)).unwrap();
        assert!(c.iter().all(|&z| z == alpha * -5.0));
    }
}

#[test]
fn the_operands_are_unread_at_alpha_zero() {
    let mut c = [C32::new(3.0, 1.0); 6];
    let gemm = Gemm::new(filled(&NAN, 2, 4), filled(&NAN, 4, 3)).alpha(C32::ZERO).beta(C32::I);
    gemm.run(MatMut::row_major(&mut c, 2, 3).unwrap()).unwrap();
    assert_eq!(c, [C32::new(-1.0, 3.0); 6]);
}

#[test]
fn a_real_scalar_keeps_an_infinity_to_its_own_part() {
    for step in [1, 2] {
        let mut c = [C32::new(f32::INFINITY, 1.0); 8];
        let view = MatMut::strided(&mut c, 0, (2, 2), (2 * step, step)).unwrap();
        let gemm = Gemm::new(filled(&C32::ONE, 2, 1), filled(&C32::I, 1, 2));
        gemm.beta(C32::new(2.0, 0.0)).run(view).unwrap();
        assert_eq!(c[0], C32::new(f32::INFINITY, 3.0));
    }
}

#[test]
fn a_closure_sees_each_scaled_sum_and_may_change_the_type() {
    let a: Vec<_> = (0..150).map(|i| C32::new(i as f32, 1.0)).collect();
    let (a, b) = (MatRef::col_major(&a, 150, 1).unwrap(), [C32::ONE, C32::I, -C32::ONE]);
    let gapped = Layout { shape: (150, 3), strides: (-7, 2) };
    for layout in [Layout::row_major(150, 3), Layout::col_major(150, 3), gapped] {
        let mut c = vec![0; layout.len()];
        Gemm::new(a, MatRef::row_major(&b, 1, 3).unwrap())
            .alpha(C32::I)
            .map(|z: C32| z.im as i16)
            .run(layout.view_mut(&mut c))
            .unwrap();
        for i in 0..150 {
            let row = [0, 1, 2].map(|j| *layout.view(&c).get(i, j).unwrap());
            assert_eq!(row, [i as i16, -1, -(i as i16)]);
        }
    }
}

#[test]
fn a_batch_may_share_a_packed_operand() {
    let x: Vec<_> = (0..40).map(|i| C32::new(i as f32, 1.0)).collect();
    let swap = [C32::ZERO, C32::I, C32::I, C32::ZERO];
    let swap = Packed::rhs(MatRef::row_major(&swap, 2, 2).unwrap()).unwrap();
    let mut y = [NAN; 40];
    Gemm::new(BatchRef::row_major(&x, 4, 5, 2).unwrap(), &swap)
        .conj_b()
        .run(BatchMut::row_major(&mut y, 4, 5, 2).unwrap())
        .unwrap();
    assert!((0..40).all(|at| y[at] == -C32::I * x[at ^ 1]), "{y:?}");
}

#[test]
fn refusals_leave_c_untouched() {
    let gemm = || Gemm::new(filled(&C32::ONE, 2, 3), filled(&C32::ONE, 3, 2));
    let mut c = [C32::I; 6];
    let error = gemm().run(MatMut::row_major(&mut c, 2, 3).unwrap()).unwrap_err();
    assert!(matches!(error, Error::Shapes { c: (2, 3), .. }), "{error}");
    assert_eq!(c, [C32::I; 6]);

    let mut norms = [7.0; 4];
    let view = MatMut::row_major(&mut norms, 2, 2).unwrap();
    let error = gemm().beta(C32::ONE).map(|z: C32| z.norm_sqr()).run(view).unwrap_err();
    assert!(matches!(error, Error::UnreadableOutput { output: "f32", .. }), "{error}");
    assert_eq!(norms, [7.0; 4]);
}

#[test]
fn a_real_element_is_its_own_conjugate() {
    let (x, mut c) = (MatRef::row_major(&[3.0f64], 1, 1).unwrap(), [0.0]);
    Gemm::new(x, x).conj_a().run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c, [9.0]);
}

#[test]
fn a_large_product_fits_a_small_stack() {
    let product = || {
        let mut c = vec![NAN; 40 * 40];
        let gemm = Gemm::new(filled(&C32::I, 40, 900), filled(&C32::ONE, 900, 40)).alpha(C32::I);
        gemm.threads(1).run(MatMut::row_major(&mut c, 40, 40).unwrap()).unwrap();
        c
    };
    let c = std::thread::Builder::new().stack_size(64 << 10).spawn(product).unwrap().join();
    assert_eq!(c.unwrap(), [C32::new(-900.0, 0.0); 1600]);
}
