//! Writes random microkernels for `tests/valid/random.rs`.
//!
//! `RANDOM_STEPS=SEED,COUNT` chooses others than the usual ones. Those have small tiles, which
//! are quick to build; any others get the compiler's, which always fit.

mod steps;

use std::path::Path;
use std::{env, fs};

const USUAL: &str = "1,24";

fn main() {
    println!("cargo::rerun-if-env-changed=RANDOM_STEPS");
    let choice = env::var("RANDOM_STEPS").unwrap_or_else(|_| USUAL.into());
    let numbers = choice.split_once(',').map(|(seed, count)| (seed.parse(), count.parse()));
    let Some((Ok(seed), Ok(count))) = numbers else { panic!("write RANDOM_STEPS=SEED,COUNT") };

    let mut rng = fastrand::Rng::with_seed(seed);
    let mut source = String::new();
    for index in 0..count {
        source += &steps::random(&mut rng, index, choice == USUAL);
        source += &format!("#[test]\nfn check_{index}() {{ check!(step_{index}); }}\n\n");
    }
    let folder = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("random_steps.rs"), source).expect("OUT_DIR is writable");
}
