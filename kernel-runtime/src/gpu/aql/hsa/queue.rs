//! Writes packets into an HSA queue and waits for them.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use super::abi::*;
use super::memory::Allocation;
use super::{Agent, AgentBuffer, Runtime, call};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::packet::{Command, Packet};

/// A queue of one agent, with profiling enabled.
#[derive(Debug)]
pub struct Queue {
    agent: Agent,
    raw: *mut RawQueue,
    owned: bool,
    /// The buffers of traces that have started and not stopped, which the GPU is writing to.
    tracing: Vec<Arc<Allocation>>,
    /// A packet that timed out, and may yet run.
    unfinished: Option<InFlight>,
}

// SAFETY: an HSA queue belongs to no thread.
unsafe impl Send for Queue {}

/// What must live until a packet has completed.
#[derive(Debug)]
struct InFlight {
    signal: Signal,
    buffers: Vec<Arc<Allocation>>,
    command: Command,
}

impl Agent {
    /// A new queue.
    pub fn queue(&self) -> Result<Queue> {
        let size = self.number(HSA_AGENT_INFO_QUEUE_MIN_SIZE)?.max(1024);
        let (agent, kind, unknown) = (self.handle, HSA_QUEUE_TYPE_MULTI, u32::MAX);
        let (none, mut raw) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: there is no callback, and the runtime writes one pointer.
        unsafe {
            call!(
                self.runtime,
                hsa_queue_create(agent, size, kind, none, none, unknown, unknown, &mut raw)
            )
        }?;
        // SAFETY: the queue is new, and this agent's.
        unsafe { Queue::new(self, raw, true) }
    }
}

impl Queue {
    /// Borrows the queue that an application dispatches its kernels to.
    ///
    /// # Safety
    /// `raw` must be an `hsa_queue_t *` of `agent` that outlives the result. If it is a
    /// single-producer queue, nothing else may write to it during a submission.
    pub unsafe fn from_raw(agent: &Agent, raw: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for the queue.
        unsafe { Self::new(agent, raw.cast(), false) }
    }

    /// # Safety
    /// As for [`Self::from_raw`].
    unsafe fn new(agent: &Agent, raw: *mut RawQueue, owned: bool) -> Result<Self> {
        let queue = Self { agent: agent.clone(), raw, owned, tracing: vec![], unfinished: None };
        // SAFETY: the caller vouches for the queue.
        unsafe { call!(agent.runtime, hsa_amd_profiling_set_profiler_enabled(raw, 1)) }?;
        Ok(queue)
    }

    /// Its `hsa_queue_t *`, for dispatching the kernels to measure.
    pub fn raw(&self) -> *mut c_void {
        self.raw.cast()
    }

    /// Submits a packet, and waits until it has completed.
    ///
    /// A packet made for another GPU, or in another agent's memory, is refused, and so is any on
    /// [old firmware](Agent::allow_old_firmware). One that times out may still run, so the queue
    /// keeps its memory, and the next submission waits for it first; if that wait times out too,
    /// the new packet has not been submitted.
    pub fn submit(&mut self, packet: Packet<'_, AgentBuffer>, timeout: Duration) -> Result<()> {
        let Packet { program, routine } = packet;
        self.agent.gpu()?.check_same(program.gpu)?;
        self.agent.check_firmware(program.gpu)?;
        let buffers: Vec<_> = program.buffers.iter().map(|buffer| buffer.0.clone()).collect();
        if let Some(foreign) = buffers.iter().find(|b| b.agent.handle != self.agent.handle) {
            return Err(Error::Unreachable { usage: foreign.usage });
        }

        let deadline = Deadline { start: Instant::now(), timeout };
        self.finish(deadline)?;
        let signal = Signal::new(&self.agent.runtime)?;
        let index = self.reserve(deadline)?;
        // SAFETY: the slot is ours, and `unfinished` keeps alive what the packet points to.
        unsafe { self.publish(index, packet.words(), signal.handle) };
        self.unfinished = Some(InFlight { signal, buffers, command: routine.command });
        self.finish(deadline)
    }

    /// Waits for the packet in flight, if any, and lets go of what the GPU is done with.
    fn finish(&mut self, deadline: Deadline) -> Result<()> {
        if let Some(packet) = &self.unfinished {
            packet.signal.wait(deadline)?;
        }
        if let Some(InFlight { buffers, command, .. }) = self.unfinished.take() {
            self.tracing.retain(|held| !buffers.iter().any(|buffer| Arc::ptr_eq(held, buffer)));
            if command == Command::StartTrace {
                self.tracing.extend(buffers);
            }
        }
        Ok(())
    }

    /// Claims a slot only once it is free, for a claimed slot left empty would block the queue.
    fn reserve(&self, deadline: Deadline) -> Result<u64> {
        let functions = self.agent.runtime.functions();
        loop {
            // SAFETY: the queue is alive, and its size is constant.
            unsafe {
                let read = (functions.hsa_queue_load_read_index_scacquire)(self.raw);
                let write = (functions.hsa_queue_load_write_index_scacquire)(self.raw);
                let claim = functions.hsa_queue_cas_write_index_scacq_screl;
                let has_room = write.wrapping_sub(read) < (*self.raw).size.into();
                if has_room && claim(self.raw, write, write + 1) == write {
                    return Ok(write);
                }
            }
            deadline.remaining()?;
            thread::yield_now();
        }
    }

    /// # Safety
    /// `index` must be reserved, and all that the packet refers to must live until it completes.
    unsafe fn publish(&self, index: u64, words: [u32; 16], signal: Handle) {
        let [header, body @ .., _, _] = words;
        // SAFETY: the slot is inside the ring, and nothing reads it until its header is valid.
        unsafe {
            let RawQueue { base_address, size, doorbell_signal, .. } = *self.raw;
            let slot = base_address.add((index % u64::from(size)) as usize);
            (&raw mut (*slot).body).write(body);
            (&raw mut (*slot).completion_signal).write(signal);
            fence_device_writes();
            AtomicU32::from_ptr(&raw mut (*slot).header).store(header, Ordering::Release);
            fence_device_writes();
            let ring = self.agent.runtime.functions().hsa_signal_store_screlease;
            ring(doorbell_signal, index as i64);
        }
    }
}

/// Has the GPU see the stores so far before any later one. A ring in the GPU's own memory is mapped
/// write-combining, where x86 reorders stores in spite of `Release`.
fn fence_device_writes() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(Ordering::SeqCst);
}

impl Drop for Queue {
    fn drop(&mut self) {
        let destroy = self.agent.runtime.functions().hsa_queue_destroy;
        // SAFETY: the queue is ours, and is not used again.
        let destroyed = self.owned && unsafe { destroy(self.raw) } == HSA_STATUS_SUCCESS;
        // A last look, without waiting; the error only says that the packet is still unfinished.
        let _ = self.finish(Deadline { start: Instant::now(), timeout: Duration::ZERO });
        // Memory that the GPU may still write to must never be reused. A trace outlives its queue.
        mem::forget(
            self.unfinished.take_if(|packet| !destroyed || packet.command == Command::StartTrace),
        );
        self.tracing.drain(..).for_each(mem::forget);
    }
}

#[derive(Clone, Copy)]
struct Deadline {
    start: Instant,
    timeout: Duration,
}

impl Deadline {
    fn remaining(self) -> Result<Duration> {
        let Self { start, timeout } = self;
        timeout.checked_sub(start.elapsed()).ok_or(Error::Timeout { timeout })
    }
}

/// A completion signal, which the GPU takes from 1 to 0.
#[derive(Debug)]
struct Signal {
    runtime: Runtime,
    handle: Handle,
}

impl Signal {
    fn new(runtime: &Runtime) -> Result<Self> {
        let mut handle = Handle::default();
        // SAFETY: there is no list of consumers, and the runtime writes one handle.
        unsafe { call!(runtime, hsa_signal_create(1, 0, ptr::null(), &mut handle)) }?;
        Ok(Self { runtime: runtime.clone(), handle })
    }

    fn wait(&self, deadline: Deadline) -> Result<()> {
        let mut frequency = 0_u64;
        let (attribute, out) = (HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, (&raw mut frequency).cast());
        // SAFETY: the attribute is 64 bits wide.
        unsafe { call!(self.runtime, hsa_system_get_info(attribute, out)) }?;

        // The runtime's timeout is only a hint, and a wait may end early.
        let wait = self.runtime.functions().hsa_signal_wait_scacquire;
        let mut ticks = 0;
        // SAFETY: the signal is alive.
        while unsafe {
            wait(self.handle, HSA_SIGNAL_CONDITION_LT, 1, ticks, HSA_WAIT_STATE_BLOCKED)
        } >= 1
        {
            ticks = (deadline.remaining()?.as_secs_f64() * frequency as f64) as u64;
        }
        Ok(())
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: no packet that can still run refers to it.
        unsafe { (self.runtime.functions().hsa_signal_destroy)(self.handle) };
    }
}
