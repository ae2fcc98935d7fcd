//! Reads ROCm's counter catalogue, in its current layout or its older one.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};

use super::{Definition, Entries, Entry};

/// Ten times the size of AMD's file. The parser limits nesting and aliases itself.
const MAX_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "rocprofiler-sdk")]
    root: Option<Root>,
}

#[derive(Deserialize)]
struct Root {
    #[serde(rename = "counters-schema-version")]
    version: Option<u32>,
    counters: Vec<Counter>,
}

#[derive(Deserialize)]
struct Counter {
    name: String,
    description: Option<String>,
    definitions: Vec<Variant>,
}

#[derive(Deserialize)]
struct Variant {
    architectures: Option<Vec<String>>,
    block: Option<String>,
    event: Option<u32>,
    expression: Option<String>,
}

/// The older layout: a map from names, each with a map from lists such as `gfx90a/gfx942`.
struct OldRoot(Root);

#[derive(Deserialize)]
#[serde(expecting = "a counter with architectures")]
struct OldCounter {
    description: Option<String>,
    architectures: BTreeMap<String, Variant>,
}

// Not derived: `#[serde(flatten)]` would guess each scalar's type before it knew the field's, and
// so refuse `expression: 64` for being a number.
impl<'de> Deserialize<'de> for OldRoot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Root { version: None, counters: Vec::new() }))
    }
}

impl<'de> Visitor<'de> for OldRoot {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from names to counters")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let variant = |(chips, variant): (String, Variant)| Variant {
            architectures: Some(chips.split('/').map(String::from).collect()),
            ..variant
        };
        while let Some(name) = map.next_key::<String>()? {
            if name == "schema-version" {
                self.0.version = map.next_value()?;
                continue;
            }
            let OldCounter { description, architectures } = map.next_value()?;
            let definitions = architectures.into_iter().map(variant).collect();
            self.0.counters.push(Counter { name, description, definitions });
        }
        Ok(self)
    }
}

pub fn read(path: &Path, chip: &str) -> Result<Entries, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    parse(&bytes, chip)
}

pub fn parse(bytes: &[u8], chip: &str) -> Result<Entries, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20));
    }
    let root = match deserialize::<Document>(bytes)?.root {
        Some(root) => root,
        None => deserialize::<OldRoot>(bytes).map(|old| old.0).map_err(|reason| {
            format!("it has neither a `rocprofiler-sdk` section nor the older layout ({reason})")
        })?,
    };
    if let Some(version) = root.version.filter(|&version| version != 1) {
        return Err(format!("its schema version is {version}, but only 1 is understood"));
    }

    let mut entries = Entries::new();
    for counter in root.counters {
        counter.add_to(&mut entries, chip)?;
    }
    if entries.is_empty() {
        return Err(format!("it defines no counter for {chip}"));
    }
    Ok(entries)
}

fn deserialize<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    // One list of chips may serve every counter. Other limits bound what aliases expand to.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! { with_snippet: false, budget: budget };
    serde_saphyr::from_reader_with_options(bytes, options).map_err(|error| {
        match error.budget_breach() {
            Some(_) => format!("it has too many entries, levels or aliases ({error})"),
            None => error.to_string(),
        }
    })
}

impl Counter {
    fn add_to(self, entries: &mut Entries, chip: &str) -> Result<(), String> {
        let Self { name, description, definitions } = self;
        for Variant { architectures, block, event, expression } in definitions {
            let chips = architectures.ok_or_else(|| format!("`{name}` needs architectures"))?;
            if !chips.iter().any(|name| name.trim() == chip) {
                continue;
            }
            let definition = match (block, event, expression) {
                (Some(block), Some(event), None) => Definition::Basic { block, event },
                (None, None, Some(formula)) => Definition::Derived { formula },
                _ => return Err(format!("`{name}` needs either block and event, or expression")),
            };
            match entries.get(&name) {
                Some(earlier) if earlier.definition == definition => {}
                Some(_) => return Err(format!("`{name}` has two definitions for {chip}")),
                None => {
                    let description = description.clone().unwrap_or_default();
                    entries.insert(name.clone(), Entry { description, definition });
                }
            }
        }
        Ok(())
    }
}
