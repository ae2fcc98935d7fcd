//! No routine touches a byte outside its operands, however large they are.

use kernels::{Adagrad, Rows};

use crate::support::guard::{Guarded, Side};

fn filled<T: Copy>(len: usize, value: T, side: Side) -> Guarded<T> {
    Guarded::new(&vec![value; len], side)
}

#[test]
fn every_operand_may_touch_a_guard_page() {
    for (width, side) in (1..=34).chain([64, 127]).flat_map(|n| Side::BOTH.map(|side| (n, side))) {
        let (ids, counts) = (Guarded::new(&[0, 1, 1], side), filled(2, 0.0, side));
        let rows = Rows::new(&ids, width).prefetch(1);
        for (plain, states) in [(Adagrad::new(1.0), width), (Adagrad::rowwise(1.0), 1)] {
            for optimiser in [plain, plain.weight_decay(0.5).counter(&counts, 1)] {
                for rows in [rows, rows.mean()] {
                    let [mut w, mut h] = [width, states].map(|len| filled(2 * len, 0.0, side));
                    let mut batch = filled(3 * width, 2.0, side);
                    optimiser.apply(rows, &mut w, &mut h, &batch).unwrap();
                    rows.lookup(&w, &mut batch).unwrap();
                    assert!(batch[..width].iter().all(|&x| x == -1.0), "width {width}");
                }
            }
        }
    }
}

#[test]
fn an_index_is_checked_before_any_entry_is_read() {
    let [mut w, mut h] = [8, 2].map(|len| filled(len, 0.0, Side::End));
    let counts = filled(2, 1.0, Side::End);
    let optimiser = Adagrad::rowwise(1.0).weight_decay(0.5).counter(&counts, 1);
    let outcome = optimiser.apply(Rows::new(&[1, 2], 4).prefetch(1), &mut w, &mut h, &[1.0; 8]);
    assert_eq!(outcome.unwrap_err().rows_done(), 1);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_row_past_four_gibibytes_is_the_one_updated() {
    let (width, row) = (65536, 32768);
    // SAFETY: zero bytes are an `f32`.
    let [mut w, mut h] = [width, 1].map(|each| unsafe { Guarded::<f32>::lazy((row + 1) * each) });
    let (ids, mut batch) = ([row as i32], vec![2.0; width]);
    let rows = Rows::new(&ids, width);
    Adagrad::rowwise(1.0).apply(rows, &mut w, &mut h, &batch).unwrap();
    for (at, expected) in [(0, 0.0), (row / 2, 0.0), (row - 1, 0.0), (row, -1.0)] {
        assert!(w[at * width..][..width].iter().all(|&x| x == expected), "row {at}");
    }
    rows.lookup(&w, &mut batch).unwrap();
    assert_eq!((batch[0], h[row], h[0]), (-1.0, 4.0, 0.0));
}
