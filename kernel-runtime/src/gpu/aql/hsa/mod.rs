//! The HSA backend: finds GPUs and their memory, and submits packets, through `libhsa-runtime64`.
//!
//! The library is loaded at run time, so this builds anywhere.
//!
//! ```no_run
//! # use kernel_runtime::gpu::aql;
//! use aql::{Catalogue, CounterPackets, CounterSet, hsa};
//! use std::time::Duration;
//!
//! let agent = hsa::Runtime::load()?.agents()?.remove(0);
//! let gpu = agent.gpu()?;
//! let metrics = Catalogue::installed(gpu)?.metrics(["GPU_UTIL"])?;
//! let packets = CounterPackets::new(&CounterSet::new(gpu, &metrics)?, &agent)?;
//!
//! let (mut queue, timeout) = (agent.queue()?, Duration::from_secs(10));
//! queue.submit(packets.start().unwrap(), timeout)?;
//! // Dispatch kernels to `queue.raw()` here.
//! queue.submit(packets.read().unwrap(), timeout)?;
//! queue.submit(packets.stop().unwrap(), timeout)?;
//! println!("{:?}", metrics[0].evaluate(&packets.samples()?)?);
//! # Ok::<(), aql::Error>(())
//! ```

mod abi;
mod agent;
mod memory;
mod queue;
mod runtime;

pub use agent::Agent;
pub use memory::AgentBuffer;
pub use queue::Queue;
pub use runtime::Runtime;

/// Calls a runtime function that returns a status, and makes a failure an error that names it.
macro_rules! call {
    ($runtime:expr, $function:ident($($argument:expr),*)) => {
        $runtime.check(stringify!($function), ($runtime.functions().$function)($($argument),*))
    };
}
use call;
