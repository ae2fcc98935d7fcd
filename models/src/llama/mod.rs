//! A language model of the Llama architecture, with quantised weights.

mod gguf;
mod hub;
mod session;
mod vocabulary;
mod weights;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tokenizers::Tokenizer;

pub use self::session::Session;
use self::weights::Weights;

/// A model and its tokenizer.
pub struct Llama {
    config: Config,
    weights: Weights,
    /// It turns tokens back into text.
    pub tokenizer: Tokenizer,
    /// Each of these ends the text.
    pub end_tokens: Vec<u32>,
}

struct Config {
    vocabulary: usize,
    width: usize,
    inner_width: usize,
    layers: usize,
    heads: usize,
    kv_heads: usize,
    head_width: usize,
    context: usize,
    norm_eps: f32,
    rotary_base: f32,
}

impl Llama {
    /// `model` is a GGUF file, a folder, or a name on the Hugging Face hub. Weights that are floats are
    /// rounded to Q8_0.
    pub fn load(model: &Path) -> Result<Self> {
        match model.is_file() {
            true => gguf::load(model).with_context(|| format!("cannot load {}", model.display())),
            false => hub::load(model),
        }
    }

    /// The tokens of a text, after the one that starts a text if the model has it.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        crate::tokenize(&self.tokenizer, text)
    }

    /// The most tokens that it was trained to attend to.
    pub fn context(&self) -> usize {
        self.config.context
    }
}

impl Config {
    fn check(&self) -> Result<()> {
        /// Larger than any real model's, and small enough that no product of two overflows.
        const LARGEST: usize = 1 << 24;
        let Self { heads, kv_heads, head_width, norm_eps, rotary_base, .. } = *self;
        for (name, size) in [
            ("vocabulary", self.vocabulary),
            ("width", self.width),
            ("feed-forward width", self.inner_width),
            ("count of layers", self.layers),
            ("count of heads", heads),
            ("count of KV heads", kv_heads),
            ("head width", head_width),
        ] {
            ensure!(
                (1..=LARGEST).contains(&size),
                "the model's {name} is {size}, and must be from 1 to {LARGEST}"
            );
        }
        ensure!(
            norm_eps >= 0.0,
            "the epsilon of the model's norms is {norm_eps}, and may not be negative"
        );
        ensure!(
            rotary_base > 0.0,
            "the model's rotary base is {rotary_base}, and must be positive"
        );
        ensure!(heads.is_multiple_of(kv_heads), "{heads} heads cannot share {kv_heads} KV heads");
        ensure!(
            head_width.is_multiple_of(2),
            "heads of width {head_width} cannot be rotated in pairs"
        );
        Ok(())
    }
}
