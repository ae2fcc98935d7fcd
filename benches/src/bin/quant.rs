//! Races products with block-quantised weights against ggml and ONNX Runtime.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benches::peak::Peak;
use benches::peers::{self, Prepared};
use benches::quant::{Ggml, MatMulNBits, OnnxRuntime, Operands};
use benches::report::{Row, Table};
use benches::timing::{self, Entry};
use clap::{Parser, ValueEnum};
use kernels::quant::{Format, QuantizedMatrix, stock};
use kernels::{Gemm, HugePages, MatMut, MatRef};

/// n×k of the attention, up and down projections of SmolLM2 135M, Llama 3.2 1B and Llama 3 8B.
const LAYERS: &str =
    "576x576,1536x576,576x1536,2048x2048,8192x2048,2048x8192,4096x4096,14336x4096,4096x14336";
const PROMPT_ROWS: [usize; 3] = [32, 128, 512];
/// Weights that are far larger than the caches.
const MEMORY_BYTES: usize = 512 << 20;
/// The weights repeat after this many, since ggml is slow to quantise some formats.
const DISTINCT_WEIGHTS: usize = 256 * 1021;

/// Races `int8_activations`, rounding included, checking every contender's result.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_delimiter = ',', default_value = "prompt,batch,cached,memory,onnx")]
    races: Vec<Race>,
    /// The formats, for the races against ggml
    #[arg(long, value_delimiter = ',', default_value = "Q4_0,Q5_0,Q8_0,Q4_K,Q6_K", value_parser = format)]
    formats: Vec<Format>,
    /// The shapes of the weights, as NxK
    #[arg(long, value_delimiter = ',', default_value = LAYERS, value_parser = shape)]
    shapes: Vec<[usize; 2]>,
    /// The rows of the activations, in place of each race's own
    #[arg(long, value_delimiter = ',')]
    rows: Vec<usize>,
    /// Leave our activations in f32, though the peers round theirs
    #[arg(long)]
    f32: bool,
    /// The threads of each contender
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Hold ourselves and ggml to AVX2
    #[arg(long)]
    avx2: bool,
    /// Milliseconds for each contender on each shape
    #[arg(long, default_value_t = 40, value_name = "MS")]
    time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Race {
    /// 32 to 512 rows. With AVX-512, the peak is a loop of VNNI instructions
    Prompt,
    /// 2 to 16 rows
    Batch,
    /// One row, and weights that take at most half of the last cache
    Cached,
    /// One row, and 512 MiB of weights. The peak is a read of as many bytes
    Memory,
    /// 4 bits in blocks of 32, against ONNX Runtime at accuracy level 4
    Onnx,
}

fn format(name: &str) -> Result<Format> {
    let named = Format::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
    named.copied().with_context(|| format!("choose from {:?}", Format::ALL))
}

fn shape(text: &str) -> Result<[usize; 2]> {
    let (n, k) = text.split_once('x').context("write it as 4096x4096")?;
    let shape = [n.parse()?, k.parse()?];
    ensure!(!shape.contains(&0), "a side must be at least 1");
    Ok(shape)
}

impl Arguments {
    fn rows(&self, race: Race) -> &[usize] {
        match race {
            _ if !self.rows.is_empty() => &self.rows,
            Race::Prompt => &PROMPT_ROWS,
            Race::Batch => &[2, 4, 8, 16],
            Race::Cached | Race::Memory => &[1],
            Race::Onnx => &[1, 4, 16, 128],
        }
    }

    /// In billions of operations a second. The peak, if there are words, is the time to read them.
    fn race(
        &self,
        case: String,
        (weights, mut operands): (&QuantizedMatrix, Operands),
        peers: Vec<Option<Prepared>>,
        words: Option<&[f32]>,
    ) -> Result<Row> {
        let [m, n, k] = operands.size;
        let mut ours = Entry::new(|it: &mut Operands| {
            let x = MatRef::row_major(&it.x, m, k).expect("x is m×k");
            let y = MatMut::row_major(&mut it.y, m, n).expect("y is m×n");
            let product = Gemm::new(x, weights).threads(self.threads);
            if self.f32 { product } else { product.int8_activations() }
                .run(y)
                .expect("the shapes agree");
        });
        // SAFETY: each was prepared for these operands, which a race lends to one entry at a time.
        let entry = |peer: Prepared| Entry::new(move |_: &mut Operands| unsafe { peer.run() });
        let mut peers: Vec<_> = peers.into_iter().map(|peer| peer.map(entry)).collect();
        for entry in peers.iter_mut().flatten().chain([&mut ours]) {
            check(entry, weights, &mut operands).with_context(|| case.clone())?;
        }
        let reads = words
            .into_iter()
            .flat_map(|words| [read::<1>, read::<4>, read::<8>].map(|read| (read, words)));
        let operations = 2.0 * (m * n * k) as f64;
        let mut bounds: Vec<_> = reads
            .map(|(read, words)| (Entry::new(move |_| read(words, self.threads)), operations))
            .collect();
        if let Some(peak) =
            Peak::of_quads().filter(|_| m >= PROMPT_ROWS[0] && self.threads == 1 && !self.avx2)
        {
            bounds.push((peak.lasting(operations).entry(), peak.lasting(operations).flops()));
        }
        let entries = [&mut ours]
            .into_iter()
            .chain(peers.iter_mut().flatten())
            .chain(bounds.iter_mut().map(|it| &mut it.0));
        timing::race_on(self.threads, &mut operands, entries, Duration::from_millis(self.time));

        let rate = |entry: &Entry<Operands>| entry.giga_rate(operations);
        let peers = peers.iter().map(|peer| peer.as_ref().map(rate)).collect();
        let peak =
            bounds.iter().map(|(entry, operations)| entry.giga_rate(*operations)).reduce(f64::max);
        Ok(Row { case, ours: rate(&ours), peers, peak })
    }

    fn against_ggml(&self, race: Race, table: &mut Table) -> Result<()> {
        let (ggml, mut rng) = (Ggml::open(self.avx2)?, fastrand::Rng::with_seed(3));
        let distinct: Vec<f32> = (0..DISTINCT_WEIGHTS).map(|_| rng.f32() - rng.f32()).collect();
        for &format in &self.formats {
            let row_bytes = |k: usize| k / format.block_len() * format.block_bytes();
            let (blocks, mut shapes) = (ggml.quantize(format, &distinct), self.shapes.clone());
            shapes.retain(|[_, k]| k.is_multiple_of(format.block_len()));
            if race == Race::Cached {
                shapes.retain(|&[n, k]| n * row_bytes(k) <= kernels::cpu::caches().l3 / 2);
            } else if race == Race::Memory {
                shapes = vec![[(MEMORY_BYTES / row_bytes(4096)).next_multiple_of(64), 4096]];
            }
            for [n, k] in shapes {
                let mut bytes = blocks.repeat((n * row_bytes(k)).div_ceil(blocks.len()));
                bytes.truncate(n * row_bytes(k));
                let weights = QuantizedMatrix::from_gguf(format, &bytes, n, k)?;
                // These are on huge pages, as our weights are.
                let words = (race == Race::Memory)
                    .then(|| HugePages::filled(bytes.len() / 4, 1.0))
                    .transpose()?;
                for &m in self.rows(race) {
                    let mut operands = Operands::new([m, n, k]);
                    let peers = [false, true].map(|repacks| {
                        ggml.product((format, &bytes), repacks, &mut operands, self.threads)
                    });
                    let (case, peers) = (
                        format!("{format} {m}×{n}×{k}"),
                        peers.into_iter().collect::<Result<_>>()?,
                    );
                    table.push(self.race(case, (&weights, operands), peers, words.as_deref())?);
                }
            }
        }
        Ok(())
    }

    fn against_onnxruntime(&self, table: &mut Table) -> Result<()> {
        let runtime = OnnxRuntime::open()?;
        for &[n, k] in &self.shapes {
            let node = MatMulNBits::random(4, 32, false, [n, k]);
            let weights = node.load()?;
            for &m in self.rows(Race::Onnx) {
                let mut operands = Operands::new([m, n, k]);
                let peer = runtime.product(&node, 4, &mut operands, self.threads)?;
                table.push(self.race(
                    format!("{m}×{n}×{k}"),
                    (&weights, operands),
                    vec![Some(peer)],
                    None,
                )?);
            }
        }
        Ok(())
    }
}

/// Compares the last element of `entry`'s result with the product of the decoded weights.
fn check(
    entry: &mut Entry<Operands>,
    weights: &QuantizedMatrix,
    operands: &mut Operands,
) -> Result<()> {
    let ([m, n, k], mut column) = (operands.size, vec![0.0; weights.rows()]);
    weights.lookup(&[n as i64 - 1], MatMut::row_major(&mut column, 1, k)?)?;
    operands.y.fill(f32::NAN);
    entry.call(operands);
    let expected: f32 = column.iter().zip(&operands.x[(m - 1) * k..]).map(|(w, x)| w * x).sum();
    // Rounding moves an activation by at most 1/254, so this is many times the spread of the error.
    let tolerance = column.iter().map(|w| w * w).sum::<f32>().sqrt() / 50.0;
    let found = operands.y[m * n - 1];
    ensure!((found - expected).abs() <= tolerance, "a contender gave {found} for {expected}");
    Ok(())
}

/// Loads every word, in so many streams. CPUs differ in how many are fastest.
fn read<const STREAMS: usize>(words: &[f32], threads: usize) {
    let part = |words: &[f32]| {
        let lines = words.as_chunks::<16>().0;
        let (length, mut all) = (lines.len() / STREAMS, [0; 16]);
        for at in 0..length {
            for stream in 0..STREAMS {
                let line = &lines[stream * length + at];
                all = std::array::from_fn(|lane| all[lane] ^ line[lane].to_bits());
            }
        }
        black_box(all);
    };
    let parts: Vec<_> = words.chunks(words.len().div_ceil(threads)).collect();
    rayon::in_place_scope(|scope| {
        parts[1..].iter().for_each(|words| scope.spawn(move |_| part(words)));
        part(parts[0]);
    });
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    ensure!(
        arguments.threads > 0 && !arguments.rows.contains(&0),
        "threads and rows must be at least 1"
    );
    // SAFETY: no thread has been started.
    unsafe { peers::configure(arguments.avx2) };
    println!("{}, {:?}", kernels::cpu::model(), stock::q4_0::TABLE.selected());
    for &race in &arguments.races {
        let peers = if race == Race::Onnx { vec!["ORT"] } else { vec!["ggml", "repacked"] };
        let mut table = Table::start(format!("{race:?}: GOP/s for m×n×k"), peers, 24);
        match race {
            Race::Onnx => arguments.against_onnxruntime(&mut table)?,
            _ => arguments.against_ggml(race, &mut table)?,
        }
        table.print_summary();
    }
    Ok(())
}
