//! The rayon tasks that help one calling thread with its jobs.
//!
//! Waking a worker takes far longer than a small product, so a helper waits a while for its
//! caller's next job. It must not keep the pool's other work waiting meanwhile: between jobs it
//! runs whatever rayon has queued, and leaves if there was anything.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use rayon_core::Yield;

use super::job::Job;

/// How long a helper waits for its caller's next job: about what waking it again would cost.
const LONGEST_WAIT: Duration = Duration::from_micros(100);
/// A worker may take up a helper while it waits in a `join`, which cannot return until the helper
/// has. So a helper leaves after this long, however many jobs follow, and a new one is spawned.
const LONGEST_STAY: Duration = Duration::from_millis(10);
const SPINS_BEFORE_YIELDING: u32 = 64;

const FREE_SLOTS: u64 = u32::MAX as u64;
const ONE_AT_WORK: u64 = 1 << 32;

/// What a calling thread shares with its helpers. It belongs to one pool for life, so they do too.
#[derive(Default)]
struct Helpers {
    job: AtomicPtr<Job<'static>>,
    /// The job's free slots in the low half, and the helpers at work on it in the high half.
    state: AtomicU64,
    /// Helpers that are queued or running.
    spawned: AtomicUsize,
    /// Whether the last job ended with a slot that no helper had taken.
    was_short: AtomicBool,
    /// The caller's index in the pool, if it is a worker itself.
    caller: Option<usize>,
    yielding: Yielding,
}

/// Helpers that are looking for rayon's other work, or doing it. They change this often, so it has
/// cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Yielding(AtomicUsize);

/// Works on `job` with up to `count` helpers, and returns when none of them is working on it.
pub fn share(job: &Job, count: usize) {
    thread_local!(static HELPERS: Cell<Option<Arc<Helpers>>> = const { Cell::new(None) });
    let new =
        || Arc::new(Helpers { caller: rayon_core::current_thread_index(), ..Helpers::default() });
    // Taken out while in use, so that a task may start a job of its own.
    let helpers = HELPERS.try_with(Cell::take).ok().flatten().unwrap_or_else(new);
    helpers.share(job, count);
    _ = HELPERS.try_with(|place| place.set(Some(helpers)));
}

impl Helpers {
    fn share(self: &Arc<Self>, job: &Job, count: usize) {
        /// Withdraws the free slots and waits for the others, even if rayon panics.
        struct Withdraw<'h>(&'h Helpers);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                let Helpers { state, was_short, .. } = self.0;
                was_short.store(state.fetch_and(!FREE_SLOTS, SeqCst) & FREE_SLOTS != 0, Relaxed);
                wait_until(|| state.load(SeqCst) == 0);
            }
        }

        self.job.store(ptr::from_ref(job).cast_mut().cast(), Relaxed);
        let _withdraw = Withdraw(self);
        self.state.store(count as u64 & FREE_SLOTS, SeqCst);
        // A helper that missed the last job while yielding is busy with something else.
        let absent = if self.was_short.load(Relaxed) { self.yielding.0.load(SeqCst) } else { 0 };
        for _ in self.spawned.load(SeqCst).saturating_sub(absent)..count {
            self.spawned.fetch_add(1, SeqCst);
            let helpers = Arc::clone(self);
            rayon_core::spawn(move || helpers.help());
        }
        job.work(0);
    }

    fn help(&self) {
        thread_local!(static IS_WAITING: Cell<bool> = const { Cell::new(false) });
        // No job can come while this is on the caller's own thread. And a helper that another has
        // yielded to must not wait too, or they would pile up on one stack.
        if rayon_core::current_thread_index() != self.caller && !IS_WAITING.replace(true) {
            self.work_until_idle();
            IS_WAITING.set(false);
        }
        self.spawned.fetch_sub(1, SeqCst);
        // A job posted just now has counted on this helper.
        self.try_to_work();
    }

    fn work_until_idle(&self) {
        let arrival = Instant::now();
        let mut idle_since = arrival;
        loop {
            let has_worked = spin_until(|| self.try_to_work());
            let now = Instant::now();
            if has_worked {
                idle_since = now;
            }
            if now - idle_since > LONGEST_WAIT || now - arrival > LONGEST_STAY || self.gives_way() {
                return;
            }
            if !has_worked {
                std::thread::yield_now();
            }
        }
    }

    /// Runs one of the pool's other tasks, if there is any.
    fn gives_way(&self) -> bool {
        self.yielding.0.fetch_add(1, SeqCst);
        let outcome = rayon_core::yield_now();
        self.yielding.0.fetch_sub(1, SeqCst);
        outcome == Some(Yield::Executed)
    }

    fn try_to_work(&self) -> bool {
        let take_slot = |state| (state & FREE_SLOTS != 0).then(|| state - 1 + ONE_AT_WORK);
        let Ok(state) = self.state.fetch_update(SeqCst, SeqCst, take_slot) else { return false };
        // SAFETY: slots are free only while the job is posted, and its caller keeps it alive until
        // every helper that took one has finished.
        unsafe { &*self.job.load(Relaxed) }.help((state & FREE_SLOTS) as usize);
        self.state.fetch_sub(ONE_AT_WORK, SeqCst);
        true
    }
}

/// Spins at first. A long wait sleeps instead, in naps that make it at most a little longer.
fn wait_until(condition: impl Fn() -> bool) {
    const LONGEST_SPIN: Duration = Duration::from_millis(5);
    const LONGEST_NAP: Duration = Duration::from_millis(1);
    let mut start = None;
    while !spin_until(&condition) {
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited < LONGEST_SPIN => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 64).min(LONGEST_NAP)),
        }
    }
}

/// Polls for a microsecond or two, and says whether the condition came to hold.
fn spin_until(mut condition: impl FnMut() -> bool) -> bool {
    (0..SPINS_BEFORE_YIELDING).any(|_| {
        let holds = condition();
        if !holds {
            std::hint::spin_loop();
        }
        holds
    })
}
