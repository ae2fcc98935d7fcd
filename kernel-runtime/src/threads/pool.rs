//! Finds the caller's rayon pool, or starts the global one as the host would want it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::affinity;
use super::float_mode::FloatMode;

/// The threads of the caller's pool, or 1 if it cannot have one.
pub fn size() -> usize {
    // Where there are no threads at all, rayon has a fallback of its own.
    let has_pool = || {
        cfg!(target_family = "wasm")
            || rayon_core::current_thread_index().is_some()
            || has_global_pool()
    };
    if !is_forked() && has_pool() { rayon_core::current_num_threads() } else { 1 }
}

/// Starts the global pool unless it is running. Left to itself, rayon would panic where the OS
/// refuses threads, and would give every worker the affinity and the floating-point mode of
/// whichever thread came first.
fn has_global_pool() -> bool {
    static IS_RUNNING: OnceCell<bool> = OnceCell::new();
    // A pool's size is fixed for good, and a process that is on one CPU may not stay there.
    if IS_RUNNING.get().is_none() && is_confined() {
        return false;
    }
    *IS_RUNNING.get_or_init(|| {
        #[allow(
            deprecated,
            reason = "`build_global` is generic, and would compile the pool again here"
        )]
        let start = || rayon_core::initialize(rayon_core::Configuration::new());
        let (outcome, _) = FloatMode::DEFAULT.during(|| affinity::unpinned(start));
        // The error for a pool that has already started has no source.
        !outcome.is_err_and(|error| error.source().is_some())
    })
}

/// Whether the process has only one CPU. Asking takes as long as a small product, so an answer of
/// yes stands for a while.
fn is_confined() -> bool {
    const LIFETIME: Duration = Duration::from_millis(10);
    static CONFINED_AT: Mutex<Option<Instant>> = Mutex::new(None);
    let mut confined_at = CONFINED_AT.lock().unwrap_or_else(PoisonError::into_inner);
    if confined_at.is_none_or(|then| then.elapsed() > LIFETIME) {
        *confined_at = affinity::has_one_cpu().then(Instant::now);
    }
    confined_at.is_some()
}

/// Whether this is a child of a process that may have started rayon's workers. They do not
/// survive a `fork`, and their locks may be left held.
fn is_forked() -> bool {
    static IS_FORKED: AtomicBool = AtomicBool::new(false);
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        #[cfg(unix)]
        {
            type Handler = Option<unsafe extern "C" fn()>;
            unsafe extern "C" {
                fn pthread_atfork(
                    before: Handler,
                    parent: Handler,
                    child: Handler,
                ) -> std::ffi::c_int;
            }
            extern "C" fn in_child() {
                IS_FORKED.store(true, Relaxed);
            }
            // SAFETY: the handler only stores to an atomic.
            unsafe { pthread_atfork(None, None, Some(in_child)) };
        }
    });
    IS_FORKED.load(Relaxed)
}
