//! Our other products against our plain f32 one.

use std::f64::consts::FRAC_1_SQRT_2;
use std::time::Duration;

use anyhow::Result;
use benches::gemm::Shape;
use benches::peak::Peak;
use benches::timing;
use kernels::{Gemm, Packed, Product, bf16, epilogues, f16, math};

use crate::int8;
use crate::operands::{Call, Element, Operands, dot, eighths};

/// Races `calls`, and prints each one's speed against that of the first.
pub fn compare(shape: Shape, mut calls: Vec<(&str, Call)>, time_each: Duration) {
    timing::race(&mut (), calls.iter_mut().map(|(_, call)| call), time_each);
    println!("\n{:32}{:>9}{:>9}{:>9}", shape.to_string(), "GOP/s", "speed", "time");
    for (name, call) in &calls {
        let time = call.best_seconds() / calls[0].1.best_seconds();
        let (rate, added) = (call.giga_rate(shape.flops()), 100.0 * (time - 1.0));
        println!("{name:32}{rate:9.1}{:8.2}x{added:+8.1}%", 1.0 / time);
    }
}

type Narrowing<T> = fn(f32) -> T;

/// A product summed in f32, with B packed beforehand or not.
fn floats<A: Element + Product<B, Acc = f32>, B: Element>(
    shape: Shape,
    (a, b): (Narrowing<A>, Narrowing<B>),
    is_packed: bool,
) -> Result<Call> {
    let mut operands =
        Operands::<A, B, f32>::new(shape, |rng| a(eighths(rng)), |rng| b(eighths(rng)));
    let weights = is_packed.then(|| Packed::rhs(operands.views().1)).transpose()?;
    operands.product(move |operands| match (operands.views(), &weights) {
        ((a, b, c), None) => Gemm::new(a, b).threads(1).run(c),
        ((a, _, c), Some(b)) => Gemm::new(a, b).threads(1).run(c),
    })
}

pub fn types(time_each: Duration, avx2_only: bool) -> Result<()> {
    let (single, half, brain) = (f32::from, f16::from_f32, bf16::from_f32);
    let shape = Shape::square(1024);
    let mut calls = vec![
        ("f32", floats(shape, (single, single), false)?),
        ("f16", floats(shape, (half, half), false)?),
        ("bf16", floats(shape, (brain, brain), false)?),
        ("u8×i8, packed", int8::ours(shape)?),
    ];
    if let Some(bound) = Peak::of_pairs(avx2_only) {
        let bound = bound.lasting(shape.flops());
        // `compare` credits every call with the product's operations, which these are within 1% of.
        calls.push(("bound without VNNI", bound.entry()));
    }
    compare(shape, calls, time_each);

    for (shape, is_packed) in
        [("1x4096x4096", false), ("1x4096x4096:NT", false), ("1x4096x4096", true)]
    {
        let shape = shape.parse()?;
        let calls = vec![
            (
                if is_packed { "f32, all packed" } else { "f32" },
                floats(shape, (single, single), is_packed)?,
            ),
            ("f32×f16", floats(shape, (single, half), is_packed)?),
            ("f32×bf16", floats(shape, (single, brain), is_packed)?),
        ];
        compare(shape, calls, time_each);
    }
    Ok(())
}

pub fn layer(time_each: Duration) -> Result<()> {
    let bare = |shape| floats(shape, (f32::from, f32::from), false);
    let operands = |shape| Operands::<f32, f32, f32>::new(shape, eighths, eighths);

    let shape: Shape = "384x3072x768:NT".parse()?;
    let bias = |col: usize| (col % 7) as f32 - 3.0;
    let biases: Vec<f32> = (0..shape.n).map(bias).collect();
    let gelu = |x: f64| 0.5 * x * (1.0 + math::erf(x * FRAC_1_SQRT_2));
    let with_gelu = operands(shape).checked(
        move |operands| {
            let (a, b, c) = operands.views();
            Gemm::new(a, b).epilogue(epilogues::bias_gelu::with(&biases)).threads(1).run(c)
        },
        1e-5,
        |terms, col| gelu(dot(terms) + f64::from(bias(col))),
    )?;
    compare(shape, vec![("f32", bare(shape)?), ("with bias and GELU", with_gelu)], time_each);

    let shape = Shape::square(1024);
    let reproducible = operands(shape).product(|operands| {
        let (a, b, c) = operands.views();
        Gemm::new(a, b).reproducible().threads(1).run(c)
    })?;
    compare(shape, vec![("f32", bare(shape)?), ("reproducible", reproducible)], time_each);
    Ok(())
}
