//! `#[adagrad_kernel]`: the stock optimisers, pooled lookup, and users' rules.

use kernels::Rows;

use crate::operand::fenced;
use crate::samples::{Digest, Samples};

const TABLE_ROWS: usize = 3;
/// They end on the table's last row, and so at its fence.
const INDICES: [i64; 4] = [2, 0, 1, 2];
/// Each length of tail, and widths that are unrolled.
const WIDTHS: [usize; 7] = [1, 2, 7, 16, 21, 46, 64];

/// Calls `apply` with rows of each width, and with weights, squares and gradients that are fenced.
/// Returns the digest of the two tables.
fn updates(is_rowwise: bool, apply: impl Fn(Rows<i64>, &mut [f32], &mut [f32], &[f32])) -> Digest {
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    for width in WIDTHS {
        let squares = samples.take::<f32>(TABLE_ROWS * if is_rowwise { 1 } else { width });
        let mut h = fenced(squares.into_iter().map(f32::abs).collect());
        let mut w = fenced(samples.take(TABLE_ROWS * width));
        let grads = fenced(samples.take(INDICES.len() * width));
        let indices = fenced(INDICES.to_vec());
        apply(Rows::new(&indices, width).threads(1), &mut w, &mut h, &grads);
        results.add(&w);
        results.add(&h);
    }
    results
}

mod stock {
    use kernels::{Adagrad, Rows};

    use super::{INDICES, TABLE_ROWS, WIDTHS, updates};
    use crate::kernel::confirm;
    use crate::operand::fenced;
    use crate::samples::{Digest, Samples};

    const COUNTS: [f64; TABLE_ROWS] = [3.0, 0.0, 70.0];

    /// `fast_math` has no digest, since its bits depend on the variant.
    #[track_caller]
    fn conforms(exact: Adagrad, digest: u64) {
        let is_rowwise = exact.table().name().starts_with("rowwise");
        let [exact, _] = [exact, exact.fast_math()].map(|optimiser| {
            confirm!(optimiser.table(), None);
            updates(is_rowwise, |rows, w, h, grads| optimiser.apply(rows, w, h, grads).unwrap())
        });
        exact.assert_is(digest);
    }

    #[test]
    fn adagrad() {
        conforms(Adagrad::new(0.1), 0x4f0e_ad4e_dfe0_f3b3);
    }

    #[test]
    fn adagrad_decayed() {
        conforms(Adagrad::new(0.1).weight_decay(0.3), 0xcd1e_b97b_d98f_9079);
    }

    #[test]
    fn adagrad_counted() {
        conforms(Adagrad::new(0.1).weight_decay(0.3).counter(&COUNTS, 10), 0x7a34_5d90_5486_184b);
    }

    #[test]
    fn rowwise() {
        conforms(Adagrad::rowwise(0.1), 0x8cad_a60c_3efc_546b);
    }

    #[test]
    fn rowwise_decayed() {
        conforms(Adagrad::rowwise(0.1).weight_decay(0.3), 0x2c59_2d99_1488_01e5);
    }

    #[test]
    fn rowwise_counted() {
        conforms(
            Adagrad::rowwise(0.1).weight_decay(0.3).counter(&COUNTS, 10),
            0xf9b9_f831_1837_d213,
        );
    }

    #[test]
    fn lookup() {
        let (mut samples, mut results) = (Samples::new(), Digest::new());
        for width in WIDTHS {
            let table = fenced(samples.take(TABLE_ROWS * width));
            let weights = fenced(samples.take(INDICES.len()));
            let mut pooled = fenced(vec![0.0; 3 * width]);
            let bags = Rows::new(&INDICES, width).bags(&[0, 1, 1, 4]).threads(1);
            for rows in [bags, bags.weights(&weights), bags.mean()] {
                rows.lookup(&table, &mut pooled).unwrap();
                results.add(&pooled);
            }
        }
        results.assert_is(0x3bde_f4ae_c1f7_c413);
    }
}

mod user {
    use super::{INDICES, TABLE_ROWS, rules, updates};
    use crate::kernel::confirm;
    use crate::operand::fenced;
    use crate::samples::{Digest, Samples};

    #[test]
    fn clipped() {
        confirm!(rules::clipped::TABLE, Some(rules::clipped::ASSEMBLY));
        updates(false, |rows, w, h, grads| rules::clipped::apply(rows, w, h, grads, 0.5).unwrap())
            .assert_is(0x7865_f7d1_ba08_11f7);
    }

    #[test]
    fn a_signalling_nan_is_ignored() {
        for update in [rules::clipped::apply, rules::clipped::reference] {
            let mut h = [f32::from_bits(0x7f80_0001)];
            update(kernels::Rows::new(&[0], 1), &mut [0.0], &mut h, &[-2.0], 0.5).unwrap();
            assert_eq!(h, [2.0]);
        }
    }

    #[test]
    fn spilled_rule() {
        use crate::crowded::spilled_rule;
        confirm!(spilled_rule::TABLE, Some(spilled_rule::ASSEMBLY));
        updates(true, |rows, w, h, g| spilled_rule::apply(rows, w, h, g, g, g, g, 0.5).unwrap())
            .assert_is(0xebe6_5726_481b_6ea9);
    }

    #[test]
    fn narrow_and_swapped() {
        use kernels::{Rows, bf16, f16};

        confirm!(rules::narrow::TABLE, Some(rules::narrow::ASSEMBLY));
        let (mut samples, mut results) = (Samples::new(), Digest::new());
        for width in [4, 12, 20, 44] {
            let (mut w, mut h) = (
                fenced(samples.take::<f16>(TABLE_ROWS * width)),
                fenced(samples.take::<i8>(TABLE_ROWS * width)),
            );
            let (mut peak, g) = (
                fenced(samples.take::<u8>(TABLE_ROWS)),
                samples.take::<bf16>(INDICES.len() * width),
            );
            rules::narrow::apply(Rows::new(&INDICES, width), &mut w, &mut h, &mut peak, &g)
                .unwrap();
            results.add(&w);
            results.add(&h);
            results.add(&peak);
        }
        results.assert_is(0xd277_3ab5_baf7_2d64);
    }

    #[test]
    fn trust_ratio() {
        confirm!(rules::trust_ratio::TABLE, Some(rules::trust_ratio::ASSEMBLY));
        updates(true, |rows, w, h, grads| rules::trust_ratio::apply(rows, w, h, grads).unwrap())
            .assert_is(0xf5f4_6329_41ce_6883);
    }
}

mod rules {
    use kernels::{Row, adagrad_kernel};

    #[adagrad_kernel(block_size = [7])]
    pub fn clipped(w: &mut Row, h: &mut Row, g: Row, limit: f32) {
        *h = h.max(g.abs());
        *w -= g.abs().lt(limit).select(g, g / *h * limit);
    }

    #[adagrad_kernel(block_size = [12], inline)]
    pub fn narrow(
        #[stored(f16)] w: &mut Row,
        #[stored(i8)] h: &mut Row,
        #[stored(u8)] peak: &mut f32,
        #[stored(bf16)] g: Row,
    ) {
        *peak = 0.5 * *peak + h.reduce_max() - g.reduce_min() / g.len() as f32;
        *w -= g.swap_pairs() + w.swap_halves() / 8.0;
        *h += 40.0 * g;
    }

    #[adagrad_kernel(block_size = [21], prefetch = 2)]
    pub fn trust_ratio(w: &mut Row, ratio: &mut f32, g: Row) {
        *ratio = ((*w * *w).sum() / (g * g).sum()).sqrt().min(*ratio + 1.0);
        *w -= *ratio * g;
    }
}
