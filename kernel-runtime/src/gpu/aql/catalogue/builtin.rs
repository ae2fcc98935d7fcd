//! The built-in table of common counters.

use super::{Definition, Entries, Entry};
use crate::gpu::aql::chips::CHIPS;

/// Name, block, the event on each of `CHIPS`, and description.
const BASIC: &[(&str, &str, [u32; CHIPS.len()], &str)] = &[
    ("CPC_CPC_STAT_BUSY", "CPC", [25, 25], "Cycles the compute command processor is busy."),
    ("CPF_CPF_STAT_BUSY", "CPF", [23, 23], "Cycles the command fetcher is busy."),
    ("GRBM_COUNT", "GRBM", [0, 0], "Clock cycles."),
    ("GRBM_GUI_ACTIVE", "GRBM", [2, 2], "Cycles the GPU has work."),
    ("SPI_CSN_BUSY", "SPI", [48, 48], "Cycles with compute waves outstanding."),
    ("SPI_CSN_WAVE", "SPI", [52, 52], "Compute waves launched."),
    ("SQ_BUSY_CYCLES", "SQ", [3, 3], "Cycles the sequencer has waves."),
    ("SQ_INSTS_LDS", "SQ", [60, 65], "Local data share instructions issued."),
    ("SQ_INSTS_MFMA", "SQ", [52, 56], "Matrix instructions issued."),
    ("SQ_INSTS_SALU", "SQ", [56, 60], "Scalar ALU instructions issued."),
    ("SQ_INSTS_SMEM", "SQ", [57, 61], "Scalar memory instructions issued."),
    ("SQ_INSTS_VALU", "SQ", [26, 26], "Vector ALU instructions issued."),
    ("SQ_INSTS_VMEM_RD", "SQ", [54, 58], "Vector loads issued."),
    ("SQ_INSTS_VMEM_WR", "SQ", [53, 57], "Vector stores issued."),
    ("SQ_LDS_BANK_CONFLICT", "SQ", [121, 126], "Cycles lost to local data share conflicts."),
    ("SQ_WAIT_INST_ANY", "SQ", [88, 93], "Time waves wait to issue, in units of 4 cycles."),
    ("SQ_WAVES", "SQ", [4, 4], "Waves dispatched."),
    ("SQ_WAVE_CYCLES", "SQ", [74, 79], "Time waves are resident, in units of 4 cycles."),
    ("TA_TA_BUSY", "TA", [15, 13], "Cycles the texture address unit is busy."),
    ("TCA_BUSY", "TCA", [2, 2], "Cycles the L2 arbiter is busy."),
    ("TCA_CYCLE", "TCA", [1, 1], "L2 arbiter clock cycles."),
    ("TCC_ATOMIC", "TCC", [14, 14], "L2 atomic requests."),
    ("TCC_BUSY", "TCC", [2, 2], "Cycles the L2 channel is busy."),
    ("TCC_CYCLE", "TCC", [1, 1], "L2 clock cycles."),
    ("TCC_HIT", "TCC", [17, 17], "L2 hits."),
    ("TCC_MISS", "TCC", [19, 19], "L2 misses."),
    ("TCC_READ", "TCC", [12, 12], "L2 read requests."),
    ("TCC_REQ", "TCC", [3, 3], "L2 requests of every kind."),
    ("TCC_WRITE", "TCC", [13, 13], "L2 write requests."),
    ("TCP_TCC_READ_REQ", "TCP", [69, 65], "Reads that the vector L1 sends to L2."),
    ("TCP_TCC_WRITE_REQ", "TCP", [70, 66], "Writes that the vector L1 sends to L2."),
    ("TCP_TOTAL_CACHE_ACCESSES", "TCP", [60, 60], "Vector L1 line accesses."),
    ("TD_TD_BUSY", "TD", [1, 1], "Cycles the texture data unit is busy."),
];

/// Name, formula and description.
const DERIVED: &[(&str, &str, &str)] = &[
    (
        "GPU_UTIL",
        "100 * reduce(GRBM_GUI_ACTIVE, max) / reduce(GRBM_COUNT, max)",
        "The percentage of cycles in which the GPU has work.",
    ),
    (
        "L2CacheHit",
        "100 * TCC_HIT_sum / (TCC_HIT_sum + TCC_MISS_sum)",
        "The percentage of L2 accesses that hit.",
    ),
    ("SQ_WAVES_sum", "reduce(SQ_WAVES, sum)", "Waves dispatched on all engines."),
    ("TCC_HIT_sum", "reduce(TCC_HIT, sum)", "L2 hits on all channels."),
    ("TCC_MISS_sum", "reduce(TCC_MISS, sum)", "L2 misses on all channels."),
];

pub fn entries(chip: &str) -> Entries {
    let column = CHIPS.iter().position(|known| known.name == chip).expect("a GPU's chip is known");
    let basic = BASIC.iter().map(|&(name, block, events, description)| {
        (name, Definition::Basic { block: block.into(), event: events[column] }, description)
    });
    let derived = DERIVED.iter().map(|&(name, formula, description)| {
        (name, Definition::Derived { formula: formula.into() }, description)
    });
    let entry = |(name, definition, description): (&str, _, &str)| {
        (name.into(), Entry { description: description.into(), definition })
    };
    basic.chain(derived).map(entry).collect()
}
