//! Makes every CUDA call of this library on each NVIDIA GPU, and checks the results.
//!
//! With no GPU it says so and succeeds, unless it is given `--require-gpu`.

mod runtime;

use std::fmt::Debug;
use std::process::ExitCode;

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{CudaRelease, Target};
use kernels::gpu::stream::{self, Pool};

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

fn run(require_gpu: bool) -> Outcome {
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
        for (name, check) in runtime::CHECKS {
            match check(pool) {
                Ok(()) => println!("  ok      {name}"),
                Err(error) => {
                    println!("  FAILED  {name}: {error}");
                    failures += 1;
                }
            }
        }
    }
    if failures > 0 {
        return Err(format!("{failures} of the checks failed").into());
    }
    println!("Every check passed.");
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => run(false),
        [flag] if flag == "--require-gpu" => run(true),
        _ => Err("usage: gpu_check [--require-gpu]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
