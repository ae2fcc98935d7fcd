//! Trains word vectors on a text file, and prints the nearest neighbours of some words.
//!
//! ```text
//! cargo run --release --example word_vectors -- FILE [WORD...]
//! ```

mod corpus;
mod model;

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use corpus::Corpus;
use model::Model;

const USAGE: &str = "usage: word_vectors FILE [WORD...]";
const EPOCHS: usize = 5;
/// About 500 words of ordinary text.
const PASSAGES_PER_STEP: usize = 32;
const NEIGHBOURS: usize = 6;
const DEFAULT_QUERIES: usize = 8;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let outcome = match arguments.next() {
        None => Err(USAGE.into()),
        Some(flag) if flag == "-h" || flag == "--help" => {
            writeln!(io::stdout(), "{USAGE}").map_err(Box::from)
        }
        Some(path) => {
            let queries: Vec<_> =
                arguments.map(|word| word.to_string_lossy().to_lowercase()).collect();
            run(Path::new(&path), &queries, &mut io::stdout())
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("word_vectors: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(path: &Path, queries: &[String], out: &mut dyn Write) -> Outcome {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.contains(&0) {
        return Err(format!("{name} has NUL bytes: it is binary, or UTF-16 to be converted").into());
    }
    if let Err(error) = str::from_utf8(&bytes) {
        let first = error.valid_up_to();
        writeln!(out, "{name} is not UTF-8 at byte {first}; such bytes count as spaces")?;
    }
    let corpus =
        Corpus::new(&String::from_utf8_lossy(&bytes)).map_err(|why| format!("{name} {why}"))?;
    let words: usize = corpus.training.iter().map(Vec::len).sum();
    writeln!(out, "{words} words to train on, {} different ones", corpus.words.len())?;

    let model = train(&corpus, out)?;
    print_neighbours(&corpus, &model, queries, out)
}

fn train(corpus: &Corpus, out: &mut dyn Write) -> Outcome<Model> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = Model::new(corpus.words.len(), &mut random)?;
    let held_out = corpus.batch(&corpus.held_out, &mut random);
    writeln!(out, "epoch 0/{EPOCHS}: held-out loss {:.4}", model.loss(&held_out)?)?;

    let (start, is_watched) = (Instant::now(), io::stderr().is_terminal());
    let mut passages: Vec<_> = corpus.training.iter().collect();
    for epoch in 1..=EPOCHS {
        random.shuffle(&mut passages);
        for (step, some) in passages.chunks(PASSAGES_PER_STEP).enumerate() {
            model.train(&corpus.batch(some, &mut random))?;
            if is_watched && step % 64 == 0 {
                let percent = 100 * step * PASSAGES_PER_STEP / passages.len();
                eprint!("epoch {epoch}/{EPOCHS}: {percent}%\r");
            }
        }
        let (loss, seconds) = (model.loss(&held_out)?, start.elapsed().as_secs_f64());
        writeln!(out, "epoch {epoch}/{EPOCHS}: held-out loss {loss:.4} after {seconds:.1} s")?;
    }
    Ok(model)
}

fn print_neighbours(
    corpus: &Corpus,
    model: &Model,
    queries: &[String],
    out: &mut dyn Write,
) -> Outcome {
    let mut ids = Vec::new();
    for query in queries {
        match corpus.words.iter().position(|word| word == query) {
            Some(id) => ids.push(id as i32),
            None => writeln!(out, "{query}: too rare in this text to have a vector")?,
        }
    }
    if queries.is_empty() {
        // Past the most frequent words, which mean little, and before those seldom seen.
        let step = (corpus.words.len() / 200).max(1);
        ids.extend((0..corpus.words.len() as i32).step_by(step).skip(1).take(DEFAULT_QUERIES));
    }
    let word = |id: i32| corpus.words[id as usize].as_str();
    for (&id, nearest) in ids.iter().zip(model.nearest(&ids, NEIGHBOURS)?) {
        let nearest: Vec<_> = nearest.into_iter().map(word).collect();
        writeln!(out, "{}: {}", word(id), nearest.join(", "))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(text: &[u8], queries: &[&str]) -> Result<String, String> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text).unwrap();
        let queries: Vec<String> = queries.iter().map(|&word| word.into()).collect();
        let mut out = Vec::new();
        run(file.path(), &queries, &mut out).map_err(|error| error.to_string())?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn words_in_like_places_become_neighbours() {
        let text = "my cat eats food\nmy dog eats food\na bus needs fuel\na car needs fuel\n";
        let output = output(text.repeat(41).as_bytes(), &["cat", "bus", "yak"]).unwrap();
        let losses = output.lines().filter_map(|line| line.split("loss ").nth(1)?.get(..6));
        let losses: Vec<f32> = losses.map(|loss| loss.parse().unwrap()).collect();
        assert!(losses[EPOCHS] < 0.7 * losses[0], "{output}");
        for line in ["cat: dog,", "bus: car,", "yak: too rare"] {
            assert!(output.contains(line), "{output}");
        }
    }

    #[test]
    fn unusable_files_are_explained() {
        let missing = run(Path::new("no such file"), &[], &mut io::sink()).unwrap_err();
        assert!(missing.to_string().starts_with("cannot read no such file: "));
        assert!(output(b"", &[]).unwrap_err().ends_with("has no words"));
        assert!(output(b"far too short", &[]).unwrap_err().contains("too little text"));
        assert!(output(b"\xff\xfea\0b\0", &[]).unwrap_err().contains("UTF-16"));
    }

    #[test]
    fn stray_bytes_are_reported_and_skipped() {
        let output = output(&b"one\xff two three ".repeat(50), &["one"]).unwrap();
        assert!(output.contains("not UTF-8 at byte 3") && output.contains("one: t"), "{output}");
    }
}
