//! The real models, against ONNX Runtime and llama.cpp.

#[path = "../peers/peer.rs"]
mod peer;

use std::path::Path;
use std::process::Command;

use models::bert::{Bert, Precision};
use models::llama::{Llama, Session};
use peer::{ENCODER, Peer, installed};

/// Real English, of a few thousand tokens.
const TEXT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../LICENSE-APACHE");

/// The hidden states of paragraphs of unequal lengths: ours, and those of each ONNX file.
fn hidden_states<const N: usize>(
    precision: Precision,
    files: [&str; N],
) -> (Vec<f64>, [Vec<f64>; N]) {
    let (model, text) = (
        Bert::load(Path::new(ENCODER), precision).unwrap(),
        std::fs::read_to_string(TEXT).unwrap(),
    );
    let sentences: Vec<_> =
        text.split("\n\n").take(16).map(|it| model.tokenize(it).unwrap()).collect();
    let ours: Vec<f64> =
        model.hidden_states(&sentences).unwrap().rows().flatten().map(|&it| it.into()).collect();
    let theirs = files.map(|file| {
        Peer::onnx_runtime(file, 1).unwrap().ask(&format!("states {sentences:?}")).unwrap()
    });
    assert!(ours.len() > 100_000 && theirs.iter().all(|it| it.len() == ours.len()));
    (ours, theirs)
}

#[test]
#[ignore = "needs the hub and ONNX Runtime"]
fn the_encoder_has_the_hidden_states_of_a_padded_batch() {
    let (ours, [theirs]) = hidden_states(Precision::Float, ["f32.onnx"]);
    let worst = ours.iter().zip(theirs).map(|(x, y)| (x - y).abs()).max_by(f64::total_cmp).unwrap();
    println!("the greatest difference is {worst:.1e}");
    assert!(worst < 1e-4);
}

#[test]
#[ignore = "needs the hub and ONNX Runtime"]
fn in_8_bits_it_is_as_accurate_as_the_quantised_onnx_model() {
    let (ours, [exact, theirs]) = hidden_states(Precision::Int8, ["f32.onnx", "int8.onnx"]);
    let error = |found: Vec<f64>| {
        (found.iter().zip(&exact).map(|(x, y)| (x - y).powi(2)).sum::<f64>() / exact.len() as f64)
            .sqrt()
    };
    let [ours, theirs] = [ours, theirs].map(error);
    println!("the RMS error is {ours:.4}, against {theirs:.4}");
    assert!(ours <= theirs);
}

fn loss(model: &Llama, tokens: &[u32]) -> f64 {
    let (mut session, mut total) = (Session::new(model, tokens.len()).unwrap(), 0.0);
    // Later batches attend to the cache.
    for (batch, next) in tokens[..tokens.len() - 1].chunks(300).zip(tokens[1..].chunks(300)) {
        let all = session.log_probabilities(batch).unwrap();
        total -=
            all.rows().zip(next).map(|(row, &token)| f64::from(row[token as usize])).sum::<f64>();
    }
    total / (tokens.len() - 1) as f64
}

#[test]
#[ignore = "needs the hub and llama.cpp"]
fn tokens_and_perplexity_are_those_of_llama_cpp() {
    let text = std::fs::read_to_string(TEXT).unwrap();
    let files =
        ["Q8_0", "Q4_0", "Q4_K_M", "llama-bpe", "sentencepiece"].map(|name| format!("{name}.gguf"));
    let models = files.iter().map(|file| (installed(file).unwrap(), file));
    for (path, file) in models.chain([("HuggingFaceTB/SmolLM2-135M-Instruct".into(), &files[0])]) {
        let (model, mut peer) =
            (Llama::load(&path).unwrap(), Peer::llama_cpp(file, 2, false).unwrap());
        let tokens = model.tokenize(&text).unwrap();
        let expected = peer.ask(&format!("tokenize {TEXT}")).unwrap();
        assert!(tokens.iter().map(|&it| f64::from(it)).eq(expected), "the tokens of {path:?}");

        let tokens = &tokens[..2048];
        let words: Vec<_> = tokens.iter().map(u32::to_string).collect();
        let [ours, theirs] =
            [loss(&model, tokens), peer.ask(&format!("loss {}", words.join(" "))).unwrap()[0]]
                .map(f64::exp);
        println!("{path:?}: a perplexity of {ours:.4}, against {theirs:.4}");
        assert!((ours / theirs - 1.0).abs() < 0.01);
    }
}

#[test]
#[ignore = "needs the hub"]
fn the_default_models_give_sensible_answers() {
    let output = |program, arguments: &[&str]| {
        String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
    };
    let ranked =
        output(env!("CARGO_BIN_EXE_embed"), &["a pet that purrs", "Rates rose.", "My cat sleeps."]);
    assert!(
        ranked
            .lines()
            .map(|line| line.split_once('\t').unwrap().1)
            .eq(["My cat sleeps.", "Rates rose."]),
        "{ranked}"
    );
    assert_eq!(
        output(env!("CARGO_BIN_EXE_generate"), &["--tokens=1", "The capital of France is"]),
        " Paris\n"
    );
}
