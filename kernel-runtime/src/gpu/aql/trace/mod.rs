//! Thread traces: their settings, and how the engines share their buffers.

mod commands;
mod gfx9;
mod packets;
mod rdna;

pub use packets::{EngineTrace, TracePackets};

use super::error::{Error, Result};
use super::registers::Field;
use super::registers::sq_thread_trace_mask::SIMD_EN;
use super::topology::UNITS_PER_ARRAY;
use super::{Gpu, PAGE_BYTES};

const PAGE: u64 = PAGE_BYTES as u64;

/// What an engine reports through the control buffer, as offsets into its record there.
mod record {
    pub const STATUS: u64 = 0;
    pub const COUNTER: u64 = 4;
    pub const WRITE_POINTER: u64 = 8;
    /// Record `n` also holds the clocks of XCC `n`.
    pub const START_CLOCK: u64 = 16;
    pub const STOP_CLOCK: u64 = 24;
    pub const BYTES: u64 = 32;
}

/// The settings of an instruction-level trace. [`TracePackets::new`] validates them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ThreadTrace {
    gpu: Gpu,
    target_cu: u32,
    engine_mask: u32,
    simd_select: u32,
    buffer_size: u64,
}

impl ThreadTrace {
    /// Traces all SIMDs of compute unit 1 in engine 0, into 96 MiB. On RDNA, it traces SIMD 3 of
    /// workgroup processor 1.
    pub fn new(gpu: Gpu) -> Self {
        Self {
            gpu,
            target_cu: 1,
            engine_mask: 1,
            simd_select: SIMD_EN.max(),
            buffer_size: 96 << 20,
        }
    }

    /// The compute unit, 0 to 15, whose instructions each traced engine records. On RDNA, the
    /// workgroup processor.
    pub fn target_cu(self, target_cu: u32) -> Self {
        Self { target_cu, ..self }
    }

    /// One bit for each shader engine to trace, numbered across XCCs.
    pub fn engine_mask(self, engine_mask: u32) -> Self {
        Self { engine_mask, ..self }
    }

    /// One bit for each of the compute unit's four SIMDs. RDNA traces only one, whose number is
    /// the low two bits.
    pub fn simd_select(self, simd_select: u32) -> Self {
        Self { simd_select, ..self }
    }

    /// The bytes that the traced engines share. Each needs 128 KiB, beyond up to 252 KiB in all.
    pub fn buffer_size(self, buffer_size: u64) -> Self {
        Self { buffer_size, ..self }
    }

    fn validate(&self) -> Result<()> {
        let all_engines = u32::MAX >> (u32::BITS - self.gpu.topology().engines());
        for (what, value, max) in [
            ("the target compute unit", self.target_cu, UNITS_PER_ARRAY - 1),
            ("the engine mask", self.engine_mask, all_engines),
            ("the SIMD selection", self.simd_select, SIMD_EN.max()),
        ] {
            if value > max {
                let allowed = format!("at most {max} ({max:#x})");
                return Err(Error::out_of_range(what, value.into(), allowed));
            }
        }

        const MIN_PAGES: u64 = 32;
        let size_for = |pages| (pages * self.shares() + self.spare_pages()) * PAGE;
        let max_pages = u64::from(self.gpu.chip.generation.trace.max_pages);
        let (min, max) = (size_for(MIN_PAGES), size_for(max_pages + 1) - 1);
        if !(min..=max).contains(&self.buffer_size) {
            let allowed = format!("{min} to {max} bytes for engine mask {:#x}", self.engine_mask);
            return Err(Error::out_of_range("the trace buffer's size", self.buffer_size, allowed));
        }
        Ok(())
    }

    fn shares(&self) -> u64 {
        self.engine_mask.count_ones().max(1).into()
    }

    /// AMD's encoder sets a page aside for each untraced engine of 64, however many the GPU has.
    fn spare_pages(&self) -> u64 {
        64 - self.shares()
    }

    fn pages_per_engine(&self) -> u64 {
        (self.buffer_size / PAGE - self.spare_pages()) / self.shares()
    }

    fn includes(&self, engine: u32) -> bool {
        self.engine_mask >> engine & 1 == 1
    }

    fn pages_of(&self, engine: u32) -> u64 {
        if self.includes(engine) { self.pages_per_engine() } else { 1 }
    }

    /// Where an engine's part of the trace buffer starts.
    fn offset_of(&self, engine: u32) -> u64 {
        (0..engine).map(|before| self.pages_of(before) * PAGE).sum()
    }

    /// Each traced engine, with its offset.
    fn engines(&self) -> impl Iterator<Item = (u32, u64)> {
        let traced = (0..u32::BITS).filter(|&engine| self.includes(engine));
        traced.map(|engine| (engine, self.offset_of(engine)))
    }

    /// What must precede an engine's tokens for AMD's decoder, on a chip that does not write it:
    /// a `rocprof_trace_decoder_gfx9_header_t`.
    fn decoder_header(&self, engine: u32) -> Option<[u8; 8]> {
        const LEGACY_VERSION: Field = Field::bits(12, 0);
        const VERSION: Field = Field::bits(15, 13);
        const SIMDS: Field = Field::bits(19, 16);
        const UNIT: Field = Field::bits(24, 20);
        const ENGINE: Field = Field::bits(31, 26);
        let versions = LEGACY_VERSION.of(0x11) | VERSION.of(self.gpu.chip.trace_header_version?);
        let target = SIMDS.of(self.simd_select) | UNIT.of(self.target_cu) | ENGINE.of(engine);
        Some(u64::from(versions | target).to_le_bytes())
    }

    fn control_bytes(&self) -> u64 {
        u64::from(self.gpu.topology().engines()) * record::BYTES
    }
}
