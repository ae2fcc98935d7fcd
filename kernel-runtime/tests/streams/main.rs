//! Stream pools, on the host backend and on one that counts and fails on demand.

mod allocation;
mod current;
mod external;
mod first_use;
mod ids;
mod jobs;
mod trace;

use std::sync::mpsc;

use kernel_runtime::gpu::backends::Host;
use kernel_runtime::gpu::stream::{Pool, Stream};

fn pool(devices: usize) -> Pool<Host> {
    Pool::new(Host::with_devices(devices))
}

/// Holds up `stream` until the result is dropped.
fn block(stream: Stream<'_, Host>) -> mpsc::Sender<()> {
    let (gate, opened) = mpsc::channel();
    let job = move || {
        opened.recv().unwrap_err();
        Ok(())
    };
    stream.enqueue(job).unwrap();
    gate
}
