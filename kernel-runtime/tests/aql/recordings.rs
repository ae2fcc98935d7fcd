//! Compares with the recorded output of AMD's encoder, in the folder that `KERNELS_AMD_DATA` names.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kernel_runtime::gpu::aql::*;
use serde_json::Value;

use crate::support::*;

/// One chip's recordings of one kind.
struct Recording {
    gpu: Gpu,
    json: Value,
}

fn data(file: &str) -> PathBuf {
    Path::new(&env::var_os("KERNELS_AMD_DATA").expect("KERNELS_AMD_DATA is set")).join(file)
}

fn recordings(kind: &str) -> [Recording; 4] {
    ["gfx90a", "gfx942", "gfx1030", "gfx1100"].map(|chip| {
        let text = fs::read(data(&format!("{chip}_{kind}.json"))).unwrap();
        let json: Value = serde_json::from_slice(&text).unwrap();
        let [xccs, engines, units, arrays] =
            ["xcc_num", "se_num", "cu_num", "shader_arrays_per_se"]
                .map(|key| number(&json["agent"][key]) as u32);
        let gpu = Gpu::new(chip).unwrap();
        assert_eq!(gpu.topology(), Topology::new(xccs, engines, units, arrays));
        Recording { gpu, json }
    })
}

impl Recording {
    fn cases(&self, key: &str) -> &[Value] {
        let cases = self.json[key].as_array().unwrap();
        assert!(!cases.is_empty());
        println!("{}: {} {key}", self.gpu.chip(), cases.len());
        cases
    }

    fn catalogue(&self) -> Catalogue {
        Catalogue::from_path(self.gpu, data("counter_defs.yaml")).unwrap()
    }

    fn block_id(&self, event: Event) -> u64 {
        number(&self.json["blocks"][event.block()]["id"])
    }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

fn hex_words(text: &str) -> Vec<u32> {
    text.split_whitespace().map(|word| u32::from_str_radix(word, 16).unwrap()).collect()
}

fn metrics(catalogue: &Catalogue, case: &Value) -> Vec<Metric> {
    catalogue.metrics(strings(&case["counters"])).unwrap()
}

#[track_caller]
fn assert_packet(packet: Packet<'_, TestBuffer>, recorded: &Value) {
    assert_eq!(packet.pm4(), hex_words(&strings(&recorded["pm4"]).join(" ")));
    assert_eq!(without_header(packet)[..], hex_words(recorded["aql"].as_str().unwrap()));
}

fn assert_allocations(pool: &TestPool, case: &Value) {
    let recorded = case["allocations"].as_array().unwrap();
    assert_eq!(pool.live(), recorded.len());
    for (index, allocation) in recorded.iter().enumerate() {
        assert_eq!(allocation["addr"], format!("{:#x}", TestPool::address(index)));
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn blocks() {
    for Recording { gpu, json } in recordings("pmc") {
        assert_eq!(gpu.blocks().count(), json["blocks"].as_object().unwrap().len());
        for block in gpu.blocks() {
            let recorded = &json["blocks"][block.name()];
            assert_eq!(recorded["instances"], block.instances(), "{}", block.name());
            assert_eq!(recorded["counters"], block.counters(), "{}", block.name());
        }
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn counter_packets_and_result_layouts() {
    for recording in recordings("pmc") {
        let catalogue = recording.catalogue();
        for case in recording.cases("cases").iter().chain(recording.cases("block_cases")) {
            let set = CounterSet::new(recording.gpu, &metrics(&catalogue, case)).unwrap();
            let describe =
                |e: Event| format!("{},{},0,{}", e.instance(), e.id(), recording.block_id(e));
            let events: Vec<_> = set.events().map(describe).collect();
            assert_eq!(case["events_index_event_flags_block"], events.join(" "));

            let pool = TestPool::default();
            let packets = CounterPackets::new(&set, &pool).unwrap();
            assert_allocations(&pool, case);
            assert_packet(packets.start().unwrap(), &case["start"]);
            assert_packet(packets.stop().unwrap(), &case["stop"]);
            assert_packet(packets.read().unwrap(), &case["read"]);

            // AMD always leaves room for the GRBM counter that gfx10 may add.
            assert_eq!(case["allocations"][0]["size"], 8 * layout(&set).len() + 8);
            let samples = describe_layout(&recording, &set);
            assert_eq!(case["samples_slot_block_index_event_id"], samples);
        }
    }
}

fn describe_layout(recording: &Recording, set: &CounterSet) -> String {
    let samples = layout(set);
    let topology = set.gpu().topology();
    let per_xcc = samples.len() as u32 / topology.xccs();
    let describe = |sample: &Sample| {
        let (event, slot) = (sample.event(), sample.value());
        let copies = samples.iter().filter(|s| (s.event(), s.xcc()) == (event, 0)).count() as u32;
        let per_engine = copies.div_ceil(topology.engines() / topology.xccs());
        let copy =
            sample.engine().unwrap_or(0) * per_engine + sample.workgroup_processor().unwrap_or(0);
        let instances = set.gpu().block(event.block()).unwrap().instances();
        assert_eq!(sample.xcc(), slot as u32 / per_xcc);
        let id = (sample.xcc() * instances + event.instance()) * copies + copy;
        format!("{slot},{},{},{},{id}", recording.block_id(event), event.instance(), event.id())
    };
    samples.iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn every_basic_counter_alone() {
    for recording in recordings("pmc_digests") {
        let catalogue = recording.catalogue();
        for case in recording.cases("sha256_of_le_pm4_bytes") {
            let set = CounterSet::new(recording.gpu, &metrics(&catalogue, case)).unwrap();
            let pm4 = set.encode(TestPool::address(0)).unwrap();
            for (key, words) in [("start", pm4.start()), ("stop", pm4.stop()), ("read", pm4.read())]
            {
                assert_eq!(case[key], sha256(words), "{key} of {}", case["counters"]);
            }
        }
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn sets_over_the_limit() {
    for recording in recordings("pmc") {
        let catalogue = recording.catalogue();
        for case in recording.cases("over_limit") {
            let metrics = metrics(&catalogue, case);
            let block = metrics[0].counters()[0].block().name();
            let limit = &recording.json["blocks"][block]["counters"];
            let expected = format!("block {block} has {limit} counters");
            assert_error(CounterSet::new(recording.gpu, &metrics), &expected);
            assert_eq!(CounterSet::plan(recording.gpu, &metrics).unwrap().len(), 2);
        }
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn thread_traces() {
    for recording in recordings("att") {
        for case in recording.cases("cases") {
            let trace = ThreadTrace::new(recording.gpu)
                .target_cu(number(&case["target_cu"]) as u32)
                .engine_mask(number(&case["se_mask"]) as u32)
                .simd_select(number(&case["simd_select"]) as u32)
                .buffer_size(number(&case["buffer_size"]));
            let pool = TestPool::default();
            let packets = TracePackets::new(trace, &pool);
            assert_eq!(packets.is_ok(), case["status"] == 0, "{trace:?}");
            if let Ok(packets) = packets {
                assert_allocations(&pool, case);
                assert_packet(packets.before_kernel(), &case["start"]);
                assert_packet(packets.after_kernel(), &case["stop"]);
            }
        }
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn the_whole_catalogue_plans_and_evaluates() {
    for recording in recordings("att") {
        let (gpu, catalogue) = (recording.gpu, recording.catalogue());
        let metrics = catalogue.metrics(catalogue.names()).unwrap();
        let passes = CounterSet::plan(gpu, &metrics).unwrap();
        println!("{}: {} metrics in {} passes", gpu.chip(), metrics.len(), passes.len());
        let mut samples = Samples::new(gpu);
        for set in &passes {
            set.encode(TestPool::address(0)).unwrap();
            samples.merge(numbered_samples(set)).unwrap();
        }
        for metric in &metrics {
            let values = metric.evaluate(&samples).unwrap();
            assert!(
                !values.is_empty() && values.iter().all(|v| v.is_finite()),
                "{}",
                metric.name()
            );
        }
    }
}

#[test]
#[ignore = "needs KERNELS_AMD_DATA"]
fn the_builtin_table_agrees_with_the_catalogue() {
    for recording in recordings("att") {
        let (gpu, full) = (recording.gpu, recording.catalogue());
        let builtin = Catalogue::builtin(gpu);
        // AMD leaves this formula out for gfx942, which has both of its counters.
        for name in builtin.names().filter(|&name| (gpu.chip(), name) != ("gfx942", "L2CacheHit")) {
            let [ours, theirs] = [&builtin, &full].map(|catalogue| catalogue.metric(name).unwrap());
            assert_eq!(ours.counters(), theirs.counters());
            let samples = numbered_samples(&builtin_set(gpu, &[name]));
            assert_eq!(ours.evaluate(&samples).unwrap(), theirs.evaluate(&samples).unwrap());
        }
    }
}
