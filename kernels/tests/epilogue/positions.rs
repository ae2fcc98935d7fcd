//! Indices, and arguments that vary across a batch.

use kernels::{BatchMut, BatchRef, Gemm, MatMut, MatRef, epilogue};

#[epilogue]
pub fn located(
    x: f32,
    #[batch_index] b: u32,
    #[row_index] i: i64,
    #[col_index] j: i32,
    #[per_element] offset: f32,
) -> i64 {
    (x + offset) as i64 + ((i64::from(b) * 1000 + i) * 1000 + i64::from(j)) * 1_000_000
}

#[test]
fn each_element_gets_its_own_position_and_argument() {
    located::TABLE.verify().unwrap();
    for (count, m, n) in [(1, 1, 1), (3, 5, 7), (2, 300, 2), (2, 3, 400), (2, 140, 150)] {
        let (a, b) = (
            MatRef::strided(&[1.0f32], 0, (m, 3), (0, 0)).unwrap(),
            MatRef::strided(&[2.0f32], 0, (3, n), (0, 0)).unwrap(),
        );
        let offsets = Vec::from_iter((0..count * m * n).map(|at| at as f32));
        let (matrix, down, across) = ((m * n) as isize, n as isize, m as isize);
        for strides in
            [(matrix, down, 1), (matrix, 1, across), (1, down * count as isize, count as isize)]
        {
            let mut c = vec![0; count * m * n];
            let mut batch = BatchMut::strided(&mut c, 0, (count, m, n), strides).unwrap();
            let epilogue = located::with_batch(BatchRef::row_major(&offsets, count, m, n).unwrap());
            Gemm::new(a, b).epilogue(epilogue).run(&mut batch).unwrap();
            for (at, &offset) in offsets.iter().enumerate() {
                let (b, i, j) = (at / (m * n), at / n % m, at % n);
                let found = *batch.as_ref().get(b).unwrap().get(i, j).unwrap();
                assert_eq!(
                    found,
                    located(6.0, b as u32, i as i64, j as i32, offset),
                    "{count}×{m}×{n} by {strides:?}"
                );
            }
        }
    }
}

#[test]
fn a_batch_of_another_count_is_refused() {
    let (one, mut c) = (MatRef::row_major(&[1.0f32], 1, 1).unwrap(), [7; 2]);
    let product = Gemm::new(one, one).epilogue(located::with_batch(BatchRef::repeated(one, 3)));
    let error = product.run(BatchMut::row_major(&mut c, 2, 1, 1).unwrap()).unwrap_err();
    assert_eq!(
        (&*error.to_string(), c),
        ("`offset` of `located` has length 3, and 2 is needed", [7; 2])
    );
}

#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn an_index_that_its_type_cannot_hold_is_refused() {
    let n = (1 << 31) + 1;
    // SAFETY: zero bytes are an integer.
    let mut c = unsafe { crate::support::guard::Guarded::<i64>::lazy(n) };
    let [a, b] = [1, n].map(|cols| MatRef::strided(&[1.0f32], 0, (1, cols), (0, 0)).unwrap());
    let outcome =
        Gemm::new(a, b).epilogue(located::with(b)).run(MatMut::row_major(&mut c, 1, n).unwrap());
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "`j` of `located` would reach 2147483648, and its type holds at most 2147483647"
    );
}
