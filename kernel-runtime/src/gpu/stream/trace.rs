//! Tells a profiler or a sanitiser what a pool does.

use std::sync::{Arc, Mutex};

use super::{StreamId, lock};

/// Something that a pool did, as passed to its [trace hook](super::Pool::set_trace_hook).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trace {
    /// A pooled queue was made.
    StreamCreated {
        /// The stream's device.
        device: usize,
        /// The stream.
        id: StreamId,
    },
    /// A caller waited for a stream.
    StreamSynchronized {
        /// The stream's device.
        device: usize,
        /// The stream.
        id: StreamId,
    },
    /// A caller waited for all of a device's pooled streams.
    DeviceSynchronized {
        /// The device.
        device: usize,
    },
    /// An event was recorded on a stream.
    EventRecorded {
        /// The stream's device.
        device: usize,
        /// The stream.
        id: StreamId,
        /// The event's [serial number](super::Event::serial).
        event: u64,
    },
    /// A stream was told to wait for an event.
    EventAwaited {
        /// The waiting stream's device.
        device: usize,
        /// The waiting stream.
        id: StreamId,
        /// The event's serial number.
        event: u64,
    },
    /// A caller waited for an event.
    EventSynchronized {
        /// The event's serial number.
        event: u64,
    },
}

type Hook = Arc<dyn Fn(Trace) + Send + Sync>;

#[derive(Default)]
pub(super) struct Tracer(Mutex<Option<Hook>>);

impl Tracer {
    pub(super) fn replace(&self, hook: Option<Hook>) -> Option<Hook> {
        std::mem::replace(&mut lock(&self.0), hook)
    }

    pub(super) fn emit(&self, trace: Trace) {
        // The hook runs unlocked, so that it may use the pool.
        let hook = lock(&self.0).clone();
        if let Some(hook) = hook {
            hook(trace);
        }
    }
}
