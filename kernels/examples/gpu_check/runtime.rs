//! Checks of streams, events, buffers, modules and launches.

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::{Buffer, Error, Function, Launch, Module, Options};
use kernels::gpu::stream::{Pool, Priority, Stream};

use crate::{Check, Outcome, expect};

const SOURCE: &str = include_str!("kernels.ptx");
/// Not a multiple of the block size.
const WORDS: usize = 100_003;

pub const CHECKS: &[Check] = &[
    ("buffers copy and clear", buffers),
    ("a kernel from the default compiler", |pool| compiled(pool, &Options::new())),
    ("a kernel from the driver's JIT", |pool| compiled(pool, &jit().max_registers(32))),
    ("the JIT's error log", jit_error),
    ("a launch in three dimensions, and a global", shape),
    ("all of a block's shared memory", shared_memory),
    ("each of the 96 streams in order", every_stream),
    ("events chain the 96 streams", events),
    ("an external stream", external),
    ("a buffer dropped under its kernels", early_drop),
];

fn jit() -> Options {
    Options::new().driver_jit()
}

fn module(pool: &Pool<Cuda>) -> Outcome<&'static Module> {
    Ok(Module::load(pool.current_device(), SOURCE, &jit())?)
}

/// A buffer that the `step` kernel works on, and what it should hold by now.
struct Steps {
    kernel: Function,
    words: Buffer<u32>,
    expected: Vec<u32>,
}

impl Steps {
    fn new(module: &'static Module, stream: Stream<'_, Cuda>) -> Outcome<Self> {
        let expected: Vec<_> = (0..WORDS as u32).collect();
        Ok(Self {
            kernel: module.function("step")?,
            words: Buffer::from_slice(stream, &expected)?,
            expected,
        })
    }

    /// Launches a step on each stream in turn, each after the one before. The launches go out
    /// back to back, so that a missing wait has the best chance to show.
    fn launch(&mut self, streams: &[Stream<'_, Cuda>]) -> Outcome {
        let (n, mut previous) = (WORDS as u32, streams[0]);
        let shape = Launch::linear(n.div_ceil(256), 256);
        for (addend, &stream) in (1u32..).zip(streams) {
            if stream != previous {
                stream.wait(&previous.record()?)?;
            }
            // SAFETY: the kernel touches only the first `n` words.
            unsafe { self.kernel.launch(stream, shape, &[&self.words, &addend, &n]) }?;
            previous = stream;
        }
        Ok(())
    }

    /// Compares the buffer with `count` steps made on the CPU.
    fn verify(mut self, stream: Stream<'_, Cuda>, count: u32) -> Outcome {
        let found = self.words.to_vec(stream)?;
        for addend in 1..=count {
            self.expected.iter_mut().for_each(|x| *x = x.wrapping_mul(3).wrapping_add(addend));
        }
        expect("words", &found, &self.expected)
    }
}

fn all_streams(pool: &Pool<Cuda>) -> Outcome<Vec<Stream<'_, Cuda>>> {
    (0..96).map(|turn| Ok(pool.stream(turn % 3 - 1)?)).collect()
}

fn buffers(pool: &Pool<Cuda>) -> Outcome {
    let (stream, values) = (pool.current_stream()?, [1.5f64, -2.0, 1e300]);
    let (mut first, mut second) =
        (Buffer::from_slice(stream, &values)?, Buffer::zeroed(stream, 3)?);
    expect("zeros", &second.to_vec(stream)?, &[0.0; 3])?;
    second.copy_from(stream, &first)?;
    first.clear(stream)?;
    expect("copy", &second.to_vec(stream)?, &values)?;
    expect("cleared", &first.to_vec(stream)?, &[0.0; 3])
}

fn compiled(pool: &Pool<Cuda>, options: &Options) -> Outcome {
    let stream = pool.current_stream()?;
    let module = Module::load(stream.device(), SOURCE, options)?;
    let again = Module::load(stream.device(), SOURCE, options)?;
    expect("loaded once", &[std::ptr::eq(module, again)], &[true])?;
    let mut steps = Steps::new(module, stream)?;
    println!("          {}: {} registers", module.compiler(), steps.kernel.registers());
    steps.launch(&[stream])?;
    steps.verify(stream, 1)
}

fn jit_error(pool: &Pool<Cuda>) -> Outcome {
    let line = SOURCE.lines().position(|line| line.contains("bar.sync")).map(|index| index + 1);
    match Module::load(pool.current_device(), &SOURCE.replace("bar.sync", "bogus"), &jit()) {
        Err(Error::Compile(error)) if error.line() == line && error.log().contains("bogus") => {
            Ok(())
        }
        other => Err(format!("expected an error at line {line:?}, not {other:?}").into()),
    }
}

fn shape(pool: &Pool<Cuda>) -> Outcome {
    let (stream, module) = (pool.current_stream()?, module(pool)?);
    // SAFETY: the kernel writes only its module's global.
    unsafe { module.function("describe")?.launch(stream, Launch::new([2, 3, 4], [5, 6, 7]), &[]) }?;
    expect("shape", &module.global::<u32>("shape")?.to_vec(stream)?, &[2, 3, 4, 5, 6, 7])?;
    let absent = matches!(module.global::<u32>("absent"), Err(Error::NoSuchGlobal { .. }));
    expect("an unknown global is refused", &[absent], &[true])
}

fn shared_memory(pool: &Pool<Cuda>) -> Outcome {
    const THREADS: u32 = 256;
    let (stream, reverse) = (pool.current_stream()?, module(pool)?.function("reverse")?);
    let bytes = reverse.max_dynamic_shared_bytes();
    let stride = bytes / THREADS / 4 * 4;
    let words = Buffer::from_slice(stream, &Vec::from_iter(0..THREADS))?;
    // SAFETY: each thread has a word of the buffer, and `stride` bytes of shared memory.
    unsafe {
        reverse.launch(stream, Launch::linear(1, THREADS).shared_bytes(bytes), &[&words, &stride])
    }?;
    expect("reversed", &words.to_vec(stream)?, &Vec::from_iter((0..THREADS).rev()))
}

fn every_stream(pool: &Pool<Cuda>) -> Outcome {
    let (streams, module) = (all_streams(pool)?, module(pool)?);
    let mut all: Vec<_> =
        streams.iter().map(|&stream| Steps::new(module, stream)).collect::<Outcome<_>>()?;
    for (steps, &stream) in all.iter_mut().zip(&streams) {
        steps.launch(&[stream; 4])?;
    }
    pool.synchronize()?;
    let idle: Vec<_> = streams.iter().map(|stream| stream.query()).collect::<Result<_, _>>()?;
    expect("idle", &idle, &[true; 96])?;
    all.into_iter().try_for_each(|steps| steps.verify(streams[0], 4))
}

fn events(pool: &Pool<Cuda>) -> Outcome {
    let streams = all_streams(pool)?;
    let mut steps = Steps::new(module(pool)?, streams[0])?;
    steps.launch(&streams)?;
    let last = streams[95].record()?;
    last.synchronize()?;
    expect("passed", &[last.query()?], &[true])?;
    steps.verify(streams[0], 96)
}

fn external(pool: &Pool<Cuda>) -> Outcome {
    let (device, owner) = (pool.current_device(), Pool::new(Cuda::open()?));
    // SAFETY: nothing uses the stream once `owner` is dropped.
    let stream =
        unsafe { pool.wrap_external(device, owner.stream_on(device, Priority::High)?.raw()?) }?;
    let use_stream = || {
        expect("priority", &[stream.priority()], &[Priority::High])?;
        let mut steps = Steps::new(module(pool)?, stream)?;
        steps.launch(&[stream; 2])?;
        steps.verify(stream, 2)
    };
    let outcome = use_stream();
    pool.release_external(device, stream.id())?;
    outcome
}

fn early_drop(pool: &Pool<Cuda>) -> Outcome {
    let stream = pool.stream(Priority::Low)?;
    let mut steps = Steps::new(module(pool)?, stream)?;
    steps.launch(&[stream; 100])?;
    drop(steps);
    expect("idle", &[stream.query()?], &[true])
}
