//! The PM4 that starts, reads and stops a counter set.

use super::samples::VALUE_BYTES;
use super::{Assignment, CounterSet};
use crate::gpu::aql::chips::Kind;
use crate::gpu::aql::error::Result;
use crate::gpu::aql::pm4::{self, Operand, Pm4, copy};
use crate::gpu::aql::registers::*;

/// The PM4 of a counter set, as 32-bit words. The empty set has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterCommands {
    pub(super) start: Vec<u32>,
    pub(super) stop: Vec<u32>,
    pub(super) read: Vec<u32>,
}

impl CounterCommands {
    /// Programs the counters, zeroes them and starts them.
    pub fn start(&self) -> &[u32] {
        &self.start
    }

    /// Stops the counters.
    pub fn stop(&self) -> &[u32] {
        &self.stop
    }

    /// Copies the counters to the output buffer, and leaves them running.
    pub fn read(&self) -> &[u32] {
        &self.read
    }
}

impl CounterSet {
    /// Its PM4, for a buffer of [`output_bytes`](Self::output_bytes) at an 8-byte aligned address.
    pub fn encode(&self, output_address: u64) -> Result<CounterCommands> {
        let bytes = self.output_bytes() as u64;
        pm4::check_address("the output address", output_address, bytes, VALUE_BYTES as u64)?;
        if self.is_empty() {
            return Ok(CounterCommands::default());
        }
        Ok(CounterCommands { start: self.start(), stop: stop(), read: self.read(output_address)? })
    }

    fn start(&self) -> Vec<u32> {
        use sq_perfcounter_ctrl::{ES_EN, LS_EN};
        let mut pm4 = Pm4::default();
        pm4.wait_idle();
        pm4.select_all();
        pm4.set(RLC_PERFMON_CLK_CNTL, rlc_perfmon_clk_cntl::PERFMON_CLOCK_STATE);
        pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::DISABLE_AND_RESET);
        if self.assignments.iter().any(|assignment| assignment.block.table.kind == Kind::Cache) {
            pm4.set(SQ_PERFCOUNTER_CTRL, SEQUENCER_STAGES | ES_EN | LS_EN);
        }
        for assignment in &self.assignments {
            assignment.program(&mut pm4);
        }
        pm4.select_all();
        pm4.set(COMPUTE_PERFCOUNT_ENABLE, compute_perfcount_enable::PERFCOUNT_ENABLE);
        pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::DISABLE_AND_RESET);
        pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::START_COUNTING);
        pm4.wait_idle();
        pm4.finish()
    }

    /// Writes values in the order that [`decode`](Self::decode) reads them.
    fn read(&self, output_address: u64) -> Result<Vec<u32>> {
        use cp_perfmon_cntl::{PERFMON_SAMPLE_ENABLE, START_COUNTING};
        let topology = self.gpu.topology();
        let mut address = output_address;
        let mut pm4 = Pm4::default();
        pm4.set(CP_PERFMON_CNTL, START_COUNTING | PERFMON_SAMPLE_ENABLE);
        for xcc in 0..topology.xccs() {
            pm4.on_xcc(topology, xcc, |pm4| {
                pm4.select_all();
                pm4.wait_idle();
                for assignment in &self.assignments {
                    assignment.read(pm4, &mut address);
                }
                pm4.select_all();
            })?;
        }
        pm4.flush(output_address, address - output_address);
        Ok(pm4.finish())
    }
}

fn stop() -> Vec<u32> {
    let mut pm4 = Pm4::default();
    pm4.select_all();
    pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::STOP_COUNTING);
    pm4.set(RLC_PERFMON_CLK_CNTL, 0);
    pm4.wait_idle();
    pm4.finish()
}

const SEQUENCER_STAGES: u32 = {
    use sq_perfcounter_ctrl::*;
    PS_EN | VS_EN | GS_EN | HS_EN | CS_EN | VMID_MASK.all()
};

impl Assignment {
    /// A block with one instance is reached by broadcast.
    fn instance(&self) -> Option<u32> {
        (self.block.instances() > 1).then_some(self.event.instance())
    }

    fn program(&self, pm4: &mut Pm4) {
        use sq_perfcounter_mask::{SH0_MASK, SH1_MASK};
        use sq_perfcounter_select::{SIMD_MASK, SQC_BANK_MASK, SQC_CLIENT_MASK};
        pm4.select(None, self.instance());
        if self.block.table.kind == Kind::Sequencer {
            let unfiltered = SIMD_MASK.all() | SQC_CLIENT_MASK.all() | SQC_BANK_MASK.all();
            pm4.set(self.slot.select, self.event.id() | unfiltered);
            pm4.set(SQ_PERFCOUNTER_MASK, SH0_MASK.all() | SH1_MASK.all());
            pm4.set(SQ_PERFCOUNTER_CTRL, SEQUENCER_STAGES);
        } else {
            pm4.set(self.slot.select, self.event.id());
        }
    }

    /// Copies this XCC's values to `address`, and advances it past them.
    fn read(&self, pm4: &mut Pm4, address: &mut u64) {
        pm4.select_all();
        for engine in self.block.engines() {
            pm4.select(engine, self.instance());
            for half in [self.slot.low, self.slot.high] {
                pm4.copy(Operand::Register(half), Operand::Memory(*address), copy::STREAM);
                *address += size_of::<u32>() as u64;
            }
        }
    }
}
