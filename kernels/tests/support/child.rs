//! Runs tests in a process of their own, since the library reads its environment only once.

use std::process::Command;
use std::{env, thread};

const MARK: &str = "KERNELS_TEST_CHILD";
const SETTINGS: [&str; 3] = ["KERNELS_ISA", "KERNELS_NUM_THREADS", "GLAR_NUM_THREADS"];

/// Runs the tests that libtest's `arguments` select, with no settings but `variables`.
pub fn run_tests(arguments: &[&str], variables: &[(&str, &str)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    SETTINGS.iter().for_each(|name| _ = command.env_remove(name));
    command.args(arguments).envs(variables.iter().copied()).env(MARK, format!("{variables:?}"));
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "with {variables:?}: {}\n{out}{err}", output.status);
    assert!(!out.contains(" 0 passed"), "no test matches {arguments:?}");
}

/// Runs `body` alone in a new process that has `variables`. A test may do so several times, each
/// with other variables.
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) {
    match env::var(MARK) {
        Ok(wanted) if wanted == format!("{variables:?}") => body(),
        Ok(_) => {}
        Err(_) => {
            let test = thread::current();
            let name = test.name().expect("libtest names a thread after its test");
            run_tests(&["--exact", name, "--include-ignored"], variables);
        }
    }
}
