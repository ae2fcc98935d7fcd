//! Follows a command queue's progress with markers, since OpenCL cannot say whether it is idle.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use cl3::command_queue::{enqueue_marker_with_wait_list, finish, flush, release_command_queue};
use cl3::event::{self as events, CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::{Handle, OpenCl, failed};
use crate::gpu::stream::{Error, Stream, lock};

/// How long a query gives a new marker to pass through an idle external queue.
const MARKER_GRACE: Duration = Duration::from_millis(2);

/// The OpenCL backend's side of a [`Stream`].
#[derive(Debug)]
pub struct OpenClQueue {
    /// One reference to it is ours.
    handle: Handle,
    /// Whether its owner may enqueue on it without telling us.
    external: bool,
    /// The marker behind the last work that we know of.
    last: Mutex<Option<OpenClEvent>>,
}

impl OpenClQueue {
    pub(super) fn new(raw: *mut c_void, external: bool) -> Self {
        Self { handle: Handle(raw), external, last: Mutex::default() }
    }

    /// Enqueues a marker. In an in-order queue, one that waits for `after` holds back what follows.
    pub(super) fn mark(&self, after: Option<&OpenClEvent>) -> Result<OpenClEvent, Error> {
        let (count, list) = after.map_or((0, ptr::null()), |event| (1, ptr::from_ref(event.raw())));
        let mut last = lock(&self.last);
        // SAFETY: the queue is live, and `list` holds `count` live events.
        let marker = unsafe { enqueue_marker_with_wait_list(self.handle.0, count, list) };
        let marker = Handle(marker.map_err(failed("clEnqueueMarkerWithWaitList"))?);
        let event = last.insert(OpenClEvent(Arc::new(Marker(marker)))).clone();
        drop(last);
        // Unflushed commands need never start, and another queue could wait for them for ever.
        flush(self.handle.0).map_err(failed("clFlush"))?;
        Ok(event)
    }

    pub(super) fn synchronize(&self) -> Result<(), Error> {
        finish(self.handle.0).map_err(failed("clFinish"))?;
        // `clFinish` succeeds even if a command failed; the marker behind it fails with it.
        let mut last = lock(&self.last);
        let passed = last.as_ref().map_or(Ok(true), OpenClEvent::has_passed);
        if !matches!(passed, Ok(false)) {
            *last = None;
        }
        passed.map(drop)
    }

    pub(super) fn query(&self) -> Result<bool, Error> {
        let known_work_done =
            lock(&self.last).as_ref().map_or(Ok(true), OpenClEvent::has_passed)?;
        if !known_work_done || !self.external {
            return Ok(known_work_done);
        }
        let (marker, start) = (self.mark(None)?, Instant::now());
        while !marker.has_passed()? && start.elapsed() < MARKER_GRACE {
            thread::yield_now();
        }
        marker.has_passed()
    }
}

impl Drop for OpenClQueue {
    fn drop(&mut self) {
        // SAFETY: this gives up our one reference.
        let _ = unsafe { release_command_queue(self.handle.0) };
    }
}

impl Stream<'_, OpenCl> {
    /// Lends the `cl_command_queue` to `commands`, then starts what they enqueued.
    ///
    /// Enqueue on a pooled stream only in here: that is how [`query`](Self::query) learns of it.
    pub fn submit<T>(self, commands: impl FnOnce(*mut c_void) -> T) -> Result<T, Error> {
        self.with_queue(|queue| {
            let result = commands(queue.handle.0);
            queue.mark(None).map(|_| result)
        })?
    }
}

/// The OpenCL backend's side of an [`Event`](crate::gpu::stream::Event).
#[derive(Clone, Debug)]
pub struct OpenClEvent(Arc<Marker>);

impl OpenClEvent {
    fn raw(&self) -> &*mut c_void {
        let Marker(Handle(raw)) = &*self.0;
        raw
    }

    pub(super) fn synchronize(&self) -> Result<(), Error> {
        events::wait_for_events(&[*self.raw()]).map_err(failed("clWaitForEvents"))
    }

    pub(super) fn has_passed(&self) -> Result<bool, Error> {
        let status = events::get_event_info(*self.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        match status.map_err(failed("clGetEventInfo"))?.to_int() {
            code @ ..0 => Err(failed("an OpenCL command")(code)),
            status => Ok(status == CL_COMPLETE),
        }
    }
}

#[derive(Debug)]
struct Marker(Handle);

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: this gives up our one reference. The driver keeps its own while commands wait.
        let _ = unsafe { events::release_event(self.0.0) };
    }
}
