//! Talks to the programs that `peers/install` makes.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

pub const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Something in the folder that `peers/install` was given.
pub fn installed(name: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("MODEL_PEERS")
        .context("run `models/peers/install FOLDER`, and set MODEL_PEERS to that folder")?;
    Ok(Path::new(&folder).join(name))
}

/// It ends when its input is closed.
pub struct Peer(Child);

impl Peer {
    pub fn onnx_runtime(file: &str, threads: usize) -> Result<Self> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/encoder.py");
        Self::start(
            Command::new(installed("python/bin/python")?)
                .arg(script)
                .arg(installed(file)?)
                .arg(threads.to_string()),
        )
    }

    pub fn llama_cpp(file: &str, threads: usize, flash_attention: bool) -> Result<Self> {
        let settings = [threads, flash_attention.into()].map(|it| it.to_string());
        Self::start(Command::new(installed("llama")?).arg(installed(file)?).args(settings))
    }

    fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        child.map(Self).with_context(|| format!("cannot start {command:?}"))
    }

    /// The numbers in its answer to one line.
    pub fn ask(&mut self, line: &str) -> Result<Vec<f64>> {
        let mut answer = String::new();
        writeln!(self.0.stdin.as_mut().expect("it is piped"), "{line}")?;
        BufReader::new(self.0.stdout.as_mut().expect("it is piped")).read_line(&mut answer)?;
        ensure!(!answer.is_empty(), "the peer has ended");
        Ok(answer.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}
