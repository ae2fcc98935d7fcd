//! An agent's memory pools, and buffers from them.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::abi::*;
use super::{Agent, call};
use crate::gpu::aql::error::{Error, Result};
use crate::gpu::aql::memory::{Buffer, PAGE_BYTES, Pool, Usage, check_range};

impl Agent {
    /// The pool that ROCm's profiler uses for such memory, if the machine has one.
    fn pool(&self, usage: Usage) -> Result<Option<Handle>> {
        let (owner, kernarg) = match usage {
            Usage::Commands => (self.nearest_cpu()?, false),
            // The GPU does not cache kernel-argument memory, so results reach the host at once.
            Usage::Output => (self.nearest_cpu()?, true),
            Usage::Trace => (self.handle, false),
        };
        for pool in self.runtime.pool_handles(owner)? {
            let info = |attribute| self.pool_info(pool, attribute);
            if info(HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? != HSA_AMD_SEGMENT_GLOBAL
                || info(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? == 0
            {
                continue;
            }
            let flags = info(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?;
            if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT != 0) == kernarg {
                return Ok(Some(pool));
            }
        }
        Ok(None)
    }

    fn pool_info(&self, pool: Handle, attribute: u32) -> Result<u32> {
        let mut value = 0_u32;
        let out = (&raw mut value).cast();
        // SAFETY: no pool attribute in `abi` is wider than 32 bits.
        unsafe { call!(self.runtime, hsa_amd_memory_pool_get_info(pool, attribute, out)) }?;
        Ok(value)
    }

    fn accessible_pool(&self, usage: Usage) -> Result<Option<Handle>> {
        let Some(pool) = self.pool(usage)? else { return Ok(None) };
        let mut access = HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
        let (attribute, out) = (HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, (&raw mut access).cast());
        let Self { runtime, handle, .. } = self;
        // SAFETY: the attribute is a 32-bit enum.
        unsafe {
            call!(runtime, hsa_amd_agent_memory_pool_get_info(*handle, pool, attribute, out))
        }?;
        Ok((access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED).then_some(pool))
    }
}

impl Pool for Agent {
    type Buffer = AgentBuffer;

    fn is_accessible(&self, usage: Usage) -> Result<bool> {
        Ok(self.accessible_pool(usage)?.is_some())
    }

    fn allocate(&self, usage: Usage, bytes: usize) -> Result<AgentBuffer> {
        let pool = self.accessible_pool(usage)?.ok_or(Error::Unreachable { usage })?;
        let rounded = bytes.checked_next_multiple_of(PAGE_BYTES);
        let bytes = rounded.ok_or(Error::OutOfMemory { usage, bytes })?;
        let Self { runtime, handle, .. } = self;
        let (flags, mut start) = (HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG, ptr::null_mut());
        // There is no falling back to the heap: the GPU would fault on it.
        // SAFETY: the runtime writes one pointer.
        unsafe { call!(runtime, hsa_amd_memory_pool_allocate(pool, bytes, flags, &mut start)) }?;
        let allocation = Allocation { agent: self.clone(), usage, start, bytes };
        // SAFETY: both calls are on the whole of a live allocation.
        unsafe {
            call!(runtime, hsa_amd_agents_allow_access(1, handle, ptr::null(), start))?;
            call!(runtime, hsa_amd_memory_fill(start, 0, bytes / size_of::<u32>()))?;
        }
        Ok(AgentBuffer(Arc::new(allocation)))
    }
}

/// Memory that one [`Agent`] can reach. A queue keeps it alive while the GPU may be using it.
#[derive(Debug)]
pub struct AgentBuffer(pub(super) Arc<Allocation>);

#[derive(Debug)]
pub(super) struct Allocation {
    pub agent: Agent,
    pub usage: Usage,
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: the memory belongs to no thread, and the runtime is thread-safe.
unsafe impl Send for Allocation {}
// SAFETY: the host writes to it only through the one `&mut AgentBuffer`.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn at(&self, offset: usize, length: usize) -> Result<*mut c_void> {
        Ok(self.start.wrapping_byte_add(check_range(offset, length, self.bytes)?.start))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `start` came from a pool, and no queue holds it any longer.
        unsafe { (self.agent.runtime.functions().hsa_amd_memory_pool_free)(self.start) };
    }
}

// Copies go through the runtime, since the host cannot touch the GPU's own memory.
impl Buffer for AgentBuffer {
    fn address(&self) -> u64 {
        self.0.start.expose_provenance() as u64
    }

    fn size(&self) -> usize {
        self.0.bytes
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (to, from) = (self.0.at(offset, bytes.len())?, bytes.as_ptr().cast());
        // SAFETY: `at` checked the range, and no slice points into an allocation to overlap it.
        unsafe { call!(self.0.agent.runtime, hsa_memory_copy(to, from, bytes.len())) }
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (to, from) = (bytes.as_mut_ptr().cast(), self.0.at(offset, bytes.len())?);
        // SAFETY: as for `write`.
        unsafe { call!(self.0.agent.runtime, hsa_memory_copy(to, from, bytes.len())) }
    }
}
