//! Bad input: the message, and what has been written by then.

use kernels::{Adagrad, Error, Rows};

use crate::{assert_same_bits, indices, numbers, with_four_threads};

/// The message of an update that must be refused before it writes. Tables have these lengths.
#[track_caller]
fn refusal(optimiser: Adagrad, rows: Rows<i32>, [w, h, grads]: [usize; 3]) -> String {
    let (mut w, mut h) = (vec![1.0; w], vec![1.0; h]);
    let error = optimiser.apply(rows, &mut w, &mut h, &vec![1.0; grads]).unwrap_err();
    assert_eq!(error.rows_done(), 0);
    assert!(w.iter().chain(&h).all(|&x| x == 1.0));
    error.to_string()
}

#[test]
fn lengths_that_do_not_fit_are_refused() {
    let (plain, rows) = (Adagrad::new(0.1), Rows::new(&[0, 1, 0], 4));
    let counted = plain.weight_decay(0.1).counter(&[1.0], 10);
    for (optimiser, rows, lengths, message) in [
        (plain, rows, [9, 9, 12], "w has length 9, which is not a whole number of rows of 4"),
        (plain, rows, [8, 4, 12], "h has length 4, and 8 is needed"),
        (Adagrad::rowwise(0.1), rows, [8, 8, 12], "h has length 8, and 2 is needed"),
        (counted, rows, [8, 8, 12], "counts has length 1, and 2 is needed"),
        (plain, rows, [8, 8, 11], "grads has length 11, and 12 is needed"),
        (plain, rows, [8, 8, 16], "grads has length 16, and 12 is needed"),
        (plain, rows.bags(&[0, 3]), [8, 8, 12], "grads has length 12, and 4 is needed"),
        (plain, rows.batch_stride(5), [8, 8, 13], "grads has length 13, and 14 is needed"),
        (plain, rows.batch_stride(3), [8, 8, 12], "a batch stride of 3 is less than the width, 4"),
        (plain, rows.weights(&[1.0]), [8, 8, 12], "weights has length 1, and 3 is needed"),
        (plain, Rows::new(&[0], 0), [0, 0, 0], "the width of a row must be at least 1"),
    ] {
        assert_eq!(refusal(optimiser, rows, lengths), message);
    }
    for rows in [rows.batch_stride(usize::MAX / 2), Rows::new(&[0, 0], usize::MAX)] {
        assert!(refusal(plain, rows, [0, 0, 12]).ends_with("too large to address"));
    }
}

#[test]
fn bad_offsets_are_refused() {
    let rows = Rows::new(&[0, 1, 0], 1);
    for (offsets, start) in [
        (&[][..], "the offsets are empty"),
        (&[0], "offset 0 is 0"),
        (&[1, 3], "offset 0 is 1"),
        (&[0, 2], "offset 1 is 2"),
        (&[0, 4], "offset 1 is 4"),
        (&[0, -1, 3], "offset 1 is -1"),
        (&[0, 2, 1, 3], "offset 2 is 1"),
    ] {
        let bags = offsets.len().saturating_sub(1);
        let message = refusal(Adagrad::new(0.1), rows.bags(offsets), [2, 2, bags]);
        assert!(message.starts_with(start), "{message}");
        let error = rows.bags(offsets).lookup(&[0.0; 2], &mut vec![0.0; bags]).unwrap_err();
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn nothing_to_do_is_no_error() {
    let none = Rows::<i64>::new(&[], 4);
    for rows in [none, none.coalesce(), none.bags(&[0]), Rows::new(&[], usize::MAX).mean()] {
        Adagrad::new(0.1).apply(rows, &mut [], &mut [], &[]).unwrap();
        rows.lookup(&[], &mut []).unwrap();
    }
}

#[test]
fn an_update_stops_at_the_first_bad_index() {
    // The last three are row 0 to whatever drops their high bits.
    for bad in [-1, 2, i64::MAX, i64::MIN, 1 << 32, 1 << 62] {
        let ids = [0, bad, 1];
        let rows = Rows::new(&ids, 1);
        for rows in [rows, rows.coalesce(), rows.padding(7), rows.prefetch(1)] {
            let (mut w, mut h) = ([0.0; 2], [0.0; 2]);
            let error = Adagrad::new(1.0).apply(rows, &mut w, &mut h, &[2.0; 3]).unwrap_err();
            assert_eq!((error.rows_done(), w, h), (1, [-1.0, 0.0], [4.0, 0.0]));
            let message = format!("index {bad}, at position 1, is outside a table of 2 rows");
            assert_eq!(error.to_string(), message);
        }
    }
}

#[test]
fn threads_stop_there_too() {
    let (width, mut ids, grads) = (64, indices(1, 5000, 100), numbers(2, 5000 * 64));
    (ids[3210], ids[4000]) = (-1, 100);
    let run = |rows: Rows<i32>, grads: &[f32]| {
        let (mut w, mut h) = (vec![0.0; 100 * width], vec![0.0; 100]);
        (Adagrad::rowwise(0.1).apply(rows, &mut w, &mut h, grads), w)
    };
    let (_, expected) = run(Rows::new(&ids[..3210], width).threads(1), &grads[..3210 * width]);
    with_four_threads(|| {
        for threads in [1, 4] {
            let (outcome, w) = run(Rows::new(&ids, width).threads(threads), &grads);
            assert_eq!(outcome.unwrap_err().rows_done(), 3210);
            assert_same_bits(&w, &expected, threads);
        }
    });
}

#[test]
fn a_lookup_writes_nothing_if_it_fails() {
    let (table, mut pooled) = ([1.0; 4], [7.0; 4]);
    let error = Rows::new(&[1, 2], 2).lookup(&table, &mut pooled).unwrap_err();
    assert!(matches!(error, Error::IndexOutsideTable { position: 1, index: 2, rows: 2, .. }));
    assert!(Rows::new(&[0], 2).lookup(&table, &mut pooled).is_err());
    assert!(Rows::new(&[0, 0], 2).lookup(&table[..3], &mut pooled).is_err());
    assert_eq!(pooled, [7.0; 4]);
}
