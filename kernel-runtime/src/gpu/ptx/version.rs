//! CUDA releases, and the PTX version that each reads.

use std::fmt;
use std::str::FromStr;

use super::Error;
use crate::gpu::backends::Cuda;

/// Runs of releases in which both minor numbers rise together: the first release, its PTX version,
/// and the last release's minor number.
const RUNS: [(CudaRelease, PtxVersion, u32); 5] = [
    (CudaRelease::new(10, 0), PtxVersion::new(6, 3), 2),
    (CudaRelease::new(11, 0), PtxVersion::new(7, 0), 8),
    (CudaRelease::new(12, 0), PtxVersion::new(8, 0), 5),
    (CudaRelease::new(12, 6), PtxVersion::new(8, 5), 9),
    (CudaRelease::new(13, 0), PtxVersion::new(9, 0), 5),
];

/// A release of the CUDA toolkit or driver, such as 12.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaRelease {
    major: u32,
    minor: u32,
}

impl CudaRelease {
    /// Release `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The newest release that the installed driver supports.
    pub fn of_driver() -> Result<Self, Error> {
        let version = Cuda::pool()?.backend().driver_version()?;
        Ok(Self::new(version / 1000, version % 1000 / 10))
    }

    /// The highest PTX version that this release is known to read.
    ///
    /// A release after 13.5 gets 13.5's, since each reads all earlier versions. One before 10.0
    /// is an error.
    pub fn ptx_version(self) -> Result<PtxVersion, Error> {
        let run = RUNS.iter().rfind(|(first, ..)| *first <= self);
        let &(first, version, last_minor) = run.ok_or(Error::OldRelease { release: self })?;
        let known = self.min(Self::new(first.major, last_minor));
        Ok(PtxVersion::new(version.major, version.minor + known.minor - first.minor))
    }
}

/// A version of the PTX language, as in `.version 8.4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PtxVersion {
    major: u32,
    minor: u32,
}

impl PtxVersion {
    /// Version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

fn major_minor(text: &str, expected: &'static str) -> Result<(u32, u32), Error> {
    let numbers = text.split_once('.').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    numbers.ok_or_else(|| Error::Malformed { text: text.to_owned(), expected })
}

impl FromStr for CudaRelease {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        major_minor(text, "a CUDA release such as 12.4").map(|(major, minor)| Self { major, minor })
    }
}

impl FromStr for PtxVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        major_minor(text, "a PTX version such as 8.4").map(|(major, minor)| Self { major, minor })
    }
}

impl fmt::Display for CudaRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for PtxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
