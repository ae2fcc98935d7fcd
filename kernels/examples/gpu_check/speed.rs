//! Times the f32 product against cuBLAS, and Adagrad against a copy on the device.

use std::time::Instant;

use kernels::Adagrad;
use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::Buffer;
use kernels::gpu::stream::Stream;
use kernels::gpu::{Gemm, MatMut, MatRef, Rows};

use crate::cublas::Cublas;
use crate::{Outcome, expect, numbers};

const WIDTH: usize = 128;

#[derive(Clone, Copy)]
pub struct Sizes {
    side: usize,
    /// A power of two. A quarter of the rows are updated.
    table_rows: usize,
    repeats: u32,
}

impl Sizes {
    /// Each table takes 512 MiB, far more than any cache.
    pub const FULL: Self = Self { side: 4096, table_rows: 1 << 20, repeats: 20 };
    /// For a sanitiser or an emulator. The figures then mean nothing.
    pub const SMALL: Self = Self { side: 24, table_rows: 64, repeats: 1 };
}

/// The mean time of `work`, in seconds, after one run that compiles and warms up.
fn time(stream: Stream<'_, Cuda>, repeats: u32, mut work: impl FnMut() -> Outcome) -> Outcome<f64> {
    work()?;
    stream.synchronize()?;
    let start = Instant::now();
    (0..repeats).try_for_each(|_| work())?;
    stream.synchronize()?;
    Ok(start.elapsed().as_secs_f64() / f64::from(repeats))
}

pub fn product(stream: Stream<'_, Cuda>, Sizes { side, repeats, .. }: Sizes) -> Outcome<String> {
    // Small whole numbers have exact sums in any order, so the two results must be equal.
    let values: Vec<f32> =
        numbers::<f32>(2 * side * side).iter().map(|x| (4.0 * x).round()).collect();
    let (a, b) = values.split_at(side * side);
    let (a, b) = (Buffer::from_slice(stream, a)?, Buffer::from_slice(stream, b)?);
    let (mut ours, mut theirs) =
        (Buffer::zeroed(stream, a.len())?, Buffer::zeroed(stream, a.len())?);
    let (left, right) = (MatRef::col_major(&a, side, side)?, MatRef::col_major(&b, side, side)?);
    let seconds = time(stream, repeats, || {
        Ok(Gemm::new(left, right).run(stream, MatMut::col_major(&mut ours, side, side)?)?)
    })?;
    let report =
        format!("f32 product of {side}³: {:.0} GFLOP/s", 2e-9 * (side as f64).powi(3) / seconds);

    let Some(cublas) = Cublas::load(stream)? else {
        return Ok(report + "; cuBLAS was not found on the library path");
    };
    let yardstick = time(stream, repeats, || cublas.multiply(side, [&a, &b], &mut theirs))?;
    expect("against cuBLAS, C", &ours.to_vec(stream)?, &theirs.to_vec(stream)?)?;
    Ok(format!("{report}, {:.2}× cuBLAS without TF32", yardstick / seconds))
}

pub fn update(
    stream: Stream<'_, Cuda>,
    Sizes { table_rows, repeats, .. }: Sizes,
) -> Outcome<String> {
    let (count, elements) = (table_rows / 4, table_rows * WIDTH);
    // An odd multiplier scatters the indices and repeats none.
    let indices: Vec<i64> =
        (0..count as i64).map(|at| at * 0x9e37_79b1 % table_rows as i64).collect();
    let (indices, grads) = (
        Buffer::from_slice(stream, &indices)?,
        Buffer::from_slice(stream, &numbers(count * WIDTH))?,
    );
    let (mut w, mut h) =
        (Buffer::<f32>::zeroed(stream, elements)?, Buffer::zeroed(stream, elements)?);

    let copy = time(stream, repeats, || Ok(w.copy_from(stream, &h)?))?;
    let rows = Rows::new(&indices, WIDTH);
    let update = time(stream, repeats, || {
        Ok(Adagrad::new(0.01).apply_on(stream, rows, &mut w, &mut h, &grads)?)
    })?;
    // A copy reads and writes each element. An update reads three rows and writes two.
    let rate =
        |elements: usize, seconds: f64| 1e-9 * (elements * size_of::<f32>()) as f64 / seconds;
    let (copy, update) = (rate(2 * elements, copy), rate(5 * count * WIDTH, update));
    Ok(format!(
        "Adagrad on {count} of {table_rows} rows of {WIDTH}: {update:.0} GB/s, {:.0}% of a copy's {copy:.0} GB/s",
        100.0 * update / copy
    ))
}
