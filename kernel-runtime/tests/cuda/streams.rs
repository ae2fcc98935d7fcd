//! CUDA streams, events and external handles.

use kernel_runtime::gpu::backends::Cuda;
use kernel_runtime::gpu::ptx::Buffer;
use kernel_runtime::gpu::stream::{Pool, Priority};

use crate::{Mock, message};

#[test]
#[ignore = "needs the mock CUDA driver"]
fn handles_0_1_and_2_are_clear_errors() {
    let mock = Mock::take();
    for (handle, name) in
        [(0, "the default stream"), (1, "CU_STREAM_LEGACY"), (2, "CU_STREAM_PER_THREAD")]
    {
        // SAFETY: aliases need not be live.
        let error = message(unsafe {
            mock.pool.wrap_external(0, std::ptr::without_provenance_mut(handle))
        });
        assert!(error.contains(name), "{error}");
    }
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_wrapped_stream_keeps_its_priority_and_its_owner() {
    let (mock, owner) = (Mock::take(), Pool::new(Cuda::open().unwrap()));
    for (asked, reported) in
        [(i32::MIN, Priority::High), (0, Priority::Normal), (1, Priority::Normal)]
    {
        let original = owner.stream_on(1, asked).unwrap();
        let raw = original.raw().unwrap();
        // SAFETY: `owner` outlives the wrapping.
        let [wrong, right] = [0, 1].map(|device| unsafe { mock.pool.wrap_external(device, raw) });
        assert!(message(wrong).ends_with("it is not in that device's primary context"));

        let wrapped = right.unwrap();
        assert_eq!((wrapped.id().to_bits(), wrapped.priority()), (raw as u64, reported));
        mock.pool.release_external(1, wrapped.id()).unwrap();
        // The mock aborts here if the release destroyed the stream.
        original.synchronize().unwrap();
    }
    assert_eq!(mock.context_depth(), 0, "the thread's context is restored, on errors too");
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn an_event_orders_one_device_after_another() {
    let mock = Mock::take();
    let [first, second] = [0, 1].map(|device| mock.pool.stream_on(device, 0).unwrap());
    let mut buffer = Buffer::<u8>::zeroed(first, 8).unwrap();
    buffer.clear(first).unwrap();
    let event = first.record().unwrap();
    second.wait(&event).unwrap();
    let passed = || [first.query(), event.query(), second.query()].map(Result::unwrap);
    assert_eq!(passed(), [false; 3]);
    mock.pool.synchronize_device(1).unwrap();
    assert_eq!(passed(), [true; 3]);
}
