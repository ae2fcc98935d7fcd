//! Runs every variant that this CPU can, of every kind of kernel. The emulators run this one
//! binary, at a few million instructions a second, so its cases are small.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KERNELS_EXPECT_ISAS` | The tiers that must run, and no others: see [`expected`] |
//! | `KERNELS_EMULATOR` | `qemu` or `bochs`, when under one |
//!
//! Each kernel family is a module. For each of its kernels it calls `confirm!`, and compares a
//! `Digest` of results with the one that every machine must reach.

mod crowded;
mod expected;
mod kernel;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod machine_code;
mod operand;
mod samples;
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "quant")]
mod blocks;
mod complex;
mod driver;
mod epilogue;
#[cfg(feature = "embeddings")]
mod lookup;
mod microkernel;
mod rows;
mod sparse;

fn emulator() -> Option<String> {
    std::env::var("KERNELS_EMULATOR").ok()
}
