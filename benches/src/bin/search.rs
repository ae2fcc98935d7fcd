//! Races exact top-k search against faiss, and against our own plain product.

use std::ffi::c_int;
use std::time::Duration;

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::peak::Peak;
use benches::peers::{self, Library};
use benches::report::{Row, Table, geometric_mean};
use benches::timing::{self, Entry};
use clap::Parser;
use kernels::{Error, Gemm, MatMut, MatRef, epilogue};

/// The side of the product whose rate is the peak.
const SQUARE: usize = 1024;
/// The goal is this multiple of faiss's speed, or this share of the FMA peak if that is less.
const GOAL: [f64; 2] = [1.5, 0.9];

/// Races `largest` by inner product and `smallest` by squared distance, checking both against faiss.
#[derive(Parser)]
struct Arguments {
    /// The widths of a vector
    #[arg(long, value_delimiter = ',', default_value = "16,128,768")]
    widths: Vec<usize>,
    /// How many to select for each query
    #[arg(long, value_delimiter = ',', default_value = "1,10,100")]
    counts: Vec<usize>,
    /// The number of queries
    #[arg(long, default_value_t = 512)]
    queries: usize,
    /// The number of vectors to search
    #[arg(long, default_value_t = 100_000)]
    base: usize,
    /// The threads of each contender
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Milliseconds for each contender on each case
    #[arg(long, default_value_t = 100, value_name = "MS")]
    time: u64,
}

type Faiss = unsafe extern "C" fn(
    *const f32,
    *const f32,
    *const f32,
    usize,
    usize,
    usize,
    usize,
    *mut f32,
    *mut i64,
    c_int,
);

/// The squared distance, but for the query's norm, which changes no ranking.
#[epilogue]
fn score(dot: f32, #[per_col] norm: f32) -> f32 {
    dot.mul_add(-2.0, norm)
}

struct Search {
    /// The queries, the base, the width and the count.
    size: [usize; 4],
    threads: usize,
    queries: Buffer<f32>,
    base: Buffer<f32>,
    /// The base's squared norms, if the search is by distance.
    norms: Option<Buffer<f32>>,
    values: Vec<f32>,
    columns: Vec<u32>,
}

fn norms(vectors: &[f32], width: usize) -> Buffer<f32> {
    let mut each = vectors.chunks(width).map(|vector| vector.iter().map(|x| x * x).sum());
    Buffer::new(each.len(), 0, || each.next().expect("there are so many"))
}

impl Search {
    fn new(size @ [m, n, d, count]: [usize; 4], by_distance: bool, threads: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let [queries, base] = [m, n].map(|vectors| Buffer::new(vectors * d, 0, || rng.f32() - 0.5));
        let norms = by_distance.then(|| norms(&base, d));
        Self {
            size,
            threads,
            queries,
            base,
            norms,
            values: vec![0.0; m * count],
            columns: vec![0; m * count],
        }
    }

    fn run(&mut self) -> Result<(), Error> {
        let [m, n, d, count] = self.size;
        let (queries, base) =
            (MatRef::row_major(&self.queries, m, d)?, MatRef::row_major(&self.base, n, d)?);
        let (values, columns) = (
            MatMut::row_major(&mut self.values, m, count)?,
            MatMut::row_major(&mut self.columns, m, count)?,
        );
        let product = Gemm::new(queries, base.t()).threads(self.threads);
        let Some(of_base) = &self.norms else { return product.largest(values, columns) };
        product.epilogue(score::with(of_base)).smallest(values, columns)?;
        for (values, norm) in self.values.chunks_mut(count).zip(&*norms(&self.queries, d)) {
            values.iter_mut().for_each(|value| *value += norm);
        }
        Ok(())
    }

    /// Makes each vector of the base a better match, for every query, than all those before it.
    fn worst_to_best(mut self) -> Self {
        let [_, n, d, _] = self.size;
        self.queries.iter_mut().for_each(|x| *x = x.abs());
        self.base.iter_mut().enumerate().for_each(|(at, x)| *x = (at / d) as f32 / n as f32);
        self
    }
}

fn ours<'a>() -> Entry<'a, Search> {
    Entry::new(|it: &mut Search| it.run().expect("the shapes agree"))
}

/// Our speed on a search, with faiss's as the peer and that of a square product as the peak. Then the
/// FMA peak, where it is known.
fn race(mut search: Search, faiss: Faiss, time: Duration) -> Result<(Row, Option<f64>)> {
    let ([m, n, d, count], threads) = (search.size, search.threads);
    let (mut indices, operand, mut c) =
        (vec![0; m * count], vec![1.0f32; SQUARE * SQUARE], vec![0.0f32; SQUARE * SQUARE]);
    let peer = Entry::new(move |it: &mut Search| {
        let norms = it.norms.as_ref().map_or(std::ptr::null(), |it| it.as_ptr());
        let (values, indices) = (it.values.as_mut_ptr(), indices.as_mut_ptr());
        // SAFETY: every buffer is of this size.
        unsafe {
            faiss(
                it.queries.as_ptr(),
                it.base.as_ptr(),
                norms,
                d,
                m,
                n,
                count,
                values,
                indices,
                threads as c_int,
            )
        }
    });
    let operand = MatRef::row_major(&operand, SQUARE, SQUARE)?;
    let mut c = MatMut::row_major(&mut c, SQUARE, SQUARE)?;
    let square = Entry::new(|_| {
        Gemm::new(operand, operand).threads(threads).run(&mut c).expect("they are square")
    });
    let mut entries = [ours(), peer, square];

    let [found, expected] = [0, 1].map(|at| {
        entries[at].call(&mut search);
        search.values.clone()
    });
    ensure!(
        found.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-3),
        "faiss found other values"
    );
    let flops = 2.0 * (m * n * d) as f64;
    let peak =
        Peak::detect(size_of::<f32>(), false).map(|peak| peak.lasting(flops / threads as f64));
    let mut peak = peak.map(|peak| (peak.entry(), peak.flops() * threads as f64));
    timing::race_on(
        threads,
        &mut search,
        entries.iter_mut().chain(peak.as_mut().map(|it| &mut it.0)),
        time,
    );
    let [ours, peer] = [0, 1].map(|at| entries[at].giga_rate(flops));
    let case = format!("{} top-{count}, d = {d}", if search.norms.is_some() { "L2" } else { "IP" });
    let square = entries[2].giga_rate(2.0 * SQUARE.pow(3) as f64);
    let row = Row { case, ours, peers: vec![Some(peer)], peak: Some(square) };
    Ok((row, peak.map(|(entry, flops)| entry.giga_rate(flops))))
}

fn main() -> Result<()> {
    let Arguments { widths, counts, queries, base, threads, time } = Arguments::parse();
    let sizes = [&widths[..], &counts, &[queries, threads]].concat();
    ensure!(
        !sizes.contains(&0) && counts.iter().all(|&count| count <= base),
        "sizes must be at least 1, and counts at most the base"
    );
    // SAFETY: no thread has been started, and the shim has this signature.
    let faiss = unsafe {
        peers::configure(false);
        Library::open("faiss/libfaiss_shim.so")?.function("search")?
    };
    let time = Duration::from_millis(time);
    println!("{}, {}", kernels::cpu::model(), kernels::stock::sgemm::TABLE.selected());
    let mut table = Table::start(
        format!("GFLOP/s for {queries} queries in {base}; the peak is our {SQUARE}³"),
        vec!["faiss"],
        24,
    );
    let (mut shares, mut fastest) = (Vec::new(), 0.0f64);
    for (&width, &count) in
        widths.iter().flat_map(|width| counts.iter().map(move |count| (width, count)))
    {
        for by_distance in [false, true] {
            let search = Search::new([queries, base, width, count], by_distance, threads);
            let (row, peak) = race(search, faiss, time)?;
            if let Some((peak, ratio)) = peak.zip(row.ratio()) {
                shares.push((ratio / GOAL[0]).max(row.ours / (GOAL[1] * peak)));
                fastest = fastest.max(peak);
            }
            table.push(row);
        }
    }
    table.print_summary();
    if !shares.is_empty() {
        let ([times, share], mean) = (GOAL, geometric_mean(shares));
        println!(
            "against the lesser of {times}x faiss and {share}x the FMA peak of {fastest:.1}: geometric mean {mean:.3}x"
        );
    }

    println!(
        "\nThe time with a base that is sorted from worst to best, over that with a random one, at d = 128"
    );
    for count in counts {
        let new = || Search::new([queries, base, 128, count], false, threads);
        let mut entries = [0, 1].map(|at| {
            Entry::new(move |it: &mut [Search; 2]| it[at].run().expect("the shapes agree"))
        });
        timing::race_on(threads, &mut [new().worst_to_best(), new()], &mut entries, time);
        println!("top-{count}: {:.2}x", entries[0].best_seconds() / entries[1].best_seconds());
    }
    Ok(())
}
