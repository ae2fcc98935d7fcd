//! Shares numbered tasks between the caller and workers of its rayon pool.
//!
//! The caller works too, and waits only for tasks that have begun. So a pool that is busy, small
//! or lost in a `fork` costs speed and never progress.

use std::any::Any;
use std::cell::Cell;
use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;

use crate::settings;

/// How long a helper waits for its caller's next job: about what waking it again would cost.
const LINGER: Duration = Duration::from_micros(100);
const SPINS_BEFORE_YIELDING: u32 = 64;

/// How many threads a call may use, given its own limit. Leaves rayon alone if that is one.
pub fn available(limit: Option<usize>) -> usize {
    match limit.or_else(settings::threads).unwrap_or(usize::MAX) {
        0 | 1 => 1,
        _ if is_forked() || !has_pool() => 1,
        limit => limit.min(rayon::current_num_threads()),
    }
}

/// Starts rayon's global pool if the caller is in no other. Left to itself, rayon would panic where
/// the OS refuses threads, as under a limit on processes.
fn has_pool() -> bool {
    static IS_REFUSED: Lazy<bool> = Lazy::new(|| {
        // The error for a pool that has already started has no source.
        rayon::ThreadPoolBuilder::new().build_global().is_err_and(|error| error.source().is_some())
    });
    // Where there are no threads at all, rayon has a fallback of its own.
    cfg!(target_family = "wasm") || rayon::current_thread_index().is_some() || !*IS_REFUSED
}

/// Calls `work(task)` once for each of `0..tasks`, on at most `threads` threads. A task's panic
/// resumes in the caller, after the running tasks have ended.
pub fn run(threads: usize, tasks: usize, work: &(dyn Fn(usize) + Sync)) {
    run_seated(threads, tasks, &|task, _| work(task));
}

/// As [`run`], but also passes a seat below `threads` that no other running task has.
pub fn run_seated(threads: usize, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
    let helpers = threads.min(tasks).saturating_sub(1);
    if helpers == 0 {
        return (0..tasks).for_each(|task| work(task, 0));
    }
    thread_local!(static CREW: Cell<Option<Arc<Crew>>> = const { Cell::new(None) });
    // Taken out while in use, so that a task may start a job of its own.
    let crew = CREW.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let job = Job { work, tasks, next: AtomicUsize::new(0), panic: Mutex::new(None) };
    crew.run(&job, helpers);
    _ = CREW.try_with(|slot| slot.set(Some(crew)));
    if let Ok(Some(payload)) = job.panic.into_inner() {
        panic::resume_unwind(payload);
    }
}

struct Job<'w> {
    work: &'w (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    next: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn work(&self, seat: usize) {
        let claim = || Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.tasks);
        let drain = || std::iter::from_fn(claim).for_each(|task| (self.work)(task, seat));
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            self.next.store(self.tasks, Relaxed);
            if let Ok(mut first) = self.panic.lock() {
                first.get_or_insert(payload);
            }
        }
    }
}

/// One calling thread's helpers. A thread belongs to one pool for life, so they do too.
#[derive(Default)]
struct Crew {
    job: AtomicPtr<Job<'static>>,
    /// Free seats in the low half, and helpers at work in the high half.
    door: AtomicU64,
    /// Helpers that are queued, working or lingering.
    hired: AtomicUsize,
}

const FREE_SEATS: u64 = u32::MAX as u64;
const ONE_AT_WORK: u64 = 1 << 32;

impl Crew {
    fn run(self: &Arc<Self>, job: &Job, helpers: usize) {
        /// Shuts the door and waits for those inside, even if rayon panics.
        struct Close<'c>(&'c AtomicU64);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                self.0.fetch_and(!FREE_SEATS, SeqCst);
                wait_until(|| self.0.load(SeqCst) == 0);
            }
        }

        self.job.store(std::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        let _close = Close(&self.door);
        self.door.store(helpers as u64 & FREE_SEATS, SeqCst);
        for _ in self.hired.load(SeqCst)..helpers {
            self.hired.fetch_add(1, SeqCst);
            let crew = Arc::clone(self);
            rayon::spawn(move || crew.help());
        }
        job.work(0);
    }

    fn help(&self) {
        let mut idle_since = Instant::now();
        wait_until(|| {
            if self.try_to_work() {
                idle_since = Instant::now();
            }
            idle_since.elapsed() > LINGER
        });
        self.hired.fetch_sub(1, SeqCst);
        // A job posted just now has counted on this helper.
        self.try_to_work();
    }

    fn try_to_work(&self) -> bool {
        let enter = |door| (door & FREE_SEATS != 0).then(|| door - 1 + ONE_AT_WORK);
        let Ok(door) = self.door.fetch_update(SeqCst, SeqCst, enter) else { return false };
        // SAFETY: the door is open only while the job is posted, and its caller keeps it alive
        // until everyone who entered has left.
        unsafe { &*self.job.load(Relaxed) }.work((door & FREE_SEATS) as usize);
        self.door.fetch_sub(ONE_AT_WORK, SeqCst);
        true
    }
}

fn wait_until(mut is_done: impl FnMut() -> bool) {
    let mut spins = 0;
    while !is_done() {
        spins = (spins + 1) % SPINS_BEFORE_YIELDING;
        if spins == 0 { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

/// Whether this is a child of a process that may have started rayon's workers. They do not
/// survive a `fork`, and their locks may be left held.
fn is_forked() -> bool {
    static IS_FORKED: AtomicBool = AtomicBool::new(false);
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                IS_FORKED.store(true, Relaxed);
            }
            // SAFETY: the handler only stores to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    });
    IS_FORKED.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_and_no_seat_is_shared() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        for tasks in 0..50 {
            let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
            let seats = [const { AtomicBool::new(false) }; 3];
            pool.install(|| {
                run_seated(seats.len(), tasks, &|task, seat| {
                    assert!(!seats[seat].swap(true, SeqCst));
                    run(2, 2, &|_| _ = runs[task].fetch_add(1, SeqCst));
                    std::thread::yield_now();
                    seats[seat].store(false, SeqCst);
                })
            });
            assert!(runs.iter().all(|count| count.load(SeqCst) == 2));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let outcome = panic::catch_unwind(|| run(2, 8, &|task| assert_ne!(task, 5)));
        assert!(outcome.is_err());
    }
}
