//! NVIDIA's assembler: asks it for its release, and has it compile a source.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::cubin::is_whole;
use super::header::compile_fitted;
use super::locate::locate;
use super::process::{Ending, Run, run, scratch};
use super::{CompileError, Compiler, Cubin, CudaRelease, Error, Options, Target};

const VERSION_TIME_LIMIT: Duration = Duration::from_secs(30);
const INPUT: &str = "module.ptx";
const OUTPUT: &str = "module.cubin";

/// A `ptxas` program. It needs neither a GPU nor a driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptxas {
    path: PathBuf,
    release: CudaRelease,
}

impl Ptxas {
    /// The program at `path`, whatever the environment says.
    pub fn at(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let identify = || {
            // It will run in another folder.
            let path = std::path::absolute(path)?;
            let run = run(scratch()?.path(), &path, &["--version".into()], VERSION_TIME_LIMIT)?;
            Ok(Self { release: read_release(&run)?, path })
        };
        identify().map_err(|cause| Error::Unusable { path: path.to_owned(), cause })
    }

    /// The program named by `KERNELS_PTXAS`; or else the first in the `bin` of `CUDA_HOME`,
    /// `CUDA_PATH` or `CUDA_ROOT`; or else the first on `PATH`.
    ///
    /// If that one does not work, it is an error: no other takes its place.
    pub fn find() -> Result<Self, Error> {
        Self::at(locate(|name| std::env::var_os(name)).ok_or(Error::NoPtxas)?)
    }

    /// The program's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The CUDA release that it came with.
    pub fn release(&self) -> CudaRelease {
        self.release
    }

    /// Fits the [header](super::Header) of `source` to this release and `target`, and compiles it.
    /// No file is left behind, however the program ends.
    pub fn assemble(
        &self,
        source: &str,
        target: Target,
        options: &Options,
    ) -> Result<Cubin, Error> {
        let assemble = |text: &str| self.assemble_text(text, target, options);
        compile_fitted(source, options, (self.release, target), assemble)
    }

    fn assemble_text(&self, text: &str, target: Target, options: &Options) -> Result<Cubin, Error> {
        let (run, image) = self
            .compile(text, target, options)
            .map_err(|cause| Error::Unusable { path: self.path.clone(), cause })?;
        // The driver is given no length, and goes by the file's header.
        let is_cut = (matches!(run.ending, Ending::Unknown) || image.starts_with(b"\x7fELF"))
            && !is_whole(&image);
        let ending = match run.ending {
            Ending::Failed(how) => how,
            _ if image.is_empty() => "it wrote no cubin".to_owned(),
            _ if is_cut => "it wrote only part of a cubin".to_owned(),
            Ending::Succeeded | Ending::Unknown => return Ok(Cubin::new(image, run.log)),
        };
        let compiler = Compiler::Ptxas(self.clone());
        Err(Box::new(CompileError { compiler, target, ending, log: run.log }).into())
    }

    fn compile(&self, text: &str, target: Target, options: &Options) -> io::Result<(Run, Vec<u8>)> {
        let mut arguments = vec!["--verbose".to_owned(), format!("--gpu-name={target}")];
        arguments.extend(options.max_registers.map(|limit| format!("--maxrregcount={limit}")));
        arguments.extend([format!("--output-file={OUTPUT}"), INPUT.to_owned()]);

        let folder = scratch()?;
        fs::write(folder.path().join(INPUT), text)?;
        let run = run(folder.path(), &self.path, &arguments, options.time_limit)?;
        match fs::read(folder.path().join(OUTPUT)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((run, Vec::new())),
            image => Ok((run, image?)),
        }
    }
}

/// Reads `Cuda compilation tools, release 12.4, V12.4.131`.
fn read_release(Run { ending, log }: &Run) -> io::Result<CudaRelease> {
    let words = log.split_once("release ").and_then(|(_, rest)| rest.split_once(','));
    words.and_then(|(release, _)| release.parse().ok()).ok_or_else(|| {
        let ending = if let Ending::Failed(how) = ending { how } else { "no CUDA release" };
        io::Error::other(format!("`--version` gave {ending}; it printed {:?}", log.trim()))
    })
}
