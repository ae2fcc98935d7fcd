//! The PM4 that starts and stops a thread trace.

use super::{PAGE, ThreadTrace, record};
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

/// Words that AMD's trace decoder looks for in the user-data tokens.
mod marker {
    pub const SIGNATURE: u32 = u32::from_le_bytes(*b"\0ROC");
    pub const PREAMBLE: u32 = 0x8_0201;
    pub const TIMESTAMP: u32 = 5;
}

/// A validated trace, with the addresses of its buffers.
pub struct Encoder<'a> {
    pub trace: &'a ThreadTrace,
    pub control: u64,
    pub data: u64,
}

impl Encoder<'_> {
    pub fn start(&self) -> Result<Vec<u32>> {
        use sq_thread_trace_mask::{CU_SEL, REG_STALL_EN, SIMD_EN, SPI_STALL_EN, SQ_STALL_EN};
        let target = CU_SEL.of(self.trace.target_cu) | SIMD_EN.of(self.trace.simd_select);
        let pages = self.trace.pages_per_engine() as u32;

        let mut pm4 = Pm4::default();
        pm4.select_all();
        pm4.wait_idle();
        // Stalling the waves loses time, where not stalling would lose tokens.
        pm4.set(SQ_THREAD_TRACE_MASK, target | REG_STALL_EN | SPI_STALL_EN | SQ_STALL_EN);
        pm4.set(SQ_THREAD_TRACE_TOKEN_MASK, TOKENS);
        pm4.set(SQ_THREAD_TRACE_MODE, MODE | sq_thread_trace_mode::OFF);
        pm4.set(SQ_THREAD_TRACE_HIWATER, HIGH_WATER);
        for (engine, offset) in self.trace.engines() {
            let [base, base_high] = pm4::split((self.data + offset) / PAGE);
            self.on_engine(&mut pm4, engine, |pm4| {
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
        pm4.wait_idle();
        pm4.set(SQ_THREAD_TRACE_USERDATA_2, marker::SIGNATURE);
        pm4.set(SQ_THREAD_TRACE_USERDATA_2, marker::PREAMBLE);
        self.timestamps(&mut pm4, record::START_CLOCK)?;
        Ok(pm4.finish())
    }

    pub fn stop(&self) -> Result<Vec<u32>> {
        let mut pm4 = Pm4::default();
        pm4.select_all();
        pm4.wait_idle();
        self.timestamps(&mut pm4, record::STOP_CLOCK)?;
        pm4.wait_idle();
        pm4.set(SQ_THREAD_TRACE_MODE, MODE | sq_thread_trace_mode::OFF);
        pm4.wait_idle();
        for (engine, _) in self.trace.engines() {
            self.on_engine(&mut pm4, engine, |pm4| {
                // The reference is AMD's, although the masked value can never equal it.
                pm4.wait_not_equal(SQ_THREAD_TRACE_STATUS, sq_thread_trace_status::BUSY, 1);
                for (register, field) in [
                    (SQ_THREAD_TRACE_STATUS, record::STATUS),
                    (SQ_THREAD_TRACE_CNTR, record::COUNTER),
                    (SQ_THREAD_TRACE_WPTR, record::WRITE_POINTER),
                ] {
                    let to = Operand::Memory(self.record(engine) + field);
                    pm4.copy(Operand::Register(register), to, copy::STREAM | copy::CONFIRM);
                }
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
        Ok(pm4.finish())
    }

    fn record(&self, index: u32) -> u64 {
        self.control + u64::from(index) * record::BYTES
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
                pm4.set(SQ_THREAD_TRACE_USERDATA_3, marker::TIMESTAMP);
                pm4.copy(Operand::GpuClock, Operand::Memory(clock), STREAM | CONFIRM | WIDE);
                pm4.copy(Operand::Memory(clock), tokens, STREAM);
                pm4.copy(Operand::Memory(clock + 4), tokens, STREAM);
                pm4.copy(Operand::GpuClock, tokens, STREAM | CONFIRM);
            })?;
        }
        Ok(())
    }
}
