//! Follows a command queue's progress with markers, since OpenCL cannot say whether it is idle.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use cl3::command_queue::{enqueue_marker_with_wait_list, finish, flush, release_command_queue};
use cl3::event::{self as events, CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::reports::Reports;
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
    reports: Arc<Reports>,
    unchecked: Mutex<Unchecked>,
}

/// The work that no synchronise has covered yet.
#[derive(Debug, Default)]
struct Unchecked {
    /// Oldest first. All are kept until they end, since one may succeed after another has failed.
    markers: VecDeque<Arc<Marker>>,
    /// The status of the first marker that failed.
    failure: Option<i32>,
    /// The position in the context's reports at which the work began.
    began: Option<usize>,
}

impl Unchecked {
    /// Forgets the markers that have ended, but not that one failed.
    fn collect(&mut self) -> Result<(), Error> {
        while let Some(marker) = self.markers.front() {
            match marker.status()? {
                CL_COMPLETE => {}
                code @ ..0 => self.failure = self.failure.or(Some(code)),
                _ => break,
            }
            self.markers.pop_front();
        }
        Ok(())
    }
}

impl OpenClQueue {
    pub(super) fn new(raw: *mut c_void, external: bool, reports: Arc<Reports>) -> Self {
        let began = external.then(|| reports.position());
        let unchecked = Mutex::new(Unchecked { began, ..Unchecked::default() });
        Self { handle: Handle(raw), external, reports, unchecked }
    }

    /// Notes that the queue has work, and returns the position in the reports at which that began.
    fn begin(&self) -> usize {
        *lock(&self.unchecked).began.get_or_insert_with(|| self.reports.position())
    }

    /// Enqueues a marker. In an in-order queue, one that waits for `after` holds back what follows.
    pub(super) fn mark(&self, after: Option<&OpenClEvent>) -> Result<OpenClEvent, Error> {
        let (count, list) =
            after.map_or((0, ptr::null()), |event| (1, &raw const event.marker.0.0));
        let began = self.begin();
        let mut unchecked = lock(&self.unchecked);
        unchecked.collect()?;
        // SAFETY: the queue is live, and `list` holds `count` live events. The driver refuses one of another context.
        let marker = unsafe { enqueue_marker_with_wait_list(self.handle.0, count, list) };
        let marker =
            Arc::new(Marker(Handle(marker.map_err(failed("clEnqueueMarkerWithWaitList"))?)));
        unchecked.markers.push_back(Arc::clone(&marker));
        drop(unchecked);
        // Unflushed commands need never start, and another queue could wait for them for ever.
        flush(self.handle.0).map_err(failed("clFlush"))?;
        Ok(OpenClEvent { marker, reports: Arc::clone(&self.reports), began })
    }

    pub(super) fn synchronize(&self) -> Result<(), Error> {
        finish(self.handle.0).map_err(failed("clFinish"))?;
        // `clFinish` succeeds even if a command failed. A driver then fails the marker behind it,
        // or reports through the context, or both.
        let mut unchecked = lock(&self.unchecked);
        unchecked.collect()?;
        let reported = self.reports.deliver(&mut unchecked.began);
        if unchecked.markers.is_empty() && !self.external {
            unchecked.began = None;
        }
        unchecked.failure.take().map_or(reported, |code| Err(command_failed(code)))
    }

    pub(super) fn query(&self) -> Result<bool, Error> {
        let known_work_done = self.known_work_done()?;
        if !known_work_done || !self.external {
            return Ok(known_work_done);
        }
        let (marker, start) = (self.mark(None)?, Instant::now());
        while !marker.query()? && start.elapsed() < MARKER_GRACE {
            thread::yield_now();
        }
        marker.query()
    }

    fn known_work_done(&self) -> Result<bool, Error> {
        let mut unchecked = lock(&self.unchecked);
        unchecked.collect()?;
        unchecked.failure.map_or(Ok(()), |code| Err(command_failed(code)))?;
        unchecked.began.map_or(Ok(()), |began| self.reports.check_since(began))?;
        Ok(unchecked.markers.is_empty())
    }
}

fn command_failed(status: i32) -> Error {
    failed("an OpenCL command")(status)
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
            queue.begin();
            let result = commands(queue.handle.0);
            queue.mark(None).map(|_| result)
        })?
    }
}

/// The OpenCL backend's side of an [`Event`](crate::gpu::stream::Event).
#[derive(Clone, Debug)]
pub struct OpenClEvent {
    marker: Arc<Marker>,
    reports: Arc<Reports>,
    /// The position in the reports at which the work before it began.
    began: usize,
}

impl OpenClEvent {
    pub(super) fn synchronize(&self) -> Result<(), Error> {
        events::wait_for_events(&[self.marker.0.0]).map_err(failed("clWaitForEvents"))?;
        self.reports.check_since(self.began)
    }

    pub(super) fn query(&self) -> Result<bool, Error> {
        match self.marker.status()? {
            code @ ..0 => Err(command_failed(code)),
            status => self.reports.check_since(self.began).map(|()| status == CL_COMPLETE),
        }
    }
}

#[derive(Debug)]
struct Marker(Handle);

impl Marker {
    /// `CL_COMPLETE`, an error code below it, or a stage above it.
    fn status(&self) -> Result<i32, Error> {
        let status = events::get_event_info(self.0.0, CL_EVENT_COMMAND_EXECUTION_STATUS);
        Ok(status.map_err(failed("clGetEventInfo"))?.to_int())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: this gives up our one reference. The driver keeps its own while commands wait.
        let _ = unsafe { events::release_event(self.0.0) };
    }
}
