//! Runs a program in a folder of its own, with no shell and a time limit.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use tempfile::TempDir;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Run {
    /// How the program ended, unless it succeeded.
    pub(super) failure: Option<String>,
    /// Standard output and standard error together.
    pub(super) log: String,
}

/// A temporary folder, removed on drop with all that a program left in it.
pub(super) fn scratch() -> io::Result<TempDir> {
    TempDir::with_prefix("kernels-ptxas-")
}

pub(super) fn run(
    folder: &Path,
    program: &Path,
    args: &[String],
    limit: Duration,
) -> io::Result<Run> {
    // A file, since a pipe would stall the program once full.
    let log = File::create(folder.join("log"))?;
    let mut child = Command::new(program)
        .args(args)
        .current_dir(folder)
        .envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, folder)))
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let failure = wait(&mut child, limit)?;
    Ok(Run { failure, log: String::from_utf8_lossy(&fs::read(folder.join("log"))?).into_owned() })
}

/// How the program ended, unless it succeeded. Polls, because a timed wait would take the
/// `SIGCHLD` handler from the host program.
fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<String>> {
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok((!status.success()).then(|| status.to_string()));
        }
        if start.elapsed() >= limit {
            child.kill()?;
            return child.wait().map(|_| Some(format!("stopped at the time limit of {limit:?}")));
        }
        thread::sleep(POLL_INTERVAL);
    }
}
