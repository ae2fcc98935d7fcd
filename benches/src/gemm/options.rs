//! The command-line options that the GEMM races share.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;

use super::Peer;

/// An element type, as an option's value.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum FloatType {
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// Who races, and under what conditions.
#[derive(clap::Args)]
pub struct Options {
    /// Some of openblas, blis, mkl, onednn, libxsmm and faer, or none [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAME,..")]
    peers: Vec<String>,
    /// Hold everyone to AVX2, leaving out faer, which cannot be held
    #[arg(long)]
    pub avx2: bool,
    /// Pack our B beforehand, and race only the listed shapes with m ≤ 16
    #[arg(long)]
    pub packed: bool,
    /// Milliseconds for each contender on each shape
    #[arg(long, default_value_t = 32, value_name = "MS")]
    time: u64,
}

impl Options {
    pub(super) fn time_each(&self) -> Duration {
        Duration::from_millis(self.time)
    }

    pub(super) fn peers(&self) -> Result<Vec<Peer>> {
        let allowed = |peer: &Peer| !self.avx2 || peer.can_be_held_to_avx2();
        let find = |name: &String| {
            let peer = Peer::ALL.iter().find(|peer| peer.name().eq_ignore_ascii_case(name));
            let built_in = || Peer::ALL.iter().map(|peer| peer.name()).collect::<Vec<_>>();
            let peer = peer.ok_or_else(|| {
                anyhow!("no peer {name}: this build has {}", built_in().join(", "))
            })?;
            ensure!(allowed(peer), "{name} cannot be held to AVX2");
            Ok(*peer)
        };
        match &self.peers[..] {
            [] => Ok(Peer::ALL.iter().copied().filter(allowed).collect()),
            [only] if only == "none" => Ok(Vec::new()),
            names => names.iter().map(find).collect(),
        }
    }
}
