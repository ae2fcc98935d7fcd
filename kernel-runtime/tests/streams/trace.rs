//! Trace hooks.

use std::collections::HashSet;
use std::sync::{Arc, mpsc};

use kernel_runtime::gpu::stream::Trace;

use crate::pool;

#[test]
fn the_hook_sees_what_the_pool_does() {
    let pool = pool(2);
    let (sender, traces) = mpsc::channel();
    pool.set_trace_hook(move |trace| sender.send(trace).unwrap());

    let (first, second) = (pool.stream_on(1, 0).unwrap(), pool.stream_on(1, 0).unwrap());
    let created = traces.try_iter().map(|trace| match trace {
        Trace::StreamCreated { device: 1, id } => id,
        other => panic!("{other:?}"),
    });
    let created: Vec<_> = created.collect();
    assert_eq!((created.len(), HashSet::<_>::from_iter(&created).len()), (96, 96));

    let recorded = first.record().unwrap();
    second.wait(&recorded).unwrap();
    recorded.synchronize().unwrap();
    second.synchronize().unwrap();
    pool.synchronize_device(1).unwrap();
    pool.clear_trace_hook();
    first.synchronize().unwrap();

    let (device, event) = (1, recorded.serial());
    let expected = [
        Trace::EventRecorded { device, id: first.id(), event },
        Trace::EventAwaited { device, id: second.id(), event },
        Trace::EventSynchronized { event },
        Trace::StreamSynchronized { device, id: second.id() },
        Trace::DeviceSynchronized { device },
    ];
    assert_eq!(traces.try_iter().collect::<Vec<_>>(), expected);
}

#[test]
fn the_hook_may_use_the_pool_during_first_use() {
    let pool = Arc::new(pool(1));
    let weak = Arc::downgrade(&pool);
    let (sender, idle) = mpsc::channel();
    pool.set_trace_hook(move |trace| {
        if let (Trace::StreamCreated { device, id }, Some(pool)) = (trace, weak.upgrade()) {
            sender.send(pool.stream_from_id(device, id).unwrap().query().unwrap()).unwrap();
        }
    });
    pool.stream(0).unwrap();
    assert_eq!(idle.try_iter().collect::<Vec<_>>(), [true; 96]);
}
