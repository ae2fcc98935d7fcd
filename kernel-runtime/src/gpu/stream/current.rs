//! Each thread's current device and current streams.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use super::{Priority, STREAMS_PER_PRIORITY, StreamId};

/// The last, so that the first streams taken from the pool run beside it rather than behind it.
const FIRST_CURRENT: StreamId = StreamId::pooled(Priority::Normal, STREAMS_PER_PRIORITY - 1);

/// What one thread has chosen in one pool.
struct Choice {
    pool: Weak<()>,
    device: usize,
    /// By device.
    streams: Box<[StreamId]>,
}

thread_local! {
    static CHOICES: RefCell<Vec<Choice>> = const { RefCell::new(Vec::new()) };
}

/// A pool's key to its [`Choice`] on each thread.
///
/// A thread that has chosen nothing, or whose locals are already destroyed, sees the defaults.
#[derive(Debug)]
pub(super) struct Current {
    identity: Arc<()>,
    device_count: usize,
}

impl Current {
    #[inline]
    pub(super) fn new(device_count: usize) -> Self {
        Self { identity: Arc::new(()), device_count }
    }

    #[inline]
    pub(super) fn device(&self) -> usize {
        // With nothing to choose from, spare a look-up that costs a third of taking a stream.
        if self.device_count == 1 {
            return 0;
        }
        self.read(|choice| choice.device).unwrap_or(0)
    }

    #[inline]
    pub(super) fn stream(&self, device: usize) -> StreamId {
        self.read(|choice| choice.streams[device]).unwrap_or(FIRST_CURRENT)
    }

    /// Both in one look-up.
    #[inline]
    pub(super) fn device_and_stream(&self) -> (usize, StreamId) {
        self.read(|choice| (choice.device, choice.streams[choice.device]))
            .unwrap_or((0, FIRST_CURRENT))
    }

    #[inline]
    pub(super) fn set_device(&self, device: usize) {
        self.write(|choice| choice.device = device);
    }

    #[inline]
    pub(super) fn set_stream(&self, device: usize, id: StreamId) {
        self.write(|choice| choice.streams[device] = id);
    }

    #[inline]
    pub(super) fn enter(&self, device: usize, id: StreamId) -> StreamGuard<'_> {
        let guard = StreamGuard {
            current: self,
            device,
            outer_device: self.device(),
            outer_stream: self.stream(device),
            not_send: PhantomData,
        };
        self.set_device(device);
        self.set_stream(device, id);
        guard
    }

    #[inline]
    fn owns(&self, choice: &Choice) -> bool {
        choice.pool.as_ptr() == Arc::as_ptr(&self.identity)
    }

    #[inline]
    fn read<T>(&self, get: impl FnOnce(&Choice) -> T) -> Option<T> {
        CHOICES
            .try_with(|all| all.borrow().iter().find(|choice| self.owns(choice)).map(get))
            .ok()?
    }

    fn write(&self, set: impl FnOnce(&mut Choice)) {
        let _ = CHOICES.try_with(|all| {
            let mut all = all.borrow_mut();
            let position = all.iter().position(|choice| self.owns(choice)).unwrap_or_else(|| {
                all.retain(|choice| choice.pool.strong_count() > 0);
                all.push(Choice {
                    pool: Arc::downgrade(&self.identity),
                    device: 0,
                    streams: vec![FIRST_CURRENT; self.device_count].into(),
                });
                all.len() - 1
            });
            set(&mut all[position]);
        });
    }
}

/// Restores the thread's current device and stream when dropped. Made by
/// [`Stream::enter`](super::Stream::enter).
///
/// It belongs to the thread that made it:
///
/// ```compile_fail,E0277
/// # use kernel_runtime::gpu::backends::Host;
/// let guard = Host::pool().stream(0).unwrap().enter();
/// std::thread::spawn(move || drop(guard));
/// ```
#[derive(Debug)]
#[must_use = "the stream is current only until the guard is dropped"]
pub struct StreamGuard<'pool> {
    current: &'pool Current,
    device: usize,
    outer_device: usize,
    outer_stream: StreamId,
    not_send: PhantomData<*const ()>,
}

impl Drop for StreamGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.current.set_stream(self.device, self.outer_stream);
        self.current.set_device(self.outer_device);
    }
}
