//! A sentence encoder of the BERT architecture.
//!
//! The tokens of several sentences are the rows of one matrix, and only attention takes a sentence at a time.
//! So there is no padding, and nothing to mask.

mod linear;

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use kernels::nn::{self, Attention};
use kernels::{Elementwise, MatMut, MatRef, Row, Rows, epilogues, row_kernel};
use serde::Deserialize;
use tokenizers::Tokenizer;

use self::linear::{Linear, Then};
use crate::Matrix;
use crate::checkpoint::Checkpoint;
use crate::files::Files;

/// The most tokens of sentences that are encoded together. More would leave the caches, and gain no speed.
const BATCH: usize = 256;

#[row_kernel]
fn unit_length(x: &mut Row) {
    *x /= (*x * *x).sum().sqrt().max(1e-12);
}

/// How the weights of the layers are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// In `f32`.
    Float,
    /// In bytes, with activations that are rounded to 8 bits too.
    Int8,
}

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: Option<String>,
    #[serde(default)]
    is_decoder: bool,
}

/// A model and its tokenizer.
pub struct Bert {
    config: Config,
    tokenizer: Tokenizer,
    words: Vec<f32>,
    /// With the embedding of the first token type added.
    positions: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Linear,
    attention_output: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    output_norm: Norm,
}

struct Norm {
    gain: Vec<f32>,
    bias: Vec<f32>,
    eps: f32,
}

impl Norm {
    fn run(&self, x: &Matrix, y: &mut Matrix) -> Result<()> {
        Ok(nn::layer_norm::with(y.view_mut(), x.view(), &self.gain, &self.bias, self.eps).run()?)
    }
}

impl Bert {
    /// `model` is a folder, or a name on the Hugging Face hub.
    pub fn load(model: &Path, precision: Precision) -> Result<Self> {
        let files = Files::open(model)?;
        let config: Config = files.config("bert")?;
        let Config {
            hidden_size: width, intermediate_size: inner, num_attention_heads: heads, ..
        } = config;
        ensure!(
            config.hidden_act == "gelu",
            "the activation {:?} is not supported",
            config.hidden_act
        );
        let positions = config.position_embedding_type.as_deref().unwrap_or("absolute");
        ensure!(positions == "absolute", "the position embedding {positions:?} is not supported");
        ensure!(
            width > 0 && width.is_multiple_of(heads),
            "{heads} heads cannot share a width of {width}"
        );
        ensure!(!config.is_decoder, "a decoder is not supported");
        ensure!(
            config.layer_norm_eps >= 0.0,
            "layer_norm_eps is {}, and may not be negative",
            config.layer_norm_eps
        );
        let (tokenizer, checkpoint) = (files.tokenizer(config.vocab_size)?, files.checkpoint()?);
        checkpoint.check_last_layer(config.num_hidden_layers, |at| {
            format!("encoder.layer.{at}.output.dense.weight")
        })?;

        let norm = |name: &str| {
            let [gain, bias] = ["weight", "bias"]
                .map(|it| checkpoint.floats(&format!("{name}.LayerNorm.{it}"), &[width]));
            anyhow::Ok(Norm { gain: gain?, bias: bias?, eps: config.layer_norm_eps })
        };
        // Several layers with one input become one.
        let linear = |names: &[String], [n, k]: [usize; 2]| {
            let (mut weights, mut bias) = (Vec::new(), Vec::new());
            for name in names {
                weights.append(&mut checkpoint.floats(&format!("{name}.weight"), &[n, k])?);
                bias.append(&mut checkpoint.floats(&format!("{name}.bias"), &[n])?);
            }
            Linear::new(MatRef::row_major(&weights, bias.len(), k)?, bias, precision)
        };
        let layer = |at: usize| {
            let name = |part: &str| format!("encoder.layer.{at}.{part}");
            anyhow::Ok(Layer {
                qkv: linear(
                    &["query", "key", "value"].map(|it| name(&format!("attention.self.{it}"))),
                    [width; 2],
                )?,
                attention_output: linear(&[name("attention.output.dense")], [width; 2])?,
                attention_norm: norm(&name("attention.output"))?,
                up: linear(&[name("intermediate.dense")], [inner, width])?,
                down: linear(&[name("output.dense")], [width, inner])?,
                output_norm: norm(&name("output"))?,
            })
        };
        let table = |name: &str, rows| {
            checkpoint.floats(&format!("embeddings.{name}_embeddings.weight"), &[rows, width])
        };
        let (types, mut positions) = (
            table("token_type", config.type_vocab_size.max(1))?,
            table("position", config.max_position_embeddings)?,
        );
        Elementwise::new(epilogues::bias::with(&types[..width])).run_in_place(
            MatMut::row_major(&mut positions, config.max_position_embeddings, width)?,
        )?;
        let (words, norm) = (table("word", config.vocab_size)?, norm("embeddings")?);
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        Ok(Self { config, tokenizer, words, positions, norm, layers })
    }

    /// The tokens of a sentence, with those that mark its ends.
    pub fn tokenize(&self, sentence: &str) -> Result<Vec<u32>> {
        crate::tokenize(&self.tokenizer, sentence)
    }

    /// A row for each sentence: the mean of its hidden states, scaled to unit length.
    pub fn embed(&self, sentences: &[Vec<u32>]) -> Result<Matrix> {
        self.check_lengths(sentences)?;
        let width = self.config.hidden_size;
        let (mut embeddings, mut done) = (Matrix::zeros(sentences.len(), width), 0);
        for batch in batches(sentences) {
            let means = &mut embeddings.data[done..][..batch.len() * width];
            done += means.len();
            let bounds: Vec<usize> =
                [0].into_iter().chain(spans(batch).map(|span| span.end)).collect();
            let tokens: Vec<usize> = (0..bounds[batch.len()]).collect();
            Rows::from_usize(&tokens, width)
                .bags(&bounds)
                .mean()
                .lookup(&self.encode(batch)?.data, means)?;
        }
        unit_length::with(embeddings.view_mut()).run()?;
        Ok(embeddings)
    }

    /// A row for each token of each sentence.
    pub fn hidden_states(&self, sentences: &[Vec<u32>]) -> Result<Matrix> {
        self.check_lengths(sentences)?;
        let tokens = sentences.iter().map(Vec::len).sum();
        let (mut states, mut done) = (Matrix::zeros(tokens, self.config.hidden_size), 0);
        for batch in batches(sentences) {
            let more = self.encode(batch)?.data;
            states.data[done..][..more.len()].copy_from_slice(&more);
            done += more.len();
        }
        Ok(states)
    }

    fn encode(&self, sentences: &[Vec<u32>]) -> Result<Matrix> {
        let Config {
            hidden_size: width, intermediate_size: inner, num_attention_heads: heads, ..
        } = self.config;
        let (tokens, head_width) = (sentences.concat(), width / heads);
        let positions: Vec<u32> = sentences.iter().flat_map(|it| 0..it.len() as u32).collect();
        let [mut x, mut y, mut context, mut qkv, mut hidden] =
            [width, width, width, 3 * width, inner].map(|cols| Matrix::zeros(tokens.len(), cols));

        Rows::new(&tokens, width).lookup(&self.words, &mut y.data)?;
        Rows::new(&positions, width).lookup(&self.positions, &mut context.data)?;
        let Norm { gain, bias, eps } = &self.norm;
        nn::add_layer_norm::with(x.view_mut(), y.view_mut(), context.view(), gain, bias, *eps)
            .run()?;

        for layer in &self.layers {
            layer.qkv.run(&x, Then::Nothing, &mut qkv)?;
            for span in spans(sentences) {
                let [q, k, v] = [0, 1, 2]
                    .map(|part| qkv.heads(part * heads..(part + 1) * heads, &span, head_width));
                Attention::new(q?, k?, v?).run(context.heads_mut(&span, head_width)?)?;
            }
            layer.attention_output.run(&context, Then::Residual, &mut x)?;
            layer.attention_norm.run(&x, &mut y)?;
            layer.up.run(&y, Then::Gelu, &mut hidden)?;
            layer.down.run(&hidden, Then::Residual, &mut y)?;
            layer.output_norm.run(&y, &mut x)?;
        }
        Ok(x)
    }

    fn check_lengths(&self, sentences: &[Vec<u32>]) -> Result<()> {
        let (longest, most) = (
            sentences.iter().map(Vec::len).max().unwrap_or(0),
            self.config.max_position_embeddings,
        );
        ensure!(
            longest <= most,
            "a sentence has {longest} tokens, and the model takes at most {most}"
        );
        Ok(())
    }
}

fn batches(mut sentences: &[Vec<u32>]) -> impl Iterator<Item = &[Vec<u32>]> {
    std::iter::from_fn(move || {
        let count = spans(sentences).take_while(|span| span.end <= BATCH).count();
        sentences.split_off(..count.max(1))
    })
}

/// The rows of each sentence.
fn spans(sentences: &[Vec<u32>]) -> impl Iterator<Item = Range<usize>> {
    sentences
        .iter()
        .scan(0, |next, sentence| Some(std::mem::replace(next, *next + sentence.len())..*next))
}
