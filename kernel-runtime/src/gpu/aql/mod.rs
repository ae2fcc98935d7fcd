//! AMD profiling packets: performance counters and thread traces, without AMD's aqlprofile.
//!
//! The packets match AMD's encoder word for word. They have not run on an AMD GPU.
//!
//! A [`Catalogue`] turns names into [`Metric`]s, and a [`CounterSet`] gives their events hardware
//! slots. [`CounterPackets`] puts the set's commands in memory from a [`Pool`], and reads back the
//! [`Samples`] that metrics are evaluated from. [`ThreadTrace`] and [`TracePackets`] do the same
//! for instruction traces, and [`hsa`] submits either kind to a GPU.
//!
//! ```
//! # use kernel_runtime::gpu::aql;
//! use aql::{Catalogue, CounterPackets, CounterSet, Gpu, HostPool};
//!
//! let gpu = Gpu::new("gfx90a")?;
//! let metrics = Catalogue::builtin(gpu).metrics(["SQ_WAVES", "L2CacheHit"])?;
//! let set = CounterSet::new(gpu, &metrics)?;
//! assert_eq!(set.events().count(), 1 + 2 * 32);
//!
//! let packets = CounterPackets::new(&set, &HostPool)?;
//! let start: [u32; 16] = packets.start().expect("the set is not empty").words();
//! # Ok::<(), aql::Error>(())
//! ```

mod catalogue;
mod chips;
mod counters;
mod error;
mod generations;
#[cfg(any(unix, windows))]
pub mod hsa;
mod memory;
mod packet;
mod pm4;
mod registers;
mod topology;
mod trace;

pub use catalogue::{Catalogue, Counter, Event, Metric};
pub use counters::{CounterCommands, CounterPackets, CounterSet, Sample, Samples};
pub use error::Error;
pub use memory::{Buffer, HostBuffer, HostPool, PAGE_BYTES, Pool, Usage};
pub use packet::Packet;
pub use topology::{Block, Gpu, Topology};
pub use trace::{EngineTrace, ThreadTrace, TracePackets};
