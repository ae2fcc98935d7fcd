//! The environment variables. Some are read once, so each case has a process of its own.

#![forbid(unsafe_code)]

use std::path::Path;
use std::process::Command;
use std::{env, thread};

use kernels::gpu::aql::{Catalogue, Gpu};
use kernels::gpu::ptx::{CudaRelease, Error, Ptxas};
use kernels::{Gemm, MatMut, MatRef, cpu, settings, stock};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data");

/// Runs the current test again with only these variables, and there calls `check`.
#[track_caller]
fn with(variables: &[(&str, &str)], check: impl FnOnce()) {
    let case = format!("{}: {variables:?}", std::panic::Location::caller());
    if let Ok(wanted) = env::var("CASE") {
        if wanted == case {
            check();
            println!("checked {case}");
        }
        return;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env_clear()
        .envs(variables.iter().copied())
        .env("CASE", &case)
        .output()
        .unwrap();
    let log = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && log.contains(&format!("checked {case}")), "{case}\n{log}");
}

#[test]
fn the_number_of_threads() {
    with(&[], || assert_eq!((settings::threads(), settings::ignored()), (None, &[][..])));
    with(&[("GLAR_NUM_THREADS", "3")], || assert_eq!(settings::threads(), Some(3)));
    with(&[("KERNELS_NUM_THREADS", "1"), ("GLAR_NUM_THREADS", "3")], || {
        assert_eq!(settings::threads(), Some(1));
        let (n, caller) = (300, thread::current().id());
        let (ones, mut c) = (vec![1f32; n * n], vec![false; n * n]);
        let a = MatRef::row_major(&ones, n, n).unwrap();
        let product = Gemm::new(a, a).map(|_| thread::current().id() == caller);
        product.run(MatMut::row_major(&mut c, n, n).unwrap()).unwrap();
        assert!(!c.contains(&false));
    });
}

#[test]
fn the_highest_isa() {
    with(&[("KERNELS_ISA", "portable")], || {
        assert_eq!(stock::sgemm::TABLE.selected().isa(), "portable");
        assert_eq!(stock::adagrad::TABLE.selected().isa(), "portable");
        assert_eq!(kernels::epilogues::bias::TABLE.selected().isa(), "portable");
    });
    let tiers: &[_] =
        if cfg!(target_arch = "x86_64") { &["avx512", "avx2", "avx"] } else { &["neon"] };
    for &tier in tiers {
        with(&[("KERNELS_ISA", tier)], || assert_eq!(settings::isa(), Some(tier)));
    }
}

#[test]
fn a_bad_value_is_ignored_and_reported() {
    with(&[("KERNELS_ISA", "mmx")], || {
        let [ignored]: &[settings::Ignored] = settings::ignored() else { panic!() };
        assert_eq!((settings::isa(), ignored.variable()), (None, "KERNELS_ISA"));
        assert!(ignored.to_string().contains("mmx"));
    });
}

#[test]
fn where_ptxas_is() {
    let (home, bin) = (&format!("{DATA}/cuda"), &format!("{DATA}/cuda/bin"));
    let program = &format!("{bin}/ptxas");
    let homes = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].map(|name| (name, home));
    for (name, value) in homes.into_iter().chain([("KERNELS_PTXAS", program), ("PATH", bin)]) {
        with(&[(name, value)], || {
            let ptxas = Ptxas::find().unwrap();
            assert_eq!(
                (ptxas.path(), ptxas.release()),
                (Path::new(program), CudaRelease::new(12, 4))
            );
        });
    }
    with(&[], || assert!(matches!(Ptxas::find(), Err(Error::NoPtxas))));
    with(&[("KERNELS_PTXAS", DATA), ("PATH", bin)], || assert!(Ptxas::find().is_err()));
}

#[test]
fn where_the_counter_catalogue_is() {
    let root = &format!("{DATA}/rocm");
    let folder = &format!("{root}/share/rocprofiler-sdk");
    for (name, value) in [("ROCM_PATH", root), ("ROCPROFILER_METRICS_PATH", folder)] {
        with(&[(name, value)], || {
            Catalogue::installed(Gpu::new("gfx90a").unwrap()).unwrap().metric("INSTALLED").unwrap();
        });
    }
}

#[test]
fn the_cpu_is_described() {
    let cpu::Caches { l1, l2, l3, .. } = cpu::caches();
    let _: ([usize; 3], &'static str) = ([l1, l2, l3], cpu::model());
    assert!(l1 > 0 && !cpu::has("no such feature"));
}
