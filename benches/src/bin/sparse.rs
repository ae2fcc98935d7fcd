//! Races `kernels::Adagrad` against FBGEMM, width by width.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::ops::DerefMut;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::peers;
use benches::report::{CsvFile, Row, Table};
use benches::sparse::{Distribution, Fbgemm, IndexStream, Instructions, Settings, Traffic};
use benches::timing::{Entry, race_by_medians, race_on};
use clap::{Parser, ValueEnum};
use kernels::{HugePages, Rows};

/// Narrower rows are raced too, but summed up apart.
const NARROWEST_EMBEDDING: usize = 16;
const MOST_INDICES: usize = 16384;
/// The multiple of FBGEMM's speed that we aim at, in cache and outside it.
const GOALS: [f64; 2] = [1.03, 1.1];

/// Races kernels::Adagrad against FBGEMM on the same memory, checking that the two agree.
#[derive(Parser)]
struct Arguments {
    /// The size of the weights
    #[arg(long = "table", value_delimiter = ',', default_value = "small,large")]
    tables: Vec<Size>,
    /// The kinds of state
    #[arg(long = "kind", value_delimiter = ',', default_value = "elementwise,rowwise")]
    kinds: Vec<Kind>,
    /// The elements in a row
    #[arg(
        long = "width",
        value_delimiter = ',',
        default_value = "1,2,4,8,12,16,24,32,48,64,100,128,200,256,512",
        value_name = "N,.."
    )]
    widths: Vec<NonZeroUsize>,
    /// How indices are drawn
    #[arg(long, value_delimiter = ',', default_value = "uniform,zipf")]
    indices: Vec<Distribution>,
    /// Let our side use fast_math
    #[arg(long)]
    fast_math: bool,
    /// Our side's threads; FBGEMM has one
    #[arg(long, default_value = "1", value_name = "N")]
    threads: NonZeroUsize,
    /// Put both sides' tables on huge pages
    #[arg(long)]
    huge_pages: bool,
    /// Our prefetch distance, in place of the default
    #[arg(long, value_name = "ROWS")]
    prefetch: Option<usize>,
    /// Weight decay, for both sides
    #[arg(long, default_value_t = 0.0)]
    decay: f32,
    /// Hold our side to AVX2, which is all that FBGEMM emits
    #[arg(long)]
    avx2: bool,
    /// Milliseconds for each contender on each case
    #[arg(long, default_value_t = 48, value_name = "MS")]
    time: u64,
    /// Also write every speed to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Size {
    /// 128 KiB, with batches of 256 KiB
    Small,
    /// 1 GiB, with batches of 4 MiB
    Large,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    Elementwise,
    Rowwise,
}

impl Size {
    fn elements(self) -> usize {
        if self == Size::Small { 32 << 10 } else { 256 << 20 }
    }

    /// The indices in a batch, and the batches before they repeat.
    fn batches(self, width: usize) -> (usize, usize) {
        let (elements, batches) = if self == Size::Small { (64 << 10, 4) } else { (1 << 20, 128) };
        ((elements / width).clamp(1, MOST_INDICES), batches)
    }
}

type Memory = Box<dyn DerefMut<Target = [f32]>>;

fn allocate(len: usize, value: f32, huge_pages: bool) -> Result<Memory> {
    if huge_pages {
        return Ok(Box::new(HugePages::filled(len, value)?));
    }
    Ok(Box::new(Buffer::new(len, 0, || value)))
}

/// What the contenders take turns on.
struct State<'a> {
    w: &'a mut [f32],
    h: &'a mut [f32],
    stream: IndexStream,
}

impl Arguments {
    fn title(&self, size: Size, settings: Settings) -> String {
        let notes = [(self.fast_math, ", fast_math"), (self.huge_pages, ", huge pages")];
        format!(
            "{} Adagrad on {} KiB, {}, {} thread(s){}: billions of elements a second",
            if settings.is_rowwise { "rowwise" } else { "element-wise" },
            size.elements() >> 8,
            settings.ours().table().selected().isa(),
            self.threads,
            notes.iter().filter(|note| note.0).map(|note| note.1).collect::<String>(),
        )
    }

    fn race(
        &self,
        (size, settings): (Size, Settings),
        (width, distribution): (usize, Distribution),
        [w, h]: &mut [Memory; 2],
    ) -> Result<Row> {
        let (rows, (batch, batches)) = (size.elements() / width, size.batches(width));
        ensure!(rows > 0, "the table has no room for a row of {width}");
        let fbgemm = Fbgemm::new(settings, width)?;
        fbgemm.check(self.fast_math)?;
        let optimiser = if self.fast_math { settings.ours().fast_math() } else { settings.ours() };
        let grads = Buffer::new(batch * width, 0, || fastrand::f32() - 0.5);

        let mut ours = Entry::new(|State { w, h, stream }| {
            let rows = Rows::new(stream.batch(), width).threads(self.threads.get());
            let rows = self.prefetch.map_or(rows, |distance| rows.prefetch(distance));
            optimiser.apply(rows, w, h, &grads).expect("the lengths and indices fit");
        });
        let mut theirs = Entry::new(|State { w, h, stream }| {
            // SAFETY: the stream's indices are below `rows`.
            black_box(unsafe { fbgemm.apply(stream.batch(), w, h, &grads) });
        });
        let mut state = State {
            w: &mut w[..rows * width],
            h: &mut h[..settings.states(rows, width)],
            stream: IndexStream::new(distribution, rows, batch, batches),
        };
        let traffic = Traffic {
            tables: (
                (state.w.as_mut_ptr().cast(), 4 * width),
                Some((state.h.as_mut_ptr().cast(), 4 * state.h.len() / rows)),
            ),
            batch: (grads.as_ptr().cast_mut().cast(), 4 * width),
            bag: 1,
        };
        let moving = |prefetch| {
            // SAFETY: the stream's indices are below `rows`, and the race lends the tables to one entry at a time.
            let entry = Entry::new(move |it: &mut State| unsafe {
                traffic.run(it.stream.batch(), prefetch)
            });
            (entry, grads.len())
        };
        let mut bounds = match size {
            Size::Small => Vec::from_iter(
                Instructions::Divider.entry(self.avx2).filter(|_| !settings.is_rowwise),
            ),
            Size::Large => Traffic::PREFETCHES.map(moving).into(),
        };
        let entries =
            [&mut ours, &mut theirs].into_iter().chain(bounds.iter_mut().map(|b| &mut b.0));
        let time = Duration::from_millis(self.time);
        match (size, self.threads.get()) {
            (Size::Large, 1) => race_by_medians(&mut state, entries, time),
            (_, threads) => race_on(threads, &mut state, entries, time),
        }

        let rates = bounds.iter().map(|(entry, elements)| entry.giga_rate(*elements as f64));
        let peak = rates.reduce(f64::max);
        let [ours, theirs] = [ours, theirs].map(|entry| entry.giga_rate(grads.len() as f64));
        let case = format!("{width} {distribution:?}").to_lowercase();
        Ok(Row { case, ours, peers: vec![Some(theirs)], peak })
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no thread has been started.
    unsafe { peers::configure(arguments.avx2) };
    let mut csv = arguments.csv.as_deref().map(CsvFile::create).transpose()?;
    let widths = arguments.widths.iter().map(|width| width.get());
    let (narrow, wide): (Vec<_>, Vec<_>) = widths.partition(|&width| width < NARROWEST_EMBEDDING);

    for &size in &arguments.tables {
        let filled = |value| allocate(size.elements(), value, arguments.huge_pages);
        let mut memory = [filled(0.5)?, filled(0.1)?];
        for &kind in &arguments.kinds {
            let settings = Settings {
                is_rowwise: kind == Kind::Rowwise,
                decay: arguments.decay,
                counts: None,
            };
            for widths in [&narrow, &wide].into_iter().filter(|widths| !widths.is_empty()) {
                let mut table = Table::start(arguments.title(size, settings), vec!["FBGEMM"], 12);
                for &width in widths {
                    for &indices in &arguments.indices {
                        table.push(arguments.race(
                            (size, settings),
                            (width, indices),
                            &mut memory,
                        )?);
                    }
                }
                table.print_summary();
                table.print_goal(GOALS[usize::from(size == Size::Large)], 0.9);
                csv.iter_mut().try_for_each(|csv| csv.append(&table))?;
            }
        }
    }
    Ok(())
}
