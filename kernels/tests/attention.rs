//! `nn::Attention` against its definition in `f64`.

#[path = "support/counting.rs"]
mod counting;

use fastrand::Rng;
use kernels::nn::Attention;
use kernels::{BatchMut, BatchRef, MatRef, bf16, epilogue, f16};

#[epilogue]
fn alibi(
    x: f32,
    #[row_index] i: i32,
    #[col_index] j: i32,
    #[batch_index] head: u32,
    slope: f32,
) -> f32 {
    x - slope * (head + 1) as f32 * (i - j).abs() as f32
}

#[epilogue]
fn masked(x: f32, #[per_col] of_key: f32, #[per_element] of_pair: f32) -> f32 {
    x + of_key + of_pair
}

#[epilogue]
fn added(x: f32, #[output] old: f32) -> f32 {
    x + old
}

/// Heads, KV heads, queries, keys, the width of Q and K, and that of V.
type Size = [usize; 6];

/// Every tensor has its heads side by side in each row, as a projection leaves them.
struct Case {
    size: Size,
    q: Vec<f32>,
    k: Vec<f32>,
    v: Vec<f32>,
}

fn interleaved<T>(all: &[T], [heads, rows, cols]: [usize; 3]) -> BatchRef<'_, T> {
    BatchRef::strided(all, 0, (heads, rows, cols), (cols as isize, (heads * cols) as isize, 1))
        .unwrap()
}

impl Case {
    /// The keys and the values are exact in both kinds of half float.
    fn new(size @ [heads, kv_heads, queries, keys, d, width]: Size) -> Self {
        let mut rng = Rng::with_seed(1);
        let [q, k, v] = [heads * queries * d, kv_heads * keys * d, kv_heads * keys * width]
            .map(|len| (0..len).map(|_| f32::from(rng.i8(..)) / 64.0).collect());
        Self { size, q, k, v }
    }

    fn with<'a, K, V>(&'a self, k: &'a [K], v: &'a [V]) -> Attention<'a, K, V>
    where
        f32: kernels::Product<K, Acc = f32> + kernels::Product<V, Acc = f32>,
    {
        let [heads, kv_heads, queries, keys, d, width] = self.size;
        Attention::new(
            interleaved(&self.q, [heads, queries, d]),
            interleaved(k, [kv_heads, keys, d]),
            interleaved(v, [kv_heads, keys, width]),
        )
    }

    fn attention(&self) -> Attention<'_, f32, f32> {
        self.with(&self.k, &self.v)
    }

    fn result(&self, run: impl FnOnce(BatchMut<f32>) -> Result<(), kernels::Error>) -> Vec<f32> {
        let [heads, _, queries, _, _, width] = self.size;
        let (mut out, strides) = (
            vec![f32::NAN; heads * queries * width],
            (width as isize, (heads * width) as isize, 1),
        );
        run(BatchMut::strided(&mut out, 0, (heads, queries, width), strides).unwrap()).unwrap();
        out
    }

    /// `rule` takes a score before it is scaled, and its head, query and key.
    #[track_caller]
    fn assert_is(&self, found: &[f32], rule: impl Fn(f64, [usize; 3]) -> f64) {
        let [heads, kv_heads, queries, keys, d, width] = self.size;
        // A long case is checked in part.
        for row in (0..heads * queries).step_by(1 + heads * queries * keys / 20_000) {
            let (query, head) = (row / heads, row % heads);
            let of_key = |key: usize| key * kv_heads + head / (heads / kv_heads);
            let dot = |key| {
                (0..d)
                    .map(|at| f64::from(self.q[row * d + at] * self.k[of_key(key) * d + at]))
                    .sum()
            };
            let scores: Vec<f64> =
                (0..keys).map(|key| rule(dot(key), [head, query, key])).collect();
            let greatest = scores.iter().copied().fold(f64::MIN, f64::max);
            let weights: Vec<f64> = scores.iter().map(|score| (score - greatest).exp()).collect();
            let total = weights.iter().sum::<f64>().max(1.0);
            for at in 0..width {
                let terms = weights
                    .iter()
                    .enumerate()
                    .map(|(key, it)| it * f64::from(self.v[of_key(key) * width + at]));
                let (found, expected) = (found[row * width + at], terms.sum::<f64>() / total);
                assert!(
                    (f64::from(found) - expected).abs() < 2e-5,
                    "{:?}: {found} for {expected} in row {row}",
                    self.size
                );
            }
        }
    }

    fn scaled(&self, score: f64) -> f64 {
        score / (self.size[4].max(1) as f64).sqrt()
    }

    fn causally(&self, score: f64, [_, query, key]: [usize; 3]) -> f64 {
        if key + self.size[2] <= query + self.size[3] { score } else { f64::NEG_INFINITY }
    }
}

const SIZES: [Size; 11] = [
    [1, 1, 1, 1, 1, 1],
    [2, 2, 5, 5, 8, 3],
    [6, 2, 70, 70, 16, 24],
    [1, 1, 450, 450, 8, 8],
    [4, 1, 3, 1700, 12, 5],
    [8, 2, 1, 2100, 32, 32],
    [2, 1, 150, 40, 4, 4],
    [3, 3, 100, 700, 5, 9],
    [300, 1, 2, 9, 4, 4],
    [2, 1, 3, 0, 4, 4],
    [2, 1, 3, 4, 0, 2],
];

#[test]
fn it_is_the_softmax_of_the_scores_times_the_values() {
    for case in SIZES.map(Case::new) {
        case.assert_is(&case.result(|out| case.attention().run(out)), |score, _| {
            case.scaled(score)
        });
        let causal = case.result(|out| case.attention().causal().scale(-0.5).run(out));
        case.assert_is(&causal, |score, at| case.causally(-0.5 * score, at));
    }
}

#[test]
fn keys_and_values_may_be_half_floats_or_have_any_strides() {
    for case in [SIZES[2], SIZES[5]].map(Case::new) {
        let k: Vec<f16> = case.k.iter().copied().map(f16::from_f32).collect();
        let v: Vec<bf16> = case.v.iter().copied().map(bf16::from_f32).collect();
        case.assert_is(&case.result(|out| case.with(&k, &v).run(out)), |score, _| {
            case.scaled(score)
        });
    }
    // With one head, a square tensor read by columns is another case's.
    let mut case = Case::new([1, 1, 40, 40, 40, 40]);
    let [q, k, v] = [&case.q, &case.k, &case.v].map(|it| interleaved(it, [1, 40, 40]).t());
    let transposed = |all: &[f32]| Vec::from_iter((0..1600).map(|at| all[at % 40 * 40 + at / 40]));
    let found = transposed(&case.result(|out| Attention::new(q, k, v).run(out.t())));
    [case.q, case.k, case.v] = [&case.q, &case.k, &case.v].map(|it| transposed(it));
    case.assert_is(&found, |score, _| case.scaled(score));
}

#[test]
fn a_rule_sees_the_head_and_both_positions() {
    for case in SIZES.map(Case::new) {
        let shift = case.size[3] as i32 - case.size[2] as i32;
        let rule = |score, [head, query, key]: [usize; 3]| {
            case.scaled(score)
                + f64::from(alibi(0.0, query as i32 + shift, key as i32, head as u32, 1.0 / 1024.0))
        };
        case.assert_is(
            &case.result(|out| case.attention().scores(alibi::with(1.0 / 1024.0)).run(out)),
            rule,
        );
        let causal =
            case.result(|out| case.attention().causal().scores(alibi::with(1.0 / 1024.0)).run(out));
        case.assert_is(&causal, |score, at| case.causally(rule(score, at), at));
    }
}

#[test]
fn minus_infinity_masks_and_a_query_with_no_key_gives_zeros() {
    for case in [SIZES[2], SIZES[4]].map(Case::new) {
        let ([heads, _, queries, keys, _, width], mask) =
            (case.size, |hides| if hides { f32::NEG_INFINITY } else { 0.0 });
        let of_keys: Vec<f32> = (0..keys).map(|key| mask(key < keys / 2 || key % 7 == 0)).collect();
        let of_pairs: Vec<f32> = (0..queries * keys).map(|at| mask(at / keys == 1)).collect();
        let rule = masked::with(&of_keys, MatRef::row_major(&of_pairs, queries, keys).unwrap());
        let found = case.result(|out| case.attention().scores(rule).run(out));
        case.assert_is(&found, |score, [_, query, key]| {
            case.scaled(score) + f64::from(of_keys[key] + of_pairs[query * keys + key])
        });
        assert_eq!(found[heads * width..][..heads * width], vec![0.0; heads * width]);
    }
}

#[test]
fn huge_scores_do_not_overflow_and_a_nan_spoils_only_its_own_query() {
    let mut case = Case::new([1, 1, 3, 1200, 4, 2]);
    let found = case.result(|out| case.attention().scale(1024.0).run(out));
    case.assert_is(&found, |score, _| 1024.0 * score);
    case.q[5] = f32::NAN;
    let spoilt = case.result(|out| case.attention().scale(1024.0).run(out));
    assert!(
        spoilt[2..4].iter().all(|it| it.is_nan())
            && spoilt[..2] == found[..2]
            && spoilt[4..] == found[4..]
    );
}

#[test]
fn no_bit_depends_on_the_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for case in [[4, 2, 300, 300, 16, 16], [4, 1, 1, 9000, 32, 32]].map(Case::new) {
        let on = |threads| {
            case.result(|out| pool.install(|| case.attention().causal().threads(threads).run(out)))
        };
        assert!(on(4) == on(1) && on(2) == on(1));
    }
}

#[test]
fn the_scores_are_never_all_in_memory() {
    let (case, before) = (Case::new([1, 1, 2048, 2048, 2, 2]), counting::ALLOCATED.get());
    case.result(|out| case.attention().threads(1).run(out));
    assert!(counting::ALLOCATED.get() - before < 2048 * 2048 * size_of::<f32>() / 2);
}

#[test]
fn shapes_that_do_not_fit_are_named_and_nothing_is_written() {
    let (zeros, mut out) = ([0.0f32; 200], [7.0; 200]);
    let mut refusal = |[q, k, v, [heads, rows, cols]]: [[usize; 3]; 4]| {
        let [q, k, v] = [q, k, v].map(|shape| interleaved(&zeros, shape));
        let to = BatchMut::row_major(&mut out, heads, rows, cols).unwrap();
        Attention::new(q, k, v).scores(added::with()).run(to).unwrap_err().to_string()
    };
    let shape = |what, found, needed| {
        format!("{what} has heads, rows and columns of {found}, and attention needs {needed}")
    };
    assert_eq!(
        refusal([[4, 3, 8], [2, 5, 7], [2, 5, 6], [4, 3, 6]]),
        shape("K", "[2, 5, 7]", "[2, 5, 8]")
    );
    assert_eq!(
        refusal([[4, 3, 8], [2, 5, 8], [1, 4, 6], [4, 3, 6]]),
        shape("V", "[1, 4, 6]", "[2, 5, 6]")
    );
    assert_eq!(
        refusal([[4, 3, 8], [2, 5, 8], [2, 5, 6], [4, 3, 8]]),
        shape("the output", "[4, 3, 8]", "[4, 3, 6]")
    );
    for kv_heads in [0, 3] {
        let message = format!("Q has 4 heads, which is no multiple of the {kv_heads} of K and V");
        assert_eq!(refusal([[4, 3, 8], [kv_heads, 5, 8], [kv_heads, 5, 6], [4, 3, 6]]), message);
    }
    assert_eq!(
        refusal([[4, 3, 8], [2, 5, 8], [2, 5, 6], [4, 3, 6]]),
        "scores have no previous value for an `#[output]` argument"
    );
    assert_eq!(out, [7.0; 200]);
}

#[test]
fn a_scale_may_be_so_large_that_only_the_scores_stay_finite() {
    let [q, k, v] = [&[10.0f32][..], &[0.01, 0.02], &[1.0, 3.0]]
        .map(|column| BatchRef::row_major(column, 1, column.len(), 1).unwrap());
    for (scale, expected) in [(1e38, 3.0), (-1e38, 1.0)] {
        let mut out = [0.0];
        let to = BatchMut::row_major(&mut out, 1, 1, 1).unwrap();
        Attention::new(q, k, v).scale(scale).run(to).unwrap();
        assert_eq!(out, [expected]);
    }
}
