//! `#[epilogue]` and the stock epilogues.

mod formulas;
mod products;
mod stock;
