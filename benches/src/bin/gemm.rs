//! Races `kernels::Gemm` against its peers, shape by shape.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use benches::gemm::{Field, Float, FloatType, Options, Shape};
use benches::peers;
use benches::report::{CsvFile, Table};
use clap::Parser;

const MOST_DECODE_ROWS: usize = 16;

/// Races kernels::Gemm against its peers on gemm-shapes.csv, checking every product.
#[derive(Parser)]
struct Arguments {
    /// Element types
    #[arg(long = "type", value_delimiter = ',', default_value = "f32,f64", value_name = "TYPE,..")]
    types: Vec<FloatType>,
    /// Thread counts
    #[arg(long, value_delimiter = ',', default_value = "1,2", value_name = "N,..")]
    threads: Vec<NonZeroUsize>,
    /// Only the listed shapes whose name contains this text, or whose sizes are MxNxK
    #[arg(long, value_delimiter = ',', value_name = "TEXT,..")]
    only: Vec<String>,
    /// A shape of your own, in place of the list
    #[arg(long = "shape", value_delimiter = ',', value_name = "MxNxK[:NT][+PADDING][@OFFSET]")]
    shapes: Vec<Shape>,
    /// So many random shapes, besides the list
    #[arg(long, default_value_t = 0, value_name = "N")]
    draw: usize,
    /// The seed of those shapes
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// Race so many of the worst shapes again
    #[arg(long, default_value_t = 0, value_name = "N")]
    again: usize,
    /// Also write every speed to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Arguments {
    /// The shapes to race, each with its label.
    fn cases(&self) -> Result<Vec<(String, Shape)>> {
        let mut listed = Shape::listed()?;
        listed.retain(|(_, shape)| !self.options.packed || shape.m <= MOST_DECODE_ROWS);
        let matches = |text: &str, (name, shape): &(String, Shape)| {
            name.contains(text) || shape.to_string().starts_with(&format!("{text}:"))
        };
        for text in &self.only {
            ensure!(
                listed.iter().any(|case| matches(text, case)),
                "no listed shape matches {text}"
            );
        }
        if !self.only.is_empty() || !self.shapes.is_empty() {
            listed.retain(|case| self.only.iter().any(|text| matches(text, case)));
        }
        let listed = listed.into_iter().map(|(name, shape)| (format!("{name} {shape}"), shape));
        let rng = &mut fastrand::Rng::with_seed(self.seed);
        let others = self.shapes.iter().copied().chain((0..self.draw).map(|_| Shape::draw(rng)));
        Ok(listed.chain(others.map(|shape| (shape.to_string(), shape))).collect())
    }
}

fn race<T: Float>(
    cases: &[(String, Shape)],
    arguments: &Arguments,
    threads: usize,
) -> Result<Table> {
    let field = Field::<T>::load(&arguments.options, threads)?;
    let width = cases.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let race_each = |title, order: Vec<usize>| {
        let mut table = Table::start(title, field.peer_names(), width);
        for (label, shape) in order.into_iter().map(|at| &cases[at]) {
            table.push(field.race(label.clone(), *shape)?);
        }
        table.print_summary();
        anyhow::Ok(table)
    };
    let table = race_each(field.title(), (0..cases.len()).collect())?;
    if arguments.again > 0 {
        race_each("The worst, raced again".into(), table.worst(arguments.again))?;
    }
    Ok(table)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(arguments.options.avx2) };
    let cases = arguments.cases()?;
    println!("{}", kernels::cpu::model());
    let mut csv = arguments.csv.as_deref().map(CsvFile::create).transpose()?;
    for threads in &arguments.threads {
        for float in &arguments.types {
            let table = match float {
                FloatType::F32 => race::<f32>(&cases, &arguments, threads.get()),
                FloatType::F64 => race::<f64>(&cases, &arguments, threads.get()),
            }?;
            if let Some(csv) = &mut csv {
                csv.append(&table)?;
            }
        }
    }
    Ok(())
}
