//! Measures what a threaded call costs, and how long it keeps rayon's other work waiting.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use benches::gemm::Shape;
use clap::Parser;
use kernels::Gemm;
use rayon::prelude::*;

/// Prints median times on a pool of two threads.
#[derive(Parser)]
struct Arguments {
    /// How many times to measure each
    #[arg(long, default_value_t = 1001, value_parser = clap::value_parser!(u32).range(1..))]
    trials: u32,
}

/// A product of this shape on so many threads, to be called again and again.
fn product(shape: Shape, threads: usize) -> impl FnMut() + Send {
    let Shape { m, n, k, .. } = shape;
    let (a, b, mut c) = (vec![1.0f32; m * k], vec![1.0f32; k * n], vec![0.0f32; m * n]);
    move || {
        let (a, b, c) = shape.views(&a, &b, &mut c);
        Gemm::new(a, b).threads(threads).run(c).expect("the shapes agree");
    }
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn spin(microseconds: u128) {
    let start = Instant::now();
    while start.elapsed().as_micros() < microseconds {}
}

fn main() -> Result<()> {
    let Arguments { trials } = Arguments::parse();
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global()?;
    let report = |what: &str, trial: &mut dyn FnMut() -> Duration| {
        let mut times: Vec<Duration> = (0..trials).map(|_| trial()).collect();
        times.sort_unstable();
        println!("{:8.1} µs  {what}", times[times.len() / 2].as_secs_f64() * 1e6);
    };

    for threads in [1, 2] {
        let mut multiply = product(Shape::square(128), threads);
        report(&format!("128³ with threads({threads})"), &mut || time(&mut multiply));
    }
    let both = || kernels::threads::for_each(2, |_| spin(10));
    report("for_each of two 10 µs tasks", &mut || time(both));

    for threads in [1, 2] {
        let mut multiply = product("1x576x3072".parse()?, threads);
        let mut trial = || {
            multiply();
            time(|| (0..2).into_par_iter().for_each(|_| spin(50)))
        };
        let what = format!("par_iter of two 50 µs tasks after 1×576×3072 with threads({threads})");
        report(&format!("{what}, from outside the pool"), &mut trial);
        rayon::scope(|_| report(&format!("{what}, from a worker"), &mut trial));
    }

    let is_done = AtomicBool::new(false);
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            let mut multiply = product(Shape::square(128), 2);
            while !is_done.load(Relaxed) {
                multiply();
            }
        });
        report("until a task starts, while a worker loops on 128³", &mut || {
            thread::sleep(Duration::from_micros(300));
            let ((sender, receiver), submitted) = (mpsc::channel(), Instant::now());
            rayon::spawn(move || _ = sender.send(submitted.elapsed()));
            receiver.recv().expect("the task sends its time")
        });
        is_done.store(true, Relaxed);
    });
    Ok(())
}
