//! Pools, and the life of buffers.

use kernel_runtime::gpu::aql::*;

use crate::support::*;

#[test]
fn host_buffers_are_aligned_zeroed_and_bounded() {
    let mut buffer = HostPool.allocate(Usage::Output, 2 * PAGE_BYTES).unwrap();
    assert_eq!(buffer.address() % PAGE_BYTES as u64, 0);
    buffer.write(2 * PAGE_BYTES - 1, &[7]).unwrap();
    let mut all = vec![1; 2 * PAGE_BYTES];
    buffer.read(0, &mut all).unwrap();
    assert_eq!(all.pop(), Some(7));
    assert!(all.iter().all(|&byte| byte == 0));

    assert_error(buffer.write(2 * PAGE_BYTES, &[7]), "8193");
    assert_error(buffer.read(usize::MAX, &mut all), "size, 8192");
    assert_error(HostPool.allocate(Usage::Trace, usize::MAX), "cannot allocate");
}

#[test]
fn packets_point_at_their_commands() {
    let pool = TestPool::default();
    let packets = CounterPackets::new(&builtin_set(gfx942(), &["TCC_HIT"]), &pool).unwrap();
    let log = pool.log.borrow();
    assert!(log.iter().all(|logged| logged.bytes % PAGE_BYTES == 0));
    assert_eq!(log[1].usage, Usage::Commands);
    let commands = log[1].memory.upgrade().unwrap();
    for packet in [packets.start(), packets.read(), packets.stop()].map(Option::unwrap) {
        let [_, _, low, high, ..] = packet.words();
        let offset = (u64::from(high) << 32 | u64::from(low)) - TestPool::address(1);
        assert!(commands.borrow()[offset as usize..].starts_with(&bytes(packet.pm4())));
    }
}

#[test]
fn every_failure_frees_what_was_allocated() {
    let set = builtin_set(gfx90a(), &["SQ_WAVES"]);
    let check = |pool: TestPool, expected: &str, counters_fail: bool| {
        assert_error(TracePackets::new(ThreadTrace::new(gfx90a()), &pool), expected);
        assert_eq!(CounterPackets::new(&set, &pool).is_err(), counters_fail);
        assert_eq!(pool.live(), 0);
    };
    for usage in [Usage::Output, Usage::Trace, Usage::Commands] {
        let inaccessible = TestPool { inaccessible: Some(usage), ..TestPool::default() };
        check(inaccessible, &format!("cannot reach the {usage} memory"), usage != Usage::Trace);
        let exhausted = TestPool { exhausted: Some(usage), ..TestPool::default() };
        check(exhausted, &format!("bytes of {usage} memory"), usage != Usage::Trace);
    }
    check(TestPool { misalignment: 256, ..TestPool::default() }, "multiple of 4096", true);
    check(TestPool { shortfall: 1, ..TestPool::default() }, "size is 4095", true);
}
