//! Memory for commands and results: the pool interface, and a pool on the heap.

use std::fmt;
use std::ops::Range;

use super::error::{Error, Result};
use super::pm4;

/// The alignment of every buffer, and the unit of its size.
pub const PAGE_BYTES: usize = 4096;

/// What a buffer is for, which decides where it should live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Usage {
    /// PM4 that the host writes and the GPU runs.
    Commands,
    /// Counter values and trace status, which the GPU writes and the host reads.
    Output,
    /// A thread trace, written fast enough to want the GPU's own memory.
    Trace,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Commands => "command",
            Self::Output => "output",
            Self::Trace => "trace",
        })
    }
}

/// A source of memory for one GPU.
pub trait Pool {
    /// Its allocations.
    type Buffer: Buffer;

    /// Whether the GPU may use this pool's memory for `usage`. It is asked before each allocation.
    fn is_accessible(&self, usage: Usage) -> Result<bool>;

    /// Page-aligned, zeroed memory that the GPU can reach. `bytes` is a multiple of [`PAGE_BYTES`].
    fn allocate(&self, usage: Usage, bytes: usize) -> Result<Self::Buffer>;
}

/// One allocation, freed when dropped.
pub trait Buffer {
    /// Its address, as the GPU sees it.
    fn address(&self) -> u64;

    /// Its size in bytes.
    fn size(&self) -> usize;

    /// Copies `bytes` in, `offset` bytes from the start.
    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()>;

    /// Fills `bytes` from `offset` bytes after the start.
    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()>;
}

/// Allocates whole pages, and refuses memory that a packet must not point to.
pub(super) fn allocate<P: Pool>(pool: &P, usage: Usage, bytes: usize) -> Result<P::Buffer> {
    if !pool.is_accessible(usage)? {
        return Err(Error::Unreachable { usage });
    }
    let rounded = bytes.checked_next_multiple_of(PAGE_BYTES);
    let bytes = rounded.ok_or(Error::OutOfMemory { usage, bytes })?;
    let buffer = pool.allocate(usage, bytes)?;
    // A pool is safe code, yet the GPU would write past the end of a short buffer.
    if buffer.size() < bytes {
        let allowed = format!("at least the {bytes} bytes asked of its pool");
        return Err(Error::out_of_range("a buffer's size", buffer.size() as u64, allowed));
    }
    pm4::check_address("a buffer's address", buffer.address(), bytes as u64, PAGE_BYTES as u64)?;
    Ok(buffer)
}

/// The range of an access, if it is inside a buffer of `size` bytes.
pub(super) fn check_range(offset: usize, length: usize, size: usize) -> Result<Range<usize>> {
    let end = offset.saturating_add(length);
    if end > size {
        let allowed = format!("at most the buffer's size, {size}");
        return Err(Error::out_of_range("the end of the access", end as u64, allowed));
    }
    Ok(offset..end)
}

/// The heap, for building and inspecting packets on any machine.
///
/// No GPU is given access to it, so [`Queue::submit`](super::hsa::Queue::submit) does not take its
/// packets:
///
/// ```compile_fail,E0308
/// # use kernel_runtime::gpu::aql::{HostBuffer, Packet, hsa::Queue};
/// fn submit(queue: &mut Queue, packet: Packet<'_, HostBuffer>) {
///     queue.submit(packet, std::time::Duration::MAX);
/// }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct HostPool;

impl Pool for HostPool {
    type Buffer = HostBuffer;

    fn is_accessible(&self, _: Usage) -> Result<bool> {
        Ok(true)
    }

    fn allocate(&self, usage: Usage, bytes: usize) -> Result<HostBuffer> {
        let mut storage = zeroed(usage, bytes.saturating_add(PAGE_BYTES))?;
        let address = storage.as_ptr().addr();
        let start = address.next_multiple_of(PAGE_BYTES) - address;
        storage.truncate(start + bytes);
        Ok(HostBuffer { storage, start })
    }
}

/// Unlike `vec!`, this does not abort when memory runs out.
pub(super) fn zeroed(usage: Usage, bytes: usize) -> Result<Vec<u8>> {
    let mut storage = Vec::new();
    storage.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { usage, bytes })?;
    storage.resize(bytes, 0);
    Ok(storage)
}

/// A buffer from [`HostPool`].
pub struct HostBuffer {
    storage: Vec<u8>,
    /// The first page boundary in `storage`.
    start: usize,
}

impl Buffer for HostBuffer {
    fn address(&self) -> u64 {
        self.storage[self.start..].as_ptr().expose_provenance() as u64
    }

    fn size(&self) -> usize {
        self.storage.len() - self.start
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let pages = &mut self.storage[self.start..];
        let range = check_range(offset, bytes.len(), pages.len())?;
        pages[range].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let pages = &self.storage[self.start..];
        bytes.copy_from_slice(&pages[check_range(offset, bytes.len(), pages.len())?]);
        Ok(())
    }
}

impl fmt::Debug for HostBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostBuffer({} bytes at {:#x})", self.size(), self.address())
    }
}
