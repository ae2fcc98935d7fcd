//! A two-layer network in 8-bit integers, each layer one call, checked against the same in f32.

use kernels::epilogues::{bias, bias_relu, dequantize, requantize};
use kernels::{Error, Gemm, MatMut, MatRef, Packed};

const BATCH: usize = 32;
const INPUTS: usize = 256;
const HIDDEN: usize = 128;
const OUTPUTS: usize = 10;
/// The byte that stands for an input of zero.
const INPUT_ZERO: u8 = 128;

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// The values as signed bytes, and what one step of those is worth.
fn quantize(values: &[f32]) -> (Vec<i8>, f32) {
    let step = largest(values) / 127.0;
    (values.iter().map(|value| (value / step).round() as i8).collect(), step)
}

fn main() -> Result<(), Error> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |len| (0..len).map(|_| rng.f32() - 0.5).collect::<Vec<f32>>();
    let x = random(BATCH * INPUTS);
    let (w1, b1) = (random(INPUTS * HIDDEN), random(HIDDEN));
    let (w2, b2) = (random(HIDDEN * OUTPUTS), random(OUTPUTS));

    // In f32, which also shows the range that the hidden layer needs.
    let (mut hidden, mut exact) = (vec![0.0; BATCH * HIDDEN], vec![0.0; BATCH * OUTPUTS]);
    Gemm::new(MatRef::row_major(&x, BATCH, INPUTS)?, MatRef::row_major(&w1, INPUTS, HIDDEN)?)
        .epilogue(bias_relu::with(&b1))
        .run(MatMut::row_major(&mut hidden, BATCH, HIDDEN)?)?;
    Gemm::new(MatRef::row_major(&hidden, BATCH, HIDDEN)?, MatRef::row_major(&w2, HIDDEN, OUTPUTS)?)
        .epilogue(bias::with(&b2))
        .run(MatMut::row_major(&mut exact, BATCH, OUTPUTS)?)?;

    // Done once for a model: quantise it, and pack its weights.
    let [(x, x_step), (w1, w1_step), (w2, w2_step)] = [&x, &w1, &w2].map(|values| quantize(values));
    let x: Vec<u8> = x.iter().map(|&byte| INPUT_ZERO.wrapping_add_signed(byte)).collect();
    let (sum_step, hidden_step) = (x_step * w1_step, largest(&hidden) / 255.0);
    let b1: Vec<i32> = b1.iter().map(|bias| (bias / sum_step).round() as i32).collect();
    let w1 = Packed::rhs(MatRef::row_major(&w1, INPUTS, HIDDEN)?)?;
    let w2 = Packed::rhs(MatRef::row_major(&w2, HIDDEN, OUTPUTS)?)?;

    // In bytes. Saturating at a zero point of 0 is the ReLU.
    let (mut hidden, mut y) = (vec![0u8; BATCH * HIDDEN], vec![0.0; BATCH * OUTPUTS]);
    Gemm::new(MatRef::row_major(&x, BATCH, INPUTS)?, &w1)
        .zero_points(INPUT_ZERO, 0)
        .epilogue(requantize::with(sum_step / hidden_step, &b1, 0))
        .run(MatMut::row_major(&mut hidden, BATCH, HIDDEN)?)?;
    Gemm::new(MatRef::row_major(&hidden, BATCH, HIDDEN)?, &w2)
        .epilogue(dequantize::with(hidden_step * w2_step, &b2))
        .run(MatMut::row_major(&mut y, BATCH, OUTPUTS)?)?;

    let errors: Vec<f32> = y.iter().zip(&exact).map(|(y, exact)| y - exact).collect();
    let error = largest(&errors) / largest(&exact);
    println!("the largest error is {:.2}% of the largest output", 100.0 * error);
    assert!(error < 0.02);
    Ok(())
}

#[test]
fn agrees_with_f32() -> Result<(), Error> {
    main()
}
