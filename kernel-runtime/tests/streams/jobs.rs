//! Host jobs: their order, events between them, and their failures.

use std::sync::mpsc;

use kernel_runtime::gpu::backends::Host;
use kernel_runtime::gpu::stream::Error;

use crate::{block, pool};

#[test]
fn all_96_queues_run_their_jobs_in_order() {
    let pool = pool(1);
    let logs: Vec<_> = (0..96)
        .map(|queue| {
            let stream = pool.stream(queue % 3 - 1).unwrap();
            let (log, entries) = mpsc::channel();
            for (step, log) in (0..50).zip(std::iter::repeat(log)) {
                stream.enqueue(move || Ok(log.send(step)?)).unwrap();
            }
            entries
        })
        .collect();
    pool.synchronize().unwrap();
    assert!(logs.iter().all(|entries| entries.try_iter().eq(0..50)));
}

#[test]
fn an_event_holds_back_another_device_and_covers_only_earlier_work() {
    let pool = pool(2);
    let (producer, consumer) = (pool.stream_on(0, 0).unwrap(), pool.stream_on(1, 0).unwrap());
    assert!(producer.query().unwrap());
    let (sender, receiver) = mpsc::channel();

    let gate = block(producer);
    producer.enqueue(move || Ok(sender.send(())?)).unwrap();
    let event = producer.record().unwrap();
    let _later_gate = block(producer);
    consumer.wait(&event).unwrap();
    assert!(!event.query().unwrap() && !consumer.query().unwrap());
    consumer.enqueue(move || Ok(receiver.try_recv()?)).unwrap();

    drop(gate);
    consumer.synchronize().unwrap();
    assert!(event.query().unwrap() && consumer.query().unwrap() && !producer.query().unwrap());
}

#[test]
fn a_chain_of_waits_longer_than_the_cores_finishes() {
    let pool = pool(1);
    let mut previous = pool.stream(0).unwrap();
    let gate = block(previous);
    let (log, entries) = mpsc::channel();
    for (step, log) in (0..200).zip(std::iter::repeat(log)) {
        let stream = pool.stream(step % 3 - 1).unwrap();
        stream.wait(&previous.record().unwrap()).unwrap();
        stream.enqueue(move || Ok(log.send(step)?)).unwrap();
        previous = stream;
    }
    drop(gate);
    previous.synchronize().unwrap();
    assert!(entries.try_iter().eq(0..200));
}

#[test]
fn a_failure_surfaces_once_and_later_jobs_run() {
    let pool = pool(1);
    let stream = pool.stream(0).unwrap();
    let (sender, receiver) = mpsc::channel();
    stream.enqueue(|| Ok("x".parse::<u8>().map(drop)?)).unwrap();
    stream.enqueue(|| panic!("second")).unwrap();
    stream.enqueue(move || Ok(sender.send(7)?)).unwrap();

    let Err(Error::JobFailed { cause, later: 1, .. }) = stream.synchronize() else { panic!() };
    assert!(cause.is::<std::num::ParseIntError>());
    assert_eq!(receiver.try_recv(), Ok(7));
    stream.synchronize().unwrap();
}

#[test]
fn an_event_reports_only_the_failures_before_it() {
    let pool = pool(1);
    let stream = pool.stream(0).unwrap();
    let clean = stream.record().unwrap();
    stream.enqueue(|| panic!("row {}", std::hint::black_box(3))).unwrap();
    let event = stream.record().unwrap();
    stream.enqueue(|| Err("after".into())).unwrap();
    while !stream.query().unwrap() {
        std::thread::yield_now();
    }
    clean.synchronize().unwrap();
    assert_eq!(event.synchronize().unwrap_err().to_string(), "a job panicked: row 3");
    assert_eq!(stream.synchronize().unwrap_err().to_string(), "a job failed: after");
}

#[test]
fn a_device_reports_every_stream_that_failed() {
    let pool = pool(1);
    pool.stream(1).unwrap().enqueue(|| Err("low".into())).unwrap();
    pool.stream(-1).unwrap().enqueue(|| panic!("high")).unwrap();
    let error = pool.synchronize_device(0).unwrap_err();
    let expected = "stream 0x1 on device 0: a job failed: low (1 other stream failed too)";
    assert_eq!(error.to_string(), expected);
    let Error::StreamsFailed { others, .. } = error else { panic!() };
    assert_eq!(others[0].1.to_string(), "a job panicked: high");
    pool.synchronize_device(0).unwrap();
}

#[test]
fn a_payload_that_panics_when_dropped_does_not_wedge_the_queue() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("again");
        }
    }
    let pool = pool(1);
    let stream = pool.stream(0).unwrap();
    stream.enqueue(|| std::panic::panic_any(Bomb)).unwrap();
    stream.enqueue(|| Err("still running".into())).unwrap();
    assert!(matches!(stream.synchronize(), Err(Error::JobPanicked { later: 1, .. })));
}

#[test]
fn a_job_that_waits_for_its_own_stream_gets_an_error() {
    let stream = Host::pool().stream(0).unwrap();
    stream.enqueue(move || Ok(stream.synchronize()?)).unwrap();
    let Err(Error::JobFailed { cause, .. }) = stream.synchronize() else { panic!() };
    assert!(matches!(cause.downcast_ref(), Some(Error::WouldDeadlock)));
}

#[test]
fn jobs_outlive_their_pool() {
    let pool = pool(1);
    let stream = pool.stream(0).unwrap();
    let (sender, receiver) = mpsc::channel();
    let gate = block(stream);
    stream.enqueue(move || Ok(sender.send(7)?)).unwrap();
    drop(pool);
    drop(gate);
    assert_eq!(receiver.recv(), Ok(7));
}
