//! Races one triangle of `XᵀX` against the `?syrk` of each BLAS.

use std::ffi::c_int;
use std::time::Duration;

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::gemm::{Float, blas_libraries};
use benches::peers::{self, Library};
use benches::report::{Row, Table};
use benches::timing::{self, Entry};
use clap::Parser;
use kernels::{Gemm, MatMut, MatRef};

const ROW_MAJOR: c_int = 101;
const LOWER: c_int = 122;
const NO_TRANSPOSE: c_int = 111;

/// Races `.lower()` on square matrices, checking every contender's result.
#[derive(Parser)]
struct Arguments {
    /// The sides
    #[arg(value_delimiter = ',', default_value = "1024,2048")]
    sides: Vec<u16>,
    /// The threads of each contender
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Milliseconds for each contender on each case
    #[arg(long, default_value_t = 300, value_name = "MS")]
    time: u64,
}

type Syrk<T> =
    unsafe extern "C" fn(c_int, c_int, c_int, c_int, c_int, T, *const T, c_int, T, *mut T, c_int);

fn race<T: Float>(
    side: u16,
    transposes: bool,
    libraries: &[Library],
    arguments: &Arguments,
) -> Result<Row> {
    let (n, mut rng) = (usize::from(side), fastrand::Rng::with_seed(1));
    // Small integers have the same sums in any order.
    let (x, mut c) =
        (Buffer::new(n * n, 0, || T::from(rng.i16(-3..=3))), Buffer::new(n * n, 0, T::default));
    let a = MatRef::row_major(&x, n, n).map(|x| if transposes { x.t() } else { x })?;
    let mut entries = vec![Entry::new(|c: &mut Buffer<T>| {
        let c = MatMut::row_major(c, n, n).expect("it is square");
        Gemm::new(a, a.t()).lower().threads(arguments.threads).run(c).expect("they are square");
    })];
    for library in libraries {
        let (side, trans, x) = (side.into(), NO_TRANSPOSE + c_int::from(transposes), x.as_ptr());
        // SAFETY: the signature is that of cblas.h, and both matrices have this side.
        entries.push(unsafe {
            let syrk: Syrk<T> = library.function(&format!("cblas_{}syrk", T::LETTER))?;
            Entry::new(move |c: &mut Buffer<T>| {
                syrk(
                    ROW_MAJOR,
                    LOWER,
                    trans,
                    side,
                    side,
                    T::from(1i16),
                    x,
                    side,
                    T::default(),
                    c.as_mut_ptr(),
                    side,
                )
            })
        });
    }
    let result = |entry: &mut Entry<Buffer<T>>| {
        c.fill(T::default());
        entry.call(&mut c);
        c.to_vec()
    };
    let results: Vec<_> = entries.iter_mut().map(result).collect();
    ensure!(results.iter().all(|result| *result == results[0]), "the contenders disagree");

    timing::race_on(arguments.threads, &mut c, &mut entries, Duration::from_millis(arguments.time));
    let rates: Vec<_> =
        entries.iter().map(|entry| entry.giga_rate((n * (n + 1) * n) as f64)).collect();
    let case = format!("{}syrk {n}, {}", T::LETTER, if transposes { "XᵀX" } else { "XXᵀ" });
    Ok(Row {
        case,
        ours: rates[0],
        peers: rates[1..].iter().copied().map(Some).collect(),
        peak: None,
    })
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    ensure!(
        arguments.threads > 0 && !arguments.sides.contains(&0),
        "threads and sides must be at least 1"
    );
    // SAFETY: no thread has been started.
    unsafe { peers::configure(false) };
    let (names, libraries): (Vec<_>, Vec<_>) =
        blas_libraries(arguments.threads)?.into_iter().unzip();
    let mut table = Table::start(format!("GFLOP/s on {}", kernels::cpu::model()), names, 24);
    for (&side, transposes) in arguments.sides.iter().flat_map(|side| [(side, false), (side, true)])
    {
        table.push(race::<f32>(side, transposes, &libraries, &arguments)?);
        table.push(race::<f64>(side, transposes, &libraries, &arguments)?);
    }
    table.print_summary();
    Ok(())
}
