//! Splits counters into the fewest passes.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{CounterSet, distinct_counters};
use crate::gpu::aql::error::Result;
use crate::gpu::aql::{Counter, Event, Gpu, Metric};

impl CounterSet {
    /// The fewest sets that together count all of `metrics`; none, if they need no counter.
    ///
    /// A counter's instances stay together. A derived metric's counters may not, so evaluate it
    /// after [`Samples::merge`](super::Samples::merge).
    pub fn plan(gpu: Gpu, metrics: &[Metric]) -> Result<Vec<Self>> {
        let counters = distinct_counters(gpu, metrics)?;

        // First fit is optimal in this order: pairs tile the sequencer's even number of slots,
        // whole counters then fill all instances alike, and single instances fill any gap.
        let mut order: Vec<_> = counters.iter().enumerate().collect();
        order.sort_by_key(|(_, counter)| Reverse((width(counter), counter.events().len())));
        let mut planner = Planner::default();
        let mut placed: Vec<_> = order.into_iter().map(|(i, c)| (i, planner.place(c))).collect();
        placed.sort_unstable();

        let mut passes = vec![Vec::new(); planner.passes.len()];
        for (counter, (_, pass)) in counters.into_iter().zip(placed) {
            passes[pass].push(counter);
        }
        passes.into_iter().map(|counters| Self::assign(gpu, counters)).collect()
    }
}

/// The slots that a counter takes in each of its instances.
fn width(counter: &Counter) -> usize {
    1 + usize::from(counter.events().any(|event| event.source().is_some()))
}

#[derive(Default)]
struct Planner {
    /// For each pass, the slots used in each block instance.
    passes: Vec<HashMap<(&'static str, u32), usize>>,
    pass_of: HashMap<Event, usize>,
}

impl Planner {
    fn place(&mut self, counter: &Counter) -> usize {
        // Larger counters came first, so one that has any of these events has them all.
        if let Some(&pass) = counter.events().find_map(|event| self.pass_of.get(&event)) {
            return pass;
        }
        let instance = |event: Event| (event.block(), event.instance());
        let (width, limit) = (width(counter), counter.block().counters());
        let first_fit = self.passes.iter().position(|used| {
            counter.events().all(|event| used.get(&instance(event)).unwrap_or(&0) + width <= limit)
        });
        let pass = first_fit.unwrap_or_else(|| {
            self.passes.push(HashMap::new());
            self.passes.len() - 1
        });
        for event in counter.events() {
            *self.passes[pass].entry(instance(event)).or_default() += width;
            self.pass_of.extend(event.source().into_iter().chain([event]).map(|e| (e, pass)));
        }
        pass
    }
}
