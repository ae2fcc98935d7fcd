//! The PM4 that starts and stops a thread trace: what all generations share.

use super::{ThreadTrace, record};
use crate::gpu::aql::error::Result;
use crate::gpu::aql::generations::TraceSequence;
use crate::gpu::aql::pm4::{Pm4, copy};
use crate::gpu::aql::registers::{Register, SQ_THREAD_TRACE_USERDATA_2};

/// A validated trace, with the addresses of its buffers.
pub struct Encoder<'a> {
    pub trace: &'a ThreadTrace,
    pub control: u64,
    pub data: u64,
}

impl Encoder<'_> {
    /// The commands that start the trace, and those that stop it.
    pub fn encode(&self) -> Result<[Vec<u32>; 2]> {
        let generation = self.trace.gpu.chip.generation;
        let [mut start, mut stop] = [(); 2].map(|()| Pm4::new(generation.dialect));
        match &generation.trace.sequence {
            TraceSequence::Gfx9 => {
                self.start_gfx9(&mut start)?;
                self.stop_gfx9(&mut stop)?;
            }
            TraceSequence::Rdna(table) => {
                self.start_rdna(&mut start, table);
                self.stop_rdna(&mut stop, table);
            }
        }
        Ok([start.finish(), stop.finish()])
    }

    /// The address of a record in the control buffer.
    pub fn record(&self, index: u32) -> u64 {
        self.control + u64::from(index) * record::BYTES
    }

    /// Copies the selected engine's status, counter and write pointer to its record.
    pub fn report(&self, pm4: &mut Pm4, engine: u32, registers: [Register; 3]) {
        let fields = [record::STATUS, record::COUNTER, record::WRITE_POINTER];
        for (register, field) in registers.into_iter().zip(fields) {
            pm4.store(register, self.record(engine) + field, copy::CONFIRM);
        }
    }
}

/// Opens the trace with the user-data tokens that AMD's decoder looks for.
pub fn write_signature(pm4: &mut Pm4) {
    const SIGNATURE: u32 = u32::from_le_bytes(*b"\0ROC");
    const PREAMBLE: u32 = 0x8_0201;
    pm4.wait_idle();
    pm4.set(SQ_THREAD_TRACE_USERDATA_2, SIGNATURE);
    pm4.set(SQ_THREAD_TRACE_USERDATA_2, PREAMBLE);
}
