//! Events, and whether a stream is being captured into a graph.

use super::Context;
use super::driver::{CAPTURE_STATUS_NONE, Driver, EVENT_DISABLE_TIMING, Handle, is_ready, output};
use crate::gpu::stream::Error;

/// The CUDA backend's side of an [`Event`](crate::gpu::stream::Event).
#[derive(Debug)]
pub struct CudaEvent {
    context: Context,
    pub(super) handle: Handle,
    /// Whether it is a point in a graph. Streams can wait for such an event, but the host cannot.
    pub(super) is_captured: bool,
}

impl CudaEvent {
    /// # Safety
    ///
    /// `stream` must be live, and in `context`.
    pub(super) unsafe fn record(context: Context, stream: Handle) -> Result<Self, Error> {
        context.call(|cuda| {
            // SAFETY: the pointer is to a local.
            let handle = output(|out| unsafe { cuda.cuEventCreate(out, EVENT_DISABLE_TIMING) })?;
            let mut event = Self { context, handle, is_captured: false };
            // SAFETY: the event is new, and the caller vouches for the stream.
            unsafe {
                // Asked on both sides, since another thread may begin or end a capture in between.
                let was_capturing = is_capturing(cuda, stream)?;
                cuda.cuEventRecord(handle, stream)?;
                event.is_captured = was_capturing || is_capturing(cuda, stream)?;
            }
            Ok(event)
        })
    }

    pub(super) fn synchronize(&self) -> Result<(), Error> {
        self.check_not_captured()?;
        // SAFETY: the event is live.
        self.context.call(|cuda| unsafe { cuda.cuEventSynchronize(self.handle) })
    }

    pub(super) fn has_passed(&self) -> Result<bool, Error> {
        self.check_not_captured()?;
        // SAFETY: the event is live.
        is_ready(self.context.call(|cuda| unsafe { cuda.cuEventQuery(self.handle) }))
    }

    fn check_not_captured(&self) -> Result<(), Error> {
        let action = "wait for or query an event";
        if self.is_captured { Err(Error::Capturing { action }) } else { Ok(()) }
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner. The driver keeps it while streams wait for it.
        let _ = self.context.call(|driver| unsafe { driver.cuEventDestroy_v2(self.handle) });
    }
}

/// # Safety
///
/// `stream` must be live.
pub(super) unsafe fn is_capturing(cuda: &Driver, stream: Handle) -> Result<bool, Error> {
    // SAFETY: the caller vouches for the stream, and the pointer is to a local.
    Ok(output(|out| unsafe { cuda.cuStreamIsCapturing(stream, out) })? != CAPTURE_STATUS_NONE)
}
