//! Defines a kernel, multiplies with it, checks the result and times it.

use std::error::Error;
use std::time::Instant;

use kernels::{Gemm, MatMut, MatRef, microkernel};

/// One step of a sum of products. `mul_add` is what fuses: `acc + a * b` would round twice.
#[microkernel(mr = 24, nr = 4, isa = "avx512")]
fn dgemm(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

const SIZE: usize = 768;

fn main() -> Result<(), Box<dyn Error>> {
    println!("{} runs the variant {}", kernels::cpu::model(), dgemm::TABLE.selected());
    for ignored in kernels::settings::ignored() {
        println!("{ignored}");
    }

    let a: Vec<f64> = (0..SIZE * SIZE).map(|at| (at as f64).sin()).collect();
    let b: Vec<f64> = (0..SIZE * SIZE).map(|at| (at as f64).cos()).collect();
    let mut c = vec![0.0; SIZE * SIZE];
    let mut best = f64::INFINITY;
    for _ in 0..5 {
        let started = Instant::now();
        Gemm::new(MatRef::row_major(&a, SIZE, SIZE)?, MatRef::row_major(&b, SIZE, SIZE)?)
            .kernel(dgemm::TABLE)
            .run(MatMut::row_major(&mut c, SIZE, SIZE)?)?;
        best = best.min(started.elapsed().as_secs_f64());
    }

    // The function is still an ordinary one, and the assembly gives its very bits.
    let checked = (0..SIZE * SIZE).step_by(97);
    for (row, col) in checked.clone().map(|at| (at / SIZE, at % SIZE)) {
        let fold = (0..SIZE).fold(0.0, |acc, k| dgemm(acc, a[row * SIZE + k], b[k * SIZE + col]));
        if fold != c[row * SIZE + col] {
            return Err(format!("C[{row}, {col}] is {} and not {fold}", c[row * SIZE + col]).into());
        }
    }
    println!("{} elements of C equal the function's own fold, bit for bit", checked.len());
    println!("{SIZE}³ at {:.1} GFLOP/s", 2.0 * (SIZE as f64).powi(3) / best / 1e9);
    Ok(())
}
