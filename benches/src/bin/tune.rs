//! Measures this CPU, and prints the entry for it in `kernel-runtime/src/tuning/entries.rs`.
//!
//! It starts from the entry that the CPU gets today, and takes one limit at a time. Some multiples of the
//! limit's value race on every shape, and the best is kept if it gains on the whole and costs no shape much.

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::gemm::{Float, FloatType, Shape};
use benches::report::geometric_mean;
use benches::timing::{self, Entry};
use clap::Parser;
use kernel_runtime::tuning::{self, Tuning};
use kernels::Gemm;

/// The multiples that are tried, in quarters.
const QUARTERS: [usize; 5] = [1, 2, 8, 16, 32];
/// A gain of less than this on one shape may be noise. A mean over many is steadier.
const NOISE: f64 = 0.05;
/// No one shape may be left with less of its speed than this.
const LEAST_KEPT: f64 = 0.85;
/// Smaller products have no plan, and larger ones are slow to race.
const STEPS: std::ops::RangeInclusive<usize> = 1 << 15..=1 << 27;

/// Races other values of the GEMM planner's limits on one thread, and prints those that are better.
#[derive(Parser)]
struct Arguments {
    /// The element type
    #[arg(long = "type", default_value = "f32", value_name = "TYPE")]
    float: FloatType,
    /// Only the limits whose name contains this text
    #[arg(long, value_delimiter = ',', value_name = "TEXT,..")]
    only: Vec<String>,
    /// A shape of your own, in place of the listed and the random ones
    #[arg(long = "shape", value_delimiter = ',', value_name = "MxNxK[:NT][+PADDING][@OFFSET]")]
    shapes: Vec<Shape>,
    /// So many random shapes, besides the list
    #[arg(long, default_value_t = 100, value_name = "N")]
    draw: usize,
    /// The seed of those shapes
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The turns of each value on each shape
    #[arg(long, default_value = "9", value_name = "N")]
    rounds: std::num::NonZeroUsize,
}

/// A field of a `Tuning`, and its name.
type Limit = (&'static str, fn(&mut Tuning) -> &mut usize);

macro_rules! limits {
    ($($group:ident . $field:ident),* $(,)?) => {
        &[$((stringify!($group.$field), |it| &mut it.$group.$field)),*]
    };
}

const LIMITS: &[Limit] = limits![
    in_place.shallow_words,
    in_place.shallow_bytes,
    in_place.matrix_vector_bytes,
    in_place.read_once_bytes,
    in_place.reread_bytes,
    in_place.often_reread_bytes,
    in_place.others_bytes,
    in_place.last_level_bytes,
    in_place.last_level_columns,
    in_place.few_columns,
    in_place.some_columns,
    in_place.short_line_bytes,
    in_place.long_line_bytes,
    in_place.streams,
    in_place.distant_streams,
    in_place.along_columns,
    in_place.short_pass_columns,
    in_place.pass_bytes,
    in_place.few_columns_depth,
    in_place.strided_words,
    in_place.shallowest,
    in_place.block_steps,
    in_place.compact_s_bytes,
    blocks.depth,
    blocks.depth_of_few_rows,
    blocks.resident_bytes,
    blocks.panel_bytes,
    blocks.fetched_bytes,
    dots.columns,
    dots.s_bytes,
    dots.rows,
    dots.kept_bytes,
    dots.cached_bytes,
];

/// For each shape, the speed with each tuning over that with the first.
fn race<T: Float>(shapes: &[Shape], tunings: &[&'static Tuning], rounds: usize) -> Vec<Vec<f64>> {
    let gains = |&shape: &Shape| {
        let filled = |len| Buffer::new(len, shape.offset, || T::from(1i16));
        let entry = |&tuning| {
            Entry::new(move |[a, b, c]: &mut [Buffer<T>; 3]| {
                // SAFETY: this thread alone makes calls, and is between two of them.
                unsafe { tuning::replace(tuning) };
                let (a, b, c) = shape.views(a, b, c);
                Gemm::new(a, b).threads(1).run(c).expect("the shapes agree");
            })
        };
        let mut entries: Vec<_> = tunings.iter().map(entry).collect();
        timing::relative_speeds(&mut shape.lengths().map(filled), &mut entries, rounds)
    };
    shapes.iter().map(gains).collect()
}

fn main() -> Result<()> {
    let Arguments { float, only, mut shapes, draw, seed, rounds } = Arguments::parse();
    for text in &only {
        ensure!(LIMITS.iter().any(|(name, _)| name.contains(text)), "no limit matches {text}");
    }
    if shapes.is_empty() {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let suits = |shape: &Shape| STEPS.contains(&(shape.m * shape.n * shape.k));
        shapes.extend(Shape::listed()?.into_iter().map(|(_, shape)| shape).filter(suits));
        shapes.extend(std::iter::repeat_with(|| Shape::draw(rng)).filter(suits).take(draw));
    }
    let race = match float {
        FloatType::F32 => race::<f32>,
        FloatType::F64 => race::<f64>,
    };

    let (mut best, mut changes) = (tuning::tuning().clone(), String::new());
    let least_gain = 1.0 + NOISE / (shapes.len() as f64).sqrt();
    let is_wanted =
        |(name, _): &&Limit| only.is_empty() || only.iter().any(|text| name.contains(text));
    for (name, field) in LIMITS.iter().filter(is_wanted) {
        let now = *field(&mut best);
        let others = QUARTERS.map(|quarters| (now.saturating_mul(quarters) / 4).max(1));
        let values = [&[now][..], &others].concat();
        let with_value = |&value: &usize| {
            let tuning = Box::leak(Box::new(best.clone()));
            *field(tuning) = value;
            &*tuning
        };
        let tunings: Vec<_> = values.iter().map(with_value).collect();
        let gains = race(&shapes, &tunings, rounds.get());

        eprintln!("{name} is {now}");
        let (mut chosen, mut most) = (0, least_gain);
        for (at, &value) in values.iter().enumerate().skip(1) {
            let mut each: Vec<_> = gains.iter().map(|gains| gains[at]).zip(&shapes).collect();
            each.sort_by(|a, b| a.0.total_cmp(&b.0));
            let ((low, loser), (high, winner)) = (each[0], each[each.len() - 1]);
            let mean = geometric_mean(each.iter().map(|it| it.0));
            eprintln!("{value:>12}: {mean:.3}, from {low:.2} ({loser}) to {high:.2} ({winner})");
            if mean > most && low >= LEAST_KEPT {
                (chosen, most) = (at, mean);
            }
        }
        // The best of several values is apt to have been lucky.
        let again = || race(&shapes, &[tunings[0], tunings[chosen]], 3 * rounds.get());
        if chosen != 0 && geometric_mean(again().iter().map(|gains| gains[1])) > least_gain {
            *field(&mut best) = values[chosen];
            changes += &format!("    tuning.{name} = {};\n", values[chosen]);
        }
    }
    println!("/// {}, with {:?}.", kernels::cpu::model(), kernels::cpu::caches());
    println!("pub fn this_cpu(caches: Caches) -> Self {{");
    println!(
        "    let mut tuning = Self::{}(caches);\n{changes}    tuning\n}}",
        tuning::host_entry().0
    );
    Ok(())
}
