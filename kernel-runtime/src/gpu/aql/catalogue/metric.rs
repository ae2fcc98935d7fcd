//! What is measured: a metric is a formula over counters, and a counter is an event per instance.

use std::fmt;
use std::ops::Range;

use super::formula::Step;
use crate::gpu::aql::chips::Kind;
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::{Block, Gpu};

/// What one hardware counter of one block instance counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    block: &'static str,
    instance: u32,
    id: u32,
    source: Option<u32>,
}

impl Event {
    /// The name of its block.
    pub fn block(self) -> &'static str {
        self.block
    }

    /// The instance of the block.
    pub fn instance(self) -> u32 {
        self.instance
    }

    /// Its number within the block.
    pub fn id(self) -> u32 {
        self.id
    }

    /// For an accumulator, the event whose level it sums over time, in the slot before its own.
    pub fn source(self) -> Option<Self> {
        self.source.map(|id| Self { id, source: None, ..self })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}] event {}", self.block, self.instance, self.id)
    }
}

/// A named event on one instance of its block, or on all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    name: String,
    block: Block,
    instances: Range<u32>,
    id: u32,
    source: Option<u32>,
}

impl Counter {
    /// Checks a catalogue's entry, and the instance asked for, against the GPU.
    pub(in crate::gpu::aql) fn new(
        gpu: Gpu,
        name: &str,
        block: &str,
        id: u32,
        instance: Option<u32>,
    ) -> Result<Self> {
        let name = instance.map_or_else(|| name.into(), |index| format!("{name}[{index}]"));
        let refuse = |reason| Err(Error::metric(&name, reason));
        let Some(found) = gpu.block(block) else {
            let known = gpu.blocks().map(Block::name).collect::<Vec<_>>().join(", ");
            return refuse(format!("block `{block}` is not one of {known}"));
        };
        let (last_event, last_instance) = (found.table.last_event, found.instances() - 1);
        if id > last_event {
            return refuse(format!("block {block} has events 0 to {last_event}, not {id}"));
        }
        let instances = match instance {
            None => 0..found.instances(),
            Some(index) if index <= last_instance => index..index + 1,
            Some(_) => return refuse(format!("block {block} has instances 0 to {last_instance}")),
        };
        Ok(Self { name, block: found, instances, id, source: None })
    }

    /// The counter that sums this one over time with event `id`, if its block has accumulators.
    pub(super) fn accumulated(self, id: u32, resolution: &str) -> Option<Self> {
        let name = format!("accumulate({},{resolution})", self.name);
        let accumulator = Self { name, id, source: Some(self.id), ..self };
        (accumulator.block.table.kind == Kind::Sequencer).then_some(accumulator)
    }

    /// Its name, with the instance if it is for only one.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The block that counts it.
    pub fn block(&self) -> Block {
        self.block
    }

    /// Its event on each of its instances.
    pub fn events(&self) -> impl ExactSizeIterator<Item = Event> + use<> {
        let (block, id, source) = (self.block.name(), self.id, self.source);
        self.instances.clone().map(move |instance| Event { block, instance, id, source })
    }
}

/// A counter, or a formula over counters, from a [`Catalogue`](super::Catalogue).
#[derive(Clone, Debug)]
pub struct Metric {
    pub(super) gpu: Gpu,
    pub(super) name: String,
    pub(super) description: String,
    pub(super) counters: Vec<Counter>,
    /// The formula in postfix order, with every derived name expanded.
    pub(super) steps: Vec<Step>,
}

impl Metric {
    /// The name that it was asked for by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The catalogue's description.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The hardware counters that it needs, each once.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The GPU whose catalogue it is from.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    pub(in crate::gpu::aql) fn not_collected(&self, counter: &Counter) -> Error {
        Error::NotCollected { metric: self.name.clone(), counter: counter.name.clone() }
    }
}
