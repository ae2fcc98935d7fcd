//! Lazy creation and the round-robin, from many threads at once.

use std::collections::HashMap;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use kernel_runtime::gpu::stream::{Backend, Error, Pool, Priority};

/// Its queues are their own device, priority and serial number.
#[derive(Default)]
struct Counting {
    created: AtomicUsize,
    fail_at: Option<usize>,
}

impl Backend for Counting {
    type Queue = (usize, Priority, usize);
    type Event = ();
    type Handle = usize;

    const NAME: &'static str = "counting";

    fn device_count(&self) -> usize {
        3
    }

    fn create_queue(&self, device: usize, priority: Priority) -> Result<Self::Queue, Error> {
        // Lets other threads arrive while the device is half made.
        thread::yield_now();
        match self.created.fetch_add(1, Relaxed) {
            serial if Some(serial) == self.fail_at => Err(Error::Other("out of queues".into())),
            serial => Ok((device, priority, serial)),
        }
    }

    fn address(handle: &usize) -> usize {
        *handle
    }

    unsafe fn adopt(&self, _: usize, handle: usize) -> Result<(Self::Queue, Priority), Error> {
        panic!("the pool let {handle:#x} reach the driver")
    }

    fn synchronize(&self, _: &Self::Queue) -> Result<(), Error> {
        Ok(())
    }

    fn query(&self, _: &Self::Queue) -> Result<bool, Error> {
        Ok(true)
    }

    fn record(&self, _: &Self::Queue) -> Result<(), Error> {
        Ok(())
    }

    fn wait(&self, _: &Self::Queue, (): &()) -> Result<(), Error> {
        Ok(())
    }

    fn synchronize_event(&self, (): &()) -> Result<(), Error> {
        Ok(())
    }

    fn query_event(&self, (): &()) -> Result<bool, Error> {
        Ok(true)
    }
}

#[test]
fn racing_threads_make_each_queue_once_and_share_them_evenly() {
    const THREADS: usize = 16;
    const TURNS: usize = 64;
    for _ in 0..10 {
        let pool = Pool::new(Counting::default());
        assert_eq!(pool.backend().created.load(Relaxed), 0);
        let start = Barrier::new(THREADS);
        let take = || {
            start.wait();
            let requests = (0..TURNS).flat_map(|_| [(0, -1), (2, 1), (0, 1), (2, 0)]);
            let queues = requests.map(|(device, priority)| {
                let queue = pool.stream_on(device, priority).unwrap().with_queue(|q| *q).unwrap();
                assert_eq!((queue.0, queue.1.number()), (device, priority));
                queue
            });
            queues.collect::<Vec<_>>()
        };
        let mut uses = HashMap::new();
        thread::scope(|scope| {
            for thread in [(); THREADS].map(|()| scope.spawn(take)) {
                for queue in thread.join().unwrap() {
                    *uses.entry(queue).or_insert(0) += 1;
                }
            }
        });
        assert_eq!(pool.backend().created.load(Relaxed), 2 * 96, "device 1 was never used");
        assert_eq!(uses.into_values().collect::<Vec<_>>(), [THREADS * TURNS / 32; 4 * 32]);
    }
}

#[test]
fn a_failed_first_use_can_be_retried() {
    let pool = Pool::new(Counting { fail_at: Some(40), ..Counting::default() });
    assert_eq!(pool.stream(0).unwrap_err().to_string(), "out of queues");
    assert_eq!(pool.stream(0).unwrap().id().to_bits(), 3);
    assert_eq!(pool.backend().created.load(Relaxed), 41 + 96);
}

#[test]
fn null_and_odd_handles_never_reach_the_driver() {
    let pool = Pool::new(Counting::default());
    for (handle, reason) in [(0, "null"), (0x1f3, "odd"), (0x7000_0001, "odd")] {
        // SAFETY: null and odd handles need not be live.
        let error = unsafe { pool.wrap_external(0, handle) }.unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
