//! The PM4 that starts and stops a thread trace on gfx10 and gfx11.
//!
//! Every engine is given a buffer and turned on. Those that are not traced get one page, and a
//! mask that lets no token through.

use super::PAGE;
use super::commands::{Encoder, write_signature};
use crate::gpu::aql::generations::RdnaTrace;
use crate::gpu::aql::pm4::{self, Operand, Pm4};
use crate::gpu::aql::registers::rdna::*;

const TOKENS: u32 = {
    use token_mask::*;
    let included = VALU | WAVE_READY | WAVE | REG | IMMEDIATE | INST;
    TOKEN_EXCLUDE.all() & !included | USERDATA
};

const NO_TOKENS: u32 = token_mask::TOKEN_EXCLUDE.all() | token_mask::INST_EXCLUDE.all();

/// AMD's choice of how full the token queue gets, and of how often it is timed and written out.
const CTRL: u32 = {
    use ctrl::*;
    let queue = HIWATER.of(5) | LOWATER_OFFSET.of(4) | AUTO_FLUSH_MODE;
    queue | UTIL_TIMER | RT_FREQ.of(2) | DRAW_EVENT_EN
};

impl Encoder<'_> {
    pub fn start_rdna(&self, pm4: &mut Pm4, table: &RdnaTrace) {
        let (trace, registers) = (self.trace, &table.registers);
        let simd = mask::SIMD_SEL.of(trace.simd_select & mask::SIMD_SEL.max());
        let target = simd | mask::WGP_SEL.of(trace.target_cu) | mask::COMPUTE_WAVES;

        pm4.select_all();
        pm4.copy(Operand::Immediate(0), Operand::Register(registers.status), 0);
        for engine in 0..trace.gpu.topology().engines() {
            let [base, base_high] = pm4::split((self.data + trace.offset_of(engine)) / PAGE);
            let size = buf0_size::SIZE.of(trace.pages_of(engine) as u32);
            let tokens = if trace.includes(engine) { TOKENS } else { NO_TOKENS };
            pm4.select_first_array(engine);
            pm4.set(registers.buf0_size, size | buf0_size::BASE_HI.of(base_high));
            pm4.set(registers.buf0_base, base);
            pm4.set(registers.mask, target | table.mask);
            pm4.set(registers.token_mask, tokens | table.token_mask);
            pm4.set(registers.ctrl, CTRL | table.ctrl | ctrl::ON);
        }
        for (engine, _) in trace.engines() {
            pm4.select_first_array(engine);
            pm4.set(COMPUTE_THREAD_TRACE_ENABLE, 1);
        }
        pm4.select_all();
        write_signature(pm4);
    }

    pub fn stop_rdna(&self, pm4: &mut Pm4, table: &RdnaTrace) {
        let registers = &table.registers;
        pm4.select_all();
        pm4.wait_idle();
        pm4.select_all();
        pm4.set(COMPUTE_THREAD_TRACE_ENABLE, 0);
        pm4.wait_clear(registers.status, status::FINISH_PENDING.all(), table.poll_interval);
        pm4.set(registers.ctrl, CTRL | table.ctrl | ctrl::OFF);
        pm4.wait_clear(registers.status, status::BUSY, table.poll_interval);
        for engine in 0..self.trace.gpu.topology().engines() {
            pm4.select_first_array(engine);
            self.report(pm4, engine, [registers.status, registers.dropped_cntr, registers.wptr]);
        }
        pm4.select_all();
        if table.flushes_reports {
            pm4.flush(self.control, self.trace.control_bytes());
        }
        pm4.wait_idle();
    }
}
