//! Runs a program in a folder of its own, with no shell and a time limit.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use tempfile::TempDir;

const POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(super) enum Ending {
    Succeeded,
    Failed(String),
    /// The host program ignores `SIGCHLD`, or collects every child itself, so the status is lost.
    Unknown,
}

pub(super) struct Run {
    pub(super) ending: Ending,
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
    let ending = wait(&mut child, limit)?;
    Ok(Run { ending, log: String::from_utf8_lossy(&fs::read(folder.join("log"))?).into_owned() })
}

/// Polls, because a timed wait would take the `SIGCHLD` handler from the host program.
fn wait(child: &mut Child, limit: Duration) -> io::Result<Ending> {
    /// The same number on Linux, macOS and the BSDs.
    const ECHILD: i32 = 10;
    let is_gone = |error: &io::Error| cfg!(unix) && error.raw_os_error() == Some(ECHILD);
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(Ending::Succeeded),
            Ok(Some(status)) => return Ok(Ending::Failed(status.to_string())),
            Err(error) if is_gone(&error) => return Ok(Ending::Unknown),
            Err(error) => return Err(error),
            Ok(None) if start.elapsed() < limit => thread::sleep(POLL_INTERVAL),
            Ok(None) => {
                // These fail if the program is already gone, which is all that is wanted.
                let _ = child.kill().and_then(|()| child.wait());
                return Ok(Ending::Failed(format!("stopped at the time limit of {limit:?}")));
            }
        }
    }
}
