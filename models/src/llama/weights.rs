//! The weights of a Llama, and how they are taken from either kind of checkpoint.

use anyhow::Result;
use kernels::Rows;
use kernels::nn::Pairing;
use kernels::quant::QuantizedMatrix;
use rayon::prelude::*;

use super::Config;
use crate::checkpoint::{Checkpoint, Tensor};

pub struct Weights {
    pub embeddings: QuantizedMatrix,
    pub layers: Vec<Layer>,
    pub output_norm: Vec<f32>,
    pub output: QuantizedMatrix,
    /// Of the rotary embedding, for each element of a head.
    pub frequencies: Vec<f32>,
}

pub struct Layer {
    pub attention_norm: Vec<f32>,
    /// The columns of Q, K and V, in as few matrices as their formats allow.
    pub qkv: Vec<QuantizedMatrix>,
    pub attention_output: QuantizedMatrix,
    pub feed_forward_norm: Vec<f32>,
    pub gate: QuantizedMatrix,
    pub up: QuantizedMatrix,
    pub down: QuantizedMatrix,
}

/// What a kind of checkpoint calls each tensor, and how it orders the elements of a head.
pub struct Layout {
    pub embeddings: &'static str,
    pub output_norm: &'static str,
    pub output: &'static str,
    /// What comes before a layer's number, and then what comes after it.
    pub layer: &'static str,
    pub norms: [&'static str; 2],
    pub qkv: [&'static str; 3],
    pub attention_output: &'static str,
    pub gate_up_down: [&'static str; 3],
    pub pairing: Pairing,
}

impl Weights {
    pub fn load(checkpoint: &impl Checkpoint, layout: &Layout, config: &Config) -> Result<Self> {
        config.check()?;
        checkpoint.check_last_layer(config.layers, |at| {
            format!("{}.{at}.{}.weight", layout.layer, layout.norms[0])
        })?;
        let Config { vocabulary, width, inner_width, heads, kv_heads, head_width, .. } = *config;
        let matrix =
            |name: &str, [n, k]: [usize; 2]| checkpoint.tensor(name, &[n, k])?.quantized(k);
        let layer = |at: usize| {
            let name = |part: &str| format!("{}.{at}.{part}.weight", layout.layer);
            let norm = |part: usize| checkpoint.floats(&name(layout.norms[part]), &[width]);
            let of_heads = |part: usize, heads: usize| match checkpoint
                .tensor(&name(layout.qkv[part]), &[heads * head_width, width])?
            {
                Tensor::Floats(rows) if part < 2 && layout.pairing == Pairing::Halves => {
                    in_pairs(&rows, config)
                }
                tensor => Ok(tensor),
            };
            let qkv = joined([of_heads(0, heads)?, of_heads(1, kv_heads)?, of_heads(2, kv_heads)?]);
            let [gate, up, down] = layout.gate_up_down.map(name);
            Ok(Layer {
                attention_norm: norm(0)?,
                qkv: qkv.iter().map(|it| it.quantized(width)).collect::<Result<_>>()?,
                attention_output: matrix(
                    &name(layout.attention_output),
                    [width, heads * head_width],
                )?,
                feed_forward_norm: norm(1)?,
                gate: matrix(&gate, [inner_width, width])?,
                up: matrix(&up, [inner_width, width])?,
                down: matrix(&down, [width, inner_width])?,
            })
        };
        let (embeddings, layers) = rayon::join(
            || matrix(layout.embeddings, [vocabulary, width]),
            || (0..config.layers).into_par_iter().map(layer).collect::<Result<_>>(),
        );
        let (embeddings, layers) = (embeddings?, layers?);
        let output = match checkpoint.shape(layout.output) {
            Some(_) => matrix(layout.output, [vocabulary, width])?,
            None => embeddings.clone(),
        };
        let output_norm = checkpoint.floats(layout.output_norm, &[width])?;
        let frequencies = Pairing::Pairs.frequencies(head_width, config.rotary_base);
        Ok(Self { embeddings, layers, output_norm, output, frequencies })
    }
}

/// Makes neighbours of the rows that rotate together, so that one call can rotate all the heads of Q and K.
fn in_pairs(rows: &[f32], &Config { width, head_width, .. }: &Config) -> Result<Tensor> {
    let source =
        |row: usize| row - row % head_width + row % head_width / 2 + row % 2 * head_width / 2;
    let (order, mut moved) =
        (Vec::from_iter((0..rows.len() / width).map(source)), vec![0.0; rows.len()]);
    Rows::from_usize(&order, width).lookup(rows, &mut moved)?;
    Ok(Tensor::Floats(moved))
}

/// Stacks each tensor on the one before, if they are of one format.
fn joined(tensors: [Tensor; 3]) -> Vec<Tensor> {
    let mut stacks = Vec::new();
    for tensor in tensors {
        match (stacks.last_mut(), tensor) {
            (Some(Tensor::Floats(stack)), Tensor::Floats(rows)) => stack.extend(rows),
            (Some(Tensor::Blocks(format, stack)), Tensor::Blocks(own, rows)) if *format == own => {
                stack.extend(rows)
            }
            (_, tensor) => stacks.push(tensor),
        }
    }
    stacks
}
