//! Continues a text with a language model.

#![forbid(unsafe_code)]

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Parser;
use models::llama::{Llama, Session};

/// Prints the greedy continuation of a prompt as it comes, with no chat template.
#[derive(Parser)]
#[command(name = "generate")]
struct Arguments {
    /// The start of the text
    prompt: String,
    /// A Llama model: its name on the Hugging Face hub, a folder or a GGUF file
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// Stop after so many tokens, unless the text or the model's context ends first
    #[arg(long, default_value_t = 64, value_name = "N")]
    tokens: usize,
}

fn run(Arguments { prompt, model, tokens }: Arguments) -> Result<()> {
    let model = Llama::load(&model)?;
    let prompt = model.tokenize(&prompt)?;
    let mut session = Session::new(&model, prompt.len().saturating_add(tokens))?;
    let rate = |count: usize, start: Instant| count as f64 / start.elapsed().as_secs_f64();

    let start = Instant::now();
    let mut token = session.predict(&prompt)?;
    let mut report = format!(
        "prompt: {} tokens, {:.1} tokens a second",
        prompt.len(),
        rate(prompt.len(), start)
    );

    let mut text = model.tokenizer.decode_stream(prompt, Default::default());
    let (start, mut written, mut steps) = (Instant::now(), 0, 0);
    while written < tokens && !model.end_tokens.contains(&token) {
        write!(
            stdout(),
            "{}",
            text.step(&[token]).map_err(|why| anyhow!(why))?.unwrap_or_default()
        )?;
        stdout().flush()?;
        written += 1;
        if written == tokens || session.room() == 0 {
            break;
        }
        (token, steps) = (session.predict(&[token])?, steps + 1);
    }
    if steps > 0 {
        report +=
            &format!("; generated: {written} tokens, {:.1} tokens a second", rate(steps, start));
    }
    writeln!(stdout())?;
    eprintln!("{report}");
    Ok(())
}

fn main() -> ExitCode {
    models::exit_code(run(Arguments::parse()))
}
