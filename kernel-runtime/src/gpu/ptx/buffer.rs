//! Typed device memory, and copies to and from it.

use std::marker::PhantomData;

use super::{Error, Pod};
use crate::gpu::backends::Cuda;
use crate::gpu::backends::cuda::driver::{DevicePointer, Driver, Handle, output};
use crate::gpu::backends::cuda::{Context, CudaQueue};
use crate::gpu::stream::{self, Stream};

/// An array in one device's memory.
///
/// Each operation is ordered on the stream that it is given; order uses on different streams
/// with [events](Stream::record). Those that touch host memory return when the stream has
/// finished.
///
/// Dropping a buffer first waits for the work on every pooled and wrapped stream of its device, so
/// it is never freed under a kernel there. Keep buffers across a loop rather than making them in
/// it. While one of those streams is being captured into a graph, dropping does not wait, and the
/// memory is freed when a buffer is next made or dropped after the capture.
#[derive(Debug)]
pub struct Buffer<T> {
    device: usize,
    pub(super) pointer: DevicePointer,
    len: usize,
    /// Where to free the memory. `None` for an empty buffer or a module's global.
    owner: Option<Context>,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// `len` zeros on the stream's device, ready for use on any of its streams.
    pub fn zeroed(stream: Stream<'_, Cuda>, len: usize) -> Result<Self, Error> {
        let mut buffer = Self::uninitialized(stream, len)?;
        buffer.clear(stream)?;
        stream.synchronize()?;
        Ok(buffer)
    }

    /// A copy of `values` on the stream's device, ready for use on any of its streams.
    pub fn from_slice(stream: Stream<'_, Cuda>, values: &[T]) -> Result<Self, Error> {
        let mut buffer = Self::uninitialized(stream, values.len())?;
        buffer.write(stream, values)?;
        Ok(buffer)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The index of the buffer's device.
    pub fn device(&self) -> usize {
        self.device
    }

    /// The `CUdeviceptr` of the first element, or 0 if the buffer takes no memory.
    ///
    /// The buffer must outlive any graph that uses the address, and any work on a stream that no
    /// pool has made or wrapped.
    pub fn raw(&self) -> u64 {
        self.pointer
    }

    /// Sets every byte to zero, without waiting.
    pub fn clear(&mut self, stream: Stream<'_, Cuda>) -> Result<(), Error> {
        // SAFETY: the range is this buffer.
        self.transfer(stream, |cuda, queue, bytes| unsafe {
            cuda.cuMemsetD8Async(self.pointer, 0, bytes, queue)
        })
    }

    /// Overwrites the buffer with another of the same length and device, without waiting.
    pub fn copy_from(&mut self, stream: Stream<'_, Cuda>, from: &Self) -> Result<(), Error> {
        same_length(from.len, self.len)?;
        same_device("buffer", from.device, stream)?;
        // SAFETY: both buffers hold `bytes`, and neither is freed before the stream has finished.
        self.transfer(stream, |cuda, queue, bytes| unsafe {
            cuda.cuMemcpyDtoDAsync_v2(self.pointer, from.pointer, bytes, queue)
        })
    }

    /// Overwrites the buffer with `values`, which must have its length.
    pub fn write(&mut self, stream: Stream<'_, Cuda>, values: &[T]) -> Result<(), Error> {
        same_length(values.len(), self.len)?;
        stream.check_not_capturing("copy from the host")?;
        // SAFETY: both sides hold `bytes`, and `values` is borrowed until the copy has finished.
        self.transfer(stream, |cuda, queue, bytes| unsafe {
            cuda.cuMemcpyHtoDAsync_v2(self.pointer, values.as_ptr().cast(), bytes, queue)?;
            cuda.cuStreamSynchronize(queue)
        })
    }

    /// Copies the buffer into `values`, which must have its length. Like
    /// [`Stream::synchronize`], it reports a sparse update that failed on the stream.
    pub fn read(&self, stream: Stream<'_, Cuda>, values: &mut [T]) -> Result<(), Error> {
        same_length(self.len, values.len())?;
        stream.check_not_capturing("copy to the host")?;
        // SAFETY: as in `write`; and any bytes are a valid `T`.
        self.transfer(stream, |cuda, queue, bytes| unsafe {
            cuda.cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), self.pointer, bytes, queue)?;
            cuda.cuStreamSynchronize(queue)
        })?;
        Ok(stream.with_queue(CudaQueue::take_failure)??)
    }

    /// Copies the buffer into a new vector.
    pub fn to_vec(&self, stream: Stream<'_, Cuda>) -> Result<Vec<T>, Error> {
        let mut values = crate::pool::room_for(self.len)?;
        values.resize(self.len, T::zeroed());
        self.read(stream, &mut values)?;
        Ok(values)
    }

    pub(super) fn global(device: usize, pointer: DevicePointer, len: usize) -> Self {
        Self { device, pointer, len, owner: None, element: PhantomData }
    }

    pub(crate) fn uninitialized(stream: Stream<'_, Cuda>, len: usize) -> Result<Self, Error> {
        stream.check_not_capturing("make a buffer")?;
        let (device, element) = (stream.device(), size_of::<T>());
        let bytes = len.checked_mul(element).ok_or(Error::TooLarge { len, element })?;
        let mut buffer = Self { device, pointer: 0, len, owner: None, element: PhantomData };
        // The driver refuses to allocate nothing.
        if bytes > 0 {
            let context = stream.pool().backend().context(device)?;
            context.reclaim()?;
            // SAFETY: the pointer is to a local.
            buffer.pointer =
                context.call(|cuda| output(|out| unsafe { cuda.cuMemAlloc_v2(out, bytes) }))?;
            buffer.owner = Some(context);
        }
        Ok(buffer)
    }

    /// Calls `operation` with the buffer's size in bytes, unless that is zero.
    fn transfer(
        &self,
        stream: Stream<'_, Cuda>,
        operation: impl FnOnce(&Driver, Handle, usize) -> Result<(), stream::Error>,
    ) -> Result<(), Error> {
        same_device("buffer", self.device, stream)?;
        match self.len * size_of::<T>() {
            0 => Ok(()),
            bytes => Ok(stream.call(|cuda, queue| operation(cuda, queue, bytes))?),
        }
    }
}

impl<T> Buffer<T> {
    /// Drops it without waiting. The memory is freed when a buffer is next made or dropped.
    pub(crate) fn retire(mut self) {
        self.give_up_memory();
    }

    /// Returns the context that now has the memory to free.
    fn give_up_memory(&mut self) -> Option<Context> {
        // SAFETY: the memory is ours alone, and both callers are the buffer's last use.
        self.owner.take().inspect(|context| unsafe { context.retire(self.pointer) })
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // If the wait fails, the context repeats its error to later calls.
        let _ = self.give_up_memory().map(Context::reclaim);
    }
}

fn same_length(from: usize, to: usize) -> Result<(), Error> {
    if from == to { Ok(()) } else { Err(Error::LengthMismatch { from, to }) }
}

pub(crate) fn same_device(
    what: &'static str,
    device: usize,
    stream: Stream<'_, Cuda>,
) -> Result<(), Error> {
    let stream = stream.device();
    if device == stream { Ok(()) } else { Err(Error::WrongDevice { what, device, stream }) }
}
