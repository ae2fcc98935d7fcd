//! Views to and from `ndarray`.

use kernels::{Error, Gemm, MatMut, MatRef};
use ndarray::{Array, Array2, Array3, ArrayView2, ArrayViewMut2, Axis, s};

#[test]
fn views_of_any_strides_keep_their_addresses_both_ways() {
    let mut data = [0u16; 60];
    let strides = (-7..=7).flat_map(|down| (-7..=7).map(move |across| (down, across)));
    for (strides, size) in strides.flat_map(|strides| (0..16).map(move |size| (strides, size))) {
        let shape = (size / 4, size % 4);
        let addresses = |matrix: MatRef<u16>| -> Vec<*const u16> {
            assert_eq!((matrix.rows(), matrix.cols()), shape);
            let element = |at| matrix.get(at / shape.1, at % shape.1).unwrap() as *const u16;
            (0..shape.0 * shape.1).map(element).collect()
        };
        let matrix = MatRef::strided(&data, 30, shape, strides).unwrap();
        let (array, expected) = (ArrayView2::try_from(matrix).unwrap(), addresses(matrix));
        assert!(array.iter().map(std::ptr::from_ref).eq(expected.clone()));
        assert_eq!(addresses(array.into()), expected);

        let Ok(matrix) = MatMut::strided(&mut data, 30, shape, strides) else { continue };
        match ArrayViewMut2::try_from(matrix) {
            Ok(array) => assert_eq!(addresses(MatMut::from(array).into()), expected),
            Err(error) => {
                let [down, across] = [strides.0, strides.1].map(isize::unsigned_abs);
                assert!(
                    down <= across * (shape.1 - 1) && across <= down * (shape.0 - 1),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn what_ndarray_cannot_describe_is_an_error() {
    let endless = MatRef::<f32>::row_major(&[], usize::MAX, 0).unwrap();
    assert!(matches!(ArrayView2::try_from(endless), Err(Error::TooLarge { .. })));
    let mut data = [0; 8];
    let woven = MatMut::strided(&mut data, 0, (3, 2), (2, 3)).unwrap();
    assert!(ArrayViewMut2::try_from(woven).unwrap_err().to_string().contains("interleave"));
}

#[test]
fn a_product_of_sliced_and_broadcast_arrays_agrees_with_dot() {
    let a = Array::from_shape_fn((20, 30), |(i, j)| (i * 7 + j) as f64 % 5.0);
    let b = Array::from_shape_fn(9, |j| j as f64 - 4.0);
    let (a, b) = (a.slice(s![..;-2, 1..;3]).reversed_axes(), b.broadcast((10, 9)).unwrap());
    let mut c = Array2::from_elem((10, 18), -1.0);
    Gemm::new(a, b).run(c.slice_mut(s![..;-1, ..;2])).unwrap();
    assert_eq!(c.slice(s![..;-1, ..;2]), a.dot(&b));
    assert!(c.slice(s![.., 1..;2]).iter().all(|&gap| gap == -1.0));
}

#[test]
fn three_axes_are_a_batch() {
    for count in [0, 1, 4] {
        let a = Array::from_shape_fn((3, count, 5), |(i, b, j)| (i * 3 + b * 5 + j) as f32 % 7.0);
        let mut a = a.view().permuted_axes([1, 0, 2]);
        a.invert_axis(Axis(0));
        let b = Array::from_shape_fn((5, 2), |(i, j)| i as f32 - j as f32);
        let mut c = Array3::zeros((count, 3, 2));
        Gemm::new(a, b.view()).run(c.view_mut()).unwrap();
        assert!(a.outer_iter().zip(c.outer_iter()).all(|(a, c)| a.dot(&b) == c));
    }
}
