//! Measures low-precision types, epilogues, `.reproducible()` and a user's kernel, on one thread.

mod int8;
mod matmul;
mod min_plus;
mod operands;
// `benches/run` compiles it apart, for this very CPU.
#[cfg(clippy)]
mod plain;
mod relative;

use std::time::Duration;

use anyhow::Result;
use benches::peers;
use clap::{Parser, ValueEnum};

/// Measures what inference needs of a product, on one thread, checking samples of every result.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_delimiter = ',', default_value = "int8,types,layer,min-plus")]
    parts: Vec<Part>,
    /// Hold everyone to AVX2
    #[arg(long)]
    avx2: bool,
    /// Milliseconds for each contender on each shape
    #[arg(long, default_value_t = 100, value_name = "MS")]
    time: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// u8×i8 against oneDNN on the listed shapes, with both sides' weights packed
    Int8,
    /// u8×i8, f16 and bf16 against our f32
    Types,
    /// Bias with GELU, and `.reproducible()`, against the bare product
    Layer,
    /// A min-plus kernel against plain loops and the CPU's bound
    MinPlus,
}

fn main() -> Result<()> {
    let Arguments { parts, avx2, time } = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(avx2) };
    println!("{}", kernels::cpu::model());
    let time = Duration::from_millis(time);
    parts.into_iter().try_for_each(|part| match part {
        Part::Int8 => int8::race(time),
        Part::Types => relative::types(time, avx2),
        Part::Layer => relative::layer(time),
        Part::MinPlus => min_plus::race(time, avx2),
    })
}
