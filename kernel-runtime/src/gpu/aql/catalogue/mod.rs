//! The catalogue: what each name means on one GPU.

mod builtin;
mod evaluate;
mod formula;
mod metric;
mod yaml;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

pub use metric::{Counter, Event, Metric};

use super::Gpu;
use super::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
enum Definition {
    Basic { block: String, event: u32 },
    Derived { formula: String },
}

#[derive(Clone, Debug)]
struct Entry {
    description: String,
    definition: Definition,
}

type Entries = BTreeMap<String, Entry>;

/// The counters and derived metrics of one GPU, by name.
///
/// Events and formulas are checked when they are asked for, so an entry that this crate cannot
/// collect does not spoil the others.
#[derive(Clone, Debug)]
pub struct Catalogue {
    gpu: Gpu,
    entries: Entries,
    builtin: bool,
}

impl Catalogue {
    /// A few dozen common counters and metrics, for machines without ROCm's catalogue.
    pub fn builtin(gpu: Gpu) -> Self {
        Self { gpu, entries: builtin::entries(gpu.chip()), builtin: true }
    }

    /// The catalogue of the ROCm installation, or the built-in one where there is none.
    ///
    /// It is in `$ROCPROFILER_METRICS_PATH`, where it must then exist, or else in
    /// `share/rocprofiler-sdk` under `$ROCM_PATH`, by default `/opt/rocm`. Its name is
    /// `config.yaml`, or in older releases `counter_defs.yaml`.
    /// [`is_builtin`](Self::is_builtin) tells whether one was found.
    pub fn installed(gpu: Gpu) -> Result<Self> {
        const FILES: [&str; 2] = ["config.yaml", "counter_defs.yaml"];
        let variable = |name| env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        let chosen = variable("ROCPROFILER_METRICS_PATH");
        let folder = chosen.clone().unwrap_or_else(|| {
            let root = variable("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into());
            root.join("share/rocprofiler-sdk")
        });
        // A file that may be there but cannot be looked at is tried, so that the error says why.
        let may_exist = |path: &PathBuf| path.try_exists().unwrap_or(true);
        match FILES.iter().map(|file| folder.join(file)).find(may_exist) {
            Some(path) => Self::from_path(gpu, path),
            None if chosen.is_none() => Ok(Self::builtin(gpu)),
            None => {
                let reason = format!("the folder has neither {}", FILES.join(" nor "));
                Err(Error::Catalogue { path: chosen, reason })
            }
        }
    }

    /// Reads a file in the format of ROCm's catalogue, of at most 4 MiB.
    pub fn from_path(gpu: Gpu, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let entries = yaml::read(path, gpu.chip())
            .map_err(|reason| Error::Catalogue { path: Some(path.into()), reason })?;
        Ok(Self { gpu, entries, builtin: false })
    }

    /// Parses the text of such a file.
    pub fn from_yaml(gpu: Gpu, text: &str) -> Result<Self> {
        let entries = yaml::parse(text.as_bytes(), gpu.chip())
            .map_err(|reason| Error::Catalogue { path: None, reason })?;
        Ok(Self { gpu, entries, builtin: false })
    }

    /// Whether this is the [built-in](Self::builtin) table, which has only the common counters.
    pub fn is_builtin(&self) -> bool {
        self.builtin
    }

    /// Every name, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// A counter on all its instances (`TCC_HIT`) or on one (`TCC_HIT[3]`), or a derived metric.
    pub fn metric(&self, name: &str) -> Result<Metric> {
        formula::compile(self, name)
    }

    /// [`metric`](Self::metric) for each name.
    pub fn metrics(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<Metric>> {
        names.into_iter().map(|name| self.metric(name.as_ref())).collect()
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.get(name).ok_or_else(|| Error::UnknownCounter {
            chip: self.gpu.chip(),
            name: name.into(),
            builtin: self.builtin,
            suggestion: self.nearest(name).map(String::from),
        })
    }

    /// Case is only suggested, never corrected: `LDSBankConflict` is not `LdsBankConflict`.
    fn nearest(&self, name: &str) -> Option<&str> {
        const LONGEST_NAME: usize = 128;
        if name.len() > LONGEST_NAME {
            return None;
        }
        let name = name.to_ascii_uppercase();
        let tolerance = (name.len() / 3).clamp(1, 4);
        self.names()
            .filter(|known| known.len().abs_diff(name.len()) <= tolerance)
            .map(|known| (strsim::osa_distance(&known.to_ascii_uppercase(), &name), known))
            .min()
            .and_then(|(distance, known)| (distance <= tolerance).then_some(known))
    }
}
