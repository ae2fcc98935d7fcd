//! What the chips of one generation share, as data: how counters and traces are controlled.

use super::pm4::Dialect;
use super::registers::*;

#[derive(Debug, PartialEq, Eq)]
pub struct Generation {
    pub dialect: Dialect,
    pub simds_per_unit: u32,
    pub wave_size: u32,
    pub counters: CounterControl,
    pub trace: TraceControl,
}

/// What starting and reading counters takes, beyond each counter's own registers.
#[derive(Debug, PartialEq, Eq)]
pub struct CounterControl {
    /// Whether the packets keep the counters' clock running. Otherwise that is left to the driver.
    pub ungates_clock: bool,
    /// `SQ_PERFCOUNTER_CTRL` for a set with a cache's counters.
    pub cache_stages: u32,
    /// `SQ_PERFCOUNTER_CTRL` after each of the sequencer's counters.
    pub sequencer_stages: u32,
    /// The bits beside the event number that turn the sequencer's filters off.
    pub unfiltered: u32,
    /// `SQ_PERFCOUNTER_MASK`, where there is one.
    pub unit_mask: Option<u32>,
    /// `SQ_PERFCOUNTER_CTRL2`, where there is one.
    pub address_spaces: Option<u32>,
    /// Whether AMD's encoder starts each read with a GRBM counter, and adds one to a set with none.
    pub reads_grbm_first: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct TraceControl {
    pub sequence: TraceSequence,
    /// The most pages that one engine can write.
    pub max_pages: u32,
    /// The status flag of a memory fault.
    pub fault: u32,
    /// The status flag of a full buffer, or 0 if there is none.
    pub full: u32,
    pub write_pointer: Field,
    /// Whether the write pointer holds the low bits of an address, rather than an offset.
    pub pointer_is_absolute: bool,
}

/// The commands that start and stop a trace.
#[derive(Debug, PartialEq, Eq)]
pub enum TraceSequence {
    Gfx9,
    Rdna(RdnaTrace),
}

#[derive(Debug, PartialEq, Eq)]
pub struct RdnaTrace {
    pub registers: rdna::TraceRegisters,
    /// What this generation adds to the common values of `MASK`, `TOKEN_MASK` and `CTRL`.
    pub mask: u32,
    pub token_mask: u32,
    pub ctrl: u32,
    pub poll_interval: u32,
    /// Whether AMD's encoder flushes the engines' reports from the cache.
    pub flushes_reports: bool,
}

/// The shader stages that every generation has.
const STAGES: u32 = {
    use sq_perfcounter_ctrl::*;
    PS_EN | GS_EN | HS_EN | CS_EN
};

pub const GFX9: Generation = {
    use sq_perfcounter_ctrl::{ES_EN, LS_EN, VMID_MASK, VS_EN};
    use sq_perfcounter_mask::{SH0_MASK, SH1_MASK};
    use sq_perfcounter_select::{SIMD_MASK, SQC_BANK_MASK, SQC_CLIENT_MASK};
    Generation {
        dialect: Dialect::Gfx9,
        simds_per_unit: 4,
        wave_size: 64,
        counters: CounterControl {
            ungates_clock: true,
            cache_stages: STAGES | VS_EN | ES_EN | LS_EN | VMID_MASK.all(),
            sequencer_stages: STAGES | VS_EN | VMID_MASK.all(),
            unfiltered: SIMD_MASK.all() | SQC_CLIENT_MASK.all() | SQC_BANK_MASK.all(),
            unit_mask: Some(SH0_MASK.all() | SH1_MASK.all()),
            address_spaces: None,
            reads_grbm_first: false,
        },
        trace: TraceControl {
            sequence: TraceSequence::Gfx9,
            max_pages: sq_thread_trace_size::SIZE.max(),
            fault: sq_thread_trace_status::UTC_ERROR,
            full: sq_thread_trace_status::FULL,
            write_pointer: sq_thread_trace_wptr::WPTR,
            pointer_is_absolute: false,
        },
    }
};

pub const GFX10: Generation = {
    use rdna::ctrl::gfx10::*;
    use sq_perfcounter_ctrl::{ES_EN, LS_EN, VS_EN};
    Generation {
        dialect: Dialect::Rdna,
        simds_per_unit: 2,
        wave_size: 32,
        counters: CounterControl {
            ungates_clock: false,
            cache_stages: STAGES | VS_EN | ES_EN | LS_EN,
            sequencer_stages: STAGES | VS_EN,
            unfiltered: sq_perfcounter_select::SQC_BANK_MASK.all(),
            unit_mask: None,
            address_spaces: None,
            reads_grbm_first: true,
        },
        trace: TraceControl {
            sequence: TraceSequence::Rdna(RdnaTrace {
                registers: rdna::GFX10_TRACE,
                mask: 0,
                token_mask: 0,
                ctrl: REG_STALL_EN | SPI_STALL_EN | SQ_STALL_EN | REG_DROP_ON_STALL,
                poll_interval: 4,
                flushes_reports: false,
            }),
            max_pages: rdna::buf0_size::SIZE.max(),
            fault: rdna::status::UTC_ERROR,
            full: 0,
            write_pointer: rdna::wptr::OFFSET,
            pointer_is_absolute: false,
        },
    }
};

pub const GFX11: Generation = {
    use rdna::ctrl::gfx11::*;
    use sq_perfcounter_ctrl2::{FORCE_EN, VMID_EN};
    Generation {
        counters: CounterControl {
            ungates_clock: false,
            cache_stages: STAGES,
            sequencer_stages: STAGES,
            unfiltered: 0,
            unit_mask: None,
            address_spaces: Some(FORCE_EN | VMID_EN.all()),
            reads_grbm_first: false,
        },
        trace: TraceControl {
            sequence: TraceSequence::Rdna(RdnaTrace {
                registers: rdna::GFX11_TRACE,
                mask: rdna::mask::EXCLUDE_NONDETAIL_SHADERDATA,
                token_mask: rdna::token_mask::REG_EXCLUDE.of(3),
                ctrl: SPI_STALL_EN | SQ_STALL_EN,
                poll_interval: 16,
                flushes_reports: true,
            }),
            // AMD's encoder allows under 512 MiB, and trusts only that much of the write pointer.
            max_pages: (1 << 17) - 1,
            write_pointer: Field::bits(23, 0),
            pointer_is_absolute: true,
            ..GFX10.trace
        },
        ..GFX10
    }
};
