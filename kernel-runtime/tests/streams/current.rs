//! The current device, the current stream and the scope guard.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use crate::pool;

const LAST_NORMAL: u64 = 0x1f3;

#[test]
fn each_thread_starts_on_the_last_normal_stream_of_device_0() {
    let pool = pool(2);
    let current = || (pool.current_device(), pool.current_stream().unwrap().id().to_bits());
    assert_eq!(current(), (0, LAST_NORMAL));

    pool.stream_on(1, -1).unwrap().make_current();
    assert_eq!(current(), (0, LAST_NORMAL));
    pool.set_current_device(1).unwrap();
    assert_eq!(current(), (1, 5));
    assert_eq!(pool.stream(0).unwrap().device(), 1);
    assert_eq!(thread::scope(|scope| scope.spawn(current).join().unwrap()), (0, LAST_NORMAL));
}

#[test]
fn a_pool_inherits_nothing_from_another_live_or_dropped() {
    let live = pool(2);
    live.set_current_device(1).unwrap();
    for _ in 0..10 {
        let pool = pool(1);
        assert_eq!(pool.current_stream().unwrap().id().to_bits(), LAST_NORMAL);
        pool.stream(1).unwrap().make_current();
    }
    assert_eq!(live.current_device(), 1);
}

#[test]
fn guards_nest_across_devices_and_restore_on_a_panic() {
    let pool = pool(2);
    let (outer, inner) = (pool.stream_on(0, 1).unwrap(), pool.stream_on(1, -1).unwrap());
    let guard = outer.enter();
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let _guard = inner.enter();
        std::panic::panic_any(pool.current_stream().unwrap() == inner);
    }));
    assert_eq!(unwound.unwrap_err().downcast_ref(), Some(&true));
    assert_eq!(pool.current_stream().unwrap(), outer);
    assert_eq!(pool.current_stream_on(1).unwrap().id().to_bits(), LAST_NORMAL);
    drop(guard);
    assert_eq!(pool.current_stream().unwrap().id().to_bits(), LAST_NORMAL);
}
