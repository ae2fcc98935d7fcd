//! The OpenCL backend, running real kernels on two PoCL devices. `.ci/checks/60-gpu` sets them up.

mod fixture;
mod sycl;

use std::collections::HashSet;
use std::ptr;

use cl3::command_queue::{self as queues, get_command_queue_info};
use cl3::context as contexts;
use cl3::event::CL_COMPLETE;
use fixture::{Gate, Words, pool};
use kernel_runtime::gpu::backends::OpenCl;
use kernel_runtime::gpu::stream::{Error, Pool, Priority};

/// What the kernel leaves after these additions, in this order.
fn expected(additions: impl IntoIterator<Item = u32>) -> u32 {
    additions.into_iter().fold(0, |x: u32, add| x.wrapping_mul(3).wrapping_add(add))
}

#[test]
#[ignore = "needs two PoCL devices"]
fn all_96_queues_run_kernels_in_order() {
    let pool = pool();
    let streams: Vec<_> = (0..96).map(|turn| pool.stream(turn % 3 - 1).unwrap()).collect();
    let raw: HashSet<_> = streams.iter().map(|stream| stream.submit(|raw| raw).unwrap()).collect();
    assert_eq!(raw.len(), 96);

    let words: Vec<_> = streams.iter().map(|_| Words::new(&pool)).collect();
    for round in 0..20 {
        for (queue, (stream, words)) in (0..).zip(streams.iter().zip(&words)) {
            stream.submit(|raw| words.step(raw, queue + round)).unwrap();
        }
    }
    pool.synchronize_device(0).unwrap();
    assert!(streams.iter().all(|stream| stream.query().unwrap()));
    for (queue, words) in (0..).zip(&words) {
        words.assert_all(streams[0], expected(queue..queue + 20));
    }
}

#[test]
#[ignore = "needs two PoCL devices"]
fn events_chain_streams_across_devices() {
    let pool = pool();
    let (words, mut previous) = (Words::new(&pool), pool.stream(0).unwrap());
    let gate = previous.submit(|raw| Gate::close(&pool, raw)).unwrap();
    for turn in 0..100 {
        let stream = pool.stream_on(turn as usize % 2, turn % 3 - 1).unwrap();
        stream.wait(&previous.record().unwrap()).unwrap();
        stream.submit(|raw| words.step(raw, turn as u32)).unwrap();
        previous = stream;
    }
    let last = previous.record().unwrap();
    assert!(!last.query().unwrap() && !previous.query().unwrap());

    gate.open(CL_COMPLETE);
    last.synchronize().unwrap();
    assert!(last.query().unwrap() && previous.query().unwrap());
    words.assert_all(previous, expected(0..100));
}

#[test]
#[ignore = "needs two PoCL devices"]
fn a_failed_command_surfaces_once_and_the_queue_goes_on() {
    let pool = pool();
    let (words, stream) = (Words::new(&pool), pool.stream(0).unwrap());
    stream.submit(|raw| Gate::close(&pool, raw)).unwrap().open(-5);
    assert!(matches!(stream.synchronize(), Err(Error::Driver { .. })));
    stream.submit(|raw| words.step(raw, 7)).unwrap();
    stream.synchronize().unwrap();
    words.assert_all(stream, 7);
}

#[test]
#[ignore = "needs two PoCL devices"]
fn later_work_does_not_hide_a_failed_command() {
    let pool = pool();
    let (words, stream) = (Words::new(&pool), pool.stream(0).unwrap());
    stream.submit(|raw| Gate::close(&pool, raw)).unwrap().open(-5);
    stream.submit(|raw| words.step(raw, 7)).unwrap();
    assert!(matches!(stream.synchronize(), Err(Error::Driver { .. })));
    stream.synchronize().unwrap();
}

#[test]
#[ignore = "needs PoCL behind callback.c"]
fn the_callback_reports_a_failure_that_no_marker_shows() {
    let pool = pool();
    let [failing, busy, idle] = [(); 3].map(|()| pool.stream(0).unwrap());
    let raw = busy.submit(|raw| raw).unwrap();
    // SAFETY: the pool's own queues stay live.
    let wrapped = unsafe { pool.wrap_external(0, raw) }.unwrap();
    wrapped.synchronize().expect("asking for a queue's hint is allowed to fail");

    let gate = failing.submit(|raw| Gate::close(&pool, raw)).unwrap();
    let event = failing.record().unwrap();
    gate.open(-5);
    // The stream at fault is told even though another asks first.
    let outcomes =
        [busy.synchronize(), event.synchronize(), failing.query().map(drop), failing.synchronize()];
    for outcome in outcomes {
        let message = outcome.unwrap_err().to_string();
        assert_eq!(message, "the driver reported: CL_OUT_OF_RESOURCES in a command");
    }
    idle.synchronize().unwrap();
    pool.synchronize_device(0).unwrap();

    // A report that comes when no stream has work goes to the next that asks.
    Gate::close(&pool, raw).open(-5);
    assert!(matches!(idle.synchronize(), Err(Error::Reported { earlier: 0, .. })));
    idle.synchronize().unwrap();
}

#[test]
#[ignore = "needs two PoCL devices"]
fn a_pool_in_the_callers_context_has_its_devices_and_holds_it() {
    let device = pool().backend().raw_device(1).unwrap();
    let context = contexts::create_context(&[device], ptr::null(), None, ptr::null_mut()).unwrap();
    let references = || {
        contexts::get_context_info(context, contexts::CL_CONTEXT_REFERENCE_COUNT).unwrap().to_uint()
    };
    // SAFETY: the context is never released.
    let adopt = || unsafe { OpenCl::with_context(context) }.unwrap();
    let backend = adopt();
    assert_eq!(references(), 2);
    drop(backend);
    assert_eq!(references(), 1);

    let pool = Pool::new(adopt());
    assert_eq!((pool.device_count(), pool.backend().raw_device(0).unwrap()), (1, device));
    // SAFETY: the device is in the context, and the queue is never released.
    let theirs =
        unsafe { pool.wrap_external(0, queues::create_command_queue(context, device, 0).unwrap()) };
    let (words, theirs, ours) = (Words::new(&pool), theirs.unwrap(), pool.stream(0).unwrap());
    theirs.submit(|raw| words.step(raw, 4)).unwrap();
    ours.wait(&theirs.record().unwrap()).unwrap();
    words.assert_all(ours, 4);

    // SAFETY: null is allowed.
    let error = unsafe { OpenCl::with_context(ptr::null_mut()) }.unwrap_err().to_string();
    assert!(error.contains("CL_INVALID_CONTEXT"), "{error}");
}

#[test]
#[ignore = "needs two PoCL devices"]
fn no_hint_goes_to_a_device_that_does_not_advertise_them() {
    let pool = pool();
    assert!(!pool.backend().takes_priority_hints(0).unwrap());
    let properties = |raw| get_command_queue_info(raw, queues::CL_QUEUE_PROPERTIES_ARRAY);
    let sent = pool.stream(Priority::High).unwrap().submit(properties).unwrap().unwrap();
    assert_eq!(sent.to_vec_ulong(), []);
}

#[test]
#[ignore = "needs PoCL behind hints.c"]
fn advertised_hints_are_sent_and_read_back() {
    let pool = pool();
    for (priority, hint) in [(Priority::High, 1), (Priority::Normal, 2), (Priority::Low, 4)] {
        let raw = pool.stream(priority).unwrap().submit(|raw| raw).unwrap();
        let sent = get_command_queue_info(raw, queues::CL_QUEUE_PROPERTIES_ARRAY).unwrap();
        assert_eq!(sent.to_vec_ulong(), [0x1096, hint, 0]);
        // SAFETY: the pool's own queues stay live.
        assert_eq!(unsafe { pool.wrap_external(0, raw) }.unwrap().priority(), priority);
    }
}

#[test]
#[ignore = "needs two PoCL devices"]
fn an_external_queue_is_retained_and_its_own_work_is_seen() {
    let pool = pool();
    let (backend, words) = (pool.backend(), Words::new(&pool));
    let (context, device) = (backend.raw_context(1).unwrap(), backend.raw_device(1).unwrap());
    // SAFETY: the device is in the context, and the pool takes a reference before ours goes.
    let (raw, stream) = unsafe {
        let raw = queues::create_command_queue(context, device, 0).unwrap();
        let stream = pool.wrap_external(1, raw).unwrap();
        queues::release_command_queue(raw).unwrap();
        (raw, stream)
    };
    assert_eq!((stream.id().to_bits(), stream.priority()), (raw as u64, Priority::Normal));

    let gate = Gate::close(&pool, raw);
    words.step(raw, 5);
    assert!(!stream.query().unwrap());
    gate.open(CL_COMPLETE);
    while !stream.query().unwrap() {
        std::thread::yield_now();
    }
    words.assert_all(pool.stream(0).unwrap(), 5);
    pool.release_external(1, stream.id()).unwrap();
}

#[test]
#[ignore = "needs two PoCL devices"]
fn unsuitable_external_queues_are_refused() {
    let pool = pool();
    let [first, second] = [0, 1].map(|device| pool.backend().raw_device(device).unwrap());
    let ours = pool.backend().raw_context(0).unwrap();
    let foreign = contexts::create_context(&[first], ptr::null(), None, ptr::null_mut()).unwrap();
    for (context, device, flags, reason) in [
        (ours, first, queues::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out of order"),
        (foreign, first, 0, "not made in the context"),
        (ours, second, 0, "on another device"),
    ] {
        // SAFETY: the device is in the context, and the queue is never released.
        let wrapped = unsafe {
            pool.wrap_external(0, queues::create_command_queue(context, device, flags).unwrap())
        };
        let error = wrapped.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
#[ignore = "needs OpenCL's library or its drivers hidden"]
fn absence_says_what_to_install() {
    let error = OpenCl::pool().unwrap_err();
    assert!(matches!(error, Error::Unavailable { .. }));
    assert!(error.to_string().contains(&std::env::var("EXPECTED_PACKAGE").unwrap()), "{error}");
}
