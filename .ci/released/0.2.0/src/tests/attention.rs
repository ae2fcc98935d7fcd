//! Attention, with each type of cache and a rule for its scores.

use kernels::nn::Attention;
use kernels::{BatchMut, BatchRef, bf16, epilogue, f16};

use super::{Outcome, assert_near};

#[epilogue]
fn hidden_from(
    score: f32,
    #[row_index] query: i32,
    #[col_index] key: i32,
    #[batch_index] head: i32,
    #[per_col] is_token: u8,
) -> f32 {
    if is_token != 0 && query - key <= head { score } else { f32::NEG_INFINITY }
}

#[test]
fn equal_scores_give_the_mean_of_the_values_that_are_seen() -> Outcome {
    let (q, k) =
        (BatchRef::row_major(&[0.0; 4], 2, 2, 1)?, BatchRef::row_major(&[1.0f32; 3], 1, 3, 1)?);
    let attention = Attention::new(q, k, BatchRef::row_major(&[1.0f32, 3.0, 8.0], 1, 3, 1)?);
    let mut out = [0.0; 4];
    attention.clone().threads(1).run(BatchMut::row_major(&mut out, 2, 2, 1)?)?;
    assert_near(&out, &[4.0; 4]);
    attention.clone().causal().run(BatchMut::row_major(&mut out, 2, 2, 1)?)?;
    assert_near(&out, &[2.0, 4.0, 2.0, 4.0]);
    let masked = attention.clone().causal().scores(hidden_from::with(&[1, 0, 1]));
    masked.run(BatchMut::row_major(&mut out, 2, 2, 1)?)?;
    assert_near(&out, &[0.0, 8.0, 1.0, 8.0]);
    assert!(attention.run(BatchMut::row_major(&mut out, 1, 2, 1)?).is_err());
    Ok(())
}

#[test]
fn a_cache_may_be_of_half_floats() -> Outcome {
    let (q, mut out) = (BatchRef::row_major(&[1.0], 1, 1, 1)?, [0.0]);
    let (k, v) = ([0.0, 1.0], [0.0, 4.0]);
    let (halves, brains) =
        ([k, v].map(|it| it.map(f16::from_f32)), [k, v].map(|it| it.map(bf16::from_f32)));
    let [k, v] = halves.each_ref().map(|it| BatchRef::row_major(it, 1, 2, 1));
    Attention::new(q, k?, v?).scale(3f32.ln()).run(BatchMut::row_major(&mut out, 1, 1, 1)?)?;
    assert_near(&out, &[3.0]);
    let [k, v] = brains.each_ref().map(|it| BatchRef::row_major(it, 1, 2, 1));
    Attention::new(q, k?, v?).scale(0.0).run(BatchMut::row_major(&mut out, 1, 1, 1)?)?;
    assert_near(&out, &[2.0]);
    Ok(())
}
