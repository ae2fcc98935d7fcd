//! Checks packets against digests of what AMD's encoder makes from the same input.
//!
//! A digest is the start of the SHA-256 of these little-endian words: each packet without its
//! header, followed by its PM4; then, for counters, the instance and event of each output value.
//! They come from AMD's output, so never update one from this crate's.

use kernel_runtime::gpu::aql::*;

use crate::support::*;

/// The digest, and each block with its events.
const GFX90A: &[(&str, &str)] = &[
    ("c24face8988027dd", "SQ 4, GRBM 0, TCC 17 19"),
    ("f33aa41229843e3b", "CPC 25 26"),
    ("73cfac201a30261b", "CPF 20 23"),
    ("e89193cc38d84fb9", "GRBM 0 30"),
    ("40b158bcf0dc01a3", "SPI 48 49 52 47 123 125"),
    ("faddacc33cdd0dc4", "SQ 298 291 260 292 293 290 323 327"),
    ("80dae2d782eef762", "TA 54 55"),
    ("f8e5e239e5a8471e", "TCA 2 1"),
    ("1c29e50e715d1149", "TCC 80 73 14 56"),
    ("8be732853a90cc86", "TCP 13 0 1 22"),
    ("569003a08f555e1f", "TD 26 32"),
];

const GFX942: &[(&str, &str)] = &[
    ("bc174680f8de4245", "SQ 4, GRBM 0, TCC 17 19"),
    ("3717b4d06a1af1de", "CPC 25 26"),
    ("887d058aaf448fb3", "CPF 20 23"),
    ("7011548e0b101c54", "GRBM 0 30"),
    ("992b475da93a2380", "SPI 48 49 52 47 123 125"),
    ("60d445c62f313c63", "SQ 298 289 291 260 292 293 290 323"),
    ("42a98ffdd8dbf7a9", "TA 42 43"),
    ("7a634f7f5e145e5d", "TCA 2 1"),
    ("90347489a71249c5", "TCC 80 73 14 56"),
    ("7823192b4e09b437", "TCP 12 0 1 21"),
    ("7ef590073ecaf774", "TD 17 21"),
];

const GFX1030: &[(&str, &str)] = &[
    ("4bb2723cc366db0d", "SQ 4, GRBM 0, GL2C 42 43"),
    ("2aa472691aee99bb", "GL2C 102 99 100 101"),
    ("b9db02d3bffb2c31", "GRBM 0 3"),
    ("3418aaf323436117", "SQ 285 290 1 3 57 55 59 60"),
    ("89c843b761dd290a", "TA 101 102"),
];

const GFX1100: &[(&str, &str)] = &[
    ("73246639a28b21a0", "SQ 4, GRBM 0, GL2C 42 43"),
    ("316da59993cf0fe0", "GL2C 102 99 100 101"),
    ("3e898fa9a55ad606", "GRBM 0 2"),
    ("2422b3d8787b1766", "SQ 256 261 1 3 56 54 57 58"),
    ("e3a10ee1380824d7", "TA 45 46"),
];

/// The digest, the chip, and the target CU, engine mask, SIMD selection and buffer size in MiB.
const TRACES: &[(&str, &str, [u32; 4])] = &[
    ("17825eff73db2992", "gfx90a", [1, 0x1, 0xf, 16]),
    ("5606054471e9b15e", "gfx90a", [0, 0x5, 0x3, 96]),
    ("fbf3dfffa09f3f63", "gfx90a", [15, 0xff, 0x1, 128]),
    ("b9d3ab2cfa29fd93", "gfx90a", [1, 0x0, 0xf, 16]),
    ("5ee247faf5cbaea4", "gfx942", [1, 0x1, 0xf, 16]),
    ("625dbfe8e3d5fe8e", "gfx942", [0, 0x5, 0x3, 96]),
    ("8005feba1b219f81", "gfx942", [15, 0xffffffff, 0x1, 128]),
    ("f5d505d4fa9ac01f", "gfx942", [1, 0x0, 0xf, 16]),
    ("09dadca19b5ab893", "gfx1030", [1, 0x1, 0xf, 16]),
    ("799edfc45e0288e9", "gfx1030", [0, 0x5, 0x3, 96]),
    ("326a0a548348d5ba", "gfx1030", [15, 0xf, 0x1, 128]),
    ("bbc0fc1a07b4cf24", "gfx1030", [1, 0x0, 0xf, 16]),
    ("13d5003d0f169efe", "gfx1100", [1, 0x1, 0xf, 16]),
    ("ed768ecdc4de054a", "gfx1100", [0, 0x5, 0x3, 96]),
    ("debfdc274603da12", "gfx1100", [15, 0x3f, 0x1, 128]),
    ("8ae9c5c3aa98f912", "gfx1100", [1, 0x0, 0xf, 16]),
];

fn words(packets: &[Packet<'_, TestBuffer>]) -> Vec<u32> {
    packets.iter().flat_map(|&packet| [&without_header(packet), packet.pm4()].concat()).collect()
}

fn events_of_block(text: &str) -> impl Iterator<Item = (&str, u32)> {
    let (block, ids) = text.split_once(' ').unwrap();
    ids.split(' ').map(move |id| (block, id.parse().unwrap()))
}

#[test]
fn counters() {
    for (gpu, cases) in
        [(gfx90a(), GFX90A), (gfx942(), GFX942), (gfx1030(), GFX1030), (gfx1100(), GFX1100)]
    {
        for &(digest, text) in cases {
            let events: Vec<_> = text.split(", ").flat_map(events_of_block).collect();
            let names = events.iter().map(|(block, id)| format!("{block}_{id}"));
            let metrics = catalogue(gpu, &events, &[]).metrics(names).unwrap();
            let set = CounterSet::new(gpu, &metrics).unwrap();
            let packets = CounterPackets::new(&set, &TestPool::default()).unwrap();

            let mut all =
                words(&[packets.start(), packets.stop(), packets.read()].map(Option::unwrap));
            all.extend(layout(&set).iter().flat_map(|s| [s.event().instance(), s.event().id()]));
            assert_eq!(&sha256(&all)[..16], digest, "{gpu:?}: {text}");
        }
    }
}

#[test]
fn thread_traces() {
    for &(digest, chip, [unit, engines, simds, mebibytes]) in TRACES {
        let trace = ThreadTrace::new(Gpu::new(chip).unwrap())
            .target_cu(unit)
            .engine_mask(engines)
            .simd_select(simds)
            .buffer_size(u64::from(mebibytes) << 20);
        let packets = TracePackets::new(trace, &TestPool::default()).unwrap();
        let all = words(&[packets.before_kernel(), packets.after_kernel()]);
        assert_eq!(&sha256(&all)[..16], digest, "{trace:?}");
    }
}

#[test]
fn every_packet_but_the_start_of_counting_is_a_barrier() {
    let header = |packet: Packet<'_, _>| packet.words()[0] & 0xffff;
    let pool = TestPool::default();
    let counters = CounterPackets::new(&builtin_set(gfx90a(), &["SQ_WAVES"]), &pool).unwrap();
    let packets = [counters.start(), counters.stop(), counters.read()].map(Option::unwrap);
    assert_eq!(packets.map(header), [0, 0x100, 0x100]);
    let trace = TracePackets::new(ThreadTrace::new(gfx90a()), &pool).unwrap();
    assert_eq!([trace.before_kernel(), trace.after_kernel()].map(header), [0x100, 0x100]);
}
