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
        let mut order: Vec<_> = counters.iter().collect();
        order.sort_by_key(|counter| Reverse((width(counter), counter.events().len())));
        // For each pass, the slots used in each block instance.
        let mut passes: Vec<HashMap<(&str, u32), usize>> = Vec::new();
        let mut pass_of = HashMap::new();
        let instance = |event: Event| (event.block(), event.instance());
        for counter in order {
            // Larger counters came first, so one that has any of these events has them all.
            if counter.events().any(|event| pass_of.contains_key(&event)) {
                continue;
            }
            let (width, limit) = (width(counter), counter.block().counters());
            let first_fit = passes.iter().position(|used| {
                counter.events().all(|e| used.get(&instance(e)).unwrap_or(&0) + width <= limit)
            });
            let pass = first_fit.unwrap_or_else(|| {
                passes.push(HashMap::new());
                passes.len() - 1
            });
            for event in counter.events() {
                *passes[pass].entry(instance(event)).or_default() += width;
                pass_of.extend(event.source().into_iter().chain([event]).map(|e| (e, pass)));
            }
        }

        let mut sets = vec![Vec::new(); passes.len()];
        for counter in counters {
            let first = counter.events().next().expect("a counter has an instance");
            sets[pass_of[&first]].push(counter);
        }
        sets.into_iter().map(|counters| Self::assign(gpu, counters)).collect()
    }
}

/// The slots that a counter takes in each of its instances.
fn width(counter: &Counter) -> usize {
    1 + usize::from(counter.events().any(|event| event.source().is_some()))
}
