//! GPUs, counter sets and the planner.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use kernel_runtime::gpu::aql::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

#[test]
fn chips_and_topologies_are_checked() {
    assert_error(
        Gpu::new("gfx803"),
        "`gfx803`; the known chips are gfx90a, gfx942, gfx1030, gfx1100",
    );
    assert_error(gfx1100().with_topology(Topology::new(2, 6, 96, 2)), "has 1 XCC");
    assert_eq!(Gpu::new("gfx90a:sramecc+:xnack-").unwrap(), gfx90a());
    for ([xccs, engines, units, arrays], expected) in [
        ([0, 8, 104, 1], "1 to 8 XCCs"),
        ([1, u32::MAX, 104, 2], "1 to 32 shader engines"),
        ([3, 8, 104, 1], "divide evenly"),
        ([1, 8, 104, 0], "1 or 2 arrays"),
        ([1, 8, 129, 1], "(1 XCC, 8 SE, 129 CU, 1 array per SE)"),
    ] {
        assert_error(gfx942().with_topology(Topology::new(xccs, engines, units, arrays)), expected);
    }
    for (units, arrays, instances) in [(104, 1, 14), (110, 1, 15), (128, 1, 16), (104, 2, 8)] {
        let gpu = gfx90a().with_topology(Topology::new(1, 8, units, arrays)).unwrap();
        assert_eq!(gpu.block("TCP").unwrap().instances(), instances);
    }
}

#[test]
fn duplicates_share_a_slot() {
    let repeated = ["TCC_HIT", "TCC_HIT[3]", "L2CacheHit", "TCC_MISS", "TCC_HIT", "TCC_HIT_sum"];
    let [repeated, once] =
        [&repeated[..], &["TCC_HIT", "TCC_MISS"]].map(|names| builtin_set(gfx90a(), names));
    assert_eq!(repeated.encode(4096).unwrap(), once.encode(4096).unwrap());
}

#[test]
fn events_map_to_metrics_and_back() {
    let metric = |name| Catalogue::builtin(gfx942()).metric(name).unwrap();
    let set = builtin_set(gfx942(), &["SQ_WAVES", "L2CacheHit", "TCC_REQ[1]"]);
    let events = set.events_of(&metric("L2CacheHit")).unwrap();
    assert_eq!(events, set.events().skip(1).take(32).collect::<Vec<_>>());
    assert_eq!(set.counter_of(events[15]).unwrap().name(), "TCC_HIT");
    assert_eq!(set.counter_of(events[16]).unwrap().name(), "TCC_MISS");

    let absent = metric("TCC_REQ");
    assert_error(set.events_of(&absent), "needs counter `TCC_REQ`");
    assert_eq!(set.counter_of(absent.counters()[0].events().next().unwrap()), None);
    assert_error(CounterSet::new(gfx90a(), &[absent]), "this is for gfx942");
}

#[test]
fn the_limit_is_per_instance() {
    let full = ["TCC_HIT", "TCC_MISS", "TCC_REQ", "TCC_READ[0]", "TCC_WRITE[1]"];
    assert_eq!(builtin_set(gfx90a(), &full).events().count(), 3 * 32 + 2);
    let names = full.iter().chain(&["TCC_ATOMIC[1]", "TCC_BUSY"]);
    let metrics = Catalogue::builtin(gfx90a()).metrics(names).unwrap();
    assert_error(CounterSet::new(gfx90a(), &metrics), "TCC has 4 counters, but the set needs 6");
}

#[test]
fn the_empty_set_needs_nothing() {
    let set = builtin_set(gfx1030(), &[]);
    assert_eq!(set.encode(4096).unwrap(), CounterCommands::default());
    assert!(CounterSet::plan(gfx90a(), &[]).unwrap().is_empty());

    let pool = TestPool::default();
    let packets = CounterPackets::new(&set, &pool).unwrap();
    assert!(pool.log.borrow().is_empty());
    assert!(packets.start().or(packets.read()).or(packets.stop()).is_none());
    assert_eq!(packets.samples().unwrap().iter().count(), 0);
}

#[test]
fn an_accumulator_follows_its_source() {
    for (gpu, high_res) in [(gfx90a(), 185), (gfx942(), 184)] {
        let formulas =
            [("High", "accumulate(SQ_5, HIGH_RES)"), ("Low", "accumulate(SQ_7,LOW_RES)")];
        let catalogue = catalogue(gpu, &[("SQ", 5), ("SQ", 6), ("SQ", 7)], &formulas);
        let metrics = catalogue.metrics(["SQ_5", "SQ_6", "Low", "High"]).unwrap();
        let set = CounterSet::new(gpu, &metrics).unwrap();
        assert_eq!(set.events().map(Event::id).collect::<Vec<_>>(), [5, high_res, 6, 7, 1]);
        let owners: Vec<_> = set.events().map(|e| set.counter_of(e).unwrap().name()).collect();
        let (high, low) = ("accumulate(SQ_5,HIGH_RES)", "accumulate(SQ_7,LOW_RES)");
        assert_eq!(owners, ["SQ_5", high, "SQ_6", low, low]);
    }
}

#[test]
fn the_grbm_counter_that_gfx1030_adds_takes_room_but_has_no_sample() {
    for (names, values, samples) in
        [(&["SQ_WAVES"][..], 5, 4), (&["SQ_WAVES", "GRBM_GUI_ACTIVE"], 5, 5)]
    {
        let set = builtin_set(gfx1030(), names);
        assert_eq!((set.output_bytes(), layout(&set).len()), (8 * values, samples));
        assert_eq!(set.events().count(), names.len());
    }
}

#[test]
fn gfx1100_counts_32_bits_in_each_workgroup_processor() {
    let set = builtin_set(gfx1100(), &["SQ_WAVES", "GRBM_COUNT"]);
    let places: Vec<_> =
        layout(&set).iter().map(|s| s.engine().zip(s.workgroup_processor())).collect();
    let expected = (0..48).map(|at| Some((at / 8, at % 8))).chain([None]);
    assert_eq!(places, Vec::from_iter(expected));

    // The read packet does not write the upper halves, so what was there must not count.
    let samples = set.decode(&vec![0xff; set.output_bytes()]).unwrap();
    let waves = Catalogue::builtin(gfx1100()).metric("SQ_WAVES_sum").unwrap();
    assert_eq!(waves.evaluate(&samples).unwrap(), [48.0 * f64::from(u32::MAX)]);
}

#[test]
fn addresses_and_sizes_are_checked() {
    let set = builtin_set(gfx90a(), &["SQ_WAVES"]);
    for address in [0, 4100, (1 << 48) - 56, u64::MAX - 7] {
        assert_error(set.encode(address), &format!("({address:#x})"));
    }
    assert!(set.encode((1 << 48) - 64).is_ok());
    assert_error(set.decode(&[0; 63]), "is 63 (0x3f), but must be at least 64");

    let wide = gfx942().with_topology(Topology::new(2, 32, 512, 1)).unwrap();
    let names = ["TCP_TCC_READ_REQ", "TCP_TCC_WRITE_REQ", "TCP_TOTAL_CACHE_ACCESSES"];
    let set = builtin_set(wide, &[&names[..], &["TA_TA_BUSY", "TD_TD_BUSY"]].concat());
    assert_error(set.encode(4096), "at most 16383");
}

/// Twelve events in each of three blocks, and an accumulator for each of the sequencer's.
static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let events: Vec<_> = (2..14).flat_map(|id| ["SQ", "TA", "TCC"].map(|b| (b, id))).collect();
    let sum = |id| (format!("Sum_{id}"), format!("accumulate(SQ_{id}, HIGH_RES)"));
    let sums: Vec<_> = (2..14).map(sum).collect();
    let sums: Vec<_> = sums.iter().map(|(name, formula)| (&**name, &**formula)).collect();
    catalogue(gfx942(), &events, &sums)
});

const NAME: &str = r"(SQ|Sum)_([2-9]|1[0-3])|(TA|TCC)_[2-9](\[[0-2]\])?";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn plans_meet_the_lower_bound(names in prop::collection::vec(NAME, 1..40)) {
        let metrics = CATALOGUE.metrics(&names).unwrap();
        let wanted: HashSet<_> = metrics
            .iter()
            .flat_map(|metric| metric.counters()[0].events())
            .flat_map(|event| event.source().into_iter().chain([event]))
            .collect();
        let mut demand = HashMap::<_, usize>::new();
        for event in &wanted {
            *demand.entry((event.block(), event.instance())).or_default() += 1;
        }
        let limit = |block| gfx942().block(block).unwrap().counters();
        let bound = demand.iter().map(|(&(block, _), count)| count.div_ceil(limit(block))).max();

        let passes = CounterSet::plan(gfx942(), &metrics).unwrap();
        prop_assert_eq!(Some(passes.len()), bound);
        let planned: Vec<_> = passes.iter().flat_map(CounterSet::events).collect();
        prop_assert_eq!(planned.len(), wanted.len());
        prop_assert_eq!(HashSet::from_iter(planned), wanted);
        for metric in &metrics {
            prop_assert!(passes.iter().any(|pass| pass.events_of(metric).is_ok()));
        }
    }
}
