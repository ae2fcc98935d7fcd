//! A user's min-plus kernel against plain loops, and against the CPU's rate of adds and minimums.

use std::time::Duration;

use anyhow::Result;
use benches::gemm::Shape;
use benches::peak::Peak;
use benches::peers::Library;
use benches::report::{Row, Table};
use benches::timing;
use fastrand::Rng;
use kernels::{Error, Gemm, microkernel};

use crate::operands::{Call, Operands};

#[microkernel(identity = f32::INFINITY)]
fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

type Floats = Operands<f32, f32, f32>;

fn checked(
    size: usize,
    call: impl FnMut(&mut Floats) -> Result<(), Error> + 'static,
) -> Result<Call> {
    let length = |rng: &mut Rng| f32::from(rng.u16(..));
    let shortest =
        |terms: &[(f64, f64)], _| terms.iter().fold(f64::INFINITY, |c, (a, b)| c.min(a + b));
    Floats::new(Shape::square(size), length, length).checked(call, 0.0, shortest)
}

fn plain_loop(size: usize, name: &str) -> Result<Call> {
    type Loop = unsafe extern "C" fn(*const f32, *const f32, *mut f32, usize);
    // SAFETY: the signature is that in plain.rs.
    let plain: Loop = unsafe { Library::open("libplain.so")?.function(name) }?;
    checked(size, move |Operands { a, b, c, .. }| {
        // SAFETY: the operands are of this size.
        unsafe { plain(a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), size) };
        Ok(())
    })
}

pub fn race(time_each: Duration, avx2_only: bool) -> Result<()> {
    let mut table = Table::start("min-plus GOP/s".into(), vec!["loop min", "loop if"], 24);
    for (size, is_row_major) in [(256, true), (256, false), (1024, true), (1024, false)] {
        let ours = checked(size, move |operands| {
            let (a, b, c) = operands.views();
            // The same sums, with every operand taken for column-major.
            let (a, b, c) = if is_row_major { (a, b, c) } else { (b.t(), a.t(), c.t()) };
            Gemm::new(a, b).kernel(min_plus::TABLE).threads(1).run(c)
        })?;
        let mut calls = [ours, plain_loop(size, "with_min")?, plain_loop(size, "with_if")?];
        let bound = Peak::of_min_plus(avx2_only).map(|it| it.lasting(Shape::square(size).flops()));
        let mut bound = bound.map(|peak| (peak.entry(), peak.flops()));
        let entries = calls.iter_mut().chain(bound.as_mut().map(|(entry, _)| entry));
        timing::race(&mut (), entries, time_each);

        let [ours, loops @ ..] = calls.map(|call| call.giga_rate(Shape::square(size).flops()));
        table.push(Row {
            case: format!("{size}³, {}-major", if is_row_major { "row" } else { "column" }),
            ours,
            peers: loops.map(Some).to_vec(),
            peak: bound.map(|(entry, operations)| entry.giga_rate(operations)),
        });
    }
    table.print_summary();
    Ok(())
}
