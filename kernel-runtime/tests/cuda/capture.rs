//! What happens while another library captures a stream into a graph.

use std::ffi::c_void;

use kernel_runtime::gpu::backends::Cuda;
use kernel_runtime::gpu::ptx::{Buffer, Launch};
use kernel_runtime::gpu::stream::Stream;

use crate::{Mock, message, step};

fn launch(stream: Stream<'_, Cuda>, x: &Buffer<u32>) {
    // SAFETY: the kernel touches `x.len()` words.
    unsafe { step(0).launch(stream, Launch::linear(1, 32), &[x, &1u32, &(x.len() as u32)]) }
        .unwrap();
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn work_on_other_streams_leaves_a_foreign_capture_intact() {
    let (mock, _loaded) = (Mock::take(), step(0));
    let (stream, before) = (mock.pool.stream_on(0, 0).unwrap(), mock.live_bytes(0));
    let nodes = mock.capture(mock.foreign_stream(0), || {
        let x = Buffer::from_slice(stream, &[2]).unwrap();
        launch(stream, &x);
        assert_eq!(x.to_vec(stream).unwrap(), [7]);
        launch(stream, &x);
        assert!(!stream.record().unwrap().query().unwrap());
        drop(x);
        assert!(stream.query().unwrap());
        mock.pool.synchronize_device(0).unwrap();
    });
    assert_eq!((nodes, mock.live_bytes(0)), (Some(0), before));
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_buffer_dropped_during_a_capture_is_freed_after_it() {
    let (mock, _loaded) = (Mock::take(), step(0));
    let (stream, before) = (mock.pool.stream_on(0, 0).unwrap(), mock.live_bytes(0));
    let x = Buffer::zeroed(stream, 32).unwrap();
    launch(stream, &x);
    assert_eq!(mock.capture(stream.raw().unwrap(), || drop(x)), Some(0));
    assert_eq!(mock.live_bytes(0), before + 128, "the launch before the capture has yet to run");

    let _next = Buffer::<u8>::zeroed(stream, 1).unwrap();
    assert_eq!(mock.live_bytes(0), before + 1);
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_released_stream_finishes_before_its_buffer_is_freed() {
    let (mock, _loaded) = (Mock::take(), step(0));
    for in_a_capture in [false, true] {
        let (raw, before) = (mock.foreign_stream(0), mock.live_bytes(0));
        // SAFETY: the stream is never destroyed.
        let wrap = || unsafe { mock.pool.wrap_external(0, raw) }.unwrap();
        let x = Buffer::zeroed(wrap(), 32).unwrap();
        launch(wrap(), &x);
        let release = || mock.pool.release_external(0, wrap().id()).unwrap();
        if in_a_capture {
            assert_eq!(mock.capture(raw, release), Some(0));
        } else {
            release();
        }
        assert!(!wrap().query().unwrap(), "releasing does not wait");
        release();

        drop(x);
        assert_eq!((wrap().query().unwrap(), mock.live_bytes(0)), (true, before));
        release();
    }
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_captured_stream_takes_work_on_the_device_and_refuses_the_rest() {
    let mock = Mock::take();
    let stream = mock.pool.stream_on(0, 0).unwrap();
    let [mut x, y] = [(); 2].map(|()| Buffer::from_slice(stream, &[5]).unwrap());
    let nodes = mock.capture(stream.raw().unwrap(), || {
        x.clear(stream).unwrap();
        x.copy_from(stream, &y).unwrap();
        launch(stream, &x);
        let event = stream.record().unwrap();
        for error in [
            message(Buffer::<u8>::zeroed(stream, 1)),
            message(Buffer::from_slice(stream, &[1])),
            message(x.write(stream, &[1])),
            message(x.to_vec(stream)),
            message(stream.synchronize()),
            message(stream.query()),
            message(mock.pool.synchronize_device(0)),
            message(event.synchronize()),
            message(event.query()),
        ] {
            assert!(error.ends_with("on a stream that is being captured into a graph"), "{error}");
        }
    });
    assert_eq!((nodes, x.to_vec(stream).unwrap()), (Some(3), vec![5]));
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_capture_that_its_owner_broke_does_not_stop_other_streams() {
    let mock = Mock::take();
    let [captured, other] = [(); 2].map(|()| mock.pool.stream_on(0, 0).unwrap());
    // SAFETY: this is its signature in `cuda.h`.
    let query = unsafe { mock.library.get::<extern "C" fn(*mut c_void) -> i32>("cuStreamQuery") };
    let raw = captured.raw().unwrap();
    let nodes = mock.capture(raw, || {
        assert_ne!(query.unwrap()(raw), 0);
        // The second is made while the first's memory waits to be freed.
        for value in [1u8, 2] {
            assert_eq!(
                Buffer::from_slice(other, &[value]).unwrap().to_vec(other).unwrap(),
                [value]
            );
        }
    });
    assert_eq!(nodes, None);
    // This frees what is waiting, which the other tests would count.
    Buffer::<u8>::zeroed(other, 1).unwrap();
}
