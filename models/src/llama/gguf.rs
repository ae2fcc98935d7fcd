//! Loads a Llama from a GGUF file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernels::nn::Pairing;

use super::weights::{Layout, Weights};
use super::{Config, Llama, vocabulary};
use crate::checkpoint::{Checkpoint, Gguf};

const LAYOUT: Layout = Layout {
    embeddings: "token_embd.weight",
    output_norm: "output_norm.weight",
    output: "output.weight",
    layer: "blk",
    norms: ["attn_norm", "ffn_norm"],
    qkv: ["attn_q", "attn_k", "attn_v"],
    attention_output: "attn_output",
    gate_up_down: ["ffn_gate", "ffn_up", "ffn_down"],
    pairing: Pairing::Pairs,
};

/// Llama 3 divides the frequency of each pair by one of these.
const ROTARY_DIVISORS: &str = "rope_freqs.weight";

pub fn load(path: &Path) -> Result<Llama> {
    let file = Gguf::open(path)?;
    let metadata = &file.metadata;
    let architecture = metadata.get_string("general.architecture").unwrap_or_default();
    ensure!(
        architecture == "llama",
        "its architecture is {architecture:?}, and only \"llama\" is supported"
    );
    let scaling = metadata.get_string("llama.rope.scaling.type").unwrap_or("none");
    ensure!(scaling == "none", "the rotary scaling {scaling:?} is not supported");
    if let Some(name) = file.tensor_names().iter().find(|name| name.ends_with(".bias")) {
        bail!("layers with a bias, such as {name}, are not supported");
    }

    let missing = |key: &str| format!("it has no llama.{key}");
    let size = |key: &str| {
        metadata
            .get_u64(&format!("llama.{key}"))
            .map(|it| it as usize)
            .with_context(|| missing(key))
    };
    let float = |key: &str| {
        metadata.get_f64(&format!("llama.{key}")).map(|it| it as f32).with_context(|| missing(key))
    };
    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let config @ Config { head_width, .. } = Config {
        vocabulary: file.shape(LAYOUT.embeddings).context("it has no embeddings")?[0],
        width,
        inner_width: size("feed_forward_length")?,
        layers: size("block_count")?,
        heads,
        kv_heads: size("attention.head_count_kv").unwrap_or(heads),
        head_width: size("attention.key_length").unwrap_or(width / heads.max(1)),
        context: size("context_length")?,
        norm_eps: float("attention.layer_norm_rms_epsilon")?,
        rotary_base: float("rope.freq_base").unwrap_or(10_000.0),
    };
    let rotated = size("rope.dimension_count").unwrap_or(head_width);
    ensure!(
        rotated == head_width,
        "rotating only {rotated} of a head's {head_width} elements is not supported"
    );

    let tokenizer = vocabulary::tokenizer(metadata)?;
    let end_token =
        |name| metadata.get_u64(&format!("tokenizer.ggml.{name}_token_id"))?.try_into().ok();
    let end_tokens = ["eos", "eot", "eom"].into_iter().filter_map(end_token).collect();
    let mut weights = Weights::load(&file, &LAYOUT, &config)?;
    if file.shape(ROTARY_DIVISORS).is_some() {
        let divisors = file.floats(ROTARY_DIVISORS, &[head_width / 2])?;
        weights
            .frequencies
            .iter_mut()
            .enumerate()
            .for_each(|(at, frequency)| *frequency /= divisors[at / 2]);
    }
    Ok(Llama { config, weights, tokenizer, end_tokens })
}
