//! Shares numbered tasks between the caller and workers of its rayon pool.
//!
//! The caller works too, and waits only for tasks that have begun. So a pool that is busy, small
//! or lost in a `fork` costs speed and never progress.

mod affinity;
mod float_mode;
mod helpers;
mod job;
mod pool;

pub(crate) use self::affinity::process_cpus;
pub(crate) use self::float_mode::ignoring_invalid;
use self::job::Job;
use crate::settings;

/// How many threads a call may use, given its own limit. Leaves rayon alone if that is one.
pub fn available(limit: Option<usize>) -> usize {
    match limit.or_else(settings::threads).unwrap_or(usize::MAX) {
        0 | 1 => 1,
        limit => limit.min(pool::size()),
    }
}

/// Calls `work(task)` once for each of `0..tasks`, on at most `threads` threads. A task's panic
/// resumes in the caller, after the running tasks have ended.
pub fn run(threads: usize, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
    run_in_slots(threads, tasks, &|task, _| work(task));
}

/// As [`run`], but also passes a slot: a number below `threads` that no other running task has.
pub fn run_in_slots(threads: usize, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
    match threads.min(tasks) {
        0 | 1 => (0..tasks).for_each(|task| work(task, 0)),
        threads => {
            let job = Job::new(tasks, work);
            helpers::share(&job, threads - 1);
            job.finish();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};

    use super::*;

    #[test]
    fn each_task_runs_once_and_no_slot_is_shared() {
        let pool = rayon_core::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        for tasks in 0..50 {
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            let slots = [const { AtomicBool::new(false) }; 3];
            pool.install(|| {
                run_in_slots(slots.len(), tasks, &|task, slot| {
                    assert!(!slots[slot].swap(true, SeqCst));
                    run(2, 2, &|_| _ = runs[task].fetch_add(1, SeqCst));
                    std::thread::yield_now();
                    slots[slot].store(false, SeqCst);
                })
            });
            assert!(runs.iter().all(|count| count.load(SeqCst) == 2));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let outcome = std::panic::catch_unwind(|| run(2, 8, &|task| assert_ne!(task, 5)));
        assert!(outcome.is_err());
    }
}
