//! A counter set in memory, ready to submit.

use super::{CounterCommands, CounterSet, Samples};
use crate::gpu::aql::error::Result;
use crate::gpu::aql::memory::{self, Buffer, Pool, Usage};
use crate::gpu::aql::packet::{Command, Packet, Program};

/// The packets of a counter set, which own its buffers.
///
/// On one queue, submit `start`, the kernels to measure, `read` and `stop`. The empty set has no
/// packets.
#[derive(Debug)]
pub struct CounterPackets<B> {
    set: CounterSet,
    program: Option<Program<B>>,
}

impl<B: Buffer> CounterPackets<B> {
    /// Allocates the output and command buffers, and writes the commands.
    pub fn new(set: &CounterSet, pool: &impl Pool<Buffer = B>) -> Result<Self> {
        if set.is_empty() {
            return Ok(Self { set: set.clone(), program: None });
        }
        let output = memory::allocate(pool, Usage::Output, set.output_bytes())?;
        let CounterCommands { start, stop, read } = set.encode(output.address())?;
        let routines = [
            (Command::ReadCounters, read),
            (Command::StartCounters, start),
            (Command::StopCounters, stop),
        ];
        let program = Program::load(set.gpu, pool, routines, vec![output])?;
        Ok(Self { set: set.clone(), program: Some(program) })
    }

    /// The packet that zeroes the counters and starts them.
    pub fn start(&self) -> Option<Packet<'_, B>> {
        Some(self.program.as_ref()?.packet(Command::StartCounters))
    }

    /// The packet that waits for those before it, then copies the counters out.
    pub fn read(&self) -> Option<Packet<'_, B>> {
        Some(self.program.as_ref()?.packet(Command::ReadCounters))
    }

    /// The packet that waits for those before it, then stops the counters.
    pub fn stop(&self) -> Option<Packet<'_, B>> {
        Some(self.program.as_ref()?.packet(Command::StopCounters))
    }

    /// What the last read packet to complete wrote; zeros before the first.
    pub fn samples(&self) -> Result<Samples> {
        let mut output = vec![0; self.set.output_bytes()];
        if let Some(program) = &self.program {
            program.buffers[0].read(0, &mut output)?;
        }
        self.set.decode(&output)
    }
}
