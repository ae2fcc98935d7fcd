//! What can go wrong with a pool, a stream or a driver.

use super::{Backend, StreamId};

/// An error from a stream pool or its backend.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend's library, driver or hardware is missing.
    #[error("{backend} is not available: {reason}; {remedy}")]
    #[non_exhaustive]
    Unavailable {
        /// The backend's name.
        backend: &'static str,
        /// What is missing.
        reason: String,
        /// What to install or check.
        remedy: &'static str,
    },
    /// A device index is out of range.
    #[error("there is no {backend} device {device}: the device count is {count}")]
    #[non_exhaustive]
    NoSuchDevice {
        /// The backend's name.
        backend: &'static str,
        /// The index asked for.
        device: usize,
        /// How many devices there are.
        count: usize,
    },
    /// An ID names neither a pooled stream nor a wrapped queue.
    #[error("ID {id} names no pooled stream and no wrapped queue on device {device}")]
    #[non_exhaustive]
    UnknownStream {
        /// The device searched.
        device: usize,
        /// The ID asked for.
        id: StreamId,
    },
    /// An external queue failed a check.
    #[error("cannot wrap the queue {address:#x} for device {device}: {reason}")]
    #[non_exhaustive]
    ExternalQueue {
        /// The device that it was offered for.
        device: usize,
        /// The queue's handle.
        address: usize,
        /// The check that it failed.
        reason: String,
    },
    /// A driver call failed.
    #[error("{call} failed with {description} ({code})")]
    #[non_exhaustive]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The driver's status code.
        code: i32,
        /// The driver's words for the code.
        description: String,
    },
    /// A host job returned an error.
    #[error("a job failed: {cause}{}", and_more(*later, "later job"))]
    #[non_exhaustive]
    JobFailed {
        /// What the job returned.
        cause: Box<dyn std::error::Error + Send + Sync>,
        /// How many jobs after it failed or panicked too.
        later: usize,
    },
    /// A host job panicked.
    #[error("a job panicked: {message}{}", and_more(*later, "later job"))]
    #[non_exhaustive]
    JobPanicked {
        /// The panic's message.
        message: String,
        /// How many jobs after it failed or panicked too.
        later: usize,
    },
    /// A sparse update on a GPU met a bad index or offset. Of several, this is the first.
    #[error("a sparse update failed: {0}")]
    Update(crate::Error),
    /// Streams reported errors while their device was synchronised.
    #[error("stream {id} on device {device}: {cause}{}", and_more(others.len(), "other stream"))]
    #[non_exhaustive]
    StreamsFailed {
        /// The device.
        device: usize,
        /// The first stream that failed.
        id: StreamId,
        /// Its error.
        cause: Box<Error>,
        /// The other streams that failed, with their errors.
        others: Vec<(StreamId, Error)>,
    },
    /// A host job waited for its own queue.
    #[error("a job cannot synchronise the queue that runs it: it would wait for itself")]
    WouldDeadlock,
    /// An error from the operating system, or from a backend outside this crate.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn no_device<B: Backend>(backend: &B, device: usize) -> Self {
        Self::NoSuchDevice { backend: B::NAME, device, count: backend.device_count() }
    }

    pub(crate) fn external(device: usize, address: usize, reason: impl Into<String>) -> Self {
        Self::ExternalQueue { device, address, reason: reason.into() }
    }
}

fn and_more(count: usize, noun: &str) -> String {
    match count {
        0 => String::new(),
        1 => format!(" (1 {noun} failed too)"),
        _ => format!(" ({count} {noun}s failed too)"),
    }
}
