//! Finds the files of a model, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

use crate::checkpoint::Safetensors;
use crate::download::download;

pub enum Files {
    Folder(PathBuf),
    Hub(String),
}

impl Files {
    pub fn open(model: &Path) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        ensure!(
            !model.exists(),
            "{} is a file, and a folder or a name on the hub is needed",
            model.display()
        );
        let is_part = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        match model
            .to_str()
            .filter(|name| name.splitn(2, '/').all(is_part) && !name.ends_with(".gguf"))
        {
            Some(name) => Ok(Self::Hub(name.into())),
            None => bail!("{} does not exist", model.display()),
        }
    }

    fn read<T>(&self, name: &str, parse: impl FnOnce(Vec<u8>) -> Result<T>) -> Result<T> {
        let path = match self {
            Self::Folder(folder) => folder.join(name),
            Self::Hub(model) => download(model, name).map_err(|why| {
                anyhow!("{model} is no folder, and its {name} cannot be had from the hub: {why}")
            })?,
        };
        let parsed = std::fs::read(&path).map_err(Into::into).and_then(parse);
        parsed.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The settings, if the model is of this type.
    pub fn config<T: DeserializeOwned>(&self, model_type: &str) -> Result<T> {
        self.read("config.json", |bytes| {
            let config: serde_json::Value = serde_json::from_str(&text(bytes)?)?;
            let found = &config["model_type"];
            ensure!(
                found == model_type,
                "its model_type is {found}, and only \"{model_type}\" is supported"
            );
            Ok(serde_json::from_value(config)?)
        })
    }

    /// For a model that has an embedding for so many tokens.
    pub fn tokenizer(&self, vocabulary: usize) -> Result<Tokenizer> {
        self.read("tokenizer.json", |bytes| {
            let text = text(bytes)?;
            // The tokenizer's tables are as long as its highest token.
            let json: serde_json::Value = serde_json::from_str(&text)?;
            let tokens = json["model"]["vocab"].as_object().into_iter().flat_map(|it| it.values());
            let highest = tokens.filter_map(|it| it.as_u64()).max().unwrap_or(0);
            ensure!(
                highest < vocabulary as u64,
                "it has the token {highest}, and the model has only {vocabulary}"
            );
            tokenizers::from_str(&text).map_err(|why| anyhow!(why))
        })
    }

    pub fn checkpoint(&self) -> Result<Safetensors> {
        self.read("model.safetensors", Safetensors::new)
    }
}

/// Some editors start a file with a byte order mark, which is no part of JSON.
fn text(bytes: Vec<u8>) -> Result<String> {
    Ok(String::from_utf8(bytes)?.trim_start_matches('\u{feff}').into())
}
