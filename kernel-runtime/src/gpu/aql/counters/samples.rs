//! The layout of the output buffer, and the values decoded from it.

use std::collections::BTreeMap;

use super::{Assignment, CounterSet};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::topology::Site;
use crate::gpu::aql::{Event, Gpu};

pub(super) const VALUE_BYTES: usize = size_of::<u64>();

type Place = (Event, Site);

impl CounterSet {
    /// What each value in the output buffer belongs to, in order.
    fn layout(&self) -> impl Iterator<Item = (&Assignment, Site)> {
        (0..self.gpu.topology().xccs()).flat_map(move |xcc| {
            self.programmed().flat_map(move |assignment| {
                assignment.block.sites(xcc).map(move |site| (assignment, site))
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
        let added = self.added_grbm.map(|grbm| grbm.event);
        let asked =
            self.layout().zip(values).filter(|((counter, _), _)| Some(counter.event) != added);
        let values = asked.map(|((counter, site), &bytes)| {
            // A counter of 32 bits leaves the upper half of its place as it found it.
            let written = if counter.slot.high.is_some() { u64::MAX } else { u32::MAX.into() };
            ((counter.event, site), u64::from_le_bytes(bytes) & written)
        });
        Ok(Samples { gpu: self.gpu, values: values.collect() })
    }
}

/// The value of one hardware counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    event: Event,
    site: Site,
    value: u64,
}

impl Sample {
    fn new((&(event, site), &value): (&Place, &u64)) -> Self {
        Self { event, site, value }
    }

    pub(in crate::gpu::aql) fn site(self) -> Site {
        self.site
    }

    /// What was counted, and on which instance.
    pub fn event(self) -> Event {
        self.event
    }

    /// The XCC that counted it.
    pub fn xcc(self) -> u32 {
        self.site.xcc
    }

    /// The shader engine within the XCC, for a block that every engine has.
    pub fn engine(self) -> Option<u32> {
        self.site.engine
    }

    /// The workgroup processor, numbered through the arrays of its engine, for a block that every
    /// one of them has: gfx1100's SQ.
    pub fn workgroup_processor(self) -> Option<u32> {
        self.site.processor
    }

    /// The count.
    pub fn value(self) -> u64 {
        self.value
    }
}

/// The results of one pass or several, ordered by event, XCC, engine and workgroup processor.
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
        let from_first = self.values.range((event, Site::default())..).map(Sample::new);
        from_first.take_while(move |sample| sample.event == event)
    }

    /// Adds another pass on the same GPU. Where both have an event, `other`'s value stays.
    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        self.gpu.check_same(other.gpu)?;
        self.values.append(&mut other.values);
        Ok(())
    }
}
