//! One CUDA stream: calls on it, and what it keeps between them.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use super::driver::{Driver, Handle};
use super::event::is_capturing;
use super::reclaim::Progress;
use super::{Context, Cuda};
use crate::gpu::device::Workspace;
use crate::gpu::stream::{Error, Stream, lock};

/// The CUDA backend's side of a [`Stream`].
#[derive(Debug)]
pub struct CudaQueue {
    pub(super) context: Context,
    handle: Handle,
    owned: bool,
    progress: Arc<Progress>,
    pub(crate) workspace: Arc<Mutex<Workspace>>,
}

impl CudaQueue {
    /// # Safety
    ///
    /// `handle` must be a stream of `context` that stays live until the result is dropped.
    pub(super) unsafe fn new(context: Context, handle: Handle, owned: bool) -> Self {
        // SAFETY: the caller vouches for the stream, and `drop` closes this.
        let progress = unsafe { Progress::follow(context, handle) };
        if !owned {
            progress.set_used();
        }
        Self { context, handle, owned, progress, workspace: Arc::default() }
    }

    /// The stream, for a caller that may give it work.
    pub(super) fn lend(&self) -> Handle {
        self.progress.set_used();
        self.handle
    }

    /// Makes driver calls that give the stream no work.
    pub(super) fn inspect<T>(
        &self,
        calls: impl FnOnce(&Driver, Handle) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.context.call(|driver| calls(driver, self.handle))
    }

    /// Refuses `action` during a capture. The driver would refuse it too, but end the capture.
    pub(super) fn check_not_capturing(&self, action: &'static str) -> Result<(), Error> {
        // SAFETY: a queue's stream is live.
        let is_capturing = self.inspect(|cuda, stream| unsafe { is_capturing(cuda, stream) })?;
        if is_capturing { Err(Error::Capturing { action }) } else { Ok(()) }
    }

    /// Reports a sparse update that failed, once.
    pub(crate) fn take_failure(&self) -> Result<(), Error> {
        let mut workspace = lock(&self.workspace);
        if !workspace.may_have_failed() {
            return Ok(());
        }
        self.check_not_capturing("collect the outcome of a sparse update")?;
        self.inspect(|driver, stream| workspace.take_failure(driver, stream))
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        self.progress.close();
        if self.owned {
            // SAFETY: this is the stream's only owner.
            let _ = self.inspect(|driver, stream| unsafe { driver.cuStreamDestroy_v2(stream) });
        } else {
            // Freeing would wait for other streams, which releasing this one must not do.
            lock(&self.workspace).retire();
        }
    }
}

impl Stream<'_, Cuda> {
    /// The `CUstream`, to hand to another CUDA library. The caller must not destroy a pooled one.
    pub fn raw(self) -> Result<*mut c_void, Error> {
        self.with_queue(|queue| queue.lend().0)
    }

    /// Makes driver calls on this stream, in its context.
    pub(crate) fn call<T>(
        self,
        calls: impl FnOnce(&Driver, Handle) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_queue(|queue| {
            let result = queue.context.call(|driver| calls(driver, queue.lend()))?;
            // Its owner may begin a capture and then release it, leaving no later chance for this.
            if !queue.owned {
                queue.progress.mark()?;
            }
            Ok(result)
        })?
    }

    /// Refuses `action` if the stream is being captured into a graph.
    pub(crate) fn check_not_capturing(self, action: &'static str) -> Result<(), Error> {
        self.with_queue(|queue| queue.check_not_capturing(action))?
    }
}
