//! The GEMM race: every contender multiplies the same buffers, is checked, and is timed.

mod blas;
mod contender;
#[cfg(feature = "faer")]
mod faer;
mod onednn;
mod options;
mod ours;
mod problem;
mod shape;
mod xsmm;

use anyhow::{Context, Result};

pub use self::blas::{blas_libraries, openblas};
pub use self::contender::{Call, Float};
use self::contender::{Contender, Peer};
pub use self::options::{FloatType, Options};
use self::ours::Ours;
pub use self::problem::{Operands, Problem};
pub use self::shape::Shape;
pub use self::xsmm::Xsmm;
use crate::peak::Peak;
use crate::report::Row;
use crate::timing::{self, Entry};

/// Us and the chosen peers, loaded for one type and one thread count.
pub struct Field<'a, T> {
    options: &'a Options,
    threads: usize,
    peers: Vec<(Peer, Box<dyn Contender<T>>)>,
}

impl<'a, T: Float> Field<'a, T> {
    /// Loads the peers that multiply `T`. Their thread counts are global: use one field at a time.
    pub fn load(options: &'a Options, threads: usize) -> Result<Self> {
        let mut peers = Vec::new();
        for peer in options.peers()? {
            peers.extend(peer.load(threads)?.map(|contender| (peer, contender)));
        }
        Ok(Self { options, threads, peers })
    }

    /// The conditions of the race.
    pub fn title(&self) -> String {
        let plural = if self.threads == 1 { "" } else { "s" };
        let held = if self.options.avx2 { ", held to AVX2" } else { "" };
        let packed = if self.options.packed { ", our B packed" } else { "" };
        format!("{} GFLOP/s on {} thread{plural}{held}{packed}", T::NAME, self.threads)
    }

    /// The peers' names, in the order of each row's speeds.
    pub fn peer_names(&self) -> Vec<&'static str> {
        self.peers.iter().map(|(peer, _)| peer.name()).collect()
    }

    /// Measures everyone's GFLOP/s on `shape`. A wrong product is an error.
    pub fn race(&self, case: String, shape: Shape) -> Result<Row> {
        let mut problem = Problem::new(shape);
        let (mut operands, answer) = problem.split();
        let mut enter = |name: &str, contender: &dyn Contender<T>| {
            let checked = |call| answer.check_call(call, &mut operands);
            let call = contender.prepare(shape).map(checked).transpose();
            call.with_context(|| format!("{name} is wrong on {shape} in {}", T::NAME))
        };

        let ours = Ours { threads: self.threads, packed: self.options.packed };
        let mut ours = enter("kernels", &ours)?.context("kernels declined a shape")?;
        let peers = self.peers.iter().map(|(peer, contender)| enter(peer.name(), &**contender));
        let mut peers = peers.collect::<Result<Vec<_>>>()?;
        let peak = Peak::detect(size_of::<T>(), self.options.avx2);
        let peak = peak.map(|peak| peak.lasting(shape.flops() / self.threads as f64));
        let mut peak = peak.map(|peak| (peak.entry(), peak.flops() * self.threads as f64));

        let entries = peers.iter_mut().flatten().chain([&mut ours]);
        let entries = entries.chain(peak.as_mut().map(|(entry, _)| entry));
        timing::race_on(self.threads, &mut operands, entries, self.options.time_each());

        let gflops = |entry: &Entry<_>| entry.giga_rate(shape.flops());
        Ok(Row {
            case,
            ours: gflops(&ours),
            peers: peers.iter().map(|entry| entry.as_ref().map(gflops)).collect(),
            peak: peak.map(|(entry, flops)| entry.giga_rate(flops)),
        })
    }
}
