//! `#[epilogue]`: each argument, marker and generated member, and the stock epilogues.

#![forbid(unsafe_code)]

use kernels::{
    BoundEpilogue, Epilogue, EpilogueTable, EpilogueVariant, Error, Gemm, MatMut, MatRef, bf16,
    epilogue, epilogues, f16,
};

use super::{Outcome, isas};

#[epilogue]
fn scaled(x: f32, #[per_row] scale: f32, #[per_col] bias: i8, cap: f32) -> f32 {
    (x * scale + f32::from(bias)).min(cap)
}

#[epilogue(isa = "avx2", cuda)]
pub fn residual(x: f32, #[output] old: u8, #[per_element] skip: f64) -> u8 {
    (x + skip as f32) as u8 ^ old
}

#[epilogue(isa = "ptx")]
fn negated(x: f32) -> f32 {
    -x
}

#[kernels::epilogue(isa = ["portable"])]
fn widened(x: i32, _: u64) -> i64 {
    x as i64
}

#[test]
fn tables_and_listings() -> Outcome {
    const TABLE: &EpilogueTable<f32, u8> = residual::TABLE;
    TABLE.verify()?;
    scaled::TABLE.verify()?;
    negated::TABLE.verify()?;
    widened::TABLE.verify()?;
    assert_eq!(isas(scaled::ASSEMBLY), ["avx", "avx2", "avx512", "neon"]);
    assert_eq!(isas(residual::ASSEMBLY), ["avx", "avx2", "neon", "ptx"]);
    assert_eq!(isas(negated::ASSEMBLY), ["avx", "avx2", "avx512", "neon", "ptx"]);

    let selected: &'static EpilogueVariant = widened::TABLE.selected();
    assert!(selected.can_run() && selected.features().is_empty() && selected.isa() == "portable");
    assert_eq!(TABLE.variants().iter().filter_map(EpilogueVariant::ptx).count(), 1);
    assert_eq!((TABLE.name(), residual(1.0, 1, 2.0)), ("residual", 2));
    Ok(())
}

#[test]
fn each_marker_reads_its_own_element() -> Outcome {
    let a = MatRef::row_major(&[1.0f32, 2.0], 2, 1)?;
    let b = MatRef::row_major(&[1.0f32, 10.0], 1, 2)?;
    let (scales, mut c) = (vec![1.0, 2.0], [0.0; 4]);
    Gemm::new(a, b)
        .alpha(2.0)
        .epilogue(scaled::with(&scales, &[-1, 1], 50.0))
        .run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c, [1.0, 21.0, 7.0, 50.0]);

    let mut bytes = [1, 0, 0, 0];
    let bound: BoundEpilogue<'_, f32, u8, 3, true> =
        residual::with(MatRef::col_major(&[0.0, 1.0, 2.0, 3.0], 2, 2)?);
    Gemm::new(a, b).epilogue(bound).run(MatMut::row_major(&mut bytes, 2, 2)?)?;
    assert_eq!(bytes, [0, 12, 3, 23]);

    let short = Gemm::new(a, b).epilogue(scaled::with(&[1.0], &[0; 2], 0.0));
    let refusal = short.run(MatMut::row_major(&mut c, 2, 2)?);
    assert!(matches!(refusal, Err(Error::Length { found: 1, expected: 2, .. })));
    assert_eq!(c[0], 1.0);
    Ok(())
}

#[test]
fn a_closure_follows_the_epilogue() -> Outcome {
    let (a, mut c) = (MatRef::row_major(&[3f32], 1, 1)?, [false]);
    Gemm::new(a, a)
        .epilogue(negated::with())
        .map(|x| x.is_sign_negative())
        .run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c, [true]);
    Ok(())
}

/// What `epilogue` makes of the sum `x`.
fn finished<E>(x: f32, epilogue: E) -> E::Output
where
    E: Epilogue<Input = f32, Output: Copy + Default + Send + 'static>,
{
    let (x, mut c) = ([x], [Default::default()]);
    let (a, b) = (MatRef::row_major(&x, 1, 1).unwrap(), MatRef::row_major(&[1f32], 1, 1).unwrap());
    Gemm::new(a, b).epilogue(epilogue).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    c[0]
}

/// What `epilogue` makes of the integer sum 10.
fn of_ten<Y: Copy + Default + Send + 'static>(
    epilogue: impl Epilogue<Input = i32, Output = Y>,
) -> Y {
    let mut c = [Y::default()];
    let (a, b) =
        (MatRef::row_major(&[2u8], 1, 1).unwrap(), MatRef::row_major(&[5i8], 1, 1).unwrap());
    Gemm::new(a, b).epilogue(epilogue).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    c[0]
}

#[test]
fn the_stock_float_epilogues() {
    use epilogues::*;

    assert_eq!(finished(1.0, bias::with(&[2.0])), 3.0);
    assert_eq!(finished(1.0, bias_relu::with(&[-2.0])), 0.0);
    assert_eq!(finished(1.0, gelu::with()), gelu(1.0));
    assert_eq!(finished(1.0, gelu_tanh::with()), gelu_tanh(1.0));
    assert_eq!(finished(0.5, bias_gelu::with(&[0.5])), bias_gelu(0.5, 0.5));
    assert_eq!(finished(0.5, bias_gelu_tanh::with(&[0.5])), bias_gelu_tanh(0.5, 0.5));
    assert_eq!(finished(0.5, bias_to_f16::with(&[0.5])), f16::ONE);
    assert_eq!(finished(0.5, bias_to_bf16::with(&[0.5])), bf16::ONE);
    assert!((gelu(1.0) - 0.841_345).abs() < 1e-5 && (gelu_tanh(1.0) - 0.841_192).abs() < 1e-5);
}

#[test]
fn the_stock_integer_epilogues() {
    use epilogues::*;

    assert_eq!(of_ten(dequantize::with(0.5, &[1.0])), 6.0);
    assert_eq!(of_ten(dequantize_per_channel::with(&[0.5], &[1.0])), 6.0);
    assert_eq!(of_ten(requantize::with(0.5, &[-5], 200)), 202);
    assert_eq!(of_ten(requantize_per_channel::with(&[9.0], &[0], 200)), 255);
    assert_eq!(of_ten(requantize_i8::with(0.5, &[-3], -10)), -6);
    assert_eq!(of_ten(requantize_i8_per_channel::with(&[-99.0], &[0], 0)), -128);
}
