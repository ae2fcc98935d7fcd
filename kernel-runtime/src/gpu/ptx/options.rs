//! The choices that shape a compilation.

use std::env;
use std::path::{self, PathBuf};
use std::time::Duration;

use super::Header;
use super::locate::locate;

/// How to compile PTX. Modules loaded with equal options and the same compiler are shared.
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

    /// Limits the registers per thread in every entry. One whose own directives allow fewer keeps
    /// to those. The compiler moves a limit that the target cannot have into range, and says so in
    /// its log.
    #[must_use]
    pub fn max_registers(self, registers: u32) -> Self {
        Self { max_registers: Some(registers), ..self }
    }

    /// Stops `ptxas` after this long. The driver's JIT cannot be stopped.
    #[must_use]
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// The same options with the tool that they mean now, which depends on the environment and
    /// the working directory.
    pub(super) fn resolved(&self) -> Self {
        let path = match &self.tool {
            Tool::Search => locate(|name| env::var_os(name)),
            Tool::Ptxas(path) => Some(path.clone()),
            Tool::Driver => None,
        };
        // A path that has no absolute form fails when it is run.
        let ptxas = |path| Tool::Ptxas(path::absolute(&path).unwrap_or(path));
        Self { tool: path.map_or(Tool::Driver, ptxas), ..*self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
