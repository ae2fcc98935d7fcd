//! Ranks sentences by how near their meaning is to a query's.

#![forbid(unsafe_code)]

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use kernels::{Gemm, MatMut};
use models::bert::{Bert, Precision};

/// Prints the sentences, nearest to the query first, each after its cosine similarity.
#[derive(Parser)]
#[command(name = "embed")]
struct Arguments {
    /// What to look for
    query: String,
    /// What to rank
    #[arg(required = true, value_name = "SENTENCE")]
    sentences: Vec<String>,
    /// A BERT model: its name on the Hugging Face hub, or a folder
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// Round the weights and the activations to bytes
    #[arg(long)]
    int8: bool,
}

fn run(Arguments { query, sentences, model, int8 }: Arguments) -> Result<()> {
    let model = Bert::load(&model, if int8 { Precision::Int8 } else { Precision::Float })?;
    let tokens = [&query].into_iter().chain(&sentences).map(|text| model.tokenize(text));
    let embeddings = model.embed(&tokens.collect::<Result<Vec<_>>>()?)?;

    let ((query, others), count) = (embeddings.view().split_at_row(1)?, sentences.len());
    let (mut scores, mut order) = (vec![0.0; count], vec![0; count]);
    Gemm::new(query, others.t()).largest(
        MatMut::row_major(&mut scores, 1, count)?,
        MatMut::row_major(&mut order, 1, count)?,
    )?;
    ensure!(
        scores.iter().all(|score| score.is_finite()),
        "a score is not finite, so the model's weights are damaged"
    );
    for (score, at) in scores.into_iter().zip(order) {
        writeln!(stdout(), "{score:.4}\t{}", sentences[at as usize].replace(['\n', '\r'], " "))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    models::exit_code(run(Arguments::parse()))
}
