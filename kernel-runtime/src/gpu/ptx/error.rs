//! What can go wrong between PTX text and a running kernel.

use std::path::PathBuf;
use std::{fmt, io};

use super::{CudaRelease, Target};
use crate::gpu::stream;

/// An error from compiling, loading or launching PTX, or from a device buffer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver is missing or failed, or a stream or device is wrong.
    #[error(transparent)]
    Stream(#[from] stream::Error),
    /// The arguments of a product or an update are refused, as they would be on the CPU.
    #[error(transparent)]
    Arguments(#[from] crate::Error),
    /// A table was compiled for CPUs only.
    #[error("`{kernel}` has no ptx variant; add `isa = \"ptx\"` to its attribute")]
    #[non_exhaustive]
    NoVariant {
        /// The annotated function.
        kernel: &'static str,
    },
    /// The compiler refused the source, crashed or ran out of time.
    #[error(transparent)]
    Compile(#[from] Box<CompileError>),
    /// Text is not a version, release or target.
    #[error("{text:?} is not {expected}")]
    #[non_exhaustive]
    Malformed {
        /// The text.
        text: String,
        /// What it should have been.
        expected: &'static str,
    },
    /// A source has no header to rewrite.
    #[error("the PTX has no well-formed {directive} directive")]
    #[non_exhaustive]
    MissingDirective {
        /// `.version` or `.target`.
        directive: &'static str,
    },
    /// A source has a NUL before its end, where a compiler would stop reading.
    #[error("the PTX has a NUL character on line {line}")]
    #[non_exhaustive]
    Nul {
        /// The line, from 1.
        line: usize,
    },
    /// The compiler is from before CUDA 10.0.
    #[error("CUDA {release} is too old: install 10.0 or later")]
    #[non_exhaustive]
    OldRelease {
        /// The compiler's release.
        release: CudaRelease,
    },
    /// No `ptxas` was found.
    #[error(
        "no ptxas in the CUDA home or on PATH: install the CUDA toolkit or the nvidia-cuda-nvcc \
         wheel, and set KERNELS_PTXAS to its ptxas"
    )]
    NoPtxas,
    /// A `ptxas` could not be run, or did not say its release.
    #[error("cannot use {} as ptxas: {cause}", path.display())]
    #[non_exhaustive]
    Unusable {
        /// The program.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The driver refused a cubin.
    #[error(
        "the driver (CUDA {driver}) cannot load the output of {compiler}: {cause}; \
         use a ptxas no newer than the driver, or `Options::driver_jit`"
    )]
    #[non_exhaustive]
    CubinRefused {
        /// What made the cubin.
        compiler: Compiler,
        /// The driver's release.
        driver: CudaRelease,
        /// The driver's error.
        cause: Box<stream::Error>,
    },
    /// A module has no entry of that name.
    #[error("the module has no entry {name:?}; its entries are {entries:?}")]
    #[non_exhaustive]
    NoSuchEntry {
        /// The name asked for.
        name: String,
        /// The module's entries.
        entries: Vec<String>,
    },
    /// A module has no global of that name.
    #[error("the module has no global {name:?}")]
    #[non_exhaustive]
    NoSuchGlobal {
        /// The name asked for.
        name: String,
    },
    /// A global cannot be seen as the type asked for.
    #[error("global {name:?} has {bytes} bytes, not a whole number of {element}-byte elements")]
    #[non_exhaustive]
    GlobalSize {
        /// The global.
        name: String,
        /// Its size.
        bytes: usize,
        /// The size of the type.
        element: usize,
    },
    /// A buffer's size in bytes overflows.
    #[error("{len} elements of {element} bytes do not fit in an address space")]
    #[non_exhaustive]
    TooLarge {
        /// The length asked for.
        len: usize,
        /// The size of an element.
        element: usize,
    },
    /// The two sides of a copy differ in length.
    #[error("cannot copy {from} elements into {to}")]
    #[non_exhaustive]
    LengthMismatch {
        /// The source's length.
        from: usize,
        /// The destination's length.
        to: usize,
    },
    /// A buffer or function was used on another device's stream.
    #[error("the {what} is on device {device}, but the stream is on device {stream}")]
    #[non_exhaustive]
    WrongDevice {
        /// "buffer" or "function".
        what: &'static str,
        /// Its device.
        device: usize,
        /// The stream's device.
        stream: usize,
    },
    /// A launch's arguments or shape do not suit its entry.
    #[error("cannot launch {entry}: {reason}")]
    #[non_exhaustive]
    Launch {
        /// The entry's name.
        entry: String,
        /// What does not fit.
        reason: String,
    },
}

/// The tool that compiled a source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compiler {
    /// A `ptxas` program.
    Ptxas(super::Ptxas),
    /// The JIT of a driver of this release.
    Driver(CudaRelease),
}

impl Compiler {
    /// The tool's CUDA release.
    pub fn release(&self) -> CudaRelease {
        match self {
            Self::Ptxas(ptxas) => ptxas.release(),
            Self::Driver(release) => *release,
        }
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ptxas(ptxas) => write!(f, "{}", ptxas.path().display()),
            Self::Driver(_) => write!(f, "the driver's JIT"),
        }?;
        write!(f, " (CUDA {})", self.release())
    }
}

/// A failed compilation: the tool, the line and the log.
#[derive(Debug)]
pub struct CompileError {
    pub(super) compiler: Compiler,
    pub(super) target: Target,
    /// How the tool ended.
    pub(super) ending: String,
    pub(super) log: String,
}

impl CompileError {
    /// The tool, which has the path and the release.
    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    /// The line of the first error that has one, counted from 1 in the source as it was given.
    pub fn line(&self) -> Option<usize> {
        self.log.lines().find_map(|message| {
            let (number, rest) = message.split_once(", line ")?.1.split_once("; ")?;
            number.parse().ok().filter(|_| rest.starts_with("error") || rest.starts_with("fatal"))
        })
    }

    /// Everything that the tool printed.
    pub fn log(&self) -> &str {
        &self.log
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} could not compile for {}", self.compiler, self.target)?;
        if let Some(line) = self.line() {
            write!(f, ", at line {line}")?;
        }
        write!(f, ": {}", self.ending)?;
        self.log.lines().try_for_each(|message| write!(f, "\n{message}"))
    }
}

impl std::error::Error for CompileError {}
