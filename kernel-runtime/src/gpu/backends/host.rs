//! The host backend: in-order queues of closures, each with a thread of its own.
//!
//! Jobs wait for other queues' events, which could deadlock the workers of a shared thread pool.
//!
//! Its functions are `#[inline]`, so that only a program that uses them compiles them.

use std::any::Any;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, ThreadId};

use once_cell::sync::OnceCell;

use crate::gpu::stream::{Backend, Error, Pool, Priority, Stream, lock};

/// What a host job returns.
pub type JobResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

type Job = Box<dyn FnOnce() -> JobResult + Send>;

/// Queues that run closures, and so the CPU kernels, with nothing installed.
///
/// A priority selects a set of queues; it does not change how the OS schedules their threads.
#[derive(Debug)]
pub struct Host {
    devices: usize,
}

impl Host {
    /// The process-wide pool, which has one device.
    #[inline]
    pub fn pool() -> &'static Pool<Self> {
        // rustc compiles the destructor of a static, though it never runs.
        static POOL: ManuallyDrop<OnceCell<Pool<Host>>> = ManuallyDrop::new(OnceCell::new());
        POOL.get_or_init(|| Pool::new(Host::with_devices(1)))
    }

    /// A backend for [`Pool::new`] that poses as several devices, to try multi-GPU code without
    /// GPUs.
    pub fn with_devices(devices: usize) -> Self {
        Self { devices }
    }
}

impl Backend for Host {
    type Queue = HostQueue;
    type Event = HostEvent;
    type Handle = HostQueue;

    const NAME: &'static str = "host";

    fn device_count(&self) -> usize {
        self.devices
    }

    #[inline]
    fn create_queue(&self, device: usize, priority: Priority) -> Result<HostQueue, Error> {
        Ok(HostQueue::new(device, priority))
    }

    fn address(queue: &HostQueue) -> usize {
        Arc::as_ptr(&queue.0).addr()
    }

    #[inline]
    unsafe fn adopt(
        &self,
        device: usize,
        queue: HostQueue,
    ) -> Result<(HostQueue, Priority), Error> {
        let Queue { device: home, priority, .. } = *queue.0;
        if home != device {
            let reason = format!("it is on device {home}");
            return Err(Error::external(device, Self::address(&queue), reason));
        }
        Ok((queue, priority))
    }

    #[inline]
    fn synchronize(&self, queue: &HostQueue) -> Result<(), Error> {
        queue.record().synchronize()
    }

    #[inline]
    fn query(&self, queue: &HostQueue) -> Result<bool, Error> {
        Ok(queue.record().has_passed())
    }

    #[inline]
    fn record(&self, queue: &HostQueue) -> Result<HostEvent, Error> {
        Ok(queue.record())
    }

    #[inline]
    fn wait(&self, queue: &HostQueue, event: &HostEvent) -> Result<(), Error> {
        if event.has_passed() {
            return Ok(());
        }
        let (timeline, jobs) = (Arc::clone(&event.timeline), event.jobs);
        queue.enqueue(move || Ok(timeline.wait_for(jobs).map(drop)?))
    }

    #[inline]
    fn synchronize_event(&self, event: &HostEvent) -> Result<(), Error> {
        event.synchronize()
    }

    #[inline]
    fn query_event(&self, event: &HostEvent) -> Result<bool, Error> {
        Ok(event.has_passed())
    }
}

impl Stream<'_, Host> {
    /// Runs `job` on the stream's thread, after the jobs before it.
    ///
    /// If it fails or panics, later jobs still run, and the next synchronise that covers it, of
    /// the stream, an event or the device, returns the error once.
    pub fn enqueue(self, job: impl FnOnce() -> JobResult + Send + 'static) -> Result<(), Error> {
        self.with_queue(|queue| queue.enqueue(job))?
    }
}

/// A host queue. Make one to [wrap](crate::gpu::stream::Pool::wrap_external) as a stream that no
/// other user of the pool is handed.
///
/// Clones name the same queue. Its thread starts with the first job, and ends once the last clone
/// is dropped and the remaining jobs have run.
#[derive(Clone, Debug)]
pub struct HostQueue(Arc<Queue>);

#[derive(Debug)]
struct Queue {
    device: usize,
    priority: Priority,
    worker: OnceCell<mpsc::Sender<Job>>,
    timeline: Arc<Timeline>,
}

impl HostQueue {
    /// An empty queue.
    #[inline]
    pub fn new(device: usize, priority: Priority) -> Self {
        let (worker, timeline) = Default::default();
        Self(Arc::new(Queue { device, priority, worker, timeline }))
    }

    #[inline]
    fn enqueue(&self, job: impl FnOnce() -> JobResult + Send + 'static) -> Result<(), Error> {
        let worker = self.0.worker.get_or_try_init(|| self.start_worker())?;
        // Sent under the lock, so that the count and the channel agree on the order.
        let mut progress = lock(&self.0.timeline.progress);
        worker.send(Box::new(job)).map_err(|_| Error::Other("a queue's thread has gone".into()))?;
        progress.submitted += 1;
        Ok(())
    }

    #[inline]
    fn record(&self) -> HostEvent {
        let timeline = Arc::clone(&self.0.timeline);
        let jobs = lock(&timeline.progress).submitted;
        HostEvent { timeline, jobs }
    }

    #[inline]
    fn start_worker(&self) -> Result<mpsc::Sender<Job>, Error> {
        let (sender, jobs) = mpsc::channel();
        let timeline = Arc::clone(&self.0.timeline);
        thread::Builder::new()
            .name("kernels-stream".into())
            .spawn(move || timeline.run(jobs))
            .map_err(|error| {
                Error::Other(format!("cannot start a queue's thread: {error}").into())
            })?;
        Ok(sender)
    }
}

/// The host backend's side of an [`Event`](crate::gpu::stream::Event).
#[derive(Debug)]
pub struct HostEvent {
    timeline: Arc<Timeline>,
    /// How many jobs come before the event.
    jobs: u64,
}

impl HostEvent {
    #[inline]
    fn has_passed(&self) -> bool {
        lock(&self.timeline.progress).finished >= self.jobs
    }

    /// Waits, and takes the failures before the event, so that each is reported once.
    #[inline]
    fn synchronize(&self) -> Result<(), Error> {
        let mut progress = self.timeline.wait_for(self.jobs)?;
        let covered = progress.failures.partition_point(|(job, _)| *job < self.jobs);
        let failures: Vec<_> = progress.failures.drain(..covered).collect();
        drop(progress);

        let later = covered.saturating_sub(1);
        match failures.into_iter().next() {
            None => Ok(()),
            Some((_, Failure::Returned(cause))) => Err(Error::JobFailed { cause, later }),
            Some((_, Failure::Panicked(message))) => Err(Error::JobPanicked { message, later }),
        }
    }
}

#[derive(Debug, Default)]
struct Timeline {
    progress: Mutex<Progress>,
    advanced: Condvar,
}

#[derive(Debug, Default)]
struct Progress {
    submitted: u64,
    finished: u64,
    /// Those not yet reported, each with its job's position.
    failures: VecDeque<(u64, Failure)>,
    worker: Option<ThreadId>,
}

#[derive(Debug)]
enum Failure {
    Returned(Box<dyn std::error::Error + Send + Sync>),
    Panicked(String),
}

impl Timeline {
    #[inline]
    fn run(&self, jobs: mpsc::Receiver<Job>) {
        lock(&self.progress).worker = Some(thread::current().id());
        for (position, job) in (0..).zip(jobs) {
            let failure = match catch_unwind(AssertUnwindSafe(job)) {
                Ok(result) => result.err().map(Failure::Returned),
                Err(payload) => Some(Failure::Panicked(panic_message(payload))),
            };
            let mut progress = lock(&self.progress);
            progress.failures.extend(failure.map(|failure| (position, failure)));
            progress.finished += 1;
            self.advanced.notify_all();
        }
    }

    #[inline]
    fn wait_for(&self, jobs: u64) -> Result<MutexGuard<'_, Progress>, Error> {
        let progress = lock(&self.progress);
        if progress.finished < jobs && progress.worker == Some(thread::current().id()) {
            return Err(Error::WouldDeadlock);
        }
        let waited = self.advanced.wait_while(progress, |progress| progress.finished < jobs);
        Ok(waited.unwrap_or_else(PoisonError::into_inner))
    }
}

#[inline]
fn panic_message(payload: Box<dyn Any + Send>) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    let message = text.unwrap_or("its payload is not a string").to_owned();
    // A payload's destructor may panic in turn, which must not end the worker.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    message
}
