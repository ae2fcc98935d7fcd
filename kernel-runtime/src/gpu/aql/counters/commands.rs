//! The PM4 that starts, reads and stops a counter set.

use super::samples::VALUE_BYTES;
use super::{Assignment, CounterSet};
use crate::gpu::aql::chips::Kind;
use crate::gpu::aql::error::Result;
use crate::gpu::aql::generations::CounterControl;
use crate::gpu::aql::pm4::{self, Pm4};
use crate::gpu::aql::registers::*;
use crate::gpu::aql::topology::{Site, Topology};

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
        let (start, stop) = (self.start(), self.stop());
        Ok(CounterCommands { start, stop, read: self.read(output_address)? })
    }

    fn pm4(&self) -> Pm4 {
        Pm4::new(self.gpu.chip.generation.dialect)
    }

    fn start(&self) -> Vec<u32> {
        let (mut pm4, control) = (self.pm4(), self.control());
        let has = |kind| self.programmed().any(|assignment| assignment.block.table.kind == kind);
        pm4.wait_idle();
        pm4.select_all();
        if control.ungates_clock {
            pm4.set(RLC_PERFMON_CLK_CNTL, rlc_perfmon_clk_cntl::PERFMON_CLOCK_STATE);
        }
        pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::DISABLE_AND_RESET);
        if has(Kind::Cache) {
            pm4.set(SQ_PERFCOUNTER_CTRL, control.cache_stages);
        }
        if let Some(spaces) = control.address_spaces
            && (has(Kind::Cache) || has(Kind::Sequencer))
        {
            pm4.set(SQ_PERFCOUNTER_CTRL2, spaces);
        }
        for assignment in self.programmed() {
            assignment.program(&mut pm4, control);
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
        let mut pm4 = self.pm4();
        pm4.set(CP_PERFMON_CNTL, START_COUNTING | PERFMON_SAMPLE_ENABLE);
        for xcc in 0..topology.xccs() {
            pm4.on_xcc(topology, xcc, |pm4| {
                pm4.select_all();
                if let Some(grbm) = self.first_grbm().filter(|_| self.control().reads_grbm_first) {
                    // The first counter's value then overwrites this one.
                    grbm.store(pm4, address);
                }
                pm4.wait_idle();
                for assignment in self.programmed() {
                    pm4.select_all();
                    for site in assignment.block.sites(xcc) {
                        assignment.select(pm4, topology, site);
                        assignment.store(pm4, address);
                        address += VALUE_BYTES as u64;
                    }
                }
                pm4.select_all();
            })?;
        }
        pm4.flush(output_address, address - output_address);
        Ok(pm4.finish())
    }

    fn stop(&self) -> Vec<u32> {
        let mut pm4 = self.pm4();
        pm4.select_all();
        pm4.set(CP_PERFMON_CNTL, cp_perfmon_cntl::STOP_COUNTING);
        if self.control().ungates_clock {
            pm4.set(RLC_PERFMON_CLK_CNTL, 0);
        }
        pm4.wait_idle();
        pm4.finish()
    }
}

impl Assignment {
    /// A block with one instance is reached by broadcast.
    fn instance(&self) -> Option<u32> {
        (self.block.instances() > 1).then_some(self.event.instance())
    }

    fn program(&self, pm4: &mut Pm4, control: &CounterControl) {
        pm4.select(None, self.instance());
        if self.block.table.kind == Kind::Sequencer {
            pm4.set(self.slot.select, self.event.id() | control.unfiltered);
            if let Some(units) = control.unit_mask {
                pm4.set(SQ_PERFCOUNTER_MASK, units);
            }
            pm4.set(SQ_PERFCOUNTER_CTRL, control.sequencer_stages);
        } else {
            pm4.set(self.slot.select, self.event.id());
        }
    }

    /// Directs register accesses to the copy of this counter at `site`.
    fn select(&self, pm4: &mut Pm4, topology: Topology, site: Site) {
        let per_array = topology.processors_per_array();
        match site.engine.zip(site.processor) {
            Some((engine, at)) => pm4.select_processor(engine, at / per_array, at % per_array),
            None => pm4.select(site.engine, self.instance()),
        }
    }

    /// Copies the value of the selected copy to `address`.
    fn store(&self, pm4: &mut Pm4, address: u64) {
        pm4.store(self.slot.low, address, 0);
        if let Some(high) = self.slot.high {
            pm4.store(high, address + size_of::<u32>() as u64, 0);
        }
    }
}
