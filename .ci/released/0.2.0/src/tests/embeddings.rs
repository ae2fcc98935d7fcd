//! Narrow tables, their optimisers, and the new kinds of index and parameter.

use kernels::{
    Adagrad, Adam, Embeddings, Row, Rows, Sgd, adagrad_kernel, bf16, f16, lookup_kernel,
};

use super::{Outcome, assert_near};

#[lookup_kernel(bits = 4, inline)]
fn centred(acc: f32, code: u8, weight: f32, scale: f16) -> f32 {
    acc + weight * scale.to_f32() * (f32::from(code) - 8.0)
}

#[adagrad_kernel]
fn counted(#[stored(bf16)] w: &mut Row, steps: &mut u32, g: Row, by: u32, ascends: bool) {
    *steps += by;
    *w += if ascends { g } else { -g };
}

#[test]
fn each_kind_of_table_is_pooled() -> Outcome {
    let (table, mut pooled) = ([0.0, 255.0, 15.0, 270.0], [0.0; 2]);
    let (halves, brains) = (table.map(f16::from_f32), table.map(bf16::from_f32));
    let (bytes, nibbles) =
        (Embeddings::quantize_8bit(&table, 2)?, Embeddings::quantize_4bit(&table, 2)?);
    assert_eq!((bytes.len(), nibbles.len()), (20, 10));
    let floats = [Embeddings::f32(&table), Embeddings::f16(&halves), Embeddings::bf16(&brains)];
    for kind in
        floats.into_iter().chain([Embeddings::fused_8bit(&bytes), Embeddings::fused_4bit(&nibbles)])
    {
        Rows::new(&[0u32, 1], 2).bags(&[0, 2]).weights(&[1.0, 2.0]).lookup_in(kind, &mut pooled)?;
        assert_near(&pooled, &[30.0, 795.0]);
    }
    let row = [&[0x7b], &f16::from_f32(2.0).to_ne_bytes()[..]].concat();
    Rows::from_usize(&[0], 2).lookup_in(Embeddings::new(centred::TABLE, &row), &mut pooled)?;
    assert_eq!(pooled, [6.0, -2.0]);
    assert!(Embeddings::quantize_8bit(&[f32::NAN], 1).is_err());
    Ok(centred::TABLE.verify()?)
}

#[test]
fn steps_below_half_an_ulp_add_up_only_with_stochastic_rounding() -> Outcome {
    let (rows, optimiser) = (Rows::all(1, 1), Adagrad::rowwise(0.25));
    let (mut nearest, mut stochastic) = ([f16::from_f32(2048.0)], [f16::from_f32(2048.0)]);
    for seed in 0..2000 {
        optimiser.apply_half(rows, &mut nearest, &mut [0.0], &[1.0])?;
        optimiser.apply_half(
            rows.stochastic_rounding(seed),
            &mut stochastic,
            &mut [0.0],
            &[1.0],
        )?;
    }
    assert_eq!(nearest[0].to_f32(), 2048.0);
    assert!((stochastic[0].to_f32() - 1548.0).abs() < 150.0);
    Ok(())
}

#[test]
fn a_rule_takes_integers_and_stored_tables() -> Outcome {
    let (mut w, mut steps) = ([bf16::ONE], [1 << 24]);
    counted::apply(Rows::new(&[0], 1), &mut w, &mut steps, &[3.0], 1, false)?;
    assert_eq!((w[0].to_f32(), steps), (-2.0, [(1 << 24) + 1]));
    Ok(())
}

#[test]
fn adam_and_sgd_take_a_first_step() -> Outcome {
    let (rows, g) = (Rows::all(1, 2), [1.0, -7.0]);
    let mut w = [1.0; 2];
    let adam = Adam::new(0.5).betas(0.9, 0.99).eps(0.0).weight_decay(1.0);
    adam.apply(rows, 1, &mut w, &mut [0.0; 2], &mut [0.0; 2], &g)?;
    assert_near(&w, &[0.0, 1.0]);
    Adam::partial_rowwise(5.0).apply(rows, 1, &mut w, &mut [0.0; 2], &mut [0.0], &g)?;
    assert_near(&w, &[-1.0, 8.0]);
    Sgd::new(1.0).weight_decay(1.0).apply(rows, &mut w, &mut [], &g)?;
    assert_near(&w, &[-1.0, 7.0]);
    Sgd::new(2.0).momentum(0.5).nesterov().apply(rows, &mut w, &mut [0.0; 2], &g)?;
    assert_near(&w, &[-4.0, 28.0]);
    Ok(())
}

#[test]
fn many_tables_share_a_batch() -> Outcome {
    let (narrow, wide) = (Rows::new(&[1], 1), Rows::new(&[0], 2));
    let ([mut first, mut second], mut pooled) = ([[1.0, 2.0], [1.0, 7.0]], [0.0; 3]);
    Embeddings::lookup_all(
        &[(narrow, Embeddings::f32(&first)), (wide, Embeddings::f32(&second))],
        &mut pooled,
    )?;
    assert_eq!(pooled, [2.0, 1.0, 7.0]);
    let tables =
        &mut [(narrow, &mut first[..], &mut [0.0; 2][..]), (wide, &mut second, &mut [0.0])];
    Adagrad::rowwise(5.0).apply_all(tables, &pooled)?;
    assert_near(&[first, second].concat(), &[1.0, -3.0, 0.0, 0.0]);
    Ok(())
}
