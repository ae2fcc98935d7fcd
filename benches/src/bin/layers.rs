//! Races softmax, layer norm and RMS norm against oneDNN and ggml, and against a copy of their memory.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use benches::buffer::Buffer;
use benches::peers::{self, Library, Prepared};
use benches::report::{Row, Table};
use benches::timing::{self, Entry};
use clap::{Parser, ValueEnum};
use kernels::{MatMut, MatRef, nn};

const EPS: f32 = 1e-5;
const LARGE_BYTES: usize = 256 << 20;

/// Races the layers of `kernels::nn` on one thread, checking every contender's result.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_delimiter = ',', default_value = "softmax,layer-norm,rms-norm")]
    layers: Vec<Kind>,
    /// The widths of a row
    #[arg(long, value_delimiter = ',', default_value = "64,128,256,384,512,768,1000,2048,4096")]
    widths: Vec<usize>,
    /// The KiB of a matrix that is to stay in cache
    #[arg(long, default_value_t = 128, value_name = "KIB")]
    cached: usize,
    /// Leave out the matrices of 256 MiB
    #[arg(long)]
    only_cached: bool,
    /// Hold everyone to AVX2
    #[arg(long)]
    avx2: bool,
    /// Milliseconds for each contender on each shape
    #[arg(long, default_value_t = 100, value_name = "MS")]
    time: u64,
}

/// In the order that the peers' shims number them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    Softmax,
    LayerNorm,
    RmsNorm,
}

/// Softmax works in place on `y`, and the norms go from `x` to `y`.
struct Operands {
    layer: Kind,
    rows: usize,
    width: usize,
    x: Buffer<f32>,
    y: Buffer<f32>,
    gain: Buffer<f32>,
    bias: Buffer<f32>,
}

impl Operands {
    fn new(layer: Kind, bytes: usize, width: usize) -> Self {
        let (rows, mut rng) =
            ((bytes / size_of::<f32>() / width).max(1), fastrand::Rng::with_seed(1));
        let [x, y, gain, bias] =
            [rows, rows, 1, 1].map(|rows| Buffer::new(rows * width, 0, || 8.0 * rng.f32() - 4.0));
        Self { layer, rows, width, x, y, gain, bias }
    }

    fn run(&mut self) -> Result<(), kernels::Error> {
        let x = MatRef::row_major(&self.x, self.rows, self.width)?;
        let y = MatMut::row_major(&mut self.y, self.rows, self.width)?;
        match self.layer {
            Kind::Softmax => nn::softmax::with(y).threads(1).run(),
            Kind::LayerNorm => {
                nn::layer_norm::with(y, x, &self.gain, &self.bias, EPS).threads(1).run()
            }
            Kind::RmsNorm => nn::rms_norm::with(y, x, &self.gain, EPS).threads(1).run(),
        }
    }

    /// Compares the last row that `entry` gives with the layer in `f64`.
    fn check(&mut self, entry: &mut Entry<Self>) -> Result<()> {
        self.y.copy_from_slice(&self.x);
        entry.call(self);
        let last = (self.rows - 1) * self.width;
        let x: Vec<f64> = self.x[last..].iter().copied().map(f64::from).collect();
        let mean =
            |term: &dyn Fn(f64) -> f64| x.iter().copied().map(term).sum::<f64>() / x.len() as f64;
        let center = if self.layer == Kind::LayerNorm { mean(&|x| x) } else { 0.0 };
        let spread = (mean(&|x| (x - center).powi(2)) + f64::from(EPS)).sqrt();
        let total = mean(&f64::exp) * x.len() as f64;
        for (at, (&x, &found)) in x.iter().zip(&self.y[last..]).enumerate() {
            let scaled = (x - center) / spread * f64::from(self.gain[at]);
            let (expected, size) = match self.layer {
                Kind::Softmax => (x.exp() / total, x.exp() / total),
                Kind::LayerNorm => (scaled + f64::from(self.bias[at]), 10.0),
                Kind::RmsNorm => (scaled, 10.0),
            };
            ensure!(
                (f64::from(found) - expected).abs() < 1e-5 * size,
                "it gave {found} for {expected}"
            );
        }
        Ok(())
    }
}

type New = unsafe extern "C" fn(
    c_int,
    *mut f32,
    *const f32,
    *const f32,
    *const f32,
    f32,
    i64,
    i64,
    c_int,
) -> *mut c_void;

/// # Safety
///
/// The library is one of the shims, and the entry is not called after the operands are dropped.
unsafe fn peer(shim: Library, operands: &mut Operands) -> Result<Entry<'static, Operands>> {
    let Operands { layer, rows, width, x, y, gain, bias } = operands;
    let (y, [x, gain, bias]) = (y.as_mut_ptr(), [x, gain, bias].map(|it| it.as_ptr()));
    // SAFETY: the shims have this signature, and the buffers are of this shape and outlive the calls.
    unsafe {
        let new: New = shim.function("rows_new")?;
        let handle = new(*layer as c_int, y, x, gain, bias, EPS, *rows as i64, *width as i64, 1);
        let prepared =
            Prepared::new(shim, "rows", handle)?.context("the peer cannot run this layer")?;
        Ok(Entry::new(move |_| prepared.run()))
    }
}

/// In billions of elements a second. The peak, if it is asked for, is a copy from `x` to `y`.
fn race(
    mut operands: Operands,
    shims: &[(&str, Library)],
    copies: bool,
    time: Duration,
) -> Result<Row> {
    let mut entries = vec![Entry::new(|it: &mut Operands| it.run().expect("the shapes agree"))];
    operands.check(&mut entries[0]).context("kernels")?;
    for &(name, shim) in shims {
        // SAFETY: it is a shim, and the entries are dropped before the operands.
        let mut entry = unsafe { peer(shim, &mut operands) }.context(name.to_string())?;
        operands.check(&mut entry).context(name.to_string())?;
        entries.push(entry);
    }
    entries.extend(copies.then(|| Entry::new(|it: &mut Operands| it.y.copy_from_slice(&it.x))));
    timing::race(&mut operands, &mut entries, time);
    let Operands { layer, rows, width, .. } = operands;
    let rates: Vec<f64> =
        entries.iter().map(|entry| entry.giga_rate((rows * width) as f64)).collect();
    Ok(Row {
        case: format!("{layer:?} {rows}×{width}"),
        ours: rates[0],
        peers: rates[1..=shims.len()].iter().copied().map(Some).collect(),
        peak: rates.get(1 + shims.len()).copied(),
    })
}

fn main() -> Result<()> {
    let Arguments { layers, widths, cached, only_cached, avx2, time } = Arguments::parse();
    ensure!(!widths.contains(&0), "a width must be at least 1");
    // SAFETY: no thread has been started.
    unsafe { peers::configure(avx2) };
    println!("{}, {}", kernels::cpu::model(), nn::softmax::TABLE.selected());
    let ggml = if avx2 { "ggml-avx2/libggml_shim.so" } else { "ggml/libggml_shim.so" };
    let shims =
        [("oneDNN", Library::open("onednn/libonednn_shim.so")?), ("ggml", Library::open(ggml)?)];

    let ends = [widths[0], widths[widths.len() / 2], widths[widths.len() - 1]];
    let sizes = [
        ("in cache", cached << 10, &widths[..]),
        ("in memory, where the peak is a copy", LARGE_BYTES, &ends),
    ];
    for (place, bytes, widths) in sizes.into_iter().take(if only_cached { 1 } else { 2 }) {
        let title = format!("Billions of elements a second, {place}");
        let mut table = Table::start(title, shims.map(|shim| shim.0).into(), 24);
        for (&layer, &width) in
            layers.iter().flat_map(|it| widths.iter().map(move |width| (it, width)))
        {
            let operands = Operands::new(layer, bytes, width);
            table.push(race(operands, &shims, bytes == LARGE_BYTES, Duration::from_millis(time))?);
        }
        table.print_summary();
    }
    Ok(())
}
