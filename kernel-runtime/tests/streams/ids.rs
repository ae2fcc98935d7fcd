//! The ID layout, priorities and forged IDs.

use kernel_runtime::gpu::stream::{Error, Priority, StreamId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::pool;

#[test]
fn ids_follow_the_layout_and_wrap_after_32() {
    let pool = pool(1);
    for (priority, first) in [(Priority::High, 5), (Priority::Low, 1), (Priority::Normal, 3)] {
        for turn in 0..70 {
            let stream = pool.stream(priority).unwrap();
            assert_eq!(stream.id().to_bits(), first + 16 * (turn % 32));
            assert_eq!(stream.priority(), priority);
            assert_eq!(pool.stream_from_id(0, stream.id()).unwrap(), stream);
        }
    }
}

#[test]
fn any_priority_is_clamped_and_works_as_the_first_call() {
    for (asked, given) in [(i32::MIN, -1), (-2, -1), (-1, -1), (0, 0), (1, 1), (i32::MAX, 1)] {
        let pool = pool(1);
        let stream = pool.stream(asked).unwrap();
        assert_eq!(stream.priority().number(), given);

        let (sender, receiver) = std::sync::mpsc::channel();
        stream.enqueue(move || Ok(sender.send(asked)?)).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(receiver.try_recv(), Ok(asked));
    }
}

#[test]
fn devices_and_pools_have_their_own_streams() {
    let (pool, other) = (pool(2), pool(1));
    let streams = [pool.stream_on(0, 0), pool.stream_on(1, 0), other.stream(0)].map(Result::unwrap);
    assert_eq!(streams.map(|stream| stream.id().to_bits()), [3; 3]);
    assert_ne!(streams[0], streams[1]);
    assert_ne!(streams[0], streams[2]);
    assert_eq!(streams[1].to_string(), "stream 0x3 on host device 1");
}

#[test]
fn exactly_96_small_ids_name_streams() {
    let pool = pool(1);
    let valid =
        (0..1 << 12).filter(|&bits| pool.stream_from_id(0, StreamId::from_bits(bits)).is_ok());
    let expected = (0..32).flat_map(|index| [1, 3, 5].map(|low| 16 * index + low));
    assert_eq!(valid.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn a_device_out_of_range_is_named() {
    let pool = pool(2);
    for error in [
        pool.stream_on(2, 0).unwrap_err(),
        pool.current_stream_on(2).unwrap_err(),
        pool.stream_from_id(2, StreamId::from_bits(3)).unwrap_err(),
        pool.stream_from_id(2, StreamId::from_bits(8)).unwrap_err(),
        pool.set_current_device(2).unwrap_err(),
        pool.synchronize_device(2).unwrap_err(),
    ] {
        assert_eq!(error.to_string(), "there is no host device 2: the device count is 2");
    }
    assert!(matches!(crate::pool(0).stream(0), Err(Error::NoSuchDevice { count: 0, .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn forged_ids_are_errors(bits: u64, stray in 9..64u32) {
        let pool = pool(1);
        for forged in [bits & !1, 0x1f3 | 1 << stray].map(StreamId::from_bits) {
            let found = pool.stream_from_id(0, forged);
            let refused = matches!(found, Err(Error::UnknownStream { id, .. }) if id == forged);
            prop_assert!(refused, "{found:?}");
        }
    }
}
