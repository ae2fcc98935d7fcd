//! What a pool needs from a driver.

use super::{Error, Priority};

/// A source of in-order queues.
///
/// The pool checks device indices before it calls a method, and may call from any thread.
pub trait Backend: Send + Sync + 'static {
    /// An in-order queue.
    type Queue: Send + Sync;
    /// A point in a queue's order.
    type Event: Send + Sync;
    /// How a caller names a queue that it made itself.
    type Handle;

    /// The backend's name in messages.
    const NAME: &'static str;
    /// Addresses that the driver treats as aliases rather than queues, each with its meaning.
    const ALIASES: &'static [(usize, &'static str)] = &[];

    /// How many devices there are. A pool asks once.
    fn device_count(&self) -> usize;

    /// Makes a queue.
    fn create_queue(&self, device: usize, priority: Priority) -> Result<Self::Queue, Error>;

    /// The address behind `handle`, which becomes its stream ID.
    fn address(handle: &Self::Handle) -> usize;

    /// Checks that a caller's queue is in order and belongs to this backend's context for
    /// `device`, and finds its priority. The address is even, not null and not an alias.
    ///
    /// # Safety
    ///
    /// `handle` must name a live queue, and stay so until the result is dropped.
    unsafe fn adopt(
        &self,
        device: usize,
        handle: Self::Handle,
    ) -> Result<(Self::Queue, Priority), Error>;

    /// Called before a pool forgets a caller's queue, to report a failure that would be lost with
    /// it. After [`Error::Capturing`] the pool keeps the queue, and otherwise forgets it.
    fn release(&self, _queue: &Self::Queue) -> Result<(), Error> {
        Ok(())
    }

    /// Blocks until the work submitted so far has finished.
    fn synchronize(&self, queue: &Self::Queue) -> Result<(), Error>;

    /// Whether the work submitted so far has finished.
    fn query(&self, queue: &Self::Queue) -> Result<bool, Error>;

    /// Marks the end of the work submitted so far.
    fn record(&self, queue: &Self::Queue) -> Result<Self::Event, Error>;

    /// Holds back the queue's later work until `event`, without blocking the caller.
    fn wait(&self, queue: &Self::Queue, event: &Self::Event) -> Result<(), Error>;

    /// Blocks until the work before `event` has finished.
    fn synchronize_event(&self, event: &Self::Event) -> Result<(), Error>;

    /// Whether the work before `event` has finished.
    fn query_event(&self, event: &Self::Event) -> Result<bool, Error>;
}
