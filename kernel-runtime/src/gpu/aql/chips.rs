//! The chips, as data: their counter blocks, and the registers of each counter.

use super::Topology;
use super::generations::{GFX9, GFX10, GFX11, Generation};
use super::registers::Register;

/// Where the copies of a block are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// This many in each XCC.
    Xcc(u32),
    /// This many in each shader engine.
    Engine(u32),
    /// One in each workgroup processor, a pair of compute units. All count the same events.
    WorkgroupProcessor,
    /// One in each compute unit.
    ComputeUnit,
}

/// What a block needs beyond its select register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// The shader sequencer filters by SIMD, compute unit and stage, and can accumulate.
    Sequencer,
    /// Caches and texture units count only for the stages that the sequencer enables.
    Cache,
}

/// One hardware counter: the register that picks its event, and the halves of its value.
#[derive(Debug, PartialEq, Eq)]
pub struct Slot {
    pub select: Register,
    pub low: Register,
    /// `None` for a counter of 32 bits.
    pub high: Option<Register>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct BlockTable {
    pub name: &'static str,
    pub kind: Kind,
    pub placement: Placement,
    pub last_event: u32,
    pub slots: &'static [Slot],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Chip {
    pub name: &'static str,
    pub default_topology: Topology,
    pub generation: &'static Generation,
    /// The oldest command-processor firmware that AMD's catalogue allows profiling on.
    #[cfg_attr(not(any(unix, windows)), allow(dead_code, reason = "only a queue reads it"))]
    pub min_firmware: u32,
    /// The version in the header that AMD's trace decoder needs, if the hardware writes no header.
    pub trace_header_version: Option<u32>,
    /// The sequencer's events that sum the previous slot's value, every 4 cycles and every cycle.
    pub accumulate_low_res: u32,
    pub accumulate_high_res: u32,
    pub blocks: &'static [BlockTable],
}

pub const CHIPS: [&Chip; 4] = [&GFX90A, &GFX942, &GFX1030, &GFX1100];

const GFX90A: Chip = Chip {
    name: "gfx90a",
    default_topology: Topology::new(1, 8, 104, 1), // MI210
    generation: &GFX9,
    min_firmware: 0,
    trace_header_version: Some(4),
    accumulate_low_res: 1,
    accumulate_high_res: 185,
    blocks: &[
        block("CPC", Kind::Plain, Placement::Xcc(1), 34, CPC),
        block("CPF", Kind::Plain, Placement::Xcc(1), 31, CPF),
        block("GRBM", Kind::Plain, Placement::Xcc(1), 37, GRBM),
        block("SPI", Kind::Plain, Placement::Engine(1), 195, SPI),
        // AMD's block table stops at 303, but its catalogue goes on to 327.
        block("SQ", Kind::Sequencer, Placement::Engine(1), 327, SQ),
        block("TA", Kind::Cache, Placement::ComputeUnit, 118, TA),
        block("TCA", Kind::Cache, Placement::Xcc(32), 58, TCA),
        block("TCC", Kind::Cache, Placement::Xcc(32), 295, TCC),
        block("TCP", Kind::Cache, Placement::ComputeUnit, 87, TCP),
        block("TD", Kind::Cache, Placement::ComputeUnit, 56, TD),
    ],
};

const GFX942: Chip = Chip {
    name: "gfx942",
    default_topology: Topology::new(8, 32, 304, 1), // MI300X
    min_firmware: 186,
    trace_header_version: Some(5),
    accumulate_high_res: 184,
    blocks: &[
        block("CPC", Kind::Plain, Placement::Xcc(1), 34, CPC),
        block("CPF", Kind::Plain, Placement::Xcc(1), 31, CPF),
        block("GRBM", Kind::Plain, Placement::Xcc(1), 37, GRBM),
        block("SPI", Kind::Plain, Placement::Engine(1), 195, SPI),
        block("SQ", Kind::Sequencer, Placement::Engine(1), 373, SQ),
        block("TA", Kind::Cache, Placement::ComputeUnit, 118, TA),
        block("TCA", Kind::Cache, Placement::Xcc(32), 34, TCA),
        block("TCC", Kind::Cache, Placement::Xcc(16), 199, TCC),
        block("TCP", Kind::Cache, Placement::ComputeUnit, 84, TCP),
        block("TD", Kind::Cache, Placement::ComputeUnit, 56, TD),
    ],
    ..GFX90A
};

const GFX1030: Chip = Chip {
    name: "gfx1030",
    default_topology: Topology::new(1, 4, 80, 2), // RX 6900 XT
    generation: &GFX10,
    min_firmware: 0,
    trace_header_version: None,
    accumulate_low_res: 1,
    accumulate_high_res: 1,
    blocks: &[
        block("GL2C", Kind::Cache, Placement::Xcc(32), 254, GL2C),
        // AMD's block table stops at 37, but its catalogue and its list of events go on.
        block("GRBM", Kind::Plain, Placement::Xcc(1), 46, GRBM),
        block("SQ", Kind::Sequencer, Placement::Engine(1), 418, SQ),
        block("TA", Kind::Cache, Placement::Engine(16), 235, TA),
    ],
};

const GFX1100: Chip = Chip {
    name: "gfx1100",
    default_topology: Topology::new(1, 6, 96, 2), // RX 7900 XTX
    generation: &GFX11,
    blocks: &[
        block("GL2C", Kind::Cache, Placement::Xcc(32), 259, GL2C),
        block("GRBM", Kind::Plain, Placement::Xcc(1), 49, GRBM),
        block("SQ", Kind::Sequencer, Placement::WorkgroupProcessor, 511, GFX11_SQ),
        block("TA", Kind::Cache, Placement::Engine(16), 235, TA),
    ],
    ..GFX1030
};

const fn block(
    name: &'static str,
    kind: Kind,
    placement: Placement,
    last_event: u32,
    slots: &'static [Slot],
) -> BlockTable {
    BlockTable { name, kind, placement, last_event, slots }
}

/// `<BLOCK>_PERFCOUNTER<n>_SELECT`, `_LO` and `_HI`.
const fn slot(select: u32, low: u32, high: u32) -> Slot {
    Slot { select: Register(select), low: Register(low), high: Some(Register(high)) }
}

const fn slot_of_32_bits(select: u32, low: u32) -> Slot {
    Slot { select: Register(select), low: Register(low), high: None }
}

const CPC: &[Slot] = &[slot(0xd809, 0xd006, 0xd007), slot(0xd803, 0xd004, 0xd005)];
const CPF: &[Slot] = &[slot(0xd807, 0xd00a, 0xd00b), slot(0xd805, 0xd008, 0xd009)];
const GRBM: &[Slot] = &[slot(0xd840, 0xd040, 0xd041), slot(0xd841, 0xd043, 0xd044)];
const TA: &[Slot] = &[slot(0xdac0, 0xd2c0, 0xd2c1), slot(0xdac2, 0xd2c2, 0xd2c3)];
const TD: &[Slot] = &[slot(0xdb00, 0xd300, 0xd301), slot(0xdb02, 0xd302, 0xd303)];
const SPI: &[Slot] = &[
    slot(0xd980, 0xd181, 0xd180),
    slot(0xd981, 0xd183, 0xd182),
    slot(0xd982, 0xd185, 0xd184),
    slot(0xd983, 0xd187, 0xd186),
    slot(0xd988, 0xd189, 0xd188),
    slot(0xd989, 0xd18b, 0xd18a),
];
const SQ: &[Slot] = &[
    slot(0xd9c0, 0xd1c0, 0xd1c1),
    slot(0xd9c1, 0xd1c2, 0xd1c3),
    slot(0xd9c2, 0xd1c4, 0xd1c5),
    slot(0xd9c3, 0xd1c6, 0xd1c7),
    slot(0xd9c4, 0xd1c8, 0xd1c9),
    slot(0xd9c5, 0xd1ca, 0xd1cb),
    slot(0xd9c6, 0xd1cc, 0xd1cd),
    slot(0xd9c7, 0xd1ce, 0xd1cf),
];
const GFX11_SQ: &[Slot] = &[
    slot_of_32_bits(0xd9c0, 0xd1c0),
    slot_of_32_bits(0xd9c2, 0xd1c2),
    slot_of_32_bits(0xd9c4, 0xd1c4),
    slot_of_32_bits(0xd9c6, 0xd1c6),
    slot_of_32_bits(0xd9c8, 0xd1c8),
    slot_of_32_bits(0xd9ca, 0xd1ca),
    slot_of_32_bits(0xd9cc, 0xd1cc),
    slot_of_32_bits(0xd9ce, 0xd1ce),
];
const GL2C: &[Slot] = &four_cache_slots(0xdb80, 0xd380);
const TCP: &[Slot] = &four_cache_slots(0xdb40, 0xd340);
const TCC: &[Slot] = &four_cache_slots(0xdb80, 0xd380);
const TCA: &[Slot] = &four_cache_slots(0xdb90, 0xd390);

/// The caches share a layout, in which the first two counters have a second select register.
const fn four_cache_slots(select: u32, value: u32) -> [Slot; 4] {
    [
        slot(select, value, value + 1),
        slot(select + 2, value + 2, value + 3),
        slot(select + 4, value + 4, value + 5),
        slot(select + 5, value + 6, value + 7),
    ]
}
