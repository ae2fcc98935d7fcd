//! Pools of in-order queues, named by 64-bit stream IDs, over any [`Backend`].
//!
//! A [`Pool`] keeps 32 queues for each of three priorities on every device and hands them out in
//! turn. A [`Stream`] is a copyable name for one of them, and an [`Event`] orders one stream after
//! another. The stock backends are in [`backends`](super::backends).
//!
//! ```
//! # use kernel_runtime::gpu;
//! use gpu::backends::Host;
//! use gpu::stream::Priority;
//!
//! let pool = Host::pool();
//! let (load, compute) = (pool.stream(Priority::Low)?, pool.stream(Priority::High)?);
//! let (sender, receiver) = std::sync::mpsc::channel();
//!
//! load.enqueue(move || Ok(sender.send(21)?))?;
//! compute.wait(&load.record()?)?;
//! compute.enqueue(move || {
//!     assert_eq!(receiver.try_recv()?, 21);
//!     Ok(())
//! })?;
//! compute.synchronize()?;
//! # Ok::<(), gpu::stream::Error>(())
//! ```

mod backend;
mod current;
mod error;
mod handle;
mod id;
mod pool;
mod trace;

pub use backend::Backend;
pub use current::StreamGuard;
pub use error::Error;
pub use handle::{Event, Stream};
pub use id::{Priority, STREAMS_PER_PRIORITY, StreamId};
pub use pool::Pool;
pub use trace::Trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays valid even if a holder panicked.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
