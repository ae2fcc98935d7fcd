//! The PTX layer without a GPU: tables, rewriting, and running `ptxas`, both fake and real.

#[cfg(unix)]
mod fake;
mod real;
mod rewrite;
mod tables;

use kernel_runtime::gpu::ptx::{CompileError, Cubin, Error, Target};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn compile_error(result: Result<Cubin, Error>) -> CompileError {
    match result {
        Err(Error::Compile(error)) => *error,
        other => panic!("expected a compile error, not {other:?}"),
    }
}

/// The rows of a table of measurements.
fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().skip(1).map(|line| line.split_once(' ').unwrap())
}
