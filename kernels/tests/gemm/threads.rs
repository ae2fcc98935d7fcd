//! Threaded products finish wherever they are called from, and use no thread in vain.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kernels::Gemm;
use kernels::threads::for_each;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::case::{Case, pool};
use crate::support::child::isolated;
use crate::support::matrix::Layout;

/// Only a fault makes a test wait this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn products_inside_a_parallel_loop() {
    let case = Case::<f32>::exact(&mut Rng::with_seed(1), [Layout::row_major(260, 260); 3]);
    let product = |_| {
        let mut c = case.c.clone();
        Gemm::new(case.a.view(), case.b.view()).threads(8).run(c.view_mut()).unwrap();
        c
    };
    let expected = product(0);
    case.assert_product(&expected, 1, 0);
    for workers in [1, 2, 8] {
        assert!(
            pool(workers).install(|| (0..64).into_par_iter().map(product).all(|c| c == expected))
        );
    }
}

#[test]
fn a_product_finishes_while_every_other_worker_is_blocked() {
    let both = std::sync::Barrier::new(2);
    pool(2).broadcast(|worker| {
        if worker.index() == 0 {
            crate::settings::multiply(Some(2));
        }
        both.wait();
    });
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn a_product_finishes_where_the_os_refuses_threads() {
    // No stack can be so large, and libtest then runs the test on the main thread.
    isolated(&[("RUST_MIN_STACK", &(1u64 << 60).to_string())], || {
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
        crate::settings::multiply(Some(4));
    });
}

#[test]
fn a_tiny_product_leaves_rayon_unstarted() {
    isolated(&[], || {
        let case = Case::<f32>::exact(&mut Rng::with_seed(1), [Layout::row_major(8, 8); 3]);
        let mut c = case.c.clone();
        Gemm::new(case.a.view(), case.b.view()).threads(64).run(c.view_mut()).unwrap();
        case.assert_product(&c, 1, 0);
        rayon::ThreadPoolBuilder::new().build_global().unwrap();
    });
}

#[test]
#[cfg(unix)]
fn a_forked_child_can_multiply() {
    const PATIENCE_SECONDS: u32 = 120;
    isolated(&[("RAYON_NUM_THREADS", "4")], || {
        crate::settings::multiply(Some(4));
        // SAFETY: no other test runs in this process, and the child never returns to libtest.
        let status = unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(PATIENCE_SECONDS);
                let outcome = std::panic::catch_unwind(|| crate::settings::multiply(Some(4)));
                libc::_exit(outcome.is_err().into());
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(status, 0);
    });
}

/// Runs `task` in a pool of two while a loop of products keeps one worker and is helped by the other.
fn beside_a_loop_of_products(task: impl FnOnce(&ThreadPool)) {
    let (pool, is_done, calls) = (pool(2), AtomicBool::new(false), AtomicUsize::new(0));
    let deadline = Instant::now() + PATIENCE;
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            while !is_done.load(SeqCst) {
                assert!(Instant::now() < deadline, "the other task never ran");
                // Each call lasts until a helper has joined it, so the helper never times out.
                let (start, arrived) = (Instant::now(), AtomicUsize::new(0));
                for_each(2, |_| {
                    arrived.fetch_add(1, SeqCst);
                    while arrived.load(SeqCst) < 2 && start.elapsed().as_millis() < 20 {
                        std::thread::yield_now();
                    }
                });
                calls.fetch_add(1, SeqCst);
            }
        });
        while calls.load(SeqCst) < 10 {
            std::thread::yield_now();
        }
        task(&pool);
        is_done.store(true, SeqCst);
    });
}

#[test]
fn a_waiting_helper_gives_way_to_other_tasks() {
    beside_a_loop_of_products(|pool| assert_eq!(pool.install(|| 7), 7));
}

#[test]
fn a_helper_that_is_busy_elsewhere_is_replaced() {
    let (release, blocked) = std::sync::mpsc::channel::<()>();
    let pool = pool(3);
    pool.install(|| {
        with_a_helper(|| ());
        // The waiting helper is the likeliest to take this up.
        rayon::spawn(move || _ = blocked.recv());
        (0..20).for_each(|_| with_a_helper(|| ()));
    });
    drop(release);
}

/// Runs `work` on another thread than the caller, through `for_each`.
pub fn with_a_helper(work: impl Fn() + Sync) {
    let (caller, has_run, start) = (thread::current().id(), AtomicBool::new(false), Instant::now());
    while !has_run.load(SeqCst) {
        assert!(start.elapsed() < PATIENCE, "no helper came");
        for_each(2, |_| match thread::current().id() == caller {
            true => thread::sleep(Duration::from_millis(1)),
            false if has_run.swap(true, SeqCst) => {}
            false => work(),
        });
    }
}

#[test]
fn a_loop_runs_each_task_once_and_may_multiply() {
    for tasks in [0, 1, 2, 37] {
        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        pool(3).install(|| {
            assert_eq!(kernels::threads::count(), 3);
            for_each(tasks, |task| {
                if task % 16 == 1 {
                    crate::settings::multiply(None);
                }
                runs[task].fetch_add(1, SeqCst);
            });
        });
        assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
    }
}

#[cfg(target_os = "linux")]
mod pinned {
    use super::*;
    use crate::settings::multiply;

    const THIS_THREAD: libc::pid_t = 0;

    fn cpus_of(thread: libc::pid_t) -> libc::cpu_set_t {
        // SAFETY: a `cpu_set_t` is plain bits, and the size given is its own.
        unsafe {
            let mut set = std::mem::zeroed();
            assert_eq!(libc::sched_getaffinity(thread, size_of_val(&set), &mut set), 0);
            set
        }
    }

    fn allow(thread: libc::pid_t, set: &libc::cpu_set_t) {
        // SAFETY: the size given is the set's own.
        assert_eq!(unsafe { libc::sched_setaffinity(thread, size_of_val(set), set) }, 0);
    }

    fn is_allowed_just(set: &libc::cpu_set_t) -> bool {
        // SAFETY: it only compares the bits of two sets.
        unsafe { libc::CPU_EQUAL(&cpus_of(THIS_THREAD), set) }
    }

    fn this_cpu() -> libc::cpu_set_t {
        // SAFETY: a `cpu_set_t` is plain bits, with one for the CPU that the thread is on.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
            set
        }
    }

    #[test]
    fn a_process_on_one_cpu_has_one_thread_until_it_is_allowed_more() {
        isolated(&[], || {
            let (all, one) = (cpus_of(THIS_THREAD), this_cpu());
            let threads = [THIS_THREAD, std::process::id() as libc::pid_t];
            threads.iter().for_each(|&thread| allow(thread, &one));
            multiply(Some(64));
            assert_eq!(kernels::threads::count(), 1);
            threads.iter().for_each(|&thread| allow(thread, &all));
            thread::sleep(Duration::from_millis(20));
            assert_eq!(kernels::threads::count(), thread::available_parallelism().unwrap().get());
        });
    }

    #[test]
    fn a_pool_that_the_host_started_is_used_by_a_pinned_main_thread() {
        isolated(&[], || {
            rayon::ThreadPoolBuilder::new().num_threads(3).build_global().unwrap();
            let (cpus, one) = (thread::available_parallelism().unwrap().get(), this_cpu());
            [THIS_THREAD, std::process::id() as libc::pid_t].iter().for_each(|&it| allow(it, &one));
            assert_eq!(kernels::threads::count(), if cpus > 1 { 3 } else { 1 });
        });
    }

    #[test]
    fn a_pinned_thread_that_calls_first_does_not_pin_the_pool() {
        isolated(&[], || {
            let all = cpus_of(THIS_THREAD);
            let pinned = thread::spawn(|| {
                let one = this_cpu();
                allow(THIS_THREAD, &one);
                multiply(None);
                assert!(is_allowed_just(&one));
            });
            pinned.join().unwrap();
            assert_eq!(kernels::threads::count(), thread::available_parallelism().unwrap().get());
            assert!(!rayon::broadcast(|_| is_allowed_just(&all)).contains(&false));
        });
    }
}
