//! The layout of the output buffer, and the values decoded from it.

use std::collections::BTreeMap;

use super::CounterSet;
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::{Event, Gpu};

pub(super) const VALUE_BYTES: usize = size_of::<u64>();

/// An event, an XCC and an engine.
type Place = (Event, u32, Option<u32>);

impl CounterSet {
    /// What each value in the output buffer belongs to, in order.
    fn layout(&self) -> impl Iterator<Item = Place> {
        (0..self.gpu.topology().xccs()).flat_map(move |xcc| {
            self.assignments.iter().flat_map(move |assignment| {
                assignment.block.engines().map(move |engine| (assignment.event, xcc, engine))
            })
        })
    }

    /// The bytes that its read packet writes.
    pub fn output_bytes(&self) -> usize {
        self.layout().count() * VALUE_BYTES
    }

    /// The values in an output buffer. Any beyond [`output_bytes`](Self::output_bytes) are ignored.
    pub fn decode(&self, output: &[u8]) -> Result<Samples> {
        if output.len() < self.output_bytes() {
            let allowed = format!("at least {}", self.output_bytes());
            return Err(Error::out_of_range("the output's size", output.len() as u64, allowed));
        }
        let (values, _) = output.as_chunks::<VALUE_BYTES>();
        let values = values.iter().map(|&bytes| u64::from_le_bytes(bytes));
        Ok(Samples { gpu: self.gpu, values: self.layout().zip(values).collect() })
    }
}

/// The value of one hardware counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    event: Event,
    xcc: u32,
    engine: Option<u32>,
    value: u64,
}

impl Sample {
    fn new((&(event, xcc, engine), &value): (&Place, &u64)) -> Self {
        Self { event, xcc, engine, value }
    }

    /// What was counted, and on which instance.
    pub fn event(self) -> Event {
        self.event
    }

    /// The XCC that counted it.
    pub fn xcc(self) -> u32 {
        self.xcc
    }

    /// The shader engine within the XCC, for a block that every engine has.
    pub fn engine(self) -> Option<u32> {
        self.engine
    }

    /// The count.
    pub fn value(self) -> u64 {
        self.value
    }
}

/// The results of one pass or several, ordered by event, XCC and engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Samples {
    gpu: Gpu,
    values: BTreeMap<Place, u64>,
}

impl Samples {
    /// No results yet, to [`merge`](Self::merge) passes into.
    pub fn new(gpu: Gpu) -> Self {
        Self { gpu, values: BTreeMap::new() }
    }

    /// The GPU that they are from.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// Every sample.
    pub fn iter(&self) -> impl Iterator<Item = Sample> {
        self.values.iter().map(Sample::new)
    }

    /// The samples of one event.
    pub fn of(&self, event: Event) -> impl Iterator<Item = Sample> {
        self.values.range((event, 0, None)..(event, u32::MAX, None)).map(Sample::new)
    }

    /// Adds another pass on the same GPU. Where both have an event, `other`'s value stays.
    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        self.gpu.check_same(other.gpu)?;
        self.values.append(&mut other.values);
        Ok(())
    }
}
