//! The `amd` feature. What needs a GPU only compiles.

use std::time::Duration;

use kernels::gpu::aql::{
    Buffer, Catalogue, CounterPackets, CounterSet, Error, Gpu, HostPool, PAGE_BYTES, Pool, Samples,
    ThreadTrace, Topology, TracePackets, Usage, hsa,
};

use super::Outcome;

#[test]
fn a_chip_has_its_topology_and_blocks() -> Outcome {
    const MI210: Topology = Topology::new(1, 8, 104, 1);
    let gpu = Gpu::new("gfx90a")?;
    assert_eq!((gpu.chip(), gpu.topology(), gpu.with_topology(MI210)?), ("gfx90a", MI210, gpu));
    let sizes = [MI210.xccs(), MI210.engines(), MI210.compute_units(), MI210.arrays_per_engine()];
    assert_eq!(sizes, [1, 8, 104, 1]);
    let block = gpu.block("TCC").ok_or("no such block")?;
    assert_eq!((block.name(), block.counters(), block.instances()), ("TCC", 4, 32));
    assert!(gpu.blocks().any(|other| other == block));
    Ok(())
}

#[test]
fn counters_are_planned_encoded_and_decoded() -> Outcome {
    let gpu = Gpu::new("gfx942")?;
    let catalogue = Catalogue::builtin(gpu);
    assert!(catalogue.names().any(|name| name == "GPU_UTIL"));
    assert!(matches!(catalogue.metric("tcc_hit"), Err(Error::UnknownCounter { .. })));
    assert!(Catalogue::from_yaml(gpu, "[").is_err() && Catalogue::from_path(gpu, "").is_err());

    let metrics = catalogue.metrics(["TCC_HIT[3]", "SQ_WAVES"])?;
    let (hits, set) = (&metrics[0], CounterSet::new(gpu, &metrics)?);
    let _: (&str, &str, Gpu) = (hits.name(), hits.description(), hits.gpu());
    let event = hits.counters()[0].events().next().ok_or("no event")?;
    assert_eq!((event.block(), event.instance(), event.source()), ("TCC", 3, None));
    assert_eq!(set.events_of(hits)?, [event]);
    assert_eq!(set.counter_of(event).map(|counter| counter.block().name()), Some("TCC"));
    assert!(!set.is_empty() && set.counters().len() == 2 && set.events().count() == 2);
    assert_eq!((CounterSet::plan(set.gpu(), &metrics)?.len(), set.gpu()), (1, gpu));

    let commands = set.encode(0x1000)?;
    assert!([commands.start(), commands.stop(), commands.read()].iter().all(|it| !it.is_empty()));
    let mut samples = Samples::new(gpu);
    samples.merge(set.decode(&vec![0; set.output_bytes()])?)?;
    let sample = samples.of(event).next().ok_or("no sample")?;
    assert_eq!((sample.event().id(), sample.engine(), sample.value()), (event.id(), None, 0));
    assert!(samples.iter().all(|sample| sample.xcc() < 8) && samples.gpu() == gpu);
    assert_eq!(hits.evaluate(&samples)?[0], 0.0);

    let packets = CounterPackets::new(&set, &HostPool)?;
    let start = packets.start().ok_or("no packet")?;
    let _: ([u32; 16], &[u32]) = (start.words(), start.pm4());
    Ok(())
}

/// A pool that the GPU cannot write traces to, and that has no memory.
struct Empty;

impl Pool for Empty {
    type Buffer = Empty;

    fn is_accessible(&self, usage: Usage) -> Result<bool, Error> {
        match usage {
            Usage::Commands | Usage::Output => Ok(true),
            _ => Err(Error::Unreachable { usage }),
        }
    }
    fn allocate(&self, usage: Usage, bytes: usize) -> Result<Empty, Error> {
        Err(Error::OutOfMemory { usage, bytes })
    }
}

impl Buffer for Empty {
    fn address(&self) -> u64 {
        0
    }
    fn size(&self) -> usize {
        PAGE_BYTES
    }
    fn write(&mut self, _: usize, _: &[u8]) -> Result<(), Error> {
        Err(Error::Other("it is empty".into()))
    }
    fn read(&self, _: usize, _: &mut [u8]) -> Result<(), Error> {
        Err(Error::Other("it is empty".into()))
    }
}

#[test]
fn a_trace_takes_its_memory_from_a_pool() -> Outcome {
    let trace = ThreadTrace::new(Gpu::new("gfx90a")?).target_cu(0).engine_mask(0b101);
    let trace = trace.simd_select(0xf).buffer_size(1 << 20);
    assert!(!TracePackets::new(trace, &HostPool)?.before_kernel().pm4().is_empty());
    assert!(TracePackets::new(trace, &Empty).is_err());
    Ok(())
}

#[allow(dead_code, unsafe_code)]
fn profiles(set: &CounterSet, timeout: Duration) -> Result<Samples, Error> {
    let agent: hsa::Agent = hsa::Runtime::load()?.agents()?.remove(0);
    let mut queue = agent.queue()?;
    // SAFETY: this function is never called.
    let _: (u64, hsa::Runtime, hsa::Queue) = unsafe {
        (agent.raw(), hsa::Runtime::load_from("hsa")?, hsa::Queue::from_raw(&agent, queue.raw())?)
    };

    let packets = TracePackets::new(ThreadTrace::new(agent.gpu()?), &agent)?;
    queue.submit(packets.before_kernel(), timeout)?;
    queue.submit(packets.after_kernel(), timeout)?;
    for trace in packets.traces()? {
        let _: (u32, &[u8], bool) = (trace.engine(), trace.tokens(), trace.is_truncated());
    }

    let packets: CounterPackets<hsa::AgentBuffer> = CounterPackets::new(set, &agent)?;
    for packet in [packets.start(), packets.read(), packets.stop()].into_iter().flatten() {
        queue.submit(packet, timeout)?;
    }
    packets.samples()
}
