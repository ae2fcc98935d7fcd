//! A set of numbered tasks that threads take one at a time.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::float_mode::{self, FloatMode};

pub struct Job<'w> {
    /// Takes a task and a slot.
    work: &'w (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    next: AtomicUsize,
    /// The caller's, in which every task runs.
    mode: FloatMode,
    /// The floating-point flags that tasks have raised on other threads.
    flags: AtomicU32,
    /// All are kept until the threads are done, since dropping one may panic too.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl<'w> Job<'w> {
    pub fn new(tasks: usize, work: &'w (dyn Fn(usize, usize) + Sync)) -> Self {
        let (next, flags, panics) = Default::default();
        Self { work, tasks, next, mode: FloatMode::current(), flags, panics }
    }

    /// Runs tasks until none is left. A panic cancels those that have not begun.
    pub fn work(&self, slot: usize) {
        let claim = || Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.tasks);
        let drain = || std::iter::from_fn(claim).for_each(|task| (self.work)(task, slot));
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            self.next.store(self.tasks, Relaxed);
            if let Ok(mut panics) = self.panics.lock() {
                panics.push(payload);
            }
        }
    }

    /// As [`Self::work`], on a thread that is not the caller.
    pub fn help(&self, slot: usize) {
        let ((), flags) = self.mode.during(|| self.work(slot));
        self.flags.fetch_or(flags, Relaxed);
    }

    /// Gives the caller what it would have had from running every task itself.
    pub fn finish(self) {
        float_mode::raise(self.flags.into_inner());
        let first = self.panics.into_inner().ok().and_then(|panics| panics.into_iter().next());
        if let Some(payload) = first {
            panic::resume_unwind(payload);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn no_payload_is_dropped_until_the_job_finishes() {
        let payload = Arc::new(());
        let work = |_, _| panic::resume_unwind(Box::new(payload.clone()));
        let job = Job::new(2, &work);
        for slot in 0..2 {
            // As if this task had begun before the other one panicked.
            job.next.store(slot, Relaxed);
            job.work(slot);
        }
        assert_eq!(Arc::strong_count(&payload), 3);
        assert!(panic::catch_unwind(AssertUnwindSafe(|| job.finish())).is_err());
        assert_eq!(Arc::strong_count(&payload), 1);
    }
}
