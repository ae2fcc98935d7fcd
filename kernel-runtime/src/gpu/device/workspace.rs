//! The device memory that a stream's sparse updates share, and the failure that they leave in it.

use crate::gpu::backends::Cuda;
use crate::gpu::backends::cuda::driver::{Driver, Handle};
use crate::gpu::ptx::{Buffer, Error};
use crate::gpu::stream::{self, Stream};

pub(super) const WORD: usize = size_of::<u64>();

/// How much of the call was left undone; its indices, bags and table rows; and the bad value.
type Failure = [u64; 5];

/// Takes no memory until a stream's first update, and then keeps what the largest has needed.
#[derive(Debug, Default)]
pub(crate) struct Workspace {
    failure: Option<Buffer<Failure>>,
    scratch: Option<Buffer<u64>>,
    /// Whether an update has been queued since `failure` was last read.
    may_have_failed: bool,
}

/// Addresses for one update.
pub(super) struct Scratch {
    pub failure: u64,
    pub zeroed: u64,
    pub rest: u64,
}

impl Workspace {
    /// `zeroed` words of zeros and `rest` of anything, for work queued next on `stream`.
    pub(super) fn prepare(
        &mut self,
        stream: Stream<'_, Cuda>,
        zeroed: usize,
        rest: usize,
    ) -> Result<Scratch, Error> {
        // A graph would keep the scratch's address after it had been freed, and report no failure.
        stream.check_not_capturing("run a sparse update")?;
        let failure = reserve(&mut self.failure, stream, 1)?;
        let start = reserve(&mut self.scratch, stream, zeroed + rest)?;
        let bytes = zeroed * WORD;
        // SAFETY: the scratch is at least this long.
        stream.call(|cuda, queue| unsafe { cuda.cuMemsetD8Async(start, 0, bytes, queue) })?;
        self.may_have_failed = true;
        Ok(Scratch { failure, zeroed: start, rest: start + bytes as u64 })
    }

    pub(crate) fn may_have_failed(&self) -> bool {
        self.may_have_failed
    }

    /// Gives up its memory, without waiting for the device.
    pub(crate) fn retire(&mut self) {
        self.failure.take().into_iter().for_each(Buffer::retire);
        self.scratch.take().into_iter().for_each(Buffer::retire);
    }

    /// Waits for the updates on `queue`, and reports the first that failed since the last call.
    pub(crate) fn take_failure(
        &mut self,
        cuda: &Driver,
        queue: Handle,
    ) -> Result<(), stream::Error> {
        let Some(record) = &self.failure else {
            return Ok(());
        };
        let (mut failure, bytes) = (Failure::default(), size_of::<Failure>());
        // SAFETY: both sides hold one `Failure`, and the copy ends before this block does.
        unsafe {
            cuda.cuMemcpyDtoHAsync_v2(failure.as_mut_ptr().cast(), record.raw(), bytes, queue)?;
            cuda.cuStreamSynchronize(queue)?;
        }
        if failure[0] != 0 {
            // SAFETY: the range is the record.
            unsafe { cuda.cuMemsetD8Async(record.raw(), 0, bytes, queue) }?;
        }
        self.may_have_failed = false;
        explain(failure).map_or(Ok(()), |error| Err(stream::Error::Update(error)))
    }
}

/// The address of a buffer of at least `len` elements. A new one starts as zeros.
fn reserve<T: bytemuck::Pod>(
    slot: &mut Option<Buffer<T>>,
    stream: Stream<'_, Cuda>,
    len: usize,
) -> Result<u64, Error> {
    if let Some(buffer) = slot.as_ref().filter(|buffer| buffer.len() >= len) {
        return Ok(buffer.raw());
    }
    *slot = None;
    // Not `Buffer::zeroed`: it synchronises the stream, which locks the workspace.
    let mut buffer = Buffer::uninitialized(stream, len.next_power_of_two())?;
    buffer.clear(stream)?;
    Ok(slot.insert(buffer).raw())
}

fn explain([undone, indices, bags, rows, value]: Failure) -> Option<crate::Error> {
    let [undone, indices, bags, rows] = [undone, indices, bags, rows].map(|word| word as usize);
    let value = value.cast_signed();
    (undone > 0).then(|| match indices.checked_sub(undone) {
        Some(position) => crate::Error::IndexOutsideTable { position, index: value, rows },
        None => {
            let position = indices + bags + 1 - undone;
            crate::Error::BagOffset { position, offset: value, indices }
        }
    })
}
