//! The choices that shape a compilation.

use std::path::PathBuf;
use std::time::Duration;

use super::Header;

/// How to compile PTX. Modules loaded with equal options are shared.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    pub(super) tool: Tool,
    pub(super) header: Header,
    pub(super) max_registers: Option<u32>,
    pub(super) time_limit: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tool {
    Search,
    Ptxas(PathBuf),
    Driver,
}

impl Options {
    /// Any `ptxas` that [`Ptxas::find`](super::Ptxas::find) finds, or else the driver's JIT; no
    /// register limit; [`Header::Raise`]; two minutes.
    pub fn new() -> Self {
        Self {
            tool: Tool::Search,
            header: Header::default(),
            max_registers: None,
            time_limit: Duration::from_secs(120),
        }
    }

    /// Has [`Module::load`](super::Module::load) use this `ptxas` and no other.
    #[must_use]
    pub fn ptxas(self, path: impl Into<PathBuf>) -> Self {
        Self { tool: Tool::Ptxas(path.into()), ..self }
    }

    /// Has [`Module::load`](super::Module::load) use the driver's JIT, even if there is a `ptxas`.
    #[must_use]
    pub fn driver_jit(self) -> Self {
        Self { tool: Tool::Driver, ..self }
    }

    /// Chooses what happens to the source's `.version` and `.target`.
    #[must_use]
    pub fn header(self, header: Header) -> Self {
        Self { header, ..self }
    }

    /// Limits the registers per thread. The compiler moves a limit that the target cannot have
    /// into range, and says so in its log.
    #[must_use]
    pub fn max_registers(self, registers: u32) -> Self {
        Self { max_registers: Some(registers), ..self }
    }

    /// Stops `ptxas` after this long. The driver's JIT cannot be stopped.
    #[must_use]
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
