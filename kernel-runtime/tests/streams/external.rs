//! Wrapped queues and their registry.

use kernel_runtime::gpu::backends::HostQueue;
use kernel_runtime::gpu::stream::{Error, Priority};

use crate::{block, pool};

#[test]
fn a_wrapped_queue_is_a_stream_until_it_is_released() {
    let pool = pool(2);
    // SAFETY: the pool owns the queue.
    let stream = unsafe { pool.wrap_external(1, HostQueue::new(1, Priority::High)) }.unwrap();
    let id = stream.id();
    assert!(id.is_external());
    assert_eq!(pool.stream_from_id(1, id).unwrap().priority(), Priority::High);
    assert!(matches!(pool.stream_from_id(0, id), Err(Error::UnknownStream { .. })));

    let _guard = stream.enter();
    assert_eq!(pool.current_stream().unwrap(), stream);

    let gate = block(stream);
    pool.synchronize_device(1).unwrap();
    assert!(!stream.query().unwrap(), "a device's synchronise leaves external queues out");
    drop(gate);
    stream.synchronize().unwrap();

    pool.release_external(1, id).unwrap();
    for error in [
        stream.synchronize().unwrap_err(),
        stream.enqueue(|| Ok(())).unwrap_err(),
        pool.current_stream().unwrap_err(),
        pool.release_external(1, id).unwrap_err(),
    ] {
        assert!(matches!(error, Error::UnknownStream { device: 1, .. }), "{error}");
    }
}

#[test]
fn a_queue_of_another_device_is_refused() {
    let pool = pool(2);
    // SAFETY: the pool owns the queue.
    let error = unsafe { pool.wrap_external(0, HostQueue::new(1, Priority::Low)) }.unwrap_err();
    assert!(error.to_string().ends_with("for device 0: it is on device 1"), "{error}");
}
