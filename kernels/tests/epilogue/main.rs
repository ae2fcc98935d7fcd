//! `#[epilogue]` and the stock epilogues.

mod formulas;
mod products;
mod stock;
#[cfg(unix)]
mod strips;
#[path = "../support/mod.rs"]
mod support;
