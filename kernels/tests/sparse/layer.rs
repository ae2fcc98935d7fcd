//! Bags, weights, padding, strides, coalescing and threads, against the plain calls they stand for.

use std::collections::BTreeMap;

use kernels::{Adagrad, HugePages, Rows};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_same_bits, indices, numbers, positive, with_four_threads};

const PADDING: i32 = 1;

#[derive(Clone, Debug)]
struct Layer {
    width: usize,
    table_rows: usize,
    ids: Vec<i32>,
    offsets: Option<Vec<i32>>,
    weights: Option<Vec<f32>>,
    gap: usize,
    is_padded: bool,
    is_mean: bool,
    is_coalesced: bool,
}

impl Layer {
    /// Each bit of `options` turns one on.
    fn new(seed: u64, options: u8, (table_rows, width): (usize, usize), count: usize) -> Self {
        let has = |bit: u8| options >> bit & 1 == 1;
        let mut offsets = indices(seed + 1, count / 3, count + 1);
        offsets.extend([0, count as i32]);
        offsets.sort();
        Self {
            width,
            table_rows,
            ids: indices(seed, count, table_rows),
            offsets: has(0).then_some(offsets),
            weights: has(1).then(|| numbers(seed + 2, count)),
            gap: if has(2) { 3 } else { 0 },
            is_padded: has(3),
            is_mean: has(4),
            is_coalesced: has(5),
        }
    }

    fn rows(&self) -> Rows<'_, i32> {
        let mut rows = Rows::new(&self.ids, self.width);
        rows = self.offsets.as_ref().map_or(rows, |offsets| rows.bags(offsets));
        rows = self.weights.as_ref().map_or(rows, |weights| rows.weights(weights));
        rows = if self.gap > 0 { rows.batch_stride(self.width + self.gap) } else { rows };
        rows = if self.is_padded { rows.padding(PADDING) } else { rows };
        rows = if self.is_mean { rows.mean() } else { rows };
        if self.is_coalesced { rows.coalesce() } else { rows }
    }

    /// Each bag's table rows, with their weights.
    fn bags(&self) -> Vec<Vec<(usize, f32)>> {
        let offsets = self.offsets.clone().unwrap_or_else(|| (0..=self.ids.len() as i32).collect());
        let bag = |ends: &[i32]| {
            let mut kept: Vec<usize> = (ends[0] as usize..ends[1] as usize).collect();
            kept.retain(|&at| !self.is_padded || self.ids[at] != PADDING);
            let share = if self.is_mean { 1.0 / kept.len() as f32 } else { 1.0 };
            let weight = |at: usize| self.weights.as_ref().map_or(1.0, |weights| weights[at]);
            kept.into_iter().map(|at| (self.ids[at] as usize, weight(at) * share)).collect()
        };
        offsets.windows(2).map(bag).collect()
    }

    fn check_lookup(&self, threads: usize) {
        let (width, stride, bags) = (self.width, self.width + self.gap, self.bags());
        let table = numbers(5, self.table_rows * width);
        let mut found = numbers(6, bags.len() * stride);
        let mut expected = found.clone();
        for (bag, pooled) in bags.iter().zip(expected.chunks_mut(stride)) {
            pooled[..width].fill(0.0);
            for &(row, weight) in bag {
                add_scaled(&mut pooled[..width], weight, &table[row * width..]);
            }
        }
        self.rows().threads(threads).lookup(&table, &mut found).unwrap();
        assert_same_bits(&found, &expected, "lookup");
    }

    fn check_update(&self, threads: usize) {
        let (width, stride, bags) = (self.width, self.width + self.gap, self.bags());
        let grads = numbers(7, bags.len() * stride);
        let mut steps: BTreeMap<(usize, usize), Vec<f32>> = BTreeMap::new();
        let terms = bags.iter().zip(grads.chunks(stride));
        let terms = terms.flat_map(|(bag, grad)| bag.iter().map(move |&term| (term, grad)));
        for (order, ((row, weight), grad)) in terms.enumerate() {
            let step = steps.entry((row, if self.is_coalesced { 0 } else { order }));
            add_scaled(step.or_insert_with(|| vec![0.0; width]), weight, grad);
        }
        let ids: Vec<i32> = steps.keys().map(|&(row, _)| row as i32).collect();
        let plain_grads: Vec<f32> = steps.into_values().flatten().collect();

        for (optimiser, states) in [(Adagrad::new(0.1), width), (Adagrad::rowwise(0.1), 1)] {
            let run = |rows, grads: &[f32]| {
                let mut w = numbers(8, self.table_rows * width);
                let mut h = positive(9, self.table_rows * states);
                optimiser.apply(rows, &mut w, &mut h, grads).unwrap();
                [w, h].concat()
            };
            let expected = run(Rows::new(&ids, width).threads(1), &plain_grads);
            assert_same_bits(&run(self.rows().threads(threads), &grads), &expected, "update");
        }
    }
}

fn add_scaled(sum: &mut [f32], weight: f32, row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, x)| *sum += weight * x);
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn options_equal_the_plain_call(
        seed in 0..1000u64, options in 0..64u8, width in 1..140usize, count in 0..60usize,
    ) {
        let layer = Layer::new(seed, options, (9, width), count);
        layer.check_lookup(1);
        layer.check_update(1);
    }
}

#[test]
fn threads_change_no_bit() {
    with_four_threads(|| {
        for (options, threads) in [(0, 2), (0, 4), (0b1101, 3), (0b1_0011, 4), (0b10_1111, 3)] {
            let layer = Layer::new(1, options, (300, 67), 4000);
            layer.check_lookup(threads);
            layer.check_update(threads);
        }
    });
}

#[test]
fn options_hold_from_one_list_of_indices_to_the_next() {
    for options in 0..64 {
        for (table_rows, count) in [(40, 257), (100_000, 700)] {
            Layer::new(options.into(), options, (table_rows, 3), count).check_update(1);
        }
    }
}

#[test]
fn bags_may_be_of_one_index_or_longer_than_a_list() {
    for offsets in [Vec::from_iter(0..=900), vec![0, 0, 1, 600, 600, 900, 900]] {
        for options in (0..64).step_by(2) {
            let offsets = Some(offsets.clone());
            let layer = Layer { offsets, ..Layer::new(2, options, (50, 5), 900) };
            layer.check_lookup(1);
            layer.check_update(1);
        }
    }
}

#[test]
fn a_batch_with_more_distinct_indices_than_are_held_is_coalesced() {
    with_four_threads(|| {
        Layer::new(3, 0b10_1001, (90_000, 1), 70_000).check_update(1);
        for (options, threads) in [(0b10_0000, 1), (0b10_1101, 3), (0b11_1011, 2)] {
            Layer::new(4, options, (700, 2000), 800).check_update(threads);
        }
    });
}

/// Sixteen neighbouring rows share a partition, and fewer sums of this width are held.
#[test]
fn a_partition_with_more_distinct_indices_than_are_held_is_coalesced() {
    for options in [0b10_0000, 0b10_0011] {
        let ids = Vec::from_iter((0..40).map(|at| at * 7 % 16));
        Layer { ids, ..Layer::new(5, options, (16, 90_001), 40) }.check_update(1);
    }
}

#[test]
fn as_many_groups_as_can_be_numbered_are_coalesced() {
    for table_rows in [65_535, 65_536] {
        let ids = Vec::from_iter((0..table_rows as i32).chain(65_000..65_535));
        Layer { ids, ..Layer::new(6, 0b10_0000, (table_rows, 1), 0) }.check_update(1);
    }
}

#[test]
fn a_row_wider_than_the_stage_is_weighted_whole() {
    Layer::new(1, 0b10_0011, (3, 5000), 7).check_update(1);
}

#[test]
fn an_empty_bag_pools_to_zeros() {
    let mut pooled = [f32::NAN; 6];
    let rows = Rows::new(&[1i64, 0, -1], 2).bags(&[0, 0, 2, 3]).padding(-1).mean();
    rows.lookup(&[1.0, 2.0, 3.0, 6.0], &mut pooled).unwrap();
    assert_eq!(pooled, [0.0, 0.0, 2.0, 4.0, 0.0, 0.0]);
}

#[test]
fn huge_pages_are_aligned_slices_of_any_plain_type() {
    let mut table = HugePages::filled(1 << 19, 0.5f32).unwrap();
    table[7] = 1.0;
    assert_eq!(table.as_ptr().addr() % (2 << 20), 0);
    assert_eq!(table.iter().sum::<f32>(), 262_144.5);
    assert_eq!(
        *HugePages::from_fn(2, |at| (at as u8, [1.0f64; 2])).unwrap(),
        [(0, [1.0; 2]), (1, [1.0; 2])]
    );
    assert!(HugePages::filled(0, 0u64).unwrap().is_empty());
    assert!(HugePages::filled(usize::MAX / 2, 0u64).is_err());
}
