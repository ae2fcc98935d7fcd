//! Races `nn::Attention` against ggml, ONNX Runtime and PyTorch.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benches::buffer::Buffer;
use benches::peers::{self, Library, Prepared};
use benches::report::{Row, Table, geometric_mean};
use benches::timing::{self, Entry};
use clap::Parser;
use kernels::nn::Attention;
use kernels::{BatchMut, BatchRef, Error};

/// Heads and KV heads: for a prompt, and for one query against a cache.
const PROMPT_HEADS: [usize; 2] = [4, 4];
const DECODE_HEADS: [usize; 2] = [32, 8];

/// Races attention in f32, checking every contender's result against ours.
#[derive(Parser)]
struct Arguments {
    /// The lengths of a prompt, which attends to itself
    #[arg(long, value_delimiter = ',', default_value = "128,512,2048,4096")]
    tokens: Vec<usize>,
    /// The lengths of a cache, which one query attends to
    #[arg(long, value_delimiter = ',', default_value = "512,4096,16384")]
    keys: Vec<usize>,
    /// The widths of a head
    #[arg(long, value_delimiter = ',', default_value = "64,128")]
    widths: Vec<usize>,
    /// The threads of each contender
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Milliseconds for each contender on each case
    #[arg(long, default_value_t = 60, value_name = "MS")]
    time: u64,
}

/// As in `peers/attention.h`.
#[repr(C)]
struct Case {
    tensors: [*mut f32; 4],
    size: [usize; 5],
    threads: c_int,
    is_causal: bool,
}

/// Q and the output, which are by query and then by head; and K and V, which are by head.
type Tensors = [Buffer<f32>; 4];

fn attend([q, out, k, v]: &mut Tensors, case: &Case) -> Result<(), Error> {
    let [heads, kv_heads, queries, keys, d] = case.size;
    let (shape, strides) = ((heads, queries, d), (d as isize, (heads * d) as isize, 1));
    let [k, v] = [k, v].map(|it| BatchRef::row_major(it, kv_heads, keys, d));
    let attention = Attention::new(BatchRef::strided(q, 0, shape, strides)?, k?, v?)
        .threads(case.threads as usize);
    if case.is_causal { attention.causal() } else { attention }
        .run(BatchMut::strided(out, 0, shape, strides)?)
}

/// A causal prompt counts as half the operations.
fn race(
    size: [usize; 5],
    is_causal: bool,
    shims: &[Library],
    arguments: &Arguments,
) -> Result<Row> {
    let ([heads, kv_heads, queries, keys, d], mut rng) = (size, fastrand::Rng::with_seed(1));
    let mut tensors: Tensors = [heads * queries, heads * queries, kv_heads * keys, kv_heads * keys]
        .map(|rows| Buffer::new(rows * d, 0, || 2.0 * rng.f32() - 1.0));
    let pointers = tensors.each_mut().map(|it| it.as_mut_ptr());
    let case = Case { tensors: pointers, size, threads: arguments.threads as c_int, is_causal };
    let mut entries = vec![Entry::new(|it| attend(it, &case).expect("the shapes agree"))];
    entries[0].call(&mut tensors);
    let expected = tensors[1].to_vec();
    for &shim in shims {
        // SAFETY: the shims have this signature. The tensors outlive the race, which lends them to one entry at a time.
        let mut entry = unsafe {
            let new: unsafe extern "C" fn(&Case) -> *mut c_void = shim.function("attention_new")?;
            let prepared =
                Prepared::new(shim, "attention", new(&case))?.context("a peer refused the case")?;
            Entry::new(move |_| prepared.run())
        };
        tensors[1].fill(f32::NAN);
        entry.call(&mut tensors);
        ensure!(
            tensors[1].iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-3),
            "peer {} disagrees",
            entries.len()
        );
        entries.push(entry);
    }
    timing::race_on(
        arguments.threads,
        &mut tensors,
        &mut entries,
        Duration::from_millis(arguments.time),
    );

    let pairs = queries * keys - if is_causal { queries * (queries - 1) / 2 } else { 0 };
    let rates: Vec<_> =
        entries.iter().map(|entry| entry.giga_rate((4 * heads * pairs * d) as f64)).collect();
    let case = format!(
        "{queries}×{keys}, d = {d}{}",
        if is_causal && queries > 1 { ", causal" } else { "" }
    );
    Ok(Row {
        case,
        ours: rates[0],
        peers: rates[1..].iter().copied().map(Some).collect(),
        peak: None,
    })
}

fn main() -> Result<()> {
    let arguments @ Arguments { tokens, keys, widths, threads, .. } = &Arguments::parse();
    ensure!(
        ![&tokens[..], keys, widths, &[*threads]].concat().contains(&0),
        "every size must be at least 1"
    );
    // SAFETY: no thread has been started.
    unsafe { peers::configure(false) };
    // PyTorch is loaded first, since it brings a newer C++ library than the system's.
    let [torch, ggml, ort] = ["torch", "ggml", "onnxruntime"]
        .map(|peer| Library::open(&format!("{peer}/lib{peer}_shim.so")));
    let shims = [ggml?, ort?, torch?];

    let prompts = tokens
        .iter()
        .flat_map(|&length| [false, true].map(|is_causal| (PROMPT_HEADS, [length; 2], is_causal)));
    let decodes = keys.iter().map(|&length| (DECODE_HEADS, [1, length], true));
    for (title, cases) in
        [("a prompt", Vec::from_iter(prompts)), ("one query", Vec::from_iter(decodes))]
    {
        let mut table = Table::start(
            format!("GFLOP/s for {title}, on {}", kernels::cpu::model()),
            vec!["ggml", "ORT", "PyTorch"],
            28,
        );
        let mut ratios = [Vec::new(), Vec::new()];
        for (([heads, kv_heads], [queries, keys], is_causal), &d) in
            cases.iter().flat_map(|&it| widths.iter().map(move |d| (it, d)))
        {
            let row = race([heads, kv_heads, queries, keys, d], is_causal, &shims, arguments)?;
            for (ratios, peers) in ratios.iter_mut().zip([&row.peers[..1], &row.peers[1..]]) {
                ratios.push(row.ours / peers.iter().flatten().copied().fold(0.0, f64::max));
            }
            table.push(row);
        }
        for (ratios, peers) in ratios.into_iter().zip(["ggml", "the faster of the others"]) {
            let worst = ratios.iter().copied().fold(f64::INFINITY, f64::min);
            println!(
                "against {peers}: geometric mean {:.3}x, worst {worst:.3}x",
                geometric_mean(ratios)
            );
        }
    }
    Ok(())
}
