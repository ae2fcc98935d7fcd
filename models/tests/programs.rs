//! The two programs, on tiny models with random weights.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use models::bert::{Bert, Precision};
use models::llama::{Llama, Session};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

const EMBED: &str = env!("CARGO_BIN_EXE_embed");
const GENERATE: &str = env!("CARGO_BIN_EXE_generate");
const WIDTH: usize = 64;
const INNER: usize = 96;
const CONTEXT: usize = 12;
/// Each is a token.
const LETTERS: &str = "abcdefgh";

fn folder(mut config: Value, tensors: Vec<(String, Vec<usize>)>) -> TempDir {
    let (folder, mut rng) = (
        tempfile::Builder::new().prefix("my modèl").tempdir().unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let sizes = [
        ("hidden_size", WIDTH),
        ("intermediate_size", INNER),
        ("max_position_embeddings", CONTEXT),
    ];
    for (key, size) in sizes.into_iter().chain([
        ("vocab_size", LETTERS.len()),
        ("num_hidden_layers", 1),
        ("num_attention_heads", 4),
    ]) {
        config[key] = size.into();
    }
    let vocabulary: Value = LETTERS.chars().zip(0..).collect();
    let tokenizer = json!({"version": "1.0", "model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "decoder": {"type": "Fuse"}});
    let mut random = |shape: &[usize]| {
        Vec::from_iter((0..shape.iter().product()).flat_map(|_| (rng.f32() - 0.5).to_le_bytes()))
    };
    let data: Vec<_> = tensors.iter().map(|(_, shape)| random(shape)).collect();
    let views = tensors
        .into_iter()
        .zip(&data)
        .map(|((name, shape), data)| (name, TensorView::new(Dtype::F32, shape, data).unwrap()));
    fs::write(
        folder.path().join("model.safetensors"),
        safetensors::serialize(views, None).unwrap(),
    )
    .unwrap();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    folder
}

fn llama() -> TempDir {
    let layer = [
        ("input_layernorm", vec![WIDTH]),
        ("post_attention_layernorm", vec![WIDTH]),
        ("self_attn.q_proj", vec![WIDTH, WIDTH]),
        ("self_attn.k_proj", vec![WIDTH / 2, WIDTH]),
        ("self_attn.v_proj", vec![WIDTH / 2, WIDTH]),
        ("self_attn.o_proj", vec![WIDTH, WIDTH]),
        ("mlp.gate_proj", vec![INNER, WIDTH]),
        ("mlp.up_proj", vec![INNER, WIDTH]),
        ("mlp.down_proj", vec![WIDTH, INNER]),
    ];
    let mut tensors =
        layer.map(|(name, shape)| (format!("model.layers.0.{name}.weight"), shape)).to_vec();
    tensors.push(("model.norm.weight".into(), vec![WIDTH]));
    tensors.extend(
        ["model.embed_tokens", "lm_head"]
            .map(|name| (format!("{name}.weight"), vec![LETTERS.len(), WIDTH])),
    );
    folder(
        json!({"model_type": "llama", "hidden_act": "silu", "rms_norm_eps": 1e-5, "num_key_value_heads": 2}),
        tensors,
    )
}

fn bert() -> TempDir {
    let tables = [("word", LETTERS.len()), ("position", CONTEXT), ("token_type", 2)];
    let mut tensors = tables
        .map(|(name, rows)| (format!("embeddings.{name}_embeddings.weight"), vec![rows, WIDTH]))
        .to_vec();
    let square = ["self.query", "self.key", "self.value", "output.dense"]
        .map(|it| (format!("attention.{it}"), vec![WIDTH; 2]));
    let others = [("intermediate.dense", vec![INNER, WIDTH]), ("output.dense", vec![WIDTH, INNER])];
    let norms = ["attention.output.LayerNorm", "output.LayerNorm"].map(|it| (it, vec![WIDTH]));
    let layer = square
        .into_iter()
        .chain(others.into_iter().chain(norms).map(|(name, shape)| (name.into(), shape)));
    let layer = layer.map(|(name, shape)| (format!("encoder.layer.0.{name}"), shape));
    for (name, shape) in layer.chain([("embeddings.LayerNorm".into(), vec![WIDTH])]) {
        tensors
            .extend([(format!("{name}.bias"), vec![shape[0]]), (format!("{name}.weight"), shape)]);
    }
    folder(
        json!({"model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2}),
        tensors,
    )
}

fn run(program: &str, model: &Path, arguments: &[&str]) -> Output {
    Command::new(program).arg("--model").arg(model).args(arguments).output().unwrap()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.contains(cause) && message.lines().count() == 1, "{message}");
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
}

fn edit(model: &TempDir, name: &str, change: impl FnOnce(Vec<u8>) -> Vec<u8>) {
    let path = model.path().join(name);
    fs::write(&path, change(fs::read(&path).unwrap())).unwrap();
}

fn with_setting(model: TempDir, key: &str, value: Value) -> TempDir {
    edit(&model, "config.json", |bytes| {
        let mut config: Value = serde_json::from_slice(&bytes).unwrap();
        config[key] = value;
        config.to_string().into()
    });
    model
}

#[test]
fn a_text_has_the_same_probabilities_whole_or_a_token_at_a_time() {
    let (model, tokens) = (Llama::load(llama().path()).unwrap(), [3, 1, 4, 1, 5, 7, 2]);
    let mut session = Session::new(&model, 9).unwrap();
    let whole = session.log_probabilities(&tokens).unwrap();
    session.truncate(0);
    for (expected, token) in whole.rows().zip(tokens) {
        let found = session.log_probabilities(&[token]).unwrap();
        assert!(found.rows().flatten().zip(expected).all(|(x, y)| (x - y).abs() < 1e-2));
    }
    session.truncate(0);
    let (best, last) = (session.predict(&tokens).unwrap(), whole.rows().last().unwrap());
    assert!(last.iter().all(|&other| other <= last[best as usize]));
}

#[test]
fn a_sentence_has_the_same_embedding_alone_or_among_many() {
    let model = Bert::load(bert().path(), Precision::Float).unwrap();
    let sentences: Vec<Vec<u32>> =
        (0..20).map(|at| (0..=at % 7).map(|token| (at + token) % 8).collect()).collect();
    for (expected, sentence) in model.embed(&sentences).unwrap().rows().zip(sentences.chunks(1)) {
        let found = model.embed(sentence).unwrap();
        assert!(found.rows().flatten().zip(expected).all(|(x, y)| (x - y).abs() < 1e-5));
    }
}

#[test]
fn sentences_come_out_nearest_first_and_one_to_a_line() {
    let ranked = stdout(run(EMBED, bert().path(), &["abc", "hh\ngg", "abc"]));
    let lines: Vec<_> = ranked.lines().collect();
    assert!(matches!(lines[..], ["1.0000\tabc", other] if other.ends_with("\thh gg")), "{ranked}");
}

#[test]
fn generation_stops_at_the_count_the_context_or_the_end_of_text() {
    let model = llama();
    let generate =
        |model: &TempDir, count| stdout(run(GENERATE, model.path(), &["abc", "--tokens", count]));
    let all = generate(&model, "99999999999");
    assert_eq!(all.trim_end().len(), CONTEXT - 3 + 1);
    assert_eq!(
        [generate(&model, "0"), generate(&model, "4")],
        ["\n".into(), format!("{}\n", &all[..4])]
    );
    let model = with_setting(model, "eos_token_id", json!([99, LETTERS.find(&all[..1])]));
    assert_eq!(generate(&model, "4"), "\n");
}

#[test]
fn the_way_that_the_files_were_saved_changes_nothing() {
    let expected = stdout(run(GENERATE, llama().path(), &["abc"]));
    let model = with_setting(llama(), "rope_parameters", json!({"rope_type": "default"}));
    let model = with_setting(model, "rope_scaling", Value::Null);
    for name in ["config.json", "tokenizer.json"] {
        edit(&model, name, |bytes| ["\u{feff}".as_bytes(), &bytes, b"\r\n"].concat());
    }
    assert_eq!(stdout(run(GENERATE, model.path(), &["abc"])), expected);
}

#[test]
fn a_missing_or_truncated_model_is_refused() {
    for (program, new, arguments) in
        [(GENERATE, llama as fn() -> _, &["abc"][..]), (EMBED, bert, &["abc", "de"])]
    {
        assert_refused(run(program, &new().path().join("none"), arguments), "none does not exist");
        for name in ["config.json", "tokenizer.json", "model.safetensors"] {
            let model = new();
            edit(&model, name, |bytes| bytes[..bytes.len() - 1].into());
            assert_refused(run(program, model.path(), arguments), name);
            fs::remove_file(model.path().join(name)).unwrap();
            assert_refused(run(program, model.path(), arguments), name);
        }
    }
    let (model, file) = (llama(), "tokenizer.json");
    edit(&model, file, |_| b"GGUF\x03\0\0\0\x01".into());
    assert_refused(run(GENERATE, &model.path().join(file), &["abc"]), "truncated");
}

#[test]
fn an_unsupported_model_is_refused() {
    assert_refused(run(GENERATE, bert().path(), &["abc"]), "its model_type is \"bert\"");
    assert_refused(run(EMBED, llama().path(), &["abc", "de"]), "its model_type is \"llama\"");
    for (key, value, cause) in [
        ("rope_scaling", json!({"type": "linear", "factor": 2}), "scaled rotary embedding"),
        ("attention_bias", json!(true), "with a bias"),
        ("num_attention_heads", json!(0), "count of heads is 0"),
        ("vocab_size", json!(7), "it has the token 7, and the model has only 7"),
        ("rope_theta", json!(0), "rotary base is 0"),
        ("rms_norm_eps", json!(-1), "may not be negative"),
        ("num_key_value_heads", json!(3), "4 heads cannot share 3"),
        ("num_hidden_layers", json!(2), "no tensor model.layers.1"),
        ("intermediate_size", json!(32), "has the shape [96, 64]"),
    ] {
        assert_refused(run(GENERATE, with_setting(llama(), key, value).path(), &["abc"]), cause);
    }
    for (key, value, cause) in [
        ("num_attention_heads", json!(0), "0 heads"),
        ("num_hidden_layers", json!(0), "0 layers, and it has more"),
        ("is_decoder", json!(true), "a decoder"),
    ] {
        assert_refused(run(EMBED, with_setting(bert(), key, value).path(), &["abc", "de"]), cause);
    }
}

#[test]
fn a_text_that_is_empty_or_too_long_is_refused() {
    let long = "a".repeat(CONTEXT + 1);
    assert_refused(run(GENERATE, llama().path(), &[""]), "the prompt has no tokens");
    assert_refused(
        run(GENERATE, llama().path(), &[&long]),
        "has 13 tokens, and there is room for 12",
    );
    assert_refused(
        run(EMBED, bert().path(), &["abc", &long]),
        "has 13 tokens, and the model takes at most 12",
    );
}
