//! Streams, buffers and test data.

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{Buffer, Pod};
use kernels::gpu::stream::{Pool, Stream};

/// A stream that no other thread has, so that a failed update is reported to the test that made it.
pub fn stream() -> Stream<'static, Cuda> {
    thread_local! {
        static STREAM: Stream<'static, Cuda> =
            Box::leak(Box::new(Pool::new(Cuda::open().unwrap()))).current_stream().unwrap();
    }
    STREAM.with(|&stream| stream)
}

pub fn upload<T: Pod>(stream: Stream<'_, Cuda>, values: &[T]) -> Buffer<T> {
    Buffer::from_slice(stream, values).unwrap()
}

/// Scrambled numbers below `bound`, the same for the same seed.
pub fn integers(seed: u64, count: usize, bound: u64) -> impl Iterator<Item = u64> {
    (1..=count as u64).map(move |at| {
        let mixed = (at + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % bound
    })
}

/// Numbers between -1 and 1 whose products and sums need rounding.
pub fn floats<T: From<f32>>(seed: u64, count: usize) -> Vec<T> {
    integers(seed, count, 2001).map(|n| T::from((n as f32 - 1000.0) / 1000.0)).collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl ToString>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}
