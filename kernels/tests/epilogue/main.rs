//! `#[epilogue]` and the stock epilogues.

mod alone;
mod formulas;
mod positions;
mod products;
mod stock;
#[cfg(unix)]
mod strips;
#[path = "../support/mod.rs"]
mod support;
