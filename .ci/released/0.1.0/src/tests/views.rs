//! The views, and their conversions to and from ndarray's.

use kernels::{BatchMut, BatchRef, Error, Gemm, MatMut, MatRef};
use ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, array, s};

use super::Outcome;

#[test]
fn a_shared_view() -> Outcome {
    let m = MatRef::strided(&["a", "b", "c", "d", "e", "f"], 3, (2, 3), (-3, 1))?;
    assert_eq!((m.rows(), m.cols(), m.strides()), (2, 3, (-3, 1)));
    assert_eq!((m.get(0, 1), m.t().get(0, 1), m.get(2, 0)), (Some(&"e"), Some(&"a"), None));
    assert_eq!(m.block((1, 1), (1, 2))?.get(0, 1), Some(&"c"));
    assert_eq!(m.split_at_row(1)?.1.split_at_col(1)?.0.get(0, 0), Some(&"a"));
    assert!(matches!(m.block((1, 1), (2, 2)), Err(Error::OutsideMatrix { within: (2, 3), .. })));
    assert!(matches!(MatRef::col_major(&[0], 2, 1), Err(Error::OutsideSlice { len: 1, .. })));
    Ok(())
}

#[test]
fn a_unique_view() -> Outcome {
    let mut elements = [1.0f64, 2.0, 3.0, 4.0];
    let overlapping = MatMut::strided(&mut elements, 0, (2, 2), (1, 0));
    assert!(matches!(overlapping, Err(Error::Overlap { strides: (1, 0), .. })));

    let mut m = MatMut::row_major(&mut elements, 2, 2)?;
    assert_eq!((m.rows(), m.cols(), m.strides()), (2, 2, (2, 1)));
    *m.reborrow().t().block((1, 0), (1, 1))?.get_mut(0, 0).unwrap() = 5.0;
    assert_eq!((m.get(0, 1), m.as_ref().get(0, 1)), (Some(&5.0), Some(&5.0)));

    let (top, bottom) = m.split_at_row(1)?;
    let ((_, right), (left, corner)) = (top.split_at_col(1)?, bottom.split_at_col(1)?);
    Gemm::new(&left, &right).alpha(-1.0).beta(1.0).run(corner)?;
    assert_eq!(elements[3], -11.0);
    Ok(())
}

#[test]
#[allow(unsafe_code)]
fn views_from_pointers() {
    let mut elements = [1, 2];
    // SAFETY: both views are of the array's elements, and each is used before the next is made.
    unsafe {
        let first = MatMut::from_raw_parts(elements.as_mut_ptr(), (2, 1), (1, 1)).as_mut_ptr();
        let shared = MatRef::from_raw_parts(first, (2, 2), (1, 0));
        assert_eq!((shared.as_ptr(), shared.get(1, 1)), (first.cast_const(), Some(&2)));
    }
}

#[test]
fn batches() -> Outcome {
    let repeated = BatchRef::strided(&[1, 2], 0, (3, 1, 2), (0, 2, 1))?;
    assert_eq!((repeated.count(), repeated.rows(), repeated.cols()), (3, 1, 2));
    assert_eq!(repeated.t().get(2).and_then(|m| m.get(1, 0)), Some(&2));

    let mut elements = [1, 2, 3, 4];
    let mut batch = BatchMut::strided(&mut elements, 0, (2, 1, 2), (1, 4, 2))?;
    assert_eq!((batch.count(), batch.rows(), batch.cols()), (2, 1, 2));
    assert_eq!(batch.reborrow().t().as_ref().get(1).and_then(|m| m.get(1, 0)), Some(&4));
    Ok(())
}

#[test]
fn ndarray_views_are_operands() -> Outcome {
    let a = array![[1.0f32, 2.0], [3.0, 4.0]];
    let mut c = Array2::zeros((2, 2));
    Gemm::new(a.t(), a.slice(s![..;-1, ..])).run(c.view_mut())?;
    assert_eq!(c, array![[6.0f32, 10.0], [10.0, 16.0]]);

    let (ones, mut sums) = (Array3::<f32>::ones((3, 1, 2)), Array3::<f32>::zeros((3, 1, 2)));
    Gemm::new(ones.view(), a.view()).run(sums.view_mut())?;
    assert_eq!(sums[[2, 0, 1]], 6.0);

    let (batch, batch_mut): (BatchRef<_>, BatchMut<_>) =
        (ones.view().into(), sums.view_mut().into());
    assert_eq!((batch.count(), batch_mut.count()), (3, 3));
    let (shared, unique): (MatRef<_>, MatMut<_>) = (a.view().into(), c.view_mut().into());
    let (shared, unique): (ArrayView2<_>, ArrayViewMut2<_>) =
        (shared.try_into()?, unique.try_into()?);
    assert_eq!((shared[[1, 0]], unique[[1, 1]]), (3.0, 16.0));
    Ok(())
}
