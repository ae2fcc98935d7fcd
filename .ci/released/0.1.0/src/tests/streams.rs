//! Stream pools: on the host, on a backend of the user's, and the OpenCL calls, which only compile.

use std::ffi::c_void;
use std::sync::mpsc;

use kernels::gpu::backends::{Host, HostQueue, JobResult, OpenCl};
use kernels::gpu::stream::{
    Backend, Error, Event, Pool, Priority, STREAMS_PER_PRIORITY, Stream, StreamGuard, StreamId,
    Trace,
};

use super::Outcome;

#[test]
fn an_event_orders_two_streams() -> Outcome {
    let pool: &'static Pool<Host> = Host::pool();
    let (load, compute) = (pool.stream(Priority::Low)?, pool.stream(-1)?);
    let (sender, receiver) = mpsc::channel();
    let second = sender.clone();
    load.enqueue(move || Ok(sender.send(1)?))?;
    let event: Event<'_, Host> = load.record()?;
    compute.wait(&event)?;
    compute.enqueue(move || Ok(second.send(2)?))?;
    compute.synchronize()?;
    event.synchronize()?;
    assert!(event.query()? && compute.query()?);
    assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [1, 2]);

    load.enqueue(|| -> JobResult { Err("no".into()) })?;
    assert!(matches!(load.synchronize(), Err(Error::JobFailed { later: 0, .. })));
    Ok(())
}

#[test]
fn devices_ids_and_the_current_stream() -> Outcome {
    let pool = Pool::new(Host::with_devices(2));
    let stream: Stream<'_, Host> = pool.stream_on(1, Priority::High)?;
    assert_eq!((stream.device(), stream.priority(), pool.device_count()), (1, Priority::High, 2));
    assert_eq!((stream.id().to_bits() & 0xf, STREAMS_PER_PRIORITY), (0b101, 32));
    assert_eq!(pool.stream_from_id(1, StreamId::from_bits(stream.id().to_bits()))?, stream);
    {
        let _guard: StreamGuard<'_> = stream.enter();
        assert_eq!((pool.current_device(), stream.pool().current_stream()?), (1, stream));
    }
    assert_eq!(pool.current_device(), 0);
    stream.make_current();
    assert_eq!(pool.current_stream_on(1)?, stream);
    assert!(matches!(pool.set_current_device(2), Err(Error::NoSuchDevice { count: 2, .. })));
    assert!(Priority::High.number() < 0 && Priority::default() == Priority::Normal);
    Ok(pool.synchronize()?)
}

#[test]
#[allow(unsafe_code)]
fn an_external_queue_and_a_hook() -> Outcome {
    let (pool, (sender, traces)) = (Pool::new(Host::with_devices(1)), mpsc::channel());
    // SAFETY: a host queue is owned, so it lives as long as its stream.
    let stream = unsafe { pool.wrap_external(0, HostQueue::new(0, Priority::Normal)) }?;
    let id = stream.id();
    assert!(id.is_external());

    pool.set_trace_hook(move |trace| sender.send(trace).unwrap());
    let event = stream.record()?.serial();
    pool.synchronize_device(0)?;
    pool.clear_trace_hook();
    let traces: Vec<_> = traces.try_iter().collect();
    assert!(traces.contains(&Trace::EventRecorded { device: 0, id, event }));
    assert!(traces.contains(&Trace::DeviceSynchronized { device: 0 }));
    let _ = [
        Trace::StreamCreated { device: 0, id },
        Trace::StreamSynchronized { device: 0, id },
        Trace::EventAwaited { device: 0, id, event },
        Trace::EventSynchronized { event },
    ];
    Ok(pool.release_external(0, id)?)
}

/// A backend whose queues are always idle.
struct Idle;

#[allow(unsafe_code)]
impl Backend for Idle {
    type Queue = usize;
    type Event = ();
    type Handle = usize;
    const NAME: &'static str = "idle";

    fn device_count(&self) -> usize {
        3
    }
    fn create_queue(&self, device: usize, _: Priority) -> Result<usize, Error> {
        Ok(device)
    }
    fn address(handle: &usize) -> usize {
        *handle
    }
    unsafe fn adopt(&self, _: usize, _: usize) -> Result<(usize, Priority), Error> {
        Err(Error::Other("it has no external queues".into()))
    }
    fn synchronize(&self, _: &usize) -> Result<(), Error> {
        Ok(())
    }
    fn query(&self, _: &usize) -> Result<bool, Error> {
        Ok(true)
    }
    fn record(&self, _: &usize) -> Result<(), Error> {
        Ok(())
    }
    fn wait(&self, _: &usize, (): &()) -> Result<(), Error> {
        Ok(())
    }
    fn synchronize_event(&self, (): &()) -> Result<(), Error> {
        Ok(())
    }
    fn query_event(&self, (): &()) -> Result<bool, Error> {
        Ok(true)
    }
}

#[test]
fn a_backend_of_the_user_s() -> Outcome {
    assert_eq!(Pool::new(Idle).stream_on(2, 0)?.with_queue(|queue| *queue)?, 2);
    assert!(Idle::ALIASES.is_empty());
    Ok(())
}

#[allow(dead_code)]
fn on_opencl() -> Result<(String, bool, [*mut c_void; 3]), Error> {
    let (pool, own) = (OpenCl::pool()?, OpenCl::open()?);
    let queue = pool.current_stream()?.submit(|queue| queue)?;
    let handles = [queue, pool.backend().raw_device(0)?, own.raw_context(0)?];
    Ok((own.device_name(0)?, own.takes_priority_hints(0)?, handles))
}
