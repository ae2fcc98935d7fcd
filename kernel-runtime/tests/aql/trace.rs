//! Validating a thread trace, and reading it back.

use kernel_runtime::gpu::aql::*;

use crate::support::*;

/// Two engines' 32 pages each, and a page for each of the other 62.
const SMALLEST_FOR_TWO: u64 = (2 * 32 + 62) * 4096;

#[test]
fn bad_settings_are_refused_before_any_allocation() {
    let trace = ThreadTrace::new(gfx90a());
    for (trace, expected) in [
        (trace.target_cu(16), "compute unit is 16 (0x10), but must be at most 15"),
        (trace.engine_mask(0x100), "engine mask is 256 (0x100), but must be at most 255"),
        (trace.simd_select(16), "SIMD selection is 16"),
        (trace.buffer_size(0), "must be 389120 to"),
        (trace.buffer_size(u64::MAX), "trace buffer's size"),
        (ThreadTrace::new(gfx1100()).buffer_size(513 << 20), "to 537128959 bytes"),
        (trace.engine_mask(5).buffer_size(SMALLEST_FOR_TWO - 1), "must be 516096 to"),
    ] {
        let pool = TestPool::default();
        assert_error(TracePackets::new(trace, &pool), expected);
        assert!(pool.log.borrow().is_empty());
    }
}

#[test]
fn each_engine_returns_what_it_wrote() {
    let (control, data, pool) = (0, 1, TestPool::default());
    let trace = ThreadTrace::new(gfx942()).engine_mask(0b100010).buffer_size(SMALLEST_FOR_TWO);
    let packets = TracePackets::new(trace, &pool).unwrap();
    pool.poke(control, 32, &[0, 0, 1]);
    pool.poke(data, 4096, &[0xaa; 8]);
    pool.poke(control, 5 * 32, &[1 << 31, 0, u32::MAX]);
    pool.poke(data, (1 + 32 + 3) * 4096, &[0xbb]);

    let [short, full] = &packets.traces().unwrap()[..] else { panic!("two engines are traced") };
    assert_eq!((short.engine(), short.is_truncated()), (1, false));
    assert_eq!(short.tokens(), bytes(&[0xaa; 8]));
    assert_eq!((full.engine(), full.is_truncated()), (5, true));
    assert_eq!((full.tokens()[0], full.tokens().len()), (0xbb, 32 * 4096));

    pool.poke(control, 5 * 32, &[1 << 28]);
    assert_error(packets.traces(), "engine 5 met a memory fault");
}

#[test]
fn a_gfx9_trace_has_the_header_of_amds_decoder() {
    // From the top: engine 5, compute unit 9, SIMDs 0b0110, the chip's version, and 0x11.
    for (gpu, header) in [(gfx90a(), 0x1496_8011), (gfx942(), 0x1496_a011)] {
        let pool = TestPool::default();
        let trace = ThreadTrace::new(gpu).engine_mask(1 << 5).target_cu(9).simd_select(0b0110);
        let packets = TracePackets::new(trace.buffer_size(1 << 20), &pool).unwrap();
        pool.poke(0, 5 * 32, &[0, 0, 1]);
        pool.poke(1, 5 * 4096, &[0xaa; 8]);
        let trace = packets.traces().unwrap().remove(0);
        assert_eq!(trace.decodable(), [bytes(&[header, 0]), bytes(&[0xaa; 8])].concat());
    }
}

#[test]
fn an_rdna_engine_returns_what_it_wrote_with_no_header() {
    // gfx1100's write pointer is the low bits of an address, in steps of 32 bytes.
    let start = ((TestPool::address(1) + 4096) / 32) as u32 & 0x1fff_ffff;
    for (gpu, start) in [(gfx1030(), 0), (gfx1100(), start)] {
        let (control, data, pool) = (0, 1, TestPool::default());
        let trace = ThreadTrace::new(gpu).engine_mask(0b110).buffer_size(SMALLEST_FOR_TWO);
        let packets = TracePackets::new(trace, &pool).unwrap();
        // gfx9's flags for a fault and a full buffer mean other things here.
        pool.poke(control, 32, &[1 << 31 | 1 << 28, 0, start + 2]);
        pool.poke(data, 4096, &[0xaa; 16]);
        let share = 32 * 4096 / 32;
        pool.poke(control, 2 * 32, &[0, 0, start + share + if start == 0 { 0 } else { share }]);

        let [short, full] = &packets.traces().unwrap()[..] else {
            panic!("two engines are traced")
        };
        assert_eq!((short.tokens(), short.is_truncated()), (&bytes(&[0xaa; 16])[..], false));
        assert_eq!(short.decodable(), short.tokens());
        assert_eq!((full.tokens().len(), full.is_truncated()), (32 * 4096, true));

        pool.poke(control, 2 * 32, &[1 << 24]);
        assert_error(packets.traces(), "engine 2 met a memory fault");
    }
}
