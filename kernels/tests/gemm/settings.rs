//! The `KERNELS_*` variables, each tried in a process of its own.

use fastrand::Rng;
use kernels::{Gemm, settings};

use crate::case::Case;
use crate::folds::min_plus;
use crate::support::child::isolated;
use crate::support::matrix::Layout;

/// A checked product that is worth several threads.
pub fn multiply(limit: Option<usize>) {
    let case = Case::<f32>::exact(&mut Rng::with_seed(1), [Layout::row_major(300, 300); 3]);
    let (mut c, gemm) = (case.c.clone(), Gemm::new(case.a.view(), case.b.view()));
    limit.into_iter().fold(gemm, Gemm::threads).run(c.view_mut()).unwrap();
    case.assert_product(&c, 1, 0);
}

#[test]
fn a_bad_value_is_reported_and_ignored() {
    for bad in ["0", "-3", "avx1024", "99999999999999999999999"] {
        isolated(&[("KERNELS_NUM_THREADS", bad), ("KERNELS_ISA", bad)], || {
            multiply(None);
            let best = min_plus::TABLE.variants().iter().find(|variant| variant.can_run());
            assert_eq!(min_plus::TABLE.selected().isa(), best.unwrap().isa());
            let ignored = settings::ignored();
            let variables: Vec<_> = ignored.iter().map(|ignored| ignored.variable()).collect();
            assert_eq!(variables, ["KERNELS_NUM_THREADS", "KERNELS_ISA"]);
            assert!(ignored.iter().all(|ignored| ignored.to_string().contains(bad)));
        });
    }
}

#[test]
fn each_isa_that_can_run_can_be_chosen() {
    for variant in min_plus::TABLE.variants().iter().filter(|variant| variant.can_run()) {
        isolated(&[("KERNELS_ISA", variant.isa())], || {
            assert_eq!(min_plus::TABLE.selected().isa(), variant.isa());
        });
    }
}

#[test]
fn a_limit_of_one_thread_leaves_rayon_unstarted() {
    let is_unstarted = || rayon::ThreadPoolBuilder::new().build_global().is_ok();
    for (variables, limit) in [
        (&[("KERNELS_NUM_THREADS", "1")][..], None),
        (&[("GLAR_NUM_THREADS", "1")], None),
        (&[("KERNELS_NUM_THREADS", "4")], Some(1)),
    ] {
        isolated(variables, || {
            multiply(limit);
            assert!(is_unstarted());
        });
    }
    isolated(&[], || {
        multiply(None);
        assert!(!is_unstarted());
    });
}
