//! Tells a profiler or a sanitiser what a pool does.

use super::StreamId;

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
