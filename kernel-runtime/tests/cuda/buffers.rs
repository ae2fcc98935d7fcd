//! Device buffers: their lifetime and their checks.

use kernel_runtime::gpu::ptx::{Buffer, Launch};

use crate::{Mock, message, step};

#[test]
#[ignore = "needs the mock CUDA driver"]
fn a_buffer_is_freed_only_after_the_kernels_that_use_it() {
    let (mock, step) = (Mock::take(), step(1));
    let [home, other] = [0, 1].map(|priority| mock.pool.stream_on(1, priority).unwrap());
    let before = mock.live_bytes(1);
    let x = Buffer::<u32>::zeroed(home, 32).unwrap();
    assert_eq!(mock.live_bytes(1), before + 128);
    // SAFETY: `x` has 32 words.
    unsafe { step.launch(other, Launch::linear(1, 32), &[&x, &1u32, &32u32]) }.unwrap();
    assert!(!other.query().unwrap());

    std::thread::spawn(move || drop(x)).join().unwrap();
    assert!(other.query().unwrap());
    assert_eq!(mock.live_bytes(1), before);
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn new_buffers_are_ready_on_any_stream() {
    let mock = Mock::take();
    let [home, other] = [0, 1].map(|priority| mock.pool.stream(priority).unwrap());
    let halves = [half::f16::ONE, half::f16::MAX];
    assert_eq!(Buffer::from_slice(home, &halves).unwrap().to_vec(other).unwrap(), halves);
    assert_eq!(Buffer::<f64>::zeroed(home, 3).unwrap().to_vec(other).unwrap(), [0.0; 3]);
    assert_eq!(Buffer::<i8>::zeroed(home, 0).unwrap().to_vec(other).unwrap(), []);
}

#[test]
#[ignore = "needs the mock CUDA driver"]
fn bad_sizes_and_devices_are_named() {
    let mock = Mock::take();
    let [here, there] = [0, 1].map(|device| mock.pool.stream_on(device, 0).unwrap());
    let mut x = Buffer::from_slice(here, &[1u32, 2, 3]).unwrap();
    let (short, foreign) = (Buffer::zeroed(here, 2).unwrap(), Buffer::zeroed(there, 3).unwrap());

    assert_eq!(message(x.write(here, &[0; 4])), "cannot copy 4 elements into 3");
    assert_eq!(message(x.read(here, &mut [0; 2])), "cannot copy 3 elements into 2");
    assert_eq!(message(x.copy_from(here, &short)), "cannot copy 2 elements into 3");
    let elsewhere = "the buffer is on device 1, but the stream is on device 0";
    assert_eq!(message(x.copy_from(here, &foreign)), elsewhere);
    assert_eq!(message(foreign.to_vec(here)), elsewhere);
    assert_eq!(x.to_vec(here).unwrap(), [1, 2, 3]);

    assert!(
        message(Buffer::<u32>::zeroed(here, usize::MAX))
            .ends_with("do not fit in an address space")
    );
    let exhausted = "cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY (2)";
    assert_eq!(message(Buffer::<u32>::zeroed(here, 1 << 29)), exhausted);
}
