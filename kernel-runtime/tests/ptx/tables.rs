//! The version tables, against measurements of 17 releases of `ptxas`.

use kernel_runtime::gpu::ptx::{CudaRelease, Error, PtxVersion, Target};

use crate::{rows, target};

fn ptx_version(release: &str) -> String {
    release.parse::<CudaRelease>().unwrap().ptx_version().unwrap().to_string()
}

#[test]
fn releases_give_the_measured_version() {
    for (build, version) in rows(include_str!("data/releases.txt")) {
        assert_eq!(ptx_version(build.rsplit_once('.').unwrap().0), version, "{build}");
    }
}

#[test]
fn older_and_unknown_releases() {
    let older = [("10.0", "6.3"), ("10.2", "6.5"), ("11.0", "7.0"), ("11.3", "7.3")];
    let unknown =
        [("10.9", "6.5"), ("11.9", "7.8"), ("12.10", "8.8"), ("13.9", "9.5"), ("14.0", "9.5")];
    for (release, version) in older.into_iter().chain(unknown) {
        assert_eq!(ptx_version(release), version, "{release}");
    }
    assert_eq!(CudaRelease::new(u32::MAX, u32::MAX).ptx_version().unwrap(), PtxVersion::new(9, 5));
    let error = CudaRelease::new(9, 2).ptx_version().unwrap_err();
    assert_eq!(error.to_string(), "CUDA 9.2 is too old: install 10.0 or later");
}

#[test]
fn targets_give_the_measured_version() {
    for (name, version) in rows(include_str!("data/targets.txt")) {
        assert_eq!(target(name).min_ptx_version(), Some(version.parse().unwrap()), "{name}");
        assert_eq!(target(name).to_string(), name);
    }
    assert_eq!(["sm_130", "sm_80a"].map(|name| target(name).min_ptx_version()), [None; 2]);
}

#[test]
fn malformed_targets_are_quoted() {
    for name in ["", "90", "sm_", "sm_a", "sm_90b", "sm_90 -o x", "sm_-1", "sm_99999999999", "sm_é"]
    {
        assert!(
            matches!(name.parse::<Target>(), Err(Error::Malformed { text, .. }) if text == name)
        );
    }
}
