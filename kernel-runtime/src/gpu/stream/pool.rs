//! The pool: makes a device's queues on first use, hands them out in turn, and resolves IDs.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use super::current::Current;
use super::{Backend, Error, Priority, STREAMS_PER_PRIORITY, Stream, StreamId, Trace, lock};

type Hook = Arc<dyn Fn(Trace) + Send + Sync>;

/// 32 in-order queues for each of three priorities on each of a backend's devices.
///
/// Streams are shared, not leased: the 33rd request for a priority gets the first queue again.
pub struct Pool<B: Backend> {
    devices: Box<[Device<B>]>,
    pub(super) current: Current,
    hook: Mutex<Option<Hook>>,
    // Last, so that it outlives the queues.
    backend: B,
}

struct Device<B: Backend> {
    /// By priority, then by index.
    lanes: OnceCell<Vec<Lane<B>>>,
    external: Mutex<HashMap<StreamId, Arc<External<B>>>>,
}

/// The queues of one priority.
struct Lane<B: Backend> {
    queues: Vec<B::Queue>,
    taken: AtomicUsize,
}

struct External<B: Backend> {
    queue: B::Queue,
    priority: Priority,
}

impl<B: Backend> Pool<B> {
    /// A pool with no queues yet. Each stock backend also has a process-wide one, such as
    /// [`Host::pool`](crate::gpu::backends::Host::pool).
    pub fn new(backend: B) -> Self {
        let count = backend.device_count();
        let device = |_| Device { lanes: OnceCell::new(), external: Mutex::default() };
        Self {
            devices: (0..count).map(device).collect(),
            current: Current::new(count),
            hook: Mutex::default(),
            backend,
        }
    }

    /// The backend, for what is particular to it.
    pub fn backend(&self) -> &B {
        &self.backend
    }

    /// How many devices there are.
    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    /// This thread's current device, which starts as 0.
    #[inline]
    pub fn current_device(&self) -> usize {
        self.current.device()
    }

    /// Changes this thread's current device.
    pub fn set_current_device(&self, device: usize) -> Result<(), Error> {
        self.device(device).map(|_| self.current.set_device(device))
    }

    /// The next stream of a priority on the current device. See [`stream_on`](Self::stream_on).
    #[inline]
    pub fn stream(&self, priority: impl Into<Priority>) -> Result<Stream<'_, B>, Error> {
        self.stream_on(self.current_device(), priority)
    }

    /// The next stream of a priority, given as a [`Priority`] or as a number to clamp.
    ///
    /// The first use of a device makes its queues. After that, this takes no lock and allocates
    /// nothing.
    #[inline]
    pub fn stream_on(
        &self,
        device: usize,
        priority: impl Into<Priority>,
    ) -> Result<Stream<'_, B>, Error> {
        let priority = priority.into();
        let turn = self.lanes(device)?[priority.kind()].taken.fetch_add(1, Ordering::Relaxed);
        let id = StreamId::pooled(priority, turn % STREAMS_PER_PRIORITY);
        Ok(Stream { pool: self, device, id, priority })
    }

    /// This thread's current stream on its current device.
    #[inline]
    pub fn current_stream(&self) -> Result<Stream<'_, B>, Error> {
        let (device, id) = self.current.device_and_stream();
        self.stream_from_id(device, id)
    }

    /// This thread's current stream on `device`, which starts as the last normal one.
    pub fn current_stream_on(&self, device: usize) -> Result<Stream<'_, B>, Error> {
        self.device(device)?;
        self.stream_from_id(device, self.current.stream(device))
    }

    /// The stream that `id` names on `device`. IDs are looked up and never dereferenced, so a
    /// forged one is an error.
    #[inline]
    pub fn stream_from_id(&self, device: usize, id: StreamId) -> Result<Stream<'_, B>, Error> {
        let priority = match id.slot() {
            Some((priority, _)) => self.lanes(device).map(|_| priority)?,
            None => self.external(device, id)?.priority,
        };
        Ok(Stream { pool: self, device, id, priority })
    }

    /// Wraps a queue that the caller made, with its address as the ID.
    ///
    /// The queue must be in order, belong to `device` and to the backend's context, and have an
    /// even, non-null address. It never comes up in the round-robin.
    ///
    /// # Safety
    ///
    /// A handle that is even, not null and none of the backend's [aliases](Backend::ALIASES) must
    /// name a live queue. It must stay live until the pool is dropped, or until
    /// [`release_external`](Self::release_external) and every other call on the stream return.
    pub unsafe fn wrap_external(
        &self,
        device: usize,
        handle: B::Handle,
    ) -> Result<Stream<'_, B>, Error> {
        let registry = &self.device(device)?.external;
        let address = B::address(&handle);
        let id = StreamId::from_bits(address as u64);
        let refuse = |reason: &str| Err(Error::external(device, address, reason));
        if let Some((_, meaning)) = B::ALIASES.iter().find(|(alias, _)| *alias == address) {
            return refuse(&format!("it stands for {meaning}; pass a queue that you created"));
        }
        if address == 0 {
            return refuse("it is null");
        }
        if !id.is_external() {
            return refuse("it is odd, and odd IDs name pooled streams");
        }
        // SAFETY: the caller keeps the queue live for as long as the registry holds it.
        let (queue, priority) = unsafe { self.backend.adopt(device, handle) }?;
        let adopted = Arc::new(External { queue, priority });
        // A queue that is wrapped already keeps its state, which may hold a failure to report.
        let priority = lock(registry).entry(id).or_insert_with(|| Arc::clone(&adopted)).priority;
        Ok(Stream { pool: self, device, id, priority })
    }

    /// Forgets a wrapped queue, without destroying it. Its ID is an error from then on, also on
    /// threads where it is current.
    ///
    /// It does not wait, unless a CUDA stream has had a sparse update since it was last
    /// synchronised. It then waits for that stream alone, and returns the update's failure, if
    /// any, having forgotten the stream all the same. If a capture forbids that wait, the error is
    /// [`Error::Capturing`] and the stream stays wrapped.
    pub fn release_external(&self, device: usize, id: StreamId) -> Result<(), Error> {
        let external = self.external(device, id)?;
        let outcome = self.backend.release(&external.queue);
        if !matches!(outcome, Err(Error::Capturing { .. })) {
            lock(&self.device(device)?.external).remove(&id);
        }
        outcome
    }

    /// Waits for every pooled stream of the current device.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.synchronize_device(self.current_device())
    }

    /// Waits for every pooled stream of `device`, even if some fail. External queues are left out.
    pub fn synchronize_device(&self, device: usize) -> Result<(), Error> {
        let queues = self.lanes(device)?.iter().flat_map(|lane| &lane.queues);
        let mut others: Vec<_> = StreamId::all_pooled()
            .zip(queues)
            .filter_map(|(id, queue)| Some((id, self.backend.synchronize(queue).err()?)))
            .collect();
        self.trace(Trace::DeviceSynchronized { device });
        if others.is_empty() {
            return Ok(());
        }
        let (id, cause) = others.remove(0);
        Err(Error::StreamsFailed { device, id, cause: Box::new(cause), others })
    }

    /// Calls `hook` after each [`Trace`], on the thread that caused it, in place of any earlier
    /// hook. The hook may use the pool.
    pub fn set_trace_hook(&self, hook: impl Fn(Trace) + Send + Sync + 'static) {
        // Bound, so that it is dropped after the lock: its destructor may use the pool too.
        let _earlier = lock(&self.hook).replace(Arc::new(hook));
    }

    /// Removes the trace hook.
    pub fn clear_trace_hook(&self) {
        let _earlier = lock(&self.hook).take();
    }

    pub(super) fn trace(&self, trace: Trace) {
        // The hook runs unlocked, so that it may use the pool.
        let hook = lock(&self.hook).clone();
        if let Some(hook) = hook {
            hook(trace);
        }
    }

    pub(super) fn with_queue<T>(
        &self,
        device: usize,
        id: StreamId,
        action: impl FnOnce(&B::Queue) -> T,
    ) -> Result<T, Error> {
        Ok(match id.slot() {
            Some((priority, index)) => action(&self.lanes(device)?[priority.kind()].queues[index]),
            None => action(&self.external(device, id)?.queue),
        })
    }

    fn device(&self, device: usize) -> Result<&Device<B>, Error> {
        self.devices.get(device).ok_or_else(|| Error::no_device(self.backend(), device))
    }

    fn external(&self, device: usize, id: StreamId) -> Result<Arc<External<B>>, Error> {
        let found = lock(&self.device(device)?.external).get(&id).cloned();
        found.ok_or(Error::UnknownStream { device, id })
    }

    #[inline]
    fn lanes(&self, device: usize) -> Result<&[Lane<B>], Error> {
        match self.devices.get(device).and_then(|device| device.lanes.get()) {
            Some(lanes) => Ok(lanes),
            None => self.create_lanes(device),
        }
    }

    /// A failure drops the queues made so far, and the next call starts again.
    #[cold]
    fn create_lanes(&self, device: usize) -> Result<&[Lane<B>], Error> {
        let create_lane = |priority| {
            let queues = (0..STREAMS_PER_PRIORITY)
                .map(|_| self.backend.create_queue(device, priority))
                .collect::<Result<_, Error>>()?;
            Ok(Lane { queues, taken: AtomicUsize::new(0) })
        };
        let mut created = false;
        let lanes = self.device(device)?.lanes.get_or_try_init(|| {
            created = true;
            Priority::ALL.into_iter().map(create_lane).collect::<Result<_, Error>>()
        })?;
        // Outside the cell, where a hook that uses the pool would deadlock.
        if created {
            StreamId::all_pooled().for_each(|id| self.trace(Trace::StreamCreated { device, id }));
        }
        Ok(lanes)
    }
}

impl<B: Backend> fmt::Debug for Pool<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("backend", &B::NAME)
            .field("devices", &self.devices.len())
            .finish_non_exhaustive()
    }
}
