//! One call on many tables, against one call on each.

use kernels::{Adagrad, Embeddings, Rows};

use crate::{indices, numbers, with_three_threads};

const WIDTHS: [usize; 3] = [8, 33, 64];
const TOTAL: usize = 105;
const BAGS: usize = 500;

#[test]
fn tables_lie_side_by_side_in_the_batch() {
    let (lists, offsets) = (
        [1, 2, 3].map(|seed| indices(seed, 4 * BAGS, 40)),
        Vec::from_iter((0..=BAGS).map(|bag| 4 * bag)),
    );
    let rows = [0, 1, 2].map(|at| Rows::from_usize(&lists[at], WIDTHS[at]).bags(&offsets));
    let (mut w, mut h) = (WIDTHS.map(|width| numbers(4, 40 * width)), [[0.0; 40]; 3]);
    let (mut pooled, mut expected) =
        (vec![0.0; BAGS * TOTAL], (vec![0.0; BAGS * TOTAL], w.clone(), h));
    let optimiser = Adagrad::rowwise(0.1);
    for (at, column) in [0, 8, 41].into_iter().enumerate() {
        let (rows, batch) = (rows[at].batch_stride(TOTAL), &mut expected.0[column..]);
        rows.lookup(&w[at], batch).unwrap();
        optimiser.apply(rows, &mut expected.1[at], &mut expected.2[at], batch).unwrap();
    }
    with_three_threads(|| {
        Embeddings::lookup_all(
            &[0, 1, 2].map(|at| (rows[at], Embeddings::f32(&w[at]))),
            &mut pooled,
        )
        .unwrap();
        let tables = rows
            .into_iter()
            .zip(&mut w)
            .zip(&mut h)
            .map(|((rows, w), h)| (rows, &mut w[..], &mut h[..]));
        optimiser.apply_all(&mut Vec::from_iter(tables), &pooled).unwrap();
    });
    assert!((pooled, w, h) == expected);
}

#[test]
fn an_error_names_its_table() {
    let (good, bad, table) =
        (Rows::new(&[0, 1], 1), Rows::new(&[1, 2], 1), Embeddings::f32(&[1.0; 2]));
    let mut pooled = [9.0; 4];
    let mut message = |second| {
        Embeddings::lookup_all(&[(good, table), (second, table)], &mut pooled)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(message(bad), "in table 1: index 2, at position 1, is outside a table of 2 rows");
    assert_eq!(message(good.bags(&[0, 2])), "in table 1: pooled has length 4, and 2 is needed");
    assert!(message(good.batch_stride(2)).ends_with("no `batch_stride`"));
    assert_eq!(pooled, [9.0; 4]);

    let ([mut v, mut g, mut w, mut h], optimiser) = ([[0.0; 2]; 4], Adagrad::new(1.0));
    let error = optimiser
        .apply_all(&mut [(good, &mut v, &mut g), (good, &mut w, &mut h[..1])], &[1.0; 4])
        .unwrap_err();
    assert_eq!(
        (&error.to_string()[..], v),
        ("in table 1: h has length 1, and 2 is needed", [0.0; 2])
    );
    let error = optimiser
        .apply_all(&mut [(bad, &mut v, &mut g), (good, &mut w, &mut h)], &[1.0; 4])
        .unwrap_err();
    assert_eq!((error.rows_done(), v, w), (1, [0.0, -1.0], [-1.0; 2]));
}
