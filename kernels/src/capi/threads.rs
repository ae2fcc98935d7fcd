//! How many threads a call from C may use.

use std::sync::LazyLock;

use crate::settings;

/// Hosts such as MPI launchers and joblib set these to keep a BLAS off other processes' cores.
const BLAS_VARIABLES: [&str; 2] = ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"];

/// Our own setting, or else the first of the others that has a valid value.
pub fn limit() -> usize {
    static LIMIT: LazyLock<usize> = LazyLock::new(|| {
        let of_host = || BLAS_VARIABLES.iter().find_map(|name| count(&std::env::var(name).ok()?));
        settings::threads().or_else(of_host).unwrap_or(usize::MAX)
    });
    *LIMIT
}

/// OpenMP takes a list, with a count for each level of nesting.
fn count(value: &str) -> Option<usize> {
    value.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_count_is_taken_and_nonsense_is_not() {
        let counts = ["1", " 4, 2", "0", "", "-1", "all"].map(count);
        assert_eq!(counts, [Some(1), Some(4), None, None, None, None]);
    }
}
