//! The host backend: queues that run closures on threads of this process.

mod queue;

use once_cell::sync::Lazy;
pub use queue::{HostEvent, HostQueue, JobResult};

use crate::gpu::stream::{Backend, Error, Pool, Priority, Stream};

/// Queues that run closures, and so the CPU kernels, with nothing installed.
///
/// A priority selects a set of queues; it does not change how the OS schedules their threads.
#[derive(Debug)]
pub struct Host {
    devices: usize,
}

impl Host {
    /// The process-wide pool, which has one device.
    pub fn pool() -> &'static Pool<Self> {
        static POOL: Lazy<Pool<Host>> = Lazy::new(|| Pool::new(Host::with_devices(1)));
        &POOL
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

    fn create_queue(&self, device: usize, priority: Priority) -> Result<HostQueue, Error> {
        Ok(HostQueue::new(device, priority))
    }

    fn address(queue: &HostQueue) -> usize {
        queue.address()
    }

    unsafe fn adopt(
        &self,
        device: usize,
        queue: HostQueue,
    ) -> Result<(HostQueue, Priority), Error> {
        let (home, priority) = queue.placement();
        if home != device {
            return Err(Error::external(
                device,
                queue.address(),
                format!("it is on device {home}"),
            ));
        }
        Ok((queue, priority))
    }

    fn synchronize(&self, queue: &HostQueue) -> Result<(), Error> {
        queue.synchronize()
    }

    fn query(&self, queue: &HostQueue) -> Result<bool, Error> {
        Ok(queue.record().has_passed())
    }

    fn record(&self, queue: &HostQueue) -> Result<HostEvent, Error> {
        Ok(queue.record())
    }

    #[inline]
    fn wait(&self, queue: &HostQueue, event: &HostEvent) -> Result<(), Error> {
        queue.wait(event)
    }

    fn synchronize_event(&self, event: &HostEvent) -> Result<(), Error> {
        event.synchronize()
    }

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
