//! What can go wrong with a pool, a stream or a driver.

use std::fmt;

use super::{Backend, StreamId};

/// An error from a stream pool or its backend.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The backend's library, driver or hardware is missing.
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
    #[non_exhaustive]
    UnknownStream {
        /// The device searched.
        device: usize,
        /// The ID asked for.
        id: StreamId,
    },
    /// An external queue failed a check.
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
    #[non_exhaustive]
    JobFailed {
        /// What the job returned.
        cause: Box<dyn std::error::Error + Send + Sync>,
        /// How many jobs after it failed or panicked too.
        later: usize,
    },
    /// A host job panicked.
    #[non_exhaustive]
    JobPanicked {
        /// The panic's message.
        message: String,
        /// How many jobs after it failed or panicked too.
        later: usize,
    },
    /// A sparse update on a GPU met a bad index or offset. Of several, this is the first.
    Update(crate::Error),
    /// Streams reported errors while their device was synchronised.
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
    WouldDeadlock,
    /// An error from the operating system, or from a backend outside this crate.
    Other(Box<dyn std::error::Error + Send + Sync>),
    /// A CUDA stream is being captured into a graph, which cannot hold the call.
    #[non_exhaustive]
    Capturing {
        /// What the call would have done.
        action: &'static str,
    },
    /// An OpenCL driver reported an error through its context, without naming a queue.
    #[non_exhaustive]
    Reported {
        /// The driver's words for the last error.
        message: String,
        /// How many it reported before that one.
        earlier: usize,
    },
}

impl fmt::Display for Error {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unavailable { backend, reason, remedy } => {
                write!(f, "{backend} is not available: {reason}; {remedy}")
            }
            Self::NoSuchDevice { backend, device, count } => {
                write!(f, "there is no {backend} device {device}: the device count is {count}")
            }
            Self::UnknownStream { device, id } => {
                write!(f, "ID {id} names no pooled stream and no wrapped queue on device {device}")
            }
            Self::ExternalQueue { device, address, reason } => {
                write!(f, "cannot wrap the queue {address:#x} for device {device}: {reason}")
            }
            Self::Driver { call, code, description } => {
                write!(f, "{call} failed with {description} ({code})")
            }
            Self::JobFailed { cause, later } => {
                write!(f, "a job failed: {cause}{}", and_more(*later, "later job"))
            }
            Self::JobPanicked { message, later } => {
                write!(f, "a job panicked: {message}{}", and_more(*later, "later job"))
            }
            Self::Update(cause) => write!(f, "a sparse update failed: {cause}"),
            Self::StreamsFailed { device, id, cause, others } => {
                let more = and_more(others.len(), "other stream");
                write!(f, "stream {id} on device {device}: {cause}{more}")
            }
            Self::WouldDeadlock => f.write_str(
                "a job cannot synchronise the queue that runs it: it would wait for itself",
            ),
            Self::Other(cause) => cause.fmt(f),
            Self::Capturing { action } => {
                write!(f, "cannot {action} on a stream that is being captured into a graph")
            }
            Self::Reported { message, earlier } => {
                write!(
                    f,
                    "the driver reported: {message}{}",
                    and_more(*earlier, "earlier operation")
                )
            }
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::Other(cause) = self { cause.source() } else { None }
    }
}

impl From<Box<dyn std::error::Error + Send + Sync>> for Error {
    fn from(cause: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::Other(cause)
    }
}

impl Error {
    pub(crate) fn no_device<B: Backend>(backend: &B, device: usize) -> Self {
        Self::NoSuchDevice { backend: B::NAME, device, count: backend.device_count() }
    }

    pub(crate) fn external(device: usize, address: usize, reason: impl Into<String>) -> Self {
        Self::ExternalQueue { device, address, reason: reason.into() }
    }
}

#[inline]
fn and_more(count: usize, noun: &str) -> String {
    match count {
        0 => String::new(),
        1 => format!(" (1 {noun} failed too)"),
        _ => format!(" ({count} {noun}s failed too)"),
    }
}
