//! Races complex products against OpenBLAS, BLIS and MKL, and against our real product.

use std::ffi::c_int;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::gemm::{Shape, blas_libraries};
use benches::peers::{self, Library};
use benches::report::{Row, Table};
use benches::timing::{Entry, race};
use clap::Parser;
use kernels::{Complex, Gemm, Product};

const SHAPES: &str = "4x4x4,16x16x16,64x64x64,256x256x256,1024x1024x1024,1024x1024x1024:NT,\
    1024x1024x1024:TN,1024x1024x32,16x1024x1024,1024x16x1024,1x1024x1024,1024x1x1024";

/// Races complex products, in GFLOP/s at eight operations a step. The "peak" is our real product
/// of the same shape with twice the columns and depth, which does the same arithmetic.
#[derive(Parser)]
struct Arguments {
    /// Shapes, row-major
    #[arg(long = "shape", value_delimiter = ',', default_value = SHAPES, value_name = "MxNxK[:NT]")]
    shapes: Vec<Shape>,
    /// The thread count
    #[arg(long, default_value = "1")]
    threads: NonZeroUsize,
    /// The time for each contender on each shape
    #[arg(long, default_value = "200")]
    milliseconds: u64,
}

type Cblas<T> = unsafe extern "C" fn(
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    c_int,
    &T,
    *const T,
    c_int,
    *const T,
    c_int,
    &T,
    *mut T,
    c_int,
);

/// A, B and C.
type Operands<T> = [Buffer<T>; 3];

/// Small whole numbers, so that every contender must give the same result.
fn operands<T: Copy + Default>(shape: Shape, mut next: impl FnMut() -> T) -> Operands<T> {
    shape.lengths().map(|len| Buffer::new(len, shape.offset, &mut next))
}

fn multiply<T>(shape: Shape, [a, b, c]: &mut Operands<T>, threads: usize)
where
    T: Product<Acc = T>,
{
    let (a, b, c) = shape.views(a, b, c);
    Gemm::new(a, b).threads(threads).run(c).unwrap();
}

fn run<T>(symbol: &str, libraries: &[(&'static str, Library)], arguments: &Arguments) -> Result<()>
where
    T: Product<Acc = T> + From<i8>,
    Complex<T>: Product<Acc = Complex<T>>,
{
    let (threads, small) = (arguments.threads.get(), || T::from(fastrand::i8(-3..=3)));
    let names = libraries.iter().map(|&(name, _)| name).collect();
    let mut table = Table::start(format!("{symbol}, threads: {threads}"), names, 18);
    for &shape in &arguments.shapes {
        let doubled = Shape { n: 2 * shape.n, k: 2 * shape.k, ..shape };
        let mut real = operands(doubled, small);
        let mut entries = vec![
            Entry::new(move |_| multiply(doubled, &mut real, threads)),
            Entry::new(move |operands| multiply(shape, operands, threads)),
        ];
        for (_, library) in libraries {
            // SAFETY: the signature is that of cblas.h, for this type.
            let gemm: Cblas<Complex<T>> = unsafe { library.function(symbol) }?;
            let [ta, tb] = [shape.trans_a, shape.trans_b].map(|t| 111 + c_int::from(t));
            let [m, n, k, lda, ldb, ldc] = shape.c_sizes();
            let [one, zero] = [1, 0].map(|re| Complex::new(T::from(re), T::default()));
            entries.push(Entry::new(move |[a, b, c]: &mut Operands<Complex<T>>| {
                let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
                // SAFETY: the operands have this shape.
                unsafe { gemm(101, ta, tb, m, n, k, &one, a, lda, b, ldb, &zero, c, ldc) }
            }));
        }

        let mut state = operands(shape, || Complex::new(small(), small()));
        let result = |entry: &mut Entry<Operands<Complex<T>>>| {
            state[2].fill(Complex::default());
            entry.call(&mut state);
            state[2].to_vec()
        };
        let results: Vec<_> = entries[1..].iter_mut().map(result).collect();
        ensure!(results.iter().all(|c| *c == results[0]), "the products of {shape} disagree");

        race(&mut state, &mut entries, Duration::from_millis(arguments.milliseconds));
        let speed = |entry: &Entry<_>| entry.giga_rate(8.0 * (shape.m * shape.n * shape.k) as f64);
        let peers = entries[2..].iter().map(|entry| Some(speed(entry))).collect();
        let (ours, peak) = (speed(&entries[1]), Some(speed(&entries[0])));
        table.push(Row { case: shape.to_string(), ours, peers, peak });
    }
    table.print_summary();
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(false) };
    println!("{}", kernels::cpu::model());
    let libraries = blas_libraries(arguments.threads.get())?;
    run::<f32>("cblas_cgemm", &libraries, &arguments)?;
    run::<f64>("cblas_zgemm", &libraries, &arguments)
}
