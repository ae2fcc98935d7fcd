//! Measures the memory that a large product needs besides its operands.

use std::alloc::{GlobalAlloc, Layout, System};
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use benches::gemm::{Call, Float, FloatType, Problem, Shape};
use clap::Parser;
use kernels::{Gemm, pool};

/// Prints the most heap memory that one checked product holds at once, from an empty pool.
#[derive(Parser)]
struct Arguments {
    /// The element type
    #[arg(long = "type", default_value = "f32", value_name = "TYPE")]
    float: FloatType,
    /// Thread counts
    #[arg(long, value_delimiter = ',', default_value = "1,2", value_name = "N,..")]
    threads: Vec<NonZeroUsize>,
    /// The shape
    #[arg(long, default_value = "8192x8192x8192", value_name = "MxNxK[:NT]")]
    shape: Shape,
}

static HELD: AtomicUsize = AtomicUsize::new(0);
static MOST_HELD: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        MOST_HELD.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the system allocator gets the very layout, and pointer, that this one was given.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the system allocator gets the very layout, and pointer, that this one was given.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn measure<T: Float>(Arguments { threads, shape, .. }: &Arguments) -> Result<()> {
    let mut problem = Problem::<T>::new(*shape);
    let (mut operands, answer) = problem.split();
    for &threads in threads {
        let call = Call::new(move |operands| {
            let (a, b, c) = operands.views();
            pool::release();
            let before = HELD.load(Relaxed);
            MOST_HELD.store(before, Relaxed);
            Gemm::new(a, b).threads(threads.get()).run(c).expect("the shapes agree");
            let mebibytes = (MOST_HELD.load(Relaxed) - before) as f64 / f64::from(1 << 20);
            println!("{} {shape}, threads({threads}): {mebibytes:.2} MiB", T::NAME);
        });
        answer.check_call(call, &mut operands)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.float {
        FloatType::F32 => measure::<f32>(&arguments),
        FloatType::F64 => measure::<f64>(&arguments),
    }
}
