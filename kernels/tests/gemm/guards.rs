//! No product touches a byte outside its operands.

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef};

use crate::case::{Case, Float, dense_layouts, large_shapes, random_layouts};
use crate::folds::hash;
use crate::support::guard::{Guarded, Side};
use crate::support::matrix::{Layout, Matrix, fold};

/// The `len` elements of `room` that touch its guard page.
fn against<T>(room: &mut [T], side: Side, len: usize) -> &mut [T] {
    let start = if side == Side::Start { 0 } else { room.len() - len };
    &mut room[start..start + len]
}

fn every_small_edge<T: Float>() {
    let one = T::from(1i8);
    for side in Side::BOTH {
        let [mut a, mut b, mut c] = [(); 3].map(|()| Guarded::new(&[one; 17 * 9], side));
        for index in 0..7 * 17 * 9 {
            let (m, n, k) = (index % 7 + 1, index / 7 % 17 + 1, index / (7 * 17) + 1);
            for (at, layouts) in dense_layouts((m, n, k)).enumerate() {
                let a = layouts[0].view(against(&mut a, side, m * k));
                let b = layouts[1].view(against(&mut b, side, k * n));
                let (c, beta) = (against(&mut c, side, m * n), ((index + at) % 3) as i8);
                c.fill(one);
                Gemm::new(a, b).beta(T::from(beta)).run(layouts[2].view_mut(c)).unwrap();
                assert_eq!([c[0], c[m * n - 1]], [T::from(k as i8 + beta); 2], "{layouts:?}");
            }
        }
    }
}

#[test]
fn every_small_edge_in_every_layout() {
    every_small_edge::<f32>();
    every_small_edge::<f64>();
}

#[test]
fn the_edges_of_large_products() {
    let rng = &mut Rng::with_seed(1);
    for shape in large_shapes() {
        for layouts in dense_layouts(shape).skip(rng.usize(..4)).step_by(5) {
            let mut result = Matrix::new(layouts[2], || 0.0);
            let case = Case::<f32>::exact(rng, layouts);
            for side in Side::BOTH {
                let [a, b, mut c] =
                    [&case.a, &case.b, &case.c].map(|m| Guarded::new(&m.data, side));
                let gemm = Gemm::new(layouts[0].view(&a), layouts[1].view(&b));
                gemm.beta(2.0).run(layouts[2].view_mut(&mut c)).unwrap();
                result.data.copy_from_slice(&c);
            }
            case.assert_product(&result, 1, 2);
        }
    }
}

#[test]
fn narrow_elements_with_any_strides() {
    let rng = &mut Rng::with_seed(2);
    for side in [Side::BOTH; 200].concat() {
        let shape = (rng.usize(1..26), rng.usize(1..26), rng.usize(1..20));
        let layouts = random_layouts(rng, shape);
        let (a, b) =
            (Matrix::new(layouts[0], || rng.u8(..)), Matrix::new(layouts[1], || rng.i16(..)));
        let before = Matrix::new(layouts[2], || rng.u32(..));
        let (left, right) = (Guarded::new(&a.data, side), Guarded::new(&b.data, side));
        let mut c = Guarded::new(&before.data, side);
        let gemm = Gemm::new(layouts[0].view(&left), layouts[1].view(&right)).kernel(hash::TABLE);
        gemm.accumulate().run(layouts[2].view_mut(&mut c)).unwrap();
        assert_eq!(*c, before.mapped(|at, old| fold((&a, &b), at, old, hash)).data, "{layouts:?}");
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn strides_beyond_32_bits() {
    const STRIDE: usize = (1 << 31) + 3;
    const SHORT: usize = 3;
    let layout = Layout { shape: (SHORT, SHORT), strides: (STRIDE as isize, 1) };
    // SAFETY: zero bytes are a float.
    let mut far = unsafe { Guarded::<f32>::lazy(layout.len()) };
    let near: [f32; 9] = std::array::from_fn(|index| index as f32);
    let product = |a: MatRef<f32>, b: MatRef<f32>| {
        let mut c = [0.0f32; 9];
        Gemm::new(a, b).run(MatMut::row_major(&mut c, SHORT, SHORT).unwrap()).unwrap();
        c
    };
    let near = MatRef::row_major(&near, SHORT, SHORT).unwrap();
    let identity = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0f32];
    let identity = MatRef::row_major(&identity, SHORT, SHORT).unwrap();
    Gemm::new(near, identity).run(layout.view_mut(&mut far)).unwrap();
    assert_eq!(far[2 * STRIDE..], [6.0, 7.0, 8.0]);

    let far = layout.view(&far);
    assert_eq!(product(far, far), product(near, near));
    assert_eq!(product(far, far.t()), product(near, near.t()));
    assert_eq!(product(far.t(), far), product(near.t(), near));
    assert_eq!(product(far.t(), far.t()), product(near.t(), near.t()));
}
