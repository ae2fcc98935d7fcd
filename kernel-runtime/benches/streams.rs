//! Times taking a stream from a warm pool: `cargo bench -p kernel-runtime --bench streams`.

use std::hint::black_box;
use std::time::Instant;

use kernel_runtime::gpu::backends::Host;
use kernel_runtime::gpu::stream::{Error, Pool, Priority};

const CALLS: u32 = 1_000_000;
const ROUNDS: usize = 21;

fn report<T>(name: &str, call: impl Fn() -> Result<T, Error>) -> Result<(), Error> {
    let mut nanoseconds = [0.0; ROUNDS];
    for round in &mut nanoseconds {
        let start = Instant::now();
        for _ in 0..CALLS {
            black_box(call()?);
        }
        *round = start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS);
    }
    nanoseconds.sort_by(f64::total_cmp);
    let [best, .., worst] = nanoseconds;
    println!("{name:<16}{:>6.1} ns  ({best:.1} to {worst:.1})", nanoseconds[ROUNDS / 2]);
    Ok(())
}

fn main() -> Result<(), Error> {
    println!("median of {ROUNDS} rounds of {CALLS} calls on one thread");
    for devices in [1, 2] {
        let pool = &Pool::new(Host::with_devices(devices));
        // A thread that has chosen a stream takes the longer path to its current one.
        pool.stream(Priority::Normal)?.make_current();

        println!("devices: {devices}");
        report("stream", || black_box(pool).stream(black_box(0)))?;
        report("stream_on", || black_box(pool).stream_on(black_box(0), black_box(-1)))?;
        report("current_stream", || black_box(pool).current_stream())?;
    }
    Ok(())
}
