//! Every kind of rule gets the sums of a coalesced call, against a plain call that is given them.

use kernels::{Row, Rows, adagrad_kernel, f16};

use crate::{assert_same_bits, indices, numbers, with_four_threads};

const PADDING: usize = usize::MAX;

#[adagrad_kernel]
fn two_batches(w: &mut Row, g: Row, other: Row) {
    *w = *w * other - g;
}

#[adagrad_kernel]
fn no_batch(w: &mut Row) {
    *w += 1.0;
}

#[adagrad_kernel]
fn swapped(w: &mut Row, g: Row) {
    *w = *w * 0.5 - g.swap_pairs();
}

#[adagrad_kernel]
fn rounded(#[stored(f16)] w: &mut Row, g: Row) {
    *w -= g;
}

/// The first of each index gets the sum of its rows, and the others become padding.
fn summed(ids: &[usize], batch: &[f32]) -> (Vec<usize>, Vec<f32>) {
    let (width, mut firsts, mut sums) = (batch.len() / ids.len(), ids.to_vec(), batch.to_vec());
    for (at, id) in ids.iter().enumerate() {
        if let Some(first) = ids[..at].iter().position(|it| it == id) {
            firsts[at] = PADDING;
            (0..width).for_each(|j| sums[first * width + j] += batch[at * width + j]);
        }
    }
    (firsts, sums)
}

/// A slot for each row; a hash table; rows shared among threads; and partitions.
const SIZES: [[usize; 3]; 4] = [[50, 6, 600], [9000, 18, 600], [200, 256, 600], [500, 2500, 450]];

/// `update` is given the rows, two batches and the length of a table, and returns that table.
fn check(update: impl Fn(Rows<usize>, [&[f32]; 2], usize) -> Vec<f32> + Sync) {
    with_four_threads(|| {
        for [rows, width, count] in SIZES {
            let ids = Vec::from_iter(indices(1, count, rows).into_iter().map(|id| id as usize));
            let [g, other] = [2, 3].map(|seed| numbers(seed, count * width));
            let [(firsts, g_sums), (_, other_sums)] = [&g, &other].map(|it| summed(&ids, it));
            let plain = Rows::from_usize(&firsts, width).padding(PADDING).threads(1);
            let expected = update(plain, [&g_sums, &other_sums], rows * width);
            let found =
                update(Rows::from_usize(&ids, width).coalesce(), [&g, &other], rows * width);
            assert_same_bits(&found, &expected, format!("{rows} rows of {width}"));
        }
    });
}

#[test]
fn each_batch_has_its_own_sum() {
    check(|rows, [g, other], len| {
        let mut w = vec![1.5; len];
        two_batches::apply(rows, &mut w, g, other).unwrap();
        w
    });
}

#[test]
fn a_rule_without_a_batch_runs_once_for_each_index() {
    check(|rows, _, len| {
        let mut w = vec![0.0; len];
        no_batch::apply(rows, &mut w).unwrap();
        w
    });
}

#[test]
fn a_sum_may_be_swapped() {
    check(|rows, [g, _], len| {
        let mut w = vec![1.5; len];
        swapped::apply(rows, &mut w, g).unwrap();
        w
    });
}

#[test]
fn a_sum_is_rounded_as_at_the_first_position_of_its_index() {
    check(|rows, [g, _], len| {
        let mut w = vec![f16::ONE; len];
        rounded::apply(rows.stochastic_rounding(7), &mut w, g).unwrap();
        w.into_iter().map(f16::to_f32).collect()
    });
}

#[adagrad_kernel]
fn no_row(uses: &mut u32) {
    *uses += 1;
}

#[test]
fn a_rule_without_a_row_takes_any_width() {
    let mut uses = [0; 2];
    no_row::apply(Rows::new(&[1, 1], usize::MAX / 2).coalesce(), &mut uses).unwrap();
    assert_eq!(uses, [0, 1]);
}
