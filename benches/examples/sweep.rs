//! Ranks register tiles on this CPU, and prints the attribute of the best.

use std::time::Duration;

use anyhow::{Context, Result};
use benches::gemm::{Call, Float, FloatType, Problem, Shape};
use benches::report::geometric_mean;
use benches::timing;
use clap::Parser;
use kernels::{Gemm, Table, microkernel};
use paste::paste;
use seq_macro::seq;

/// Ranks tiles by their geometric mean speed on one thread, checking every product.
#[derive(Parser)]
struct Arguments {
    /// Element types
    #[arg(long = "type", value_delimiter = ',', default_value = "f32,f64", value_name = "TYPE,..")]
    types: Vec<FloatType>,
    /// The shapes to rank on
    #[arg(long = "shape", value_delimiter = ',', value_name = "MxNxK[:NT]")]
    #[arg(default_value = "128x128x128,196x256x2304,384x384x64:NT,768x768x768")]
    shapes: Vec<Shape>,
    /// Milliseconds for each tile on each shape
    #[arg(long, default_value_t = 32, value_name = "MS")]
    time: u64,
}

struct Tile<T: 'static> {
    isa: &'static str,
    arguments: String,
    table: &'static Table<T, T, T>,
}

/// A kernel for each `mr`, each `nr` in its range, and each unroll.
macro_rules! tiles {
    ($ty:ident, $($isa:literal: $($mr:literal x $least:literal..=$most:literal),*;)*) => {{
        let mut tiles = Vec::new();
        $($(seq!(NR in $least..=$most {
            tile!(tiles, $ty, $isa, $mr, NR, 2);
            tile!(tiles, $ty, $isa, $mr, NR, 4);
        });)*)*
        tiles
    }};
}

macro_rules! tile {
    ($tiles:ident, $ty:ident, $isa:literal, $mr:literal, $nr:literal, $unroll:literal) => {
        paste! {{
            // Clippy has no use for so much assembly.
            #[cfg_attr(clippy, microkernel(isa = "portable"))]
            #[cfg_attr(not(clippy), microkernel(mr = $mr, nr = $nr, unroll = $unroll, isa = [$isa], fast_math))]
            fn [<$ty _ $mr x $nr u $unroll>](acc: $ty, a: $ty, b: $ty) -> $ty {
                a.mul_add(b, acc)
            }
            let arguments = format!("mr = {}, nr = {}, unroll = {}", $mr, $nr, $unroll);
            $tiles.push(Tile { isa: $isa, arguments, table: [<$ty _ $mr x $nr u $unroll>]::TABLE });
        }}
    };
}

fn f32_tiles() -> Vec<Tile<f32>> {
    tiles!(f32,
        "avx512": 32 x 12..=14, 48 x 8..=9, 64 x 5..=6, 80 x 5..=5, 96 x 4..=4;
        "avx2": 16 x 5..=6, 24 x 4..=4;
    )
}

fn f64_tiles() -> Vec<Tile<f64>> {
    tiles!(f64,
        "avx512": 16 x 12..=14, 24 x 8..=9, 32 x 5..=6, 40 x 5..=5, 48 x 4..=4;
        "avx2": 8 x 5..=6, 12 x 4..=4;
    )
}

/// Each tile's GFLOP/s on `shape`.
fn speeds<T: Float>(tiles: &[Tile<T>], shape: Shape, time_each: Duration) -> Result<Vec<f64>> {
    let mut problem = Problem::new(shape);
    let (mut operands, answer) = problem.split();
    let checked_call = |tile: &Tile<T>| {
        let table = tile.table;
        let call = Call::new(move |operands| {
            let (a, b, c) = operands.views();
            Gemm::new(a, b).kernel(table).threads(1).run(c).expect("the shapes agree");
        });
        let wrong = || format!("{} is wrong on {shape}", tile.arguments);
        answer.check_call(call, &mut operands).with_context(wrong)
    };
    let mut calls = tiles.iter().map(checked_call).collect::<Result<Vec<_>>>()?;
    timing::race(&mut operands, &mut calls, time_each);
    Ok(calls.iter().map(|call| call.giga_rate(shape.flops())).collect())
}

fn rank<T: Float>(mut tiles: Vec<Tile<T>>, arguments: &Arguments) -> Result<()> {
    tiles.retain(|tile| tile.table.selected().isa() == tile.isa);
    for tiles in tiles.chunk_by(|a, b| a.isa == b.isa) {
        let measure = |&shape| speeds(tiles, shape, Duration::from_millis(arguments.time));
        let by_shape = arguments.shapes.iter().map(measure).collect::<Result<Vec<_>>>()?;
        let mean = |index: usize| geometric_mean(by_shape.iter().map(|speeds| speeds[index]));
        let mut ranking: Vec<usize> = (0..tiles.len()).collect();
        ranking.sort_by(|&a, &b| mean(b).total_cmp(&mean(a)));

        let isa = tiles[0].isa;
        let shapes = arguments.shapes.iter().map(|shape| format!("{:>18}", shape.to_string()));
        let title = format!("{} GFLOP/s on {isa}", T::NAME);
        println!("\n{title:30}{:>8}{}", "mean", shapes.collect::<String>());
        for &index in &ranking {
            let cells: String = by_shape.iter().map(|row| format!("{:18.1}", row[index])).collect();
            println!("{:30}{:8.1}{cells}", tiles[index].arguments, mean(index));
        }
        println!("#[microkernel({}, isa = {isa:?})]", tiles[ranking[0]].arguments);
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    println!("{}", kernels::cpu::model());
    arguments.types.iter().try_for_each(|float| match float {
        FloatType::F32 => rank(f32_tiles(), &arguments),
        FloatType::F64 => rank(f64_tiles(), &arguments),
    })
}
