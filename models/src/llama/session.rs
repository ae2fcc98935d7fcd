//! Takes tokens through a Llama, and keeps their keys and values.

use anyhow::{Context, Result, ensure};
use kernels::activations::silu;
use kernels::nn::{self, Attention};
use kernels::{BatchMut, BatchRef, Elementwise, Gemm, MatMut, epilogue, f16};

use super::{Config, Llama};
use crate::Matrix;

/// The tokens that go through the layers together. More would take memory and gain no speed.
const BATCH: usize = 512;

#[epilogue]
fn gated(up: f32, #[output] gate: f32) -> f32 {
    silu(gate) * up
}

#[epilogue]
fn to_half(x: f32) -> f16 {
    f16::from_f32(x)
}

/// One text, as far as a model has read it.
pub struct Session<'m> {
    model: &'m Llama,
    /// For each layer: every head of the keys and then of the values, each with room for `capacity` tokens.
    caches: Vec<Vec<f16>>,
    capacity: usize,
    len: usize,
}

impl<'m> Session<'m> {
    /// An empty text, with room for so many tokens, or for the model's context if that is less.
    pub fn new(model: &'m Llama, capacity: usize) -> Result<Self> {
        let (config, capacity) = (&model.config, capacity.min(model.config.context));
        let cache = |_| {
            let (mut cache, len) =
                (Vec::new(), capacity.saturating_mul(2 * config.kv_heads * config.head_width));
            cache
                .try_reserve_exact(len)
                .with_context(|| format!("there is no memory for {capacity} tokens"))?;
            cache.resize(len, f16::ZERO);
            Ok(cache)
        };
        Ok(Self {
            model,
            caches: (0..config.layers).map(cache).collect::<Result<_>>()?,
            capacity,
            len: 0,
        })
    }

    /// How many more tokens it can read.
    pub fn room(&self) -> usize {
        self.capacity - self.len
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Reads these tokens, and gives the likeliest one to follow them.
    pub fn predict(&mut self, tokens: &[u32]) -> Result<u32> {
        self.check_room(tokens)?;
        let mut last = None;
        for batch in tokens.chunks(BATCH) {
            last = Some(self.hidden_states(batch)?);
        }
        let states = last.context("the prompt has no tokens")?;
        let (states, mut logit, mut token) = (states.view(), [0.0], [0]);
        Gemm::new(states.split_at_row(states.rows() - 1)?.1, &self.model.weights.output)
            .int8_activations()
            .largest(MatMut::row_major(&mut logit, 1, 1)?, MatMut::row_major(&mut token, 1, 1)?)?;
        ensure!(
            logit[0].is_finite(),
            "the model's output is {}, so its weights are damaged",
            logit[0]
        );
        Ok(token[0])
    }

    /// Reads these tokens. For each, gives the logarithm of the probability of every token that may follow it.
    pub fn log_probabilities(&mut self, tokens: &[u32]) -> Result<Matrix> {
        self.check_room(tokens)?;
        let (states, mut all) = (
            self.hidden_states(tokens)?,
            Matrix::zeros(tokens.len(), self.model.config.vocabulary),
        );
        Gemm::new(states.view(), &self.model.weights.output)
            .int8_activations()
            .run(all.view_mut())?;
        nn::log_softmax::with(all.view_mut()).run()?;
        Ok(all)
    }

    fn check_room(&self, tokens: &[u32]) -> Result<()> {
        ensure!(
            tokens.len() <= self.room(),
            "the prompt has {} tokens, and there is room for {}",
            tokens.len(),
            self.room()
        );
        Ok(())
    }

    fn hidden_states(&mut self, tokens: &[u32]) -> Result<Matrix> {
        let Llama { config, weights, .. } = self.model;
        let Config { width, inner_width, heads, kv_heads, head_width, norm_eps, .. } = *config;
        let (count, keys) = (tokens.len(), self.len + tokens.len());
        let [of_q, of_qk, of_qkv] = [0, 1, 2].map(|parts| (heads + parts * kv_heads) * head_width);
        let [mut x, mut normed, mut qkv, mut context, mut hidden, mut cos, mut sin] =
            [width, width, of_qkv, of_q, inner_width, of_qk, of_qk]
                .map(|cols| Matrix::zeros(count, cols));
        let positions = Vec::from_iter(self.len as u32..keys as u32);
        nn::rotary_angles::with(
            cos.view_mut(),
            sin.view_mut(),
            &positions,
            &weights.frequencies.repeat(heads + kv_heads),
        )
        .run()?;
        let of_head = self.capacity * head_width;
        let strides = (of_head as isize, head_width as isize, 1);

        weights
            .embeddings
            .lookup(tokens, x.view_mut())
            .context("the model has no embedding for a token")?;
        for (layer, cache) in weights.layers.iter().zip(&mut self.caches) {
            nn::rms_norm::with(normed.view_mut(), x.view(), &layer.attention_norm, norm_eps)
                .run()?;
            let mut rest = qkv.view_mut();
            for part in &layer.qkv {
                let own;
                (own, rest) = rest.split_at_col(part.cols())?;
                Gemm::new(normed.view(), part).int8_activations().run(own)?;
            }
            nn::rotary_pairs::with(qkv.view_mut().split_at_col(of_qk)?.0, cos.view(), sin.view())
                .run()?;

            let new = BatchMut::strided(
                cache,
                self.len * head_width,
                (2 * kv_heads, count, head_width),
                strides,
            )?;
            Elementwise::new(to_half::with())
                .run(qkv.heads(heads..heads + 2 * kv_heads, &(0..count), head_width)?, new)?;
            let [k, v] = [0, kv_heads].map(|head| {
                BatchRef::strided(cache, head * of_head, (kv_heads, keys, head_width), strides)
            });
            let q = qkv.heads(0..heads, &(0..count), head_width)?;
            Attention::new(q, k?, v?).causal().run(context.heads_mut(&(0..count), head_width)?)?;
            Gemm::new(context.view(), &layer.attention_output)
                .int8_activations()
                .beta(1.0)
                .run(x.view_mut())?;

            nn::rms_norm::with(normed.view_mut(), x.view(), &layer.feed_forward_norm, norm_eps)
                .run()?;
            Gemm::new(normed.view(), &layer.gate).int8_activations().run(hidden.view_mut())?;
            Gemm::new(normed.view(), &layer.up)
                .int8_activations()
                .epilogue(gated::with())
                .run(hidden.view_mut())?;
            Gemm::new(hidden.view(), &layer.down).int8_activations().beta(1.0).run(x.view_mut())?;
        }
        nn::rms_norm::with(normed.view_mut(), x.view(), &weights.output_norm, norm_eps).run()?;
        self.len = keys;
        Ok(normed)
    }
}
