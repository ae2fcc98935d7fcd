//! A thread trace in memory: the packets to submit, and the tokens that come back.

use super::commands::Encoder;
use super::{PAGE, ThreadTrace, record};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::memory::{self, Buffer, Pool, Usage};
use crate::gpu::aql::packet::{Command, Packet, Program};
use crate::gpu::aql::registers::{sq_thread_trace_status as status, sq_thread_trace_wptr as wptr};

/// The packets of a thread trace, which own its buffers.
#[derive(Debug)]
pub struct TracePackets<B> {
    trace: ThreadTrace,
    program: Program<B>,
}

impl<B: Buffer> TracePackets<B> {
    /// Validates `trace`, allocates its buffers and writes its commands.
    pub fn new(trace: ThreadTrace, pool: &impl Pool<Buffer = B>) -> Result<Self> {
        trace.validate()?;
        let data_bytes = usize::try_from(trace.buffer_size).unwrap_or(usize::MAX);
        let control = memory::allocate(pool, Usage::Output, trace.control_bytes() as usize)?;
        let data = memory::allocate(pool, Usage::Trace, data_bytes)?;
        let encoder = Encoder { trace: &trace, control: control.address(), data: data.address() };
        let routines =
            [(Command::StartTrace, encoder.start()?), (Command::StopTrace, encoder.stop()?)];
        let program = Program::load(trace.gpu, pool, routines, vec![control, data])?;
        Ok(Self { trace, program })
    }

    /// The packet that starts the trace.
    pub fn before_kernel(&self) -> Packet<'_, B> {
        self.program.packet(Command::StartTrace)
    }

    /// The packet that ends the trace and flushes it to memory.
    pub fn after_kernel(&self) -> Packet<'_, B> {
        self.program.packet(Command::StopTrace)
    }

    /// What each traced engine recorded, once [`after_kernel`](Self::after_kernel) has completed.
    pub fn traces(&self) -> Result<Vec<EngineTrace>> {
        self.trace.engines().map(|(engine, offset)| self.engine_trace(engine, offset)).collect()
    }

    fn engine_trace(&self, engine: u32, offset: u64) -> Result<EngineTrace> {
        let (control, data) = (&self.program.buffers[0], &self.program.buffers[1]);
        let reported = |field| {
            let mut word = [0; 4];
            let at = u64::from(engine) * record::BYTES + field;
            control.read(at as usize, &mut word).map(|()| u32::from_le_bytes(word))
        };
        let flags = reported(record::STATUS)?;
        if flags & status::UTC_ERROR != 0 {
            return Err(Error::TraceFault { engine });
        }
        let steps = wptr::WPTR.extract(reported(record::WRITE_POINTER)?);
        let written = u64::from(steps) * wptr::BYTES_PER_STEP;
        let capacity = self.trace.pages_per_engine() * PAGE;

        let mut tokens = memory::zeroed(Usage::Trace, written.min(capacity) as usize)?;
        data.read(offset as usize, &mut tokens)?;
        let truncated = flags & status::FULL != 0 || written >= capacity;
        Ok(EngineTrace { engine, tokens, truncated })
    }
}

/// One shader engine's trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineTrace {
    engine: u32,
    tokens: Vec<u8>,
    truncated: bool,
}

impl EngineTrace {
    /// The engine, numbered as in the mask.
    pub fn engine(&self) -> u32 {
        self.engine
    }

    /// The hardware's token stream, undecoded.
    pub fn tokens(&self) -> &[u8] {
        &self.tokens
    }

    /// Whether the engine filled its share of the buffer before the trace ended.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
