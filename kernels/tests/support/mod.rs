//! What the test binaries share. Each includes it with `#[path = "../support/mod.rs"]`.

#![allow(dead_code, reason = "no binary uses all of it")]

pub mod child;
#[cfg(target_os = "linux")]
pub mod flags;
#[cfg(unix)]
pub mod guard;
pub mod matrix;
