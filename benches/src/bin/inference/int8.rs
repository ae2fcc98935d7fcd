//! u8×i8 against oneDNN, shape by shape.

use std::time::Duration;

use anyhow::{Context, Result};
use benches::gemm::Shape;
use benches::report::{Row, Table};
use benches::timing;
use kernels::{Gemm, Packed, cpu};

use crate::matmul::OneDnn;
use crate::operands::{Call, Operands};

pub fn ours(shape: Shape) -> Result<Call> {
    let mut operands = Operands::<u8, i8, i32>::new(shape, |rng| rng.u8(..), |rng| rng.i8(..));
    let weights = Packed::rhs(operands.views().1)?;
    operands.product(move |operands| {
        let (a, _, c) = operands.views();
        Gemm::new(a, &weights).threads(1).run(c)
    })
}

fn theirs(onednn: &OneDnn, shape: Shape) -> Result<Call> {
    // Without VNNI, oneDNN is right only if no two products add up beyond 16 bits.
    let mut operands = Operands::new(shape, |rng| rng.u8(..128), |rng| rng.i8(..));
    let pointers = (operands.a.as_ptr(), operands.b.as_ptr(), operands.c.as_mut_ptr());
    // SAFETY: the buffers have this shape, and stay where they are while the call owns them.
    let matmul = unsafe { onednn.prepare(shape, pointers) }?;
    operands.product(move |_| {
        matmul();
        Ok(())
    })
}

pub fn race(time_each: Duration) -> Result<()> {
    let onednn = OneDnn::load()?;
    let title = match cpu::has("avx512vnni") || cpu::has("avxvnni") {
        true => "u8×i8 GOP/s",
        false => "u8×i8 GOP/s without VNNI, where oneDNN saturates and we do not",
    };
    let mut table = Table::start(title.into(), vec!["oneDNN"], 20);
    for (_, shape) in Shape::listed()? {
        let mut calls =
            [ours(shape).context("kernels")?, theirs(&onednn, shape).context("oneDNN")?];
        timing::race(&mut (), &mut calls, time_each);
        let [ours, theirs] = calls.map(|call| call.giga_rate(shape.flops()));
        table.push(Row { case: shape.to_string(), ours, peers: vec![Some(theirs)], peak: None });
    }
    table.print_summary();
    Ok(())
}
