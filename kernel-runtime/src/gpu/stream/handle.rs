//! Streams and events: what a pool's users hold.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Backend, Error, Pool, Priority, StreamGuard, StreamId, Trace};

/// A copyable name for one in-order queue of a [`Pool`].
///
/// How work is submitted depends on the backend: closures on the host, commands on OpenCL, and
/// launches and copies from the `ptx` module on CUDA.
pub struct Stream<'pool, B: Backend> {
    pub(super) pool: &'pool Pool<B>,
    pub(super) device: usize,
    pub(super) id: StreamId,
    pub(super) priority: Priority,
}

impl<'pool, B: Backend> Stream<'pool, B> {
    /// The pool that the stream came from.
    pub fn pool(self) -> &'pool Pool<B> {
        self.pool
    }

    /// The index of the stream's device.
    pub fn device(self) -> usize {
        self.device
    }

    /// The ID, which [`Pool::stream_from_id`] turns back into this stream.
    pub fn id(self) -> StreamId {
        self.id
    }

    /// The priority. An external queue's is the one that its driver reported.
    pub fn priority(self) -> Priority {
        self.priority
    }

    /// Makes this the thread's current stream on its device. The current device stays as it is.
    pub fn make_current(self) {
        self.pool.current.set_stream(self.device, self.id);
    }

    /// Makes this stream and its device current until the guard is dropped.
    pub fn enter(self) -> StreamGuard<'pool> {
        self.pool.current.enter(self.device, self.id)
    }

    /// Blocks until the work submitted so far has finished, and reports what failed in it.
    pub fn synchronize(self) -> Result<(), Error> {
        let outcome = self.with_queue(|queue| self.pool.backend().synchronize(queue))?;
        self.pool.trace(Trace::StreamSynchronized { device: self.device, id: self.id });
        outcome
    }

    /// Whether the work submitted so far has finished.
    pub fn query(self) -> Result<bool, Error> {
        self.with_queue(|queue| self.pool.backend().query(queue))?
    }

    /// Marks the end of the work submitted so far.
    pub fn record(self) -> Result<Event<'pool, B>, Error> {
        static RECORDED: AtomicU64 = AtomicU64::new(0);
        let Self { pool, device, id, .. } = self;
        let inner = self.with_queue(|queue| pool.backend().record(queue))??;
        let serial = RECORDED.fetch_add(1, Ordering::Relaxed);
        pool.trace(Trace::EventRecorded { device, id, event: serial });
        Ok(Event { pool, inner, serial })
    }

    /// Holds back this stream's later work until `event`. It returns at once, and the event may
    /// then be dropped.
    pub fn wait(self, event: &Event<'_, B>) -> Result<(), Error> {
        let Self { pool, device, id, .. } = self;
        self.with_queue(|queue| pool.backend().wait(queue, &event.inner))??;
        pool.trace(Trace::EventAwaited { device, id, event: event.serial });
        Ok(())
    }

    /// Lends the backend's queue, which is how a backend outside this crate submits work.
    pub fn with_queue<T>(self, action: impl FnOnce(&B::Queue) -> T) -> Result<T, Error> {
        self.pool.with_queue(self.device, self.id, action)
    }

    fn key(&self) -> (*const Pool<B>, usize, StreamId) {
        (self.pool, self.device, self.id)
    }
}

impl_copy!([B: Backend] Stream<'_, B>);

impl<B: Backend> PartialEq for Stream<'_, B> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl<B: Backend> Eq for Stream<'_, B> {}

impl<B: Backend> Hash for Stream<'_, B> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl<B: Backend> fmt::Display for Stream<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {} on {} device {}", self.id, B::NAME, self.device)
    }
}

impl<B: Backend> fmt::Debug for Stream<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.priority)
    }
}

/// A point in a stream's order, made by [`Stream::record`].
pub struct Event<'pool, B: Backend> {
    pool: &'pool Pool<B>,
    inner: B::Event,
    serial: u64,
}

impl<B: Backend> Event<'_, B> {
    /// The number that stands for this event in a [`Trace`], unique within the process.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Blocks until the work before the event has finished, and reports what failed in it.
    pub fn synchronize(&self) -> Result<(), Error> {
        let outcome = self.pool.backend().synchronize_event(&self.inner);
        self.pool.trace(Trace::EventSynchronized { event: self.serial });
        outcome
    }

    /// Whether the work before the event has finished.
    pub fn query(&self) -> Result<bool, Error> {
        self.pool.backend().query_event(&self.inner)
    }
}

impl<B: Backend> fmt::Debug for Event<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("serial", &self.serial).finish_non_exhaustive()
    }
}
