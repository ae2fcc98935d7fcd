//! Frees device memory once no stream can be using it, without synchronising the context.
//!
//! CUDA forbids synchronising a context while any of its streams is being captured into a graph,
//! and cannot say whether one is. So every pool's streams are listed here, and memory is freed
//! after an event on each of them. A stream that is being captured cannot give such an event, and
//! the memory then stays retired until a later call.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::driver::{DevicePointer, Handle};
use super::event::is_capturing;
use super::{Context, CudaEvent};
use crate::gpu::stream::{Error, lock};

/// The streams of all pools, and those that have left a pool with work unfinished.
static STREAMS: Mutex<Vec<Arc<Progress>>> = Mutex::new(Vec::new());
/// Memory that has no owner, and may still be in use on the device, with its context.
static RETIRED: Mutex<Vec<(Handle, DevicePointer)>> = Mutex::new(Vec::new());

/// How far one stream's work reaches.
#[derive(Debug)]
pub(super) struct Progress {
    context: Context,
    /// Most pooled streams never have work, and are passed over.
    is_used: AtomicBool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// `None` once the stream has left its pool, and so may have been destroyed.
    stream: Option<Handle>,
    /// The last event recorded outside a capture.
    last: Option<Arc<CudaEvent>>,
}

impl Progress {
    /// # Safety
    ///
    /// `stream` must be in `context`, and stay live until [`close`](Self::close) returns.
    pub(super) unsafe fn follow(context: Context, stream: Handle) -> Arc<Self> {
        let state = Mutex::new(State { stream: Some(stream), last: None });
        let progress = Arc::new(Self { context, is_used: AtomicBool::new(false), state });
        lock(&STREAMS).push(Arc::clone(&progress));
        progress
    }

    /// Notes that the stream may be given work. Whoever then frees memory that the work uses has
    /// been handed that memory by this thread, so no stronger ordering is needed.
    pub(super) fn set_used(&self) {
        self.is_used.store(true, Ordering::Relaxed);
    }

    /// Records an event behind the stream's work. Returns false if a capture prevents that.
    pub(super) fn mark(&self) -> Result<bool, Error> {
        let mut state = lock(&self.state);
        let stream = state.stream.filter(|_| self.is_used.load(Ordering::Relaxed));
        let Some(stream) = stream else { return Ok(true) };
        // Asked first, since recording fails in a capture that its owner has invalidated.
        // SAFETY: the stream is live until `close`, which needs this lock.
        if self.context.call(|cuda| unsafe { is_capturing(cuda, stream) })? {
            return Ok(false);
        }
        // SAFETY: as above.
        let event = unsafe { CudaEvent::record(self.context, stream) }?;
        if event.is_captured {
            return Ok(false);
        }
        state.last = Some(Arc::new(event));
        Ok(true)
    }

    /// Stops using the stream, without waiting. It stays listed until its work has finished.
    pub(super) fn close(&self) {
        // If this fails, the context is broken and runs no more work. During a capture no event can be recorded, so
        // work that was queued since the last mark is not waited for.
        let _ = self.mark();
        lock(&self.state).stream = None;
        lock(&STREAMS).retain(|progress| !progress.is_finished());
    }

    fn is_finished(&self) -> bool {
        let state = lock(&self.state);
        let has_passed = |event: &Arc<CudaEvent>| event.has_passed().unwrap_or(true);
        state.stream.is_none() && state.last.as_ref().is_none_or(has_passed)
    }
}

impl Context {
    /// Hands memory over for a later [`reclaim`](Self::reclaim) to free.
    ///
    /// # Safety
    ///
    /// `pointer` must be an allocation of this context, which no work queued from now on uses.
    pub(crate) unsafe fn retire(self, pointer: DevicePointer) {
        lock(&RETIRED).push((self.handle, pointer));
    }

    /// If the context has retired memory, waits for its streams and frees that memory. While one
    /// of them is being captured, does neither.
    pub(crate) fn reclaim(self) -> Result<(), Error> {
        let is_ours = |(context, _): &mut (Handle, _)| *context == self.handle;
        let retired: Vec<_> = lock(&RETIRED).extract_if(.., is_ours).collect();
        if retired.is_empty() {
            return Ok(());
        }
        let waited = self.wait_for_streams();
        if !matches!(waited, Ok(true)) {
            lock(&RETIRED).extend(retired);
            return waited.map(drop);
        }
        self.call(|cuda| {
            // SAFETY: each was retired once, before the events that have now passed were recorded.
            retired.into_iter().try_for_each(|(_, pointer)| unsafe { cuda.cuMemFree_v2(pointer) })
        })
    }

    /// Returns false at once if a stream is being captured.
    fn wait_for_streams(self) -> Result<bool, Error> {
        let mut streams = lock(&STREAMS).clone();
        streams.retain(|progress| progress.context.handle == self.handle);
        for progress in &streams {
            if !progress.mark()? {
                return Ok(false);
            }
        }
        for progress in &streams {
            let last = lock(&progress.state).last.clone();
            last.map_or(Ok(()), |event| event.synchronize())?;
        }
        Ok(true)
    }
}
