//! Checks of the stock kernels, and of a user's, against the CPU: bit for bit where they are exact.

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{Buffer, Pod};
use kernels::gpu::stream::{self, Pool};
use kernels::{
    Adagrad, Gemm, MatMut, MatRef, Number, Rows, Table, epilogues, gpu, microkernel, stock,
};

use crate::{Check, Outcome, expect, numbers};

/// Each side has a whole tile and an edge, and k has whole rounds and a remainder.
const SHAPE: [usize; 3] = [132, 136, 20];
const TABLE_ROWS: usize = 100;
/// Enough to need a merge, and to repeat most rows.
const INDICES: usize = 300;

pub const CHECKS: &[Check] = &[
    ("f32 products in every transpose", |pool| products(pool, stock::sgemm::TABLE)),
    ("f64 products in every transpose", |pool| products(pool, stock::dgemm::TABLE)),
    ("a user's fold", |pool| products(pool, min_plus::TABLE)),
    ("an epilogue", epilogue),
    ("every stock Adagrad rule", rules),
    ("a bad index", bad_index),
];

#[microkernel(isa = ["ptx"], identity = f32::INFINITY)]
fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

fn products<T: Number + Pod + From<f32>>(pool: &Pool<Cuda>, table: &Table<T, T, T>) -> Outcome {
    let (stream, [m, n, k]) = (pool.current_stream()?, SHAPE);
    let (a, b, mut c) = (numbers(m * k), numbers(k * n), numbers(m * n));
    let (device_a, device_b) = (Buffer::from_slice(stream, &a)?, Buffer::from_slice(stream, &b)?);
    let mut device_c = Buffer::from_slice(stream, &c)?;
    let (alpha, beta) = (T::from(0.7), T::from(-0.3));
    for transposes in
        [[false, false, false], [false, true, true], [true, false, true], [true, true, false]]
    {
        let strides = |at: usize, rows, cols| {
            if transposes[at] { (1, rows as isize) } else { (cols as isize, 1) }
        };
        let (of_a, of_b, of_c) = (strides(0, m, k), strides(1, k, n), strides(2, m, n));
        gpu::Gemm::new(
            gpu::MatRef::strided(&device_a, 0, (m, k), of_a)?,
            gpu::MatRef::strided(&device_b, 0, (k, n), of_b)?,
        )
        .kernel(table)
        .alpha(alpha)
        .beta(beta)
        .run(stream, gpu::MatMut::strided(&mut device_c, 0, (m, n), of_c)?)?;
        Gemm::new(MatRef::strided(&a, 0, (m, k), of_a)?, MatRef::strided(&b, 0, (k, n), of_b)?)
            .kernel(table)
            .reproducible()
            .alpha(alpha)
            .beta(beta)
            .run(MatMut::strided(&mut c, 0, (m, n), of_c)?)?;
        expect(&format!("with transposes {transposes:?}, C"), &device_c.to_vec(stream)?, &c)?;
    }
    Ok(())
}

fn epilogue(pool: &Pool<Cuda>) -> Outcome {
    let (stream, [m, _, k]) = (pool.current_stream()?, SHAPE);
    let (a, biases, mut c) = (numbers::<f32>(m * k), numbers(m), vec![0.0; m * m]);
    let (device_a, device_biases) =
        (Buffer::from_slice(stream, &a)?, Buffer::from_slice(stream, &biases)?);
    let mut device_c = Buffer::zeroed(stream, m * m)?;
    let (a, device_a) = (MatRef::row_major(&a, m, k)?, gpu::MatRef::row_major(&device_a, m, k)?);
    gpu::Gemm::new(device_a, device_a.t())
        .epilogue(epilogues::bias_gelu::on_device(&device_biases))
        .run(stream, gpu::MatMut::row_major(&mut device_c, m, m)?)?;
    Gemm::new(a, a.t())
        .reproducible()
        .epilogue(epilogues::bias_gelu::with(&biases))
        .run(MatMut::row_major(&mut c, m, m)?)?;
    expect("C", &device_c.to_vec(stream)?, &c)
}

fn rules(pool: &Pool<Cuda>) -> Outcome {
    let stream = pool.current_stream()?;
    let indices: Vec<i64> = (0..INDICES).map(|at| (at * at % TABLE_ROWS) as i64).collect();
    let counts: Vec<f64> = (0..TABLE_ROWS).map(|row| (row % 4) as f64).collect();
    let (device_indices, device_counts) =
        (Buffer::from_slice(stream, &indices)?, Buffer::from_slice(stream, &counts)?);
    let check = |on_cpu: Adagrad, on_gpu: Adagrad, (width, states), tolerance: f32| -> Outcome {
        let (mut w, mut h, grads) =
            (numbers(TABLE_ROWS * width), vec![0.5; TABLE_ROWS * states], numbers(INDICES * width));
        let [device_w, device_h, device_grads] =
            [&w, &h, &grads].map(|list| Buffer::from_slice(stream, list));
        let (mut device_w, mut device_h, rows) =
            (device_w?, device_h?, gpu::Rows::new(&device_indices, width));
        on_gpu.apply_on(stream, rows, &mut device_w, &mut device_h, &device_grads?)?;
        on_cpu.apply(Rows::new(&indices, width), &mut w, &mut h, &grads)?;

        let (found, expected) =
            ([device_w.to_vec(stream)?, device_h.to_vec(stream)?].concat(), [w, h].concat());
        let snap = |(&found, &expected): (&f32, &f32)| {
            if (found - expected).abs() <= tolerance { expected } else { found }
        };
        let found: Vec<f32> = found.iter().zip(&expected).map(snap).collect();
        expect(&format!("{} at width {width}: w and h", on_cpu.table().name()), &found, &expected)
    };
    for width in [37, 64] {
        for (plain, states) in [(Adagrad::new(0.1), width), (Adagrad::rowwise(0.1), 1)] {
            for (plain, tolerance) in [(plain, 0.0), (plain.fast_math(), 1e-4)] {
                let (decayed, sizes) = (plain.weight_decay(0.01), (width, states));
                check(plain, plain, sizes, tolerance)?;
                check(decayed, decayed, sizes, tolerance)?;
                let counted = decayed.counter_on_device(&device_counts, 3);
                check(decayed.counter(&counts, 3), counted, sizes, tolerance)?;
            }
        }
    }
    Ok(())
}

fn bad_index(pool: &Pool<Cuda>) -> Outcome {
    let stream = pool.current_stream()?;
    let (mut w, mut h) = (Buffer::zeroed(stream, 2)?, Buffer::zeroed(stream, 2)?);
    let (indices, grads) =
        (Buffer::from_slice(stream, &[0, -1, 1])?, Buffer::from_slice(stream, &[3.0; 3])?);
    Adagrad::new(0.5).apply_on(stream, gpu::Rows::new(&indices, 1), &mut w, &mut h, &grads)?;
    match stream.synchronize() {
        Err(stream::Error::Update(error)) => expect("rows done", &[error.rows_done()], &[1])?,
        other => return Err(format!("the stream reported {other:?}").into()),
    }
    expect("h", &h.to_vec(stream)?, &[9.0, 0.0])
}
