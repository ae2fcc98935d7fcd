//! A sentence encoder and a language model, written with the public interface of `kernels`.

#![forbid(unsafe_code)]

pub mod bert;
mod checkpoint;
mod download;
mod files;
pub mod llama;
mod matrix;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use tokenizers::{EncodeOptions, Tokenizer};

pub use self::matrix::Matrix;

/// The tokens of a whole text, with the special ones that its model expects.
fn tokenize(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    let options = EncodeOptions::default().without_padding().without_truncation();
    let encodings = tokenizer.encode(text, &options).wait().map_err(|why| anyhow!(why))?;
    Ok(encodings[0].ids().to_vec())
}

/// Reports a program's failure in one line. A reader that has closed the pipe has had all that it wants.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    let is_closed = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => {
            eprintln!("error: {}", format!("{error:#}").replace('\n', " "));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
