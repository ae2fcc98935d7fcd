//! Helpers, loops, arrays, elementary functions, and the attributes' new parameters and arguments.

use kernels::activations::{gelu, gelu_tanh, relu, sigmoid, silu};
use kernels::{BatchMut, BatchRef, Elementwise, Gemm, MatMut, MatRef, epilogue, math, microkernel};

use super::{Outcome, assert_near};

mod elsewhere {
    const LEVELS: [f32; 4] = [-1.0, 0.0, 0.5, 2.0];

    #[kernels::helper]
    pub fn level_and_half(code: u8) -> (f32, f32) {
        let level = LEVELS[(code & 3) as usize];
        (level, level * 0.5)
    }
}

mod facade {
    pub use kernels::*;
}

#[facade::epilogue(crate = facade, inline)]
fn horner(x: f32, code: u8) -> f32 {
    let (level, half) = elsewhere::level_and_half(code);
    let (terms, mut sum) = ([level, half, const { 1.0 + 2.0 }], 0.0f32);
    let step = |sum: f32, term: f32| sum * x + term;
    for at in (0..3).rev() {
        sum = step(sum, terms[at]);
    }
    sum
}

#[epilogue]
fn activated(x: f32) -> f32 {
    relu(x) + gelu(x) + gelu_tanh(x) + sigmoid(x) + silu(x)
}

#[epilogue]
fn elementary(x: f32) -> f32 {
    x.exp2() + x.exp_m1() + x.ln_1p() + x.powf(1.5) + x.powi(3) + x.sin() + x.cos()
}

#[epilogue]
fn placed(
    x: f32,
    #[batch_index] b: u64,
    #[row_index] i: u32,
    #[col_index] j: i64,
    #[per_element] other: f32,
) -> f32 {
    x + 100.0 * b as f32 + 10.0 * i as f32 + j as f32 + other
}

#[microkernel(inline)]
fn near(acc: u32, a: f32, b: f32, radius: f32, worth: u32) -> u32 {
    acc + if (a - b).abs() < radius { worth } else { 0 }
}

#[test]
fn bodies_call_helpers_and_unroll_loops() -> Outcome {
    let mut x = [2.0];
    Elementwise::new(horner::with(7)).run_in_place(MatMut::row_major(&mut x, 1, 1)?)?;
    assert_eq!((x, horner(2.0, 7)), ([16.0], 16.0));
    assert_near(&[activated(0.0), activated(20.0)], &[0.5, 81.0]);
    horner::TABLE.verify()?;
    Ok(activated::TABLE.verify()?)
}

#[test]
fn elementary_functions_have_the_bits_of_the_module() -> Outcome {
    let (x, mut y) = (0.75f32, [0.0]);
    let input = [x];
    Elementwise::new(elementary::with())
        .threads(1)
        .run(MatRef::row_major(&input, 1, 1)?, MatMut::row_major(&mut y, 1, 1)?)?;
    let sum =
        math::exp2(x) + math::exp_m1(x) + math::ln_1p(x) + math::powf(x, 1.5) + math::powi(x, 3);
    assert_eq!(y, [sum + math::sin(x) + math::cos(x)]);
    assert_near(&[math::sin(x), math::cos(x), math::exp2(x)], &[x.sin(), x.cos(), x.exp2()]);
    Ok(())
}

#[test]
fn an_epilogue_knows_its_position() -> Outcome {
    let (x, mut y) = (BatchRef::repeated(MatRef::row_major(&[0.5; 4], 2, 2)?, 2), [0.0; 8]);
    Elementwise::new(placed::with_batch(x)).run(x, BatchMut::row_major(&mut y, 2, 2, 2)?)?;
    assert_eq!(y, [1.0, 2.0, 11.0, 12.0, 101.0, 102.0, 111.0, 112.0]);
    Ok(())
}

#[test]
fn a_kernel_takes_parameters_at_run_time() -> Outcome {
    let (a, b, mut c) =
        (MatRef::row_major(&[1.0, 5.0], 1, 2)?, MatRef::row_major(&[2.0, 9.0], 2, 1)?, [0]);
    Gemm::new(a, b).kernel(&near::with(1.5, 7)).run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c, [7]);
    assert!(near::TABLE.variants().iter().any(|it| it.isa() == "portable"));
    Ok(near::with(1.5, 7).verify()?)
}
