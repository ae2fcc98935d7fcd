//! A thread trace in memory: the packets to submit, and the tokens that come back.

use super::commands::Encoder;
use super::{PAGE, ThreadTrace, record};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::memory::{self, Buffer, Pool, Usage};
use crate::gpu::aql::packet::{Command, Packet, Program};
use crate::gpu::aql::registers::sq_thread_trace_wptr::BYTES_PER_STEP;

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
        let [start, stop] = encoder.encode()?;
        let routines = [(Command::StartTrace, start), (Command::StopTrace, stop)];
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
        let table = &self.trace.gpu.chip.generation.trace;
        let flags = reported(record::STATUS)?;
        if flags & table.fault != 0 {
            return Err(Error::TraceFault { engine });
        }
        let origin = if table.pointer_is_absolute { data.address() + offset } else { 0 };
        let steps = reported(record::WRITE_POINTER)?.wrapping_sub((origin / BYTES_PER_STEP) as u32);
        let written = u64::from(table.write_pointer.extract(steps)) * BYTES_PER_STEP;
        let capacity = self.trace.pages_per_engine() * PAGE;

        let header = self.trace.decoder_header(engine);
        let header = header.as_slice().as_flattened();
        let mut bytes =
            memory::zeroed(Usage::Trace, header.len() + written.min(capacity) as usize)?;
        let (front, tokens) = bytes.split_at_mut(header.len());
        front.copy_from_slice(header);
        data.read(offset as usize, tokens)?;
        let truncated = flags & table.full != 0 || written >= capacity;
        Ok(EngineTrace { engine, bytes, header_bytes: header.len(), truncated })
    }
}

/// One shader engine's trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineTrace {
    engine: u32,
    /// The decoder's header, if the chip needs one, then the tokens.
    bytes: Vec<u8>,
    header_bytes: usize,
    truncated: bool,
}

impl EngineTrace {
    /// The engine, numbered as in the mask.
    pub fn engine(&self) -> u32 {
        self.engine
    }

    /// The hardware's token stream, undecoded.
    pub fn tokens(&self) -> &[u8] {
        &self.bytes[self.header_bytes..]
    }

    /// The trace as AMD's rocprof-trace-decoder takes it, and as ROCm saves it in an `.att` file.
    ///
    /// On gfx9 that is an 8-byte header and the tokens. Later chips write a header themselves.
    pub fn decodable(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether the engine filled its share of the buffer before the trace ended.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}
