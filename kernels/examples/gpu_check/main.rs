//! Makes every CUDA call of this library on each NVIDIA GPU, checks the kernels against the CPU,
//! and times them.
//!
//! With no GPU it says so and succeeds, unless it is given `--require-gpu`. `--small` times tiny
//! problems, for a sanitiser, and `--runtime-only` leaves the kernels out.

mod compute;
mod cublas;
mod runtime;
mod speed;

use std::fmt::Debug;
use std::process::ExitCode;

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{CudaRelease, Target};
use kernels::gpu::stream::{self, Pool};
use speed::Sizes;

const FLAGS: [&str; 3] = ["--require-gpu", "--small", "--runtime-only"];

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A check's name, and a function that runs it on the pool's current device.
type Check = (&'static str, fn(&Pool<Cuda>) -> Outcome);

fn expect<T: PartialEq + Debug>(what: &str, found: &[T], expected: &[T]) -> Outcome {
    let length = found.len().max(expected.len());
    match (0..length).find(|&i| found.get(i) != expected.get(i)) {
        None => Ok(()),
        Some(i) => {
            Err(format!("{what}[{i}] is {:?}, not {:?}", found.get(i), expected.get(i)).into())
        }
    }
}

/// Scattered numbers between -1 and 1, whose products and sums need rounding.
fn numbers<T: From<f32>>(count: usize) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| T::from(2.0 * random.f32() - 1.0)).collect()
}

fn run([require_gpu, is_small, runtime_only]: [bool; FLAGS.len()]) -> Outcome {
    let pool = match Cuda::pool() {
        Err(error @ stream::Error::Unavailable { .. }) => {
            println!("There is no NVIDIA GPU to use, so nothing was checked.\n{error}");
            return if require_gpu { Err("a GPU was required".into()) } else { Ok(()) };
        }
        pool => pool?,
    };
    let mut failures = 0;
    for device in 0..pool.device_count() {
        pool.set_current_device(device)?;
        let (name, target) = (pool.backend().device_name(device)?, Target::of_device(device)?);
        println!(
            "device {device}: {name}, {target}, driver for CUDA {}",
            CudaRelease::of_driver()?
        );
        let mut report = |name: &str, outcome: Outcome<String>| match outcome {
            Ok(line) => println!("  ok      {line}"),
            Err(error) => {
                println!("  FAILED  {name}: {error}");
                failures += 1;
            }
        };
        let kernels = if runtime_only { &[] } else { compute::CHECKS };
        for &(name, check) in runtime::CHECKS.iter().chain(kernels) {
            report(name, check(pool).map(|()| name.into()));
        }
        if !runtime_only {
            let sizes = if is_small { Sizes::SMALL } else { Sizes::FULL };
            report("timing products", speed::product(pool.current_stream()?, sizes));
            report("timing updates", speed::update(pool.current_stream()?, sizes));
        }
    }
    if failures > 0 {
        return Err(format!("{failures} of the checks failed").into());
    }
    println!("Every check passed.");
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = if arguments.iter().all(|argument| FLAGS.iter().any(|flag| argument == flag)) {
        run(FLAGS.map(|flag| arguments.contains(&flag.into())))
    } else {
        Err(format!("usage: gpu_check [{}]", FLAGS.join("] [")).into())
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
