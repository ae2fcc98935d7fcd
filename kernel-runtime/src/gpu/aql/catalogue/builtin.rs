//! The built-in table of common counters.

use super::{Definition, Entries, Entry};

/// Chips that have the same counters, perhaps under different numbers.
struct Family {
    chips: [&'static str; 2],
    basic: &'static [Basic],
    derived: &'static [Derived],
}

/// Name, block, the event on each chip of the family, and description.
type Basic = (&'static str, &'static str, [u32; 2], &'static str);
/// Name, formula and description.
type Derived = (&'static str, &'static str, &'static str);

const FAMILIES: [Family; 2] = [
    Family { chips: ["gfx90a", "gfx942"], basic: GFX9_BASIC, derived: GFX9_DERIVED },
    Family { chips: ["gfx1030", "gfx1100"], basic: RDNA_BASIC, derived: RDNA_DERIVED },
];

const GFX9_BASIC: &[Basic] = &[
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

const RDNA_BASIC: &[Basic] = &[
    ("GL2C_HIT", "GL2C", [42, 42], "L2 hits."),
    ("GL2C_MC_RDREQ", "GL2C", [96, 96], "Reads that L2 sends to memory."),
    ("GL2C_MC_WRREQ", "GL2C", [83, 83], "Writes that L2 sends to memory."),
    ("GL2C_MISS", "GL2C", [43, 43], "L2 misses."),
    ("GRBM_COUNT", "GRBM", [0, 0], "Clock cycles."),
    ("GRBM_GUI_ACTIVE", "GRBM", [2, 2], "Cycles the GPU has work."),
    ("SQC_LDS_BANK_CONFLICT", "SQ", [285, 256], "Cycles lost to local data share conflicts."),
    ("SQ_BUSY_CYCLES", "SQ", [3, 3], "Cycles the sequencer has waves."),
    ("SQ_INSTS_LDS", "SQ", [59, 57], "Local data share instructions issued."),
    ("SQ_INSTS_SALU", "SQ", [60, 58], "Scalar ALU instructions issued."),
    ("SQ_INSTS_SMEM", "SQ", [61, 59], "Scalar memory instructions issued."),
    ("SQ_INSTS_VALU", "SQ", [64, 62], "Vector ALU instructions issued."),
    ("SQ_WAIT_INST_ANY", "SQ", [28, 26], "Time waves wait to issue."),
    ("SQ_WAVES", "SQ", [4, 4], "Waves dispatched."),
    ("SQ_WAVE_CYCLES", "SQ", [26, 24], "Time waves are resident."),
    ("TA_TA_BUSY", "TA", [15, 15], "Cycles the texture address unit is busy."),
];

const COMMON_DERIVED: &[Derived] = &[
    (
        "GPU_UTIL",
        "100 * reduce(GRBM_GUI_ACTIVE, max) / reduce(GRBM_COUNT, max)",
        "The percentage of cycles in which the GPU has work.",
    ),
    ("SQ_WAVES_sum", "reduce(SQ_WAVES, sum)", "Waves dispatched on all engines."),
];

const L2_HIT_RATE: &str = "The percentage of L2 accesses that hit.";

const GFX9_DERIVED: &[Derived] = &[
    ("L2CacheHit", "100 * TCC_HIT_sum / (TCC_HIT_sum + TCC_MISS_sum)", L2_HIT_RATE),
    ("TCC_HIT_sum", "reduce(TCC_HIT, sum)", "L2 hits on all channels."),
    ("TCC_MISS_sum", "reduce(TCC_MISS, sum)", "L2 misses on all channels."),
];

const RDNA_DERIVED: &[Derived] = &[
    ("L2CacheHit", "100 * GL2C_HIT_sum / (GL2C_HIT_sum + GL2C_MISS_sum)", L2_HIT_RATE),
    ("GL2C_HIT_sum", "reduce(GL2C_HIT, sum)", "L2 hits on all channels."),
    ("GL2C_MISS_sum", "reduce(GL2C_MISS, sum)", "L2 misses on all channels."),
];

pub fn entries(chip: &str) -> Entries {
    let column_in = |family: &Family| family.chips.iter().position(|&known| known == chip);
    let found = FAMILIES.iter().find_map(|family| Some((family, column_in(family)?)));
    let (family, column) = found.expect("every chip is in a family");
    let basic = family.basic.iter().map(|&(name, block, events, description)| {
        (name, Definition::Basic { block: block.into(), event: events[column] }, description)
    });
    let derived =
        COMMON_DERIVED.iter().chain(family.derived).map(|&(name, formula, description)| {
            (name, Definition::Derived { formula: formula.into() }, description)
        });
    let entry = |(name, definition, description): (&str, _, &str)| {
        (name.into(), Entry { description: description.into(), definition })
    };
    basic.chain(derived).map(entry).collect()
}
