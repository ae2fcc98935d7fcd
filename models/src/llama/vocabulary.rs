//! Builds a tokenizer from the vocabulary in a GGUF file, by writing its `tokenizer.json`.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail};
use gguf_rs_lib::format::metadata::{Metadata, MetadataValue};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

/// The types of token that are matched whole. Only the second is part of the text.
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;
/// How Llama 3 cuts text into words.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// SentencePiece writes a space as this.
const SPACE: &str = "\u{2581}";

fn list<'m, T>(
    metadata: &'m Metadata,
    name: &str,
    item: fn(&'m MetadataValue) -> Option<T>,
) -> Result<Vec<T>> {
    let items = match metadata.get(&format!("tokenizer.ggml.{name}")) {
        Some(MetadataValue::Array(array)) => array.iter().map(item).collect(),
        _ => None,
    };
    items.with_context(|| format!("its vocabulary has no list of {name}"))
}

pub fn tokenizer(metadata: &Metadata) -> Result<Tokenizer> {
    let tokens = list(metadata, "tokens", MetadataValue::as_str)?;
    let ids: HashMap<&str, usize> = tokens.iter().copied().zip(0..).collect();
    let [kind, words] = ["model", "pre"]
        .map(|key| metadata.get_string(&format!("tokenizer.ggml.{key}")).unwrap_or_default());
    let flag = |name: &str| metadata.get_bool(&format!("tokenizer.ggml.{name}"));
    let mut tokenizer = match kind {
        "gpt2" => byte_level(words, list(metadata, "merges", MetadataValue::as_str)?)?,
        "llama" => {
            let scores = list(metadata, "scores", MetadataValue::as_f64)?;
            sentence_piece(
                tokens.iter().copied().zip(scores).collect(),
                &ids,
                flag("add_space_prefix").unwrap_or(true),
            )
        }
        _ => bail!("the tokenizer {kind:?} is not supported"),
    };

    let types = list(metadata, "token_type", MetadataValue::as_i64)?;
    let whole = tokens
        .iter()
        .zip(types)
        .enumerate()
        .filter(|(_, (_, ty))| [CONTROL, USER_DEFINED].contains(ty));
    let added = whole.map(|(id, (token, ty))| {
        json!({"id": id, "content": token, "special": ty == CONTROL, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    });
    (tokenizer["version"], tokenizer["added_tokens"]) = ("1.0".into(), added.collect());
    tokenizer["model"]["vocab"] = json!(ids);
    if flag("add_bos_token").unwrap_or(kind == "llama" || words == "llama-bpe") {
        let id = metadata
            .get_u64("tokenizer.ggml.bos_token_id")
            .context("it has no token to start a text")?;
        let token = *tokens
            .get(id as usize)
            .context("the token that starts a text is not in its vocabulary")?;
        let [start, a, b] = [("SpecialToken", token), ("Sequence", "A"), ("Sequence", "B")]
            .map(|(kind, id)| json!({kind: {"id": id, "type_id": 0}}));
        tokenizer["post_processor"] = json!({
            "type": "TemplateProcessing", "single": [start, a], "pair": [start, a, b],
            "special_tokens": {token: {"id": token, "ids": [id], "tokens": [token]}},
        });
    }
    tokenizers::from_str(&tokenizer.to_string())
        .map_err(|why| anyhow!("its vocabulary is not valid: {why}"))
}

/// `words` names the way in which text is cut up before any merge.
fn byte_level(words: &str, merges: Vec<&str>) -> Result<Value> {
    let bytes = |cuts: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": cuts});
    let steps = match words {
        "gpt-2" => json!([bytes(true)]),
        "smollm" => json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
        "llama-bpe" => {
            json!([{"type": "Split", "pattern": {"Regex": LLAMA_3_WORDS}, "behavior": "Isolated", "invert": false}, bytes(false)])
        }
        _ => bail!("the pre-tokenizer {words:?} is not supported"),
    };
    Ok(json!({
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": {"type": "BPE", "merges": merges, "ignore_merges": words == "llama-bpe"},
        "decoder": bytes(true),
    }))
}

/// SentencePiece joins the two neighbours that make the token of the highest score, so each way to cut a token
/// in two is a merge.
fn sentence_piece(
    mut scored: Vec<(&str, f64)>,
    ids: &HashMap<&str, usize>,
    adds_space: bool,
) -> Value {
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    let cuts = scored
        .iter()
        .flat_map(|(token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    let merges: Vec<_> =
        cuts.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right)).collect();
    let replace = |old: &str, new: &str| json!({"type": "Replace", "pattern": {"String": old}, "content": new});
    let normalizers = adds_space
        .then(|| json!({"type": "Prepend", "prepend": SPACE}))
        .into_iter()
        .chain([replace(" ", SPACE)]);
    json!({
        "normalizer": {"type": "Sequence", "normalizers": normalizers.collect::<Value>()},
        "model": {"type": "BPE", "merges": merges, "byte_fallback": true},
        "decoder": {"type": "Sequence", "decoders": [replace(SPACE, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]},
    })
}
