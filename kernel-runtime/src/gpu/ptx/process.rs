//! Runs a program in a folder of its own, with no shell and a time limit.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use tempfile::TempDir;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A temporary folder, removed on drop with all that a program left in it.
pub(super) struct Scratch(TempDir);

pub(super) struct Run {
    /// How the program ended, unless it succeeded.
    pub(super) failure: Option<String>,
    /// Standard output and standard error together.
    pub(super) log: String,
}

impl Scratch {
    pub(super) fn new() -> io::Result<Self> {
        TempDir::with_prefix("kernels-ptxas-").map(Self)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn run(
        &self,
        program: &Path,
        arguments: &[String],
        limit: Duration,
    ) -> io::Result<Run> {
        // A file, since a pipe would stall the program once full.
        let log = File::create(self.file("log"))?;
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(&self.0)
            .envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, self.0.path())))
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let failure = match wait(&mut child, limit)? {
            Some(status) => (!status.success()).then(|| status.to_string()),
            None => Some(format!("stopped at the time limit of {limit:?}")),
        };
        Ok(Run { failure, log: String::from_utf8_lossy(&fs::read(self.file("log"))?).into_owned() })
    }
}

/// Polls, because a timed wait would take the `SIGCHLD` handler from the host program.
fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if start.elapsed() >= limit {
            child.kill()?;
            return child.wait().map(|_| None);
        }
        thread::sleep(POLL_INTERVAL);
    }
}
