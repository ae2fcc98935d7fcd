//! Tells when this machine's cores are its own.
//!
//! On a shared host, another guest's thread on the same core halves a kernel's speed for seconds
//! at a time. It also halves the rate at which the core issues instructions, which is measured here.

use std::arch::asm;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A core that is this much slower than the best yet seen is taken to be shared.
const TOLERANCE: f64 = 1.2;
const CALIBRATION: Duration = Duration::from_millis(500);

/// The time to issue many instructions, over that of a chain which a neighbour hardly slows.
/// The clock speed cancels out.
fn crowding() -> f64 {
    let time = |work: fn()| {
        let once = |_| {
            let start = Instant::now();
            work();
            start.elapsed().as_secs_f64()
        };
        (0..3).map(once).fold(f64::INFINITY, f64::min)
    };
    // SAFETY: these instructions do nothing.
    let wide = || (0..1000).for_each(|_| unsafe { asm!(".rept 30", "nop", ".endr") });
    let chain = || {
        let mut value = 3usize;
        for _ in 0..1500 {
            value = value.wrapping_mul(value).wrapping_mul(value);
            // SAFETY: it is empty, and only hides the value from the optimiser.
            unsafe { asm!("/* {} */", inout(reg) value) };
        }
    };
    time(wide) / time(chain)
}

fn is_core_ours() -> bool {
    static BEST: Mutex<Option<f64>> = Mutex::new(None);
    let mut best = BEST.lock().expect("nothing panics while measuring");
    let best = best.get_or_insert_with(|| {
        let (start, mut seen) = (Instant::now(), Vec::new());
        while start.elapsed() < CALIBRATION {
            on_each_core(|| {
                seen.push(crowding());
                false
            });
        }
        // Not the very least, which is a chain that was interrupted.
        seen.sort_by(f64::total_cmp);
        seen[seen.len() / 100]
    });
    let now = crowding();
    // Every core may have been shared throughout the calibration.
    if now * TOLERANCE < *best {
        *best = best.min((0..16).map(|_| crowding()).fold(now, f64::max));
    }
    now < *best * TOLERANCE
}

/// Whether `threads` cores are free of neighbours. A single thread moves to one that is.
pub fn find_free_cores(threads: usize) -> bool {
    if threads == 1 {
        is_core_ours() || on_each_core(is_core_ours)
    } else {
        are_cores_free(threads)
    }
}

/// Whether the cores in use are still free.
pub fn are_cores_free(threads: usize) -> bool {
    if threads == 1 { is_core_ours() } else { !on_each_core(|| !is_core_ours()) }
}

/// Moves this thread from core to core until `stop` holds, and leaves it free to move on.
#[cfg(target_os = "linux")]
fn on_each_core(mut stop: impl FnMut() -> bool) -> bool {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: a CPU set is plain bits, and each call is given its size.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size, &mut allowed) != 0 {
            return stop();
        }
        let stopped = (0..8 * size).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed)).any(|cpu| {
            let mut only: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(cpu, &mut only);
            libc::sched_setaffinity(0, size, &only);
            stop()
        });
        libc::sched_setaffinity(0, size, &allowed);
        stopped
    }
}

#[cfg(not(target_os = "linux"))]
fn on_each_core(mut stop: impl FnMut() -> bool) -> bool {
    stop()
}
