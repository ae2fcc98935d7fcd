//! The PM4 that starts and stops a thread trace on gfx9.

use super::commands::{Encoder, write_signature};
use super::{PAGE, record};
use crate::gpu::aql::error::Result;
use crate::gpu::aql::pm4::{self, Operand, Pm4, copy};
use crate::gpu::aql::registers::*;

/// Compute waves only, with tokens written out as they come.
const MODE: u32 = sq_thread_trace_mode::MASK_CS.of(1) | sq_thread_trace_mode::AUTOFLUSH_EN;

const TOKENS: u32 = {
    use sq_thread_trace_token_mask::*;
    let waves = MISC | TIME | WAVE_START | WAVE_END;
    let instructions = INST | INST_PC | ISSUE;
    let registers = REG | REG_CS | REG_CS_PRIV | USERDATA | REG_MASK.of(0xf);
    waves | instructions | registers
};

/// How full the token queue gets before waves stall.
const HIGH_WATER: u32 = 6;

/// The user-data token that tells AMD's decoder that a clock's value follows.
const TIMESTAMP: u32 = 5;

impl Encoder<'_> {
    pub fn start_gfx9(&self, pm4: &mut Pm4) -> Result<()> {
        use sq_thread_trace_mask::{CU_SEL, REG_STALL_EN, SIMD_EN, SPI_STALL_EN, SQ_STALL_EN};
        let target = CU_SEL.of(self.trace.target_cu) | SIMD_EN.of(self.trace.simd_select);
        let pages = self.trace.pages_per_engine() as u32;

        pm4.select_all();
        pm4.wait_idle();
        // Stalling the waves loses time, where not stalling would lose tokens.
        pm4.set(SQ_THREAD_TRACE_MASK, target | REG_STALL_EN | SPI_STALL_EN | SQ_STALL_EN);
        pm4.set(SQ_THREAD_TRACE_TOKEN_MASK, TOKENS);
        pm4.set(SQ_THREAD_TRACE_MODE, MODE | sq_thread_trace_mode::OFF);
        pm4.set(SQ_THREAD_TRACE_HIWATER, HIGH_WATER);
        for (engine, offset) in self.trace.engines() {
            let [base, base_high] = pm4::split((self.data + offset) / PAGE);
            self.on_engine(pm4, engine, |pm4| {
                pm4.set(SQ_THREAD_TRACE_TOKEN_MASK2, sq_thread_trace_token_mask2::INST_MASK.all());
                pm4.copy(Operand::Immediate(0), Operand::Register(SQ_THREAD_TRACE_STATUS), 0);
                pm4.set(SQ_THREAD_TRACE_BASE, base);
                pm4.set(SQ_THREAD_TRACE_BASE2, base_high);
                pm4.set(SQ_THREAD_TRACE_SIZE, sq_thread_trace_size::SIZE.of(pages));
                pm4.set(SQ_THREAD_TRACE_CTRL, sq_thread_trace_ctrl::RESET_BUFFER);
                pm4.wait_idle();
                pm4.set(SQ_THREAD_TRACE_MODE, MODE | sq_thread_trace_mode::ON);
            })?;
        }
        write_signature(pm4);
        self.timestamps(pm4, record::START_CLOCK)
    }

    pub fn stop_gfx9(&self, pm4: &mut Pm4) -> Result<()> {
        pm4.select_all();
        pm4.wait_idle();
        self.timestamps(pm4, record::STOP_CLOCK)?;
        pm4.wait_idle();
        pm4.set(SQ_THREAD_TRACE_MODE, MODE | sq_thread_trace_mode::OFF);
        pm4.wait_idle();
        for (engine, _) in self.trace.engines() {
            self.on_engine(pm4, engine, |pm4| {
                // The reference is AMD's, although the masked value can never equal it.
                pm4.wait_not_equal(SQ_THREAD_TRACE_STATUS, sq_thread_trace_status::BUSY, 1);
                let registers =
                    [SQ_THREAD_TRACE_STATUS, SQ_THREAD_TRACE_CNTR, SQ_THREAD_TRACE_WPTR];
                self.report(pm4, engine, registers);
            })?;
        }
        pm4.select_all();
        pm4.flush(self.control, self.trace.control_bytes());
        pm4.flush(self.data, self.trace.buffer_size);
        pm4.set(SQ_THREAD_TRACE_SIZE, 0);
        pm4.set(SQ_THREAD_TRACE_CTRL, sq_thread_trace_ctrl::RESET_BUFFER);
        pm4.wait_idle();
        pm4.flush(self.control, self.trace.control_bytes());
        pm4.wait_idle();
        Ok(())
    }

    fn on_engine(&self, pm4: &mut Pm4, engine: u32, write: impl FnOnce(&mut Pm4)) -> Result<()> {
        let topology = self.trace.gpu.topology();
        pm4.on_xcc(topology, engine / topology.engines_per_xcc(), |pm4| {
            pm4.select_first_array(engine % topology.engines_per_xcc());
            write(pm4);
        })
    }

    /// Puts each traced XCC's clock in its record and its trace, to relate tokens to real time.
    fn timestamps(&self, pm4: &mut Pm4, field: u64) -> Result<()> {
        use copy::{CONFIRM, STREAM, WIDE};
        let topology = self.trace.gpu.topology();
        let xcc_of = |(engine, _)| engine / topology.engines_per_xcc();
        let mut xccs: Vec<_> = self.trace.engines().map(xcc_of).collect();
        xccs.dedup();
        for xcc in xccs {
            let clock = self.record(xcc) + field;
            let tokens = Operand::Register(SQ_THREAD_TRACE_USERDATA_3);
            pm4.on_xcc(topology, xcc, |pm4| {
                pm4.select_all();
                pm4.set(SQ_THREAD_TRACE_USERDATA_3, TIMESTAMP);
                pm4.copy(Operand::GpuClock, Operand::Memory(clock), STREAM | CONFIRM | WIDE);
                pm4.copy(Operand::Memory(clock), tokens, STREAM);
                pm4.copy(Operand::Memory(clock + 4), tokens, STREAM);
                pm4.copy(Operand::GpuClock, tokens, STREAM | CONFIRM);
            })?;
        }
        Ok(())
    }
}
