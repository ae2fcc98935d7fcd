//! Races lookups and updates of bags, in each kind of table, against FBGEMM.

use std::cell::Cell;
use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benches::buffer::Buffer;
use benches::peers::{self, Library, Prepared};
use benches::report::{Row, Table};
use benches::sparse::{Distribution, IndexStream, Instructions, Traffic};
use benches::timing::{self, Entry};
use clap::{Parser, ValueEnum};
use kernels::{Adagrad, Embeddings, Error, Rows, f16};

/// The rows after which a table repeats.
const DISTINCT_ROWS: usize = 61;
/// FBGEMM's shim has the same settings.
const OPTIMISER: Adagrad = Adagrad::rowwise(0.01).eps(1e-8);

/// Races calls on bags without weights, checking that both sides agree. The peak is that of the memory traffic alone, or
/// of the instructions that a call cannot do without, whichever is less.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_delimiter = ',', default_value = "lookup,update")]
    races: Vec<Race>,
    /// The bits of an element: 32, 16, or for a lookup 8 or 4
    #[arg(long, value_delimiter = ',', default_value = "32,16,8,4")]
    bits: Vec<usize>,
    /// The sizes of a table, in KiB
    #[arg(long, value_delimiter = ',', default_value = "128,1048576")]
    sizes: Vec<usize>,
    /// The widths of a row
    #[arg(long, value_delimiter = ',', default_value = "16,48,128,256")]
    widths: Vec<usize>,
    /// The indices of a bag
    #[arg(long, value_delimiter = ',', default_value = "1,10,100")]
    bags: Vec<usize>,
    /// The indices of a call
    #[arg(long, default_value_t = 2000)]
    indices: usize,
    /// Our prefetch distance, in place of the default
    #[arg(long, value_name = "ROWS")]
    prefetch: Option<usize>,
    /// Milliseconds for each contender on each case
    #[arg(long, default_value_t = 16, value_name = "MS")]
    time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Race {
    /// `lookup_in`, against FBGEMM
    Lookup,
    /// Rowwise Adagrad, with stochastic rounding in 16 bits, against FBGEMM
    Update,
    /// That update with `coalesce`, against ours without
    Coalesce,
    /// That update on two threads, against ours on one
    Threads,
}

/// As in `peers/fbgemm_shim.cc`.
#[repr(C)]
struct Case {
    /// Bits, width, rows, bags and indices.
    size: [usize; 5],
    table: *mut u8,
    offsets: *const i32,
    indices: *mut *const i32,
    batch: *mut f32,
    state: *mut f32,
}

/// What the contenders take turns on.
struct Operands {
    bits: usize,
    width: usize,
    table: Buffer<u8>,
    state: Buffer<f32>,
    batch: Buffer<f32>,
}

impl Operands {
    fn new(bits: usize, width: usize, bytes: usize, indices: usize) -> Result<Self> {
        let mut rng = fastrand::Rng::with_seed(1);
        let floats: Vec<f32> = (0..DISTINCT_ROWS * width).map(|_| rng.f32() - 0.5).collect();
        let distinct: Vec<u8> = match bits {
            32 => floats.iter().flat_map(|x| x.to_ne_bytes()).collect(),
            16 => floats.iter().flat_map(|&x| f16::from_f32(x).to_ne_bytes()).collect(),
            8 => Embeddings::quantize_8bit(&floats, width)?,
            _ => Embeddings::quantize_4bit(&floats, width)?,
        };
        let row_bytes = distinct.len() / DISTINCT_ROWS;
        let rows = bytes.div_ceil(row_bytes);
        let mut table = Buffer::new(rows * row_bytes, 0, || 0);
        table
            .chunks_mut(distinct.len())
            .for_each(|part| part.copy_from_slice(&distinct[..part.len()]));
        let [state, batch] = [rows, indices * width].map(|len| Buffer::new(len, 0, || rng.f32()));
        Ok(Self { bits, width, table, state, batch })
    }

    fn run(&mut self, race: Race, rows: Rows<i32>, bags: usize) -> Result<(), Error> {
        let Self { bits, table, state, .. } = self;
        let batch = &mut self.batch[..bags * self.width];
        // SAFETY: any bits are a float. The table starts a cache line, so no byte is left out.
        unsafe {
            match (race, bits) {
                (Race::Lookup, 32) => rows.lookup_in(Embeddings::f32(table.align_to().1), batch),
                (Race::Lookup, 16) => rows.lookup_in(Embeddings::f16(table.align_to().1), batch),
                (Race::Lookup, 8) => rows.lookup_in(Embeddings::fused_8bit(table), batch),
                (Race::Lookup, _) => rows.lookup_in(Embeddings::fused_4bit(table), batch),
                (_, 32) => OPTIMISER.apply(rows, table.align_to_mut().1, state, batch),
                _ => OPTIMISER.apply_half::<f16>(
                    rows.stochastic_rounding(fastrand::u64(..)),
                    table.align_to_mut().1,
                    state,
                    batch,
                ),
            }
        }
    }

    fn traffic(&mut self, race: Race, bag: usize) -> Traffic {
        let table = (self.table.as_mut_ptr(), self.table.len() / self.state.len());
        let state =
            (race == Race::Update).then(|| (self.state.as_mut_ptr().cast(), size_of::<f32>()));
        let batch = (self.batch.as_mut_ptr().cast(), self.width * size_of::<f32>());
        Traffic { tables: (table, state), batch, bag }
    }

    /// What one call gives, and what it adds to the state of its first row.
    fn outcome(&mut self, entry: &mut Entry<Self>, race: Race, row: usize) -> Vec<f32> {
        self.state[row] = 0.0;
        if race == Race::Lookup {
            self.batch.fill(9.0);
        }
        entry.call(self);
        if race == Race::Lookup { self.batch.to_vec() } else { vec![self.state[row]] }
    }
}

impl Arguments {
    /// `stream` has batches of indices in the table, which the contenders take in turn.
    fn race(
        &self,
        race: Race,
        operands: &mut Operands,
        (case, stream): (String, &[i32]),
        bag: usize,
    ) -> Result<Row> {
        let (bits, width, bags) = (operands.bits, operands.width, self.indices / bag);
        let offsets = Vec::from_iter((0..=bags).map(|at| (at * bag) as i32));
        let (next, current) = (Cell::new(0), Cell::new(stream.as_ptr()));
        let indices =
            || &stream[next.replace((next.get() + self.indices) % stream.len())..][..bags * bag];
        let ours = |threads, coalesces| {
            let offsets = &offsets;
            Entry::new(move |it: &mut Operands| {
                let rows = Rows::new(indices(), width).bags(offsets).threads(threads);
                let rows = self.prefetch.map_or(rows, |distance| rows.prefetch(distance));
                it.run(race, if coalesces { rows.coalesce() } else { rows }, bags)
                    .expect("the sizes agree");
            })
        };
        let threads = if race == Race::Threads { 2 } else { 1 };
        let mut entries = [ours(threads, race == Race::Coalesce), ours(1, false)];
        if let Race::Lookup | Race::Update = race {
            let shim = Library::open("fbgemm/libfbgemm_shim.so")?;
            let peer = Case {
                size: [bits, width, operands.state.len(), bags, bags * bag],
                table: operands.table.as_mut_ptr(),
                offsets: offsets.as_ptr(),
                indices: current.as_ptr(),
                batch: operands.batch.as_mut_ptr(),
                state: if race == Race::Update {
                    operands.state.as_mut_ptr()
                } else {
                    std::ptr::null_mut()
                },
            };
            // SAFETY: the shim has this signature. The operands outlive the race, which lends them to one entry at a time.
            entries[1] = unsafe {
                let new: unsafe extern "C" fn(&Case) -> *mut c_void = shim.function("bags_new")?;
                let (peer, current) = (
                    Prepared::new(shim, "bags", new(&peer))?.context("FBGEMM made no kernel")?,
                    &current,
                );
                Entry::new(move |_| {
                    current.set(indices().as_ptr());
                    peer.run();
                })
            };
            let [found, expected] = entries.each_mut().map(|entry| {
                next.set(0);
                operands.outcome(entry, race, stream[0] as usize)
            });
            let tolerance = if race == Race::Lookup { 0.0 } else { 1e-5 };
            ensure!(
                found.iter().zip(expected).all(|(x, y)| (x - y).abs() <= tolerance * y.abs()),
                "FBGEMM disagrees on {case}"
            );
        }
        let elements = (bags * bag * width) as f64;
        let (mut moving, mut computing) = (Vec::new(), None);
        if let Race::Lookup | Race::Update = race {
            let traffic = operands.traffic(race, bag);
            // SAFETY: the indices are in the table, and the race lends it to one entry at a time.
            let entry = |prefetch| Entry::new(move |_| unsafe { traffic.run(indices(), prefetch) });
            moving.extend(Traffic::PREFETCHES.map(entry));
            computing = match (race, bits) {
                (Race::Lookup, 8) => Instructions::ByteSums.entry(false),
                (Race::Update, _) => {
                    Instructions::ScalarDivider.entry(false).map(|it| (it.0, it.1 * width))
                }
                _ => None,
            };
        }
        let all =
            entries.iter_mut().chain(&mut moving).chain(computing.iter_mut().map(|it| &mut it.0));
        let time = Duration::from_millis(self.time);
        if threads == 1 && operands.table.len() > kernels::cpu::caches().l3 {
            timing::race_by_medians(operands, all, time);
        } else {
            timing::race_on(threads, operands, all, time);
        }
        let [ours, theirs] = entries.map(|entry| entry.giga_rate(elements));
        let memory = moving.iter().map(|entry| entry.giga_rate(elements)).reduce(f64::max);
        let instructions = computing.map(|(entry, elements)| entry.giga_rate(elements as f64));
        let peak = memory.into_iter().chain(instructions).reduce(f64::min);
        Ok(Row { case, ours, peers: vec![Some(theirs)], peak })
    }

    fn report(&self, race: Race, bits: usize, kib: usize) -> Result<()> {
        let title = format!("{race:?} of {bits} bits in {kib} KiB: billions of elements a second");
        let peer = if let Race::Lookup | Race::Update = race { "FBGEMM" } else { "plain" };
        let mut table = Table::start(title, vec![peer], 32);
        for &width in &self.widths {
            let mut operands = Operands::new(bits, width, kib << 10, self.indices)?;
            for distribution in [Distribution::Uniform, Distribution::Zipf] {
                // Before it repeats, a stream touches more of a large table than any cache holds.
                let count = (2 * kib).next_multiple_of(self.indices).max(8 * self.indices);
                let mut stream = IndexStream::new(distribution, operands.state.len(), count, 1);
                let stream = Vec::from_iter(stream.batch().iter().map(|&at| at as i32));
                for &bag in &self.bags {
                    let case = format!("width {width}, {distribution:?}, bags of {bag}");
                    table.push(self.race(race, &mut operands, (case, &stream), bag)?);
                }
            }
        }
        table.print_summary();
        if let Race::Lookup | Race::Update = race {
            table.print_goal(1.15, 0.9);
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments @ Arguments { races, bits, sizes, widths, bags, indices, .. } =
        &Arguments::parse();
    ensure!(
        bits.iter().all(|bits| [32, 16, 8, 4].contains(bits)),
        "an element has 32, 16, 8 or 4 bits"
    );
    ensure!(![&sizes[..], widths].concat().contains(&0), "sizes and widths must be at least 1");
    ensure!(
        bags.iter().all(|bag| (1..=*indices).contains(bag)),
        "a bag has from 1 to {indices} indices"
    );
    // SAFETY: no thread has been started.
    unsafe { peers::configure(false) };
    println!("{}", kernels::cpu::model());
    for &race in races {
        for &bits in bits.iter().filter(|&&bits| race == Race::Lookup || bits >= 16) {
            sizes.iter().try_for_each(|&kib| arguments.report(race, bits, kib))?;
        }
    }
    Ok(())
}
