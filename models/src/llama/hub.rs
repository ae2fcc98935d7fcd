//! Loads a Llama as Hugging Face's libraries save it.

use std::path::Path;

use anyhow::{Result, ensure};
use kernels::nn::Pairing;
use serde::Deserialize;
use serde_json::Value;

use super::weights::{Layout, Weights};
use super::{Config, Llama};
use crate::checkpoint::Checkpoint;
use crate::files::Files;

const LAYOUT: Layout = Layout {
    embeddings: "model.embed_tokens.weight",
    output_norm: "model.norm.weight",
    output: "lm_head.weight",
    layer: "model.layers",
    norms: ["input_layernorm", "post_attention_layernorm"],
    qkv: ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    attention_output: "self_attn.o_proj",
    gate_up_down: ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"],
    pairing: Pairing::Halves,
};

#[derive(Deserialize)]
struct Settings {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    hidden_act: String,
    rope_theta: Option<f32>,
    rope_parameters: Option<Rotary>,
    /// The older name of the same.
    rope_scaling: Option<Rotary>,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    mlp_bias: bool,
    #[serde(default)]
    tie_word_embeddings: bool,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

#[derive(Deserialize)]
struct Rotary {
    rope_type: Option<String>,
    rope_theta: Option<f32>,
}

pub fn load(model: &Path) -> Result<Llama> {
    let files = Files::open(model)?;
    let settings: Settings = files.config("llama")?;
    let (rotary, heads) = (
        settings.rope_scaling.as_ref().or(settings.rope_parameters.as_ref()),
        settings.num_attention_heads,
    );
    ensure!(
        settings.hidden_act == "silu",
        "the activation {:?} is not supported",
        settings.hidden_act
    );
    ensure!(!settings.attention_bias && !settings.mlp_bias, "layers with a bias are not supported");
    ensure!(
        rotary.is_none_or(|it| it.rope_type.as_deref() == Some("default")),
        "scaled rotary embedding is supported only in a GGUF file"
    );
    let config = Config {
        vocabulary: settings.vocab_size,
        width: settings.hidden_size,
        inner_width: settings.intermediate_size,
        layers: settings.num_hidden_layers,
        heads,
        kv_heads: settings.num_key_value_heads.unwrap_or(heads),
        head_width: settings.head_dim.unwrap_or(settings.hidden_size / heads.max(1)),
        context: settings.max_position_embeddings,
        norm_eps: settings.rms_norm_eps,
        rotary_base: rotary
            .and_then(|it| it.rope_theta)
            .or(settings.rope_theta)
            .unwrap_or(10_000.0),
    };
    let ends = &settings.eos_token_id;
    let ends = ends.as_array().map_or(std::slice::from_ref(ends), Vec::as_slice);
    let end_tokens = ends.iter().filter_map(|it| it.as_u64()?.try_into().ok()).collect();

    let (tokenizer, checkpoint) = (files.tokenizer(config.vocabulary)?, files.checkpoint()?);
    let has_output = settings.tie_word_embeddings || checkpoint.shape(LAYOUT.output).is_some();
    ensure!(has_output, "the model has no tensor {}", LAYOUT.output);
    Ok(Llama {
        weights: Weights::load(&checkpoint, &LAYOUT, &config)?,
        config,
        tokenizer,
        end_tokens,
    })
}
