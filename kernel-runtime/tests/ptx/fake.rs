//! How `ptxas` is run, shown with a script that fails in every way that it can.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use kernel_runtime::gpu::ptx::{CudaRelease, Error, Options, Ptxas};

use crate::{compile_error, target};

const FAKE: &str = "tests/ptx/data/fake-ptxas";

#[test]
fn a_path_is_never_seen_by_a_shell() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("my cuda; $(false)/bin/ptxas");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(fs::canonicalize(FAKE).unwrap(), &path).unwrap();

    let ptxas = Ptxas::at(&path).unwrap();
    assert_eq!((ptxas.path(), ptxas.release()), (&*path, CudaRelease::new(12, 4)));
    let source = ".version 7.0 .target sm_75 // echo";
    let cubin = ptxas.assemble(source, target("sm_90"), &Options::new().max_registers(32)).unwrap();
    assert_eq!(cubin.bytes(), b".version 8.4 .target sm_90 // echo");
    assert!(cubin.log().contains("\n--gpu-name=sm_90\n--maxrregcount=32\n"), "{}", cubin.log());
    assert_folder_is_gone(cubin.log());
}

fn assert_folder_is_gone(log: &str) {
    let folder = Path::new(log.lines().next().unwrap());
    assert!(folder.is_absolute() && !folder.exists(), "{}", folder.display());
}

#[test]
fn no_failure_leaves_a_file_on_8_threads() {
    let ptxas = Ptxas::at(FAKE).unwrap();
    let fail_in_every_way = || {
        for (source, ending) in [
            ("fail", "exit status: 255"),
            ("die", "signal: 9"),
            ("flood", "\n99999\n100000"),
            ("short", "it wrote only part of a cubin"),
            ("succeed", "it wrote no cubin"),
        ] {
            let error = compile_error(ptxas.assemble(source, target("sm_90"), &Options::new()));
            assert!(error.to_string().contains(ending), "{source}");
            assert_folder_is_gone(error.log());
        }
    };
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(fail_in_every_way))));
}

#[test]
fn a_hung_program_is_stopped() {
    let ptxas = Ptxas::at(FAKE).unwrap();
    // On a busy machine, a short limit may come before the script has printed its folder.
    let errors = (5..16).map(|exponent| {
        let options = Options::new().time_limit(Duration::from_millis(1 << exponent));
        compile_error(ptxas.assemble("hang", target("sm_90"), &options))
    });
    let error = errors.into_iter().find(|error| !error.log().is_empty()).unwrap();
    assert!(error.to_string().contains("stopped at the time limit"), "{error}");
    assert_folder_is_gone(error.log());
}

#[test]
fn what_is_not_ptxas_is_named() {
    for path in ["/no/such/ptxas", "tests", "Cargo.toml", "/usr/bin/true", ""] {
        let found = Ptxas::at(path);
        assert!(
            matches!(&found, Err(Error::Unusable { path: named, .. }) if named == Path::new(path)),
            "{found:?}"
        );
    }
}

#[test]
fn an_inner_nul_is_refused_with_its_line() {
    let result = Ptxas::at(FAKE).unwrap().assemble("\n\n\0 echo", target("sm_90"), &Options::new());
    assert_eq!(result.unwrap_err().to_string(), "the PTX has a NUL character on line 3");
}
