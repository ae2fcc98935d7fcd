//! Races fixed-size kernels against those that libxsmm compiles for the same size.

use std::time::Duration;

use anyhow::{Context, Result};
use benches::gemm::{Call, Float, Problem, Shape, Xsmm};
use benches::report::{Row, Table};
use benches::{peers, timing};
use clap::Parser;
use kernels::microkernel;
use paste::paste;
use seq_macro::seq;

/// Races fixed-size kernels from 2³ to 16³ against libxsmm's JIT, checking every product.
#[derive(Parser)]
struct Arguments {
    /// Hold both to AVX2
    #[arg(long)]
    avx2: bool,
    /// Milliseconds for each contender on each size
    #[arg(long, default_value_t = 32, value_name = "MS")]
    time: u64,
}

type Square<T, const N: usize> = [[T; N]; N];

/// Calls `kernel` on the operands as arrays, with as few checks as libxsmm's call has.
fn on_arrays<'a, T: Float, const N: usize>(
    kernel: impl Fn(&Square<T, N>, &Square<T, N>, &mut Square<T, N>) + 'a,
) -> Call<'a, T> {
    Call::<T>::new(move |operands| {
        let (a, b, c) = operands.pointers(Shape::square(N));
        // SAFETY: `race` makes each operand N×N.
        unsafe { kernel(&*a.cast(), &*b.cast(), &mut *c.cast()) }
    })
}

/// For each size from 2 up, a way to make the call.
type Family<T> = Vec<for<'a> fn(&'a ()) -> Call<'a, T>>;

macro_rules! family {
    ($ty:ident) => {{
        let mut family: Family<$ty> = Vec::new();
        seq!(N in 2..=16 {
            paste! {
                // Clippy has no use for so much assembly.
                #[cfg_attr(clippy, microkernel(m = N, n = N, k = N, isa = "portable"))]
                #[cfg_attr(not(clippy), microkernel(m = N, n = N, k = N, fast_math, isa = ["avx512", "avx2"]))]
                fn [<$ty _cube N>](acc: $ty, a: $ty, b: $ty) -> $ty {
                    a.mul_add(b, acc)
                }
                family.push(|()| on_arrays([<$ty _cube N>]::fixed));
            }
        });
        family
    }};
}

fn race<T: Float>(family: Family<T>, time_each: Duration) -> Result<()> {
    let xsmm = Xsmm::<T>::load()?;
    let title = format!("{} GFLOP/s at fixed sizes", T::NAME);
    let mut table = Table::start(title, vec!["libxsmm"], 12);
    for (size, ours) in (2..).zip(family) {
        let shape = Shape::square(size);
        let mut problem = Problem::new(shape);
        let (mut operands, answer) = problem.split();
        let theirs = xsmm.compiled(shape).context("libxsmm compiles nothing for this CPU")?;
        let mut check = |call, name| {
            answer.check_call(call, &mut operands).with_context(|| format!("{name} is wrong"))
        };
        let mut calls = [check(ours(&()), "kernels")?, check(theirs, "libxsmm")?];
        timing::race(&mut operands, &mut calls, time_each);
        let [ours, theirs] = calls.map(|call| call.giga_rate(shape.flops()));
        table.push(Row { case: shape.to_string(), ours, peers: vec![Some(theirs)], peak: None });
    }
    table.print_summary();
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(arguments.avx2) };
    race(family!(f32), Duration::from_millis(arguments.time))?;
    race(family!(f64), Duration::from_millis(arguments.time))
}
