//! What can go wrong between a counter's name and its value.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Gpu, Topology, Usage};

pub(super) type Result<T> = std::result::Result<T, Error>;

/// An error from [`aql`](super).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no table for the chip.
    #[error("unknown chip `{name}`; the known chips are {known}")]
    #[non_exhaustive]
    UnknownChip {
        /// The name given.
        name: String,
        /// The chips that have a table.
        known: String,
    },
    /// No GPU of this family has the topology.
    #[error("impossible topology ({topology}): {reason}")]
    #[non_exhaustive]
    Topology {
        /// The topology given.
        topology: Topology,
        /// The rule that it breaks.
        reason: &'static str,
    },
    /// The catalogue cannot be read, is malformed or is too large.
    #[error(
        "counter catalogue{}: {reason}",
        optional(" ", path.as_deref().map(Path::display), "")
    )]
    #[non_exhaustive]
    Catalogue {
        /// Its file, if it came from one.
        path: Option<PathBuf>,
        /// What is wrong, and where.
        reason: String,
    },
    /// The catalogue has no such name for this chip.
    #[error(
        "{chip} has no counter `{name}` in {}{}",
        if *builtin { "the built-in subset of ROCm's catalogue" } else { "the catalogue" },
        optional("; did you mean `", suggestion.as_ref(), "`?")
    )]
    #[non_exhaustive]
    UnknownCounter {
        /// The chip.
        chip: &'static str,
        /// The name given.
        name: String,
        /// Whether only the built-in table was searched, so that the chip may yet have it.
        builtin: bool,
        /// The nearest name, if one is near.
        suggestion: Option<String>,
    },
    /// A metric has a bad instance, event, block or formula.
    #[error("metric `{name}`: {reason}")]
    #[non_exhaustive]
    Metric {
        /// The metric.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A metric, samples or a packet for one GPU met those of another.
    #[error("this is for {found:?}, but is used with {expected:?}")]
    #[non_exhaustive]
    WrongGpu {
        /// The GPU of the set, the samples or the queue.
        expected: Gpu,
        /// The GPU of what was given to it.
        found: Gpu,
    },
    /// A set needs more of a block's counters than it has.
    #[error("block {block} has {limit} counters, but the set needs {needed}; plan several passes")]
    #[non_exhaustive]
    TooManyCounters {
        /// The block.
        block: &'static str,
        /// The counters in each of its instances.
        limit: usize,
        /// The counters that its busiest instance would need.
        needed: usize,
    },
    /// A set, or its samples, lacks a counter that a metric needs.
    #[error("metric `{metric}` needs counter `{counter}`, which is not collected")]
    #[non_exhaustive]
    NotCollected {
        /// The metric.
        metric: String,
        /// The first counter missing.
        counter: String,
    },
    /// A number is outside what the hardware or a buffer allows.
    #[error("{what} is {value} ({value:#x}), but must be {allowed}")]
    #[non_exhaustive]
    OutOfRange {
        /// What the number stands for.
        what: &'static str,
        /// The number.
        value: u64,
        /// What would do.
        allowed: String,
    },
    /// The GPU may not use the memory.
    #[error("the GPU cannot reach the {usage} memory")]
    Unreachable {
        /// What the memory is for.
        usage: Usage,
    },
    /// A pool has no memory to give.
    #[error("cannot allocate {bytes} bytes of {usage} memory")]
    OutOfMemory {
        /// What the memory is for.
        usage: Usage,
        /// The size asked for.
        bytes: usize,
    },
    /// A shader engine could not write its trace.
    #[error("shader engine {engine} met a memory fault while writing its trace")]
    #[non_exhaustive]
    TraceFault {
        /// The engine.
        engine: u32,
    },
    /// The HSA runtime is missing, does not start or finds no GPU.
    #[error("no AMD GPU is available: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// Which of these it is.
        reason: String,
    },
    /// A call to the HSA runtime failed.
    #[error("{call} failed with status {status:#x}: {message}")]
    #[non_exhaustive]
    Driver {
        /// The function.
        call: &'static str,
        /// Its `hsa_status_t`.
        status: u32,
        /// The runtime's description of the status.
        message: String,
    },
    /// A queue did not take or finish a packet in time.
    #[error("the queue did not finish a packet within {timeout:?}")]
    #[non_exhaustive]
    Timeout {
        /// The time allowed.
        timeout: Duration,
    },
    /// The GPU's firmware is one that AMD warns against profiling on.
    #[error(
        "this {chip} has CP firmware {found}, and profiling with one before {minimum} can reset \
         the GPU; update it, or accept that with `Agent::allow_old_firmware`"
    )]
    #[non_exhaustive]
    OldFirmware {
        /// The chip.
        chip: &'static str,
        /// The version of its command processor's firmware.
        found: u32,
        /// The first version without the fault.
        minimum: u32,
    },
    /// An error of a [`Pool`](super::Pool) or [`Buffer`](super::Buffer) outside this crate.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(super) fn metric(name: &str, reason: impl Into<String>) -> Self {
        Self::Metric { name: name.into(), reason: reason.into() }
    }

    pub(super) fn out_of_range(what: &'static str, value: u64, allowed: impl Into<String>) -> Self {
        Self::OutOfRange { what, value, allowed: allowed.into() }
    }
}

/// A clause of a message, or nothing.
fn optional(before: &str, value: Option<impl Display>, after: &str) -> String {
    value.map_or_else(String::new, |value| format!("{before}{value}{after}"))
}
