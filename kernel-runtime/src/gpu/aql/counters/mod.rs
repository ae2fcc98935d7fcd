//! Counter sets: events assigned to the hardware counters of one pass.

mod commands;
mod packets;
mod plan;
mod samples;

use std::collections::{HashMap, HashSet};

pub use commands::CounterCommands;
pub use packets::CounterPackets;
pub use samples::{Sample, Samples};

use super::chips::Slot;
use super::error::{Error, Result};
use super::generations::CounterControl;
use super::{Block, Counter, Event, Gpu, Metric};

/// An event and the hardware counter that counts it.
#[derive(Clone, Copy, Debug)]
struct Assignment {
    event: Event,
    block: Block,
    slot: &'static Slot,
}

/// Counters that the hardware can count at the same time.
#[derive(Clone, Debug)]
pub struct CounterSet {
    gpu: Gpu,
    counters: Vec<Counter>,
    assignments: Vec<Assignment>,
    /// A GRBM counter that the chip's read sequence needs, if none was asked for. It has no sample.
    added_grbm: Option<Assignment>,
}

impl CounterSet {
    /// The counters of all `metrics`, in one pass. An event asked for twice takes one slot.
    ///
    /// If they do not fit, the error names the block, and [`plan`](Self::plan) can split them.
    pub fn new(gpu: Gpu, metrics: &[Metric]) -> Result<Self> {
        Self::assign(gpu, distinct_counters(gpu, metrics)?)
    }

    fn assign(gpu: Gpu, counters: Vec<Counter>) -> Result<Self> {
        let events = slot_order(&counters);
        let mut used = HashMap::new();
        let mut indices = Vec::new();
        for (event, _) in &events {
            let count = used.entry((event.block(), event.instance())).or_insert(0);
            indices.push(*count);
            *count += 1;
        }
        let assign = |((event, block), index): ((Event, Block), usize)| {
            let slot = block.table.slots.get(index).ok_or_else(|| {
                let in_block = used.iter().filter(|((name, _), _)| *name == block.name());
                let needed = in_block.map(|(_, &count)| count).fold(0, usize::max);
                Error::TooManyCounters { block: block.name(), limit: block.counters(), needed }
            })?;
            Ok(Assignment { event, block, slot })
        };
        let assignments = events.into_iter().zip(indices).map(assign).collect::<Result<_>>()?;
        let mut set = Self { gpu, counters, assignments, added_grbm: None };
        if set.control().reads_grbm_first && !set.is_empty() && set.first_grbm().is_none() {
            let cycles = Counter::new(gpu, "GRBM_COUNT", "GRBM", 0, None)?;
            let (block, slot) = (cycles.block(), &cycles.block().table.slots[0]);
            set.added_grbm = cycles.events().next().map(|event| Assignment { event, block, slot });
        }
        Ok(set)
    }

    fn control(&self) -> &'static CounterControl {
        &self.gpu.chip.generation.counters
    }

    /// Every hardware counter that is programmed and read, in that order.
    fn programmed(&self) -> impl Iterator<Item = &Assignment> {
        self.assignments.iter().chain(&self.added_grbm)
    }

    fn first_grbm(&self) -> Option<&Assignment> {
        self.programmed().find(|assignment| assignment.block.name() == "GRBM")
    }

    /// The GPU that it is for.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// Whether it counts nothing, and so needs neither memory nor packets.
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    /// Its counters, in the order that they were asked for.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// Its events, in the order that they are programmed and read.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.assignments.iter().map(|assignment| assignment.event)
    }

    /// The events that `metric` needs, if the set has them all.
    pub fn events_of(&self, metric: &Metric) -> Result<Vec<Event>> {
        self.gpu.check_same(metric.gpu())?;
        let present: HashSet<_> = self.events().collect();
        let mut seen = HashSet::new();
        let mut events = Vec::new();
        for counter in metric.counters() {
            if !counter.events().all(|event| present.contains(&event)) {
                return Err(metric.not_collected(counter));
            }
            events.extend(counter.events().filter(|&event| seen.insert(event)));
        }
        Ok(events)
    }

    /// The first counter that asked for `event`, or else the accumulator that needs it.
    pub fn counter_of(&self, event: Event) -> Option<&Counter> {
        let find = |wanted: &dyn Fn(Event) -> bool| {
            self.counters.iter().find(|counter| counter.events().any(wanted))
        };
        find(&|own| own == event).or_else(|| find(&|own| own.source() == Some(event)))
    }
}

fn distinct_counters(gpu: Gpu, metrics: &[Metric]) -> Result<Vec<Counter>> {
    metrics.iter().try_for_each(|metric| gpu.check_same(metric.gpu()))?;
    let mut seen = HashSet::new();
    let counters = metrics.iter().flat_map(Metric::counters);
    let is_new =
        |counter: &&Counter| seen.insert((counter.name().to_owned(), counter.events().next()));
    Ok(counters.filter(is_new).cloned().collect())
}

/// Each event once, as asked for, but with every accumulator directly after its source.
fn slot_order(counters: &[Counter]) -> Vec<(Event, Block)> {
    let asked = || counters.iter().flat_map(|c| c.events().map(|event| (event, c.block())));
    // A source is brought in by its accumulator, so it needs no slot of its own.
    let mut seen: HashSet<_> = asked().filter_map(|(event, _)| event.source()).collect();
    let accumulates = !seen.is_empty();
    let mut events: Vec<_> = asked().filter(|&(event, _)| seen.insert(event)).collect();
    if accumulates {
        // AMD's encoder sorts such a set, and only such a set.
        events.sort_by_key(|&(event, _)| event.source().unwrap_or(event));
    }
    let with_source = |(event, block): (Event, Block)| {
        event.source().into_iter().chain([event]).map(move |event| (event, block))
    };
    events.into_iter().flat_map(with_source).collect()
}
