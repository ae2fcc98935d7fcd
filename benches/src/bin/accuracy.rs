//! Compares the rounding error of long sums with that of OpenBLAS.

use anyhow::{Result, ensure};
use benches::gemm::{Call, Float, Operands, Shape, openblas};
use benches::peers;
use clap::Parser;
use fastrand::Rng;
use kernels::Gemm;

/// The rows and columns of C: one pair for each way in which a product is driven.
const SIDES: [(usize, usize); 9] =
    [(1, 1), (1, 64), (1, 1024), (1024, 1), (4, 256), (8, 8), (16, 256), (48, 48), (256, 256)];
/// The elements of C over which each error is taken.
const SAMPLES: usize = 512;
/// Larger operands, and further trials of a small C, are left out.
const MOST_ELEMENTS: usize = 100_000_000;
const LIMIT: f64 = 2.0;

/// Prints our RMS error over that of OpenBLAS: the worst of four layouts, each on uniform data from
/// [0, 1) and from [-0.5, 0.5). Fails if any is over 2.
#[derive(Parser)]
struct Arguments {
    /// The lengths of the sums
    #[arg(long, value_delimiter = ',', default_value = "1024,1500,2048,4096,16384,65536,1000000")]
    depths: Vec<usize>,
    /// Hold both libraries to AVX2
    #[arg(long)]
    avx2: bool,
}

/// The sum of the products less `found`, as if in twice the precision of an `f64`.
fn error_of(found: f64, pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut sum, mut lost) = (0.0, 0.0);
    for (x, y) in pairs {
        let (product, before) = (x * y, sum);
        sum += product;
        let added = sum - before;
        lost += (before - (sum - added)) + (product - added) + x.mul_add(y, -product);
    }
    (sum - found) + lost
}

fn ratio<T: Float>(shape: Shape, offset: f64, rng: &mut Rng) -> Result<f64> {
    let Shape { m, n, k, .. } = shape;
    let trials = SAMPLES.div_ceil(m * n).min(MOST_ELEMENTS / ((m + n) * k));
    let mut squares = [0.0; 2];
    for _ in 0..trials {
        let [a, b] = [m, n].map(|lines| {
            (0..lines * k).map(|_| T::nearest(rng.f64() - offset)).collect::<Vec<T>>()
        });
        let ours = Call::new(|operands: &mut Operands<T>| {
            let (a, b, c) = operands.views();
            Gemm::new(a, b).run(c).expect("the shapes agree");
        });
        let mut results = [(); 2].map(|()| vec![T::default(); m * n]);
        for (mut call, c) in [ours, openblas(shape)?].into_iter().zip(&mut results) {
            call.call(&mut Operands::new(shape, &a, &b, c));
        }
        for at in (0..m * n).step_by((m * n / SAMPLES) | 1) {
            let row = |p| if shape.trans_a { p * m + at / n } else { at / n * k + p };
            let column = |p| if shape.trans_b { at % n * k + p } else { p * n + at % n };
            let [ours, theirs]: [f64; 2] = [0, 1].map(|whose| results[whose][at].into());
            let error = error_of(ours, (0..k).map(|p| (a[row(p)].into(), b[column(p)].into())));
            squares[0] += error.powi(2);
            squares[1] += (error + (ours - theirs)).powi(2);
        }
    }
    Ok((squares[0] / squares[1]).sqrt())
}

/// Prints one table, and returns its greatest ratio.
fn table<T: Float>(depths: &[usize]) -> Result<f64> {
    let (rng, mut greatest) = (&mut Rng::with_seed(1), 0.0f64);
    print!("{:<10}", T::NAME);
    depths.iter().for_each(|k| print!("{k:>9}"));
    for (m, n) in SIDES {
        print!("\n{:<10}", format!("{m}×{n}"));
        for &k in depths.iter().take_while(|&k| (m + n) * k <= MOST_ELEMENTS) {
            let mut worst = 0.0f64;
            for case in 0..8 {
                let [trans_a, trans_b] = [1, 2].map(|bit| case & bit != 0);
                let shape = Shape { m, n, k, trans_a, trans_b, ..Shape::square(1) };
                worst = worst.max(ratio::<T>(shape, if case < 4 { 0.0 } else { 0.5 }, rng)?);
            }
            print!("{worst:>9.2}");
            greatest = greatest.max(worst);
        }
    }
    println!("\n");
    Ok(greatest)
}

fn main() -> Result<()> {
    let Arguments { mut depths, avx2 } = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(avx2) };
    depths.sort_unstable();
    let greatest = table::<f32>(&depths)?.max(table::<f64>(&depths)?);
    ensure!(greatest <= LIMIT, "an error is {greatest:.2} times that of OpenBLAS");
    Ok(())
}
