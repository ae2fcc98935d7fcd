//! Threaded products finish wherever they are called from, and use no thread in vain.

use fastrand::Rng;
use kernels::Gemm;
use rayon::prelude::*;

use crate::case::{Case, pool};
use crate::support::child::isolated;
use crate::support::matrix::Layout;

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

#[test]
#[cfg(target_os = "linux")]
fn one_allowed_cpu_means_one_thread() {
    isolated(&[], || {
        // SAFETY: a `cpu_set_t` is plain bits, and the size given is its own.
        let status = unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &set)
        };
        assert_eq!(status, 0);
        crate::settings::multiply(Some(64));
        assert_eq!(rayon::current_num_threads(), 1);
    });
}
