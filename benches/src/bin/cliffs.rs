//! Looks for products that are much slower than one just like them.

use anyhow::{Result, ensure};
use benches::buffer::Buffer;
use benches::gemm::Shape;
use benches::report::geometric_mean;
use benches::timing::{self, Entry};
use clap::Parser;
use kernels::{Complex, Gemm, Packable, Packed, Product, bf16, f16};

/// Below this, one more row or step may well cost one more vector.
const SHORTEST_SIDE: usize = 64;
/// The memory that a `Packed` may take whatever its size.
const CONSTANT_BYTES: usize = 4096;
/// Larger products are slow to time.
const MOST_STEPS: usize = 1 << 26;

/// Times each stock type on random shapes: against the shape with n or k one smaller, and with B packed against
/// B as it lies. Lists the worst of each.
#[derive(Parser)]
struct Arguments {
    /// Pairs of types, such as f32,u8_i8 [default: all]
    #[arg(long = "type", value_delimiter = ',', value_name = "TYPE,..")]
    types: Vec<String>,
    /// A shape of your own, in place of the random ones
    #[arg(long = "shape", value_delimiter = ',', value_name = "MxNxK[:NT][+PADDING][@OFFSET]")]
    shapes: Vec<Shape>,
    /// So many random shapes
    #[arg(long, default_value_t = 200, value_name = "N")]
    draw: usize,
    /// The seed of those shapes
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    /// The threads of each product
    #[arg(long, default_value = "1", value_name = "N")]
    threads: std::num::NonZeroUsize,
    /// List so many of the worst
    #[arg(long, default_value_t = 3, value_name = "N")]
    worst: usize,
}

type Survey = fn(&[Shape], &Arguments) -> Result<()>;

const TYPES: [(&str, Survey); 10] = [
    ("f32", survey::<f32, f32>),
    ("f64", survey::<f64, f64>),
    ("f16", survey::<f16, f16>),
    ("bf16", survey::<bf16, bf16>),
    ("f32_f16", survey::<f32, f16>),
    ("f32_bf16", survey::<f32, bf16>),
    ("u8_i8", survey::<u8, i8>),
    ("i8", survey::<i8, i8>),
    ("c32", survey::<Complex<f32>, Complex<f32>>),
    ("c64", survey::<Complex<f64>, Complex<f64>>),
];

/// Half of the shapes have n and k just past a power of two, where rules tend to change.
fn draw(rng: &mut fastrand::Rng) -> Shape {
    loop {
        let mut shape = Shape::draw(rng);
        if rng.bool() {
            [shape.n, shape.k] = [shape.n, shape.k].map(|side| (1 << side.ilog2()) + 1);
        }
        if shape.m * shape.n * shape.k <= MOST_STEPS {
            return shape;
        }
    }
}

/// The time of `shape` over that of `other`, whose operands are no larger. Only the first may have its B packed.
fn relative_time<A: Product<B>, B>(
    [shape, other]: [Shape; 2],
    packs: bool,
    threads: usize,
    rounds: usize,
) -> Result<f64> {
    let [a, b, c] = shape.lengths();
    let (a, b) =
        (Buffer::new(a, shape.offset, A::default), Buffer::new(b, shape.offset, B::default));
    let mut c = Buffer::new(c, shape.offset, A::Acc::default);
    let packed = packs.then(|| Packed::rhs(shape.views(&a, &b, &mut c).1)).transpose()?;
    let entry = |shape: Shape, packed: Option<Packed<B>>| {
        let (a, b) = (&a, &b);
        Entry::new(move |c: &mut Buffer<A::Acc>| {
            let (a, b, c) = shape.views(a, b, c);
            let product = packed.as_ref().map_or_else(|| Gemm::new(a, b), |b| Gemm::new(a, b));
            product.threads(threads).run(c).expect("the shapes agree");
        })
    };
    Ok(timing::relative_speeds(&mut c, &mut [entry(shape, packed), entry(other, None)], rounds)[1])
}

/// The bytes of a packed B, past a constant, over those of its elements.
fn relative_memory<B: Packable>(shape: Shape) -> Result<f64> {
    let [a, b, c] = shape.lengths();
    let (a, b, mut c) = (vec![(); a], vec![B::default(); b], vec![(); c]);
    let bytes = Packed::rhs(shape.views(&a, &b, &mut c).1)?.bytes().saturating_sub(CONSTANT_BYTES);
    Ok(bytes as f64 / (shape.n * shape.k * size_of::<B>()) as f64)
}

fn survey<A: Product<B>, B>(shapes: &[Shape], arguments: &Arguments) -> Result<()> {
    type Neighbour = fn(Shape) -> Option<Shape>;
    let comparisons: [(&str, bool, Neighbour); 3] = [
        ("n against n - 1", false, |it| {
            (it.n > SHORTEST_SIDE).then_some(Shape { n: it.n - 1, ..it })
        }),
        ("k against k - 1", false, |it| {
            (it.k > SHORTEST_SIDE).then_some(Shape { k: it.k - 1, ..it })
        }),
        ("packed against unpacked", true, Some),
    ];
    let sort = |times: &mut Vec<(f64, [Shape; 2])>| times.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (name, packs, neighbour) in comparisons {
        let time = |pair, rounds| {
            anyhow::Ok((relative_time::<A, B>(pair, packs, arguments.threads.get(), rounds)?, pair))
        };
        let pairs = shapes.iter().filter_map(|&shape| Some([shape, neighbour(shape)?]));
        let mut times = pairs.map(|pair| time(pair, 3)).collect::<Result<Vec<_>>>()?;
        if times.is_empty() {
            continue;
        }
        let mean = geometric_mean(times.iter().map(|it| it.0));
        // The worst of many short races is mostly noise, so those are raced again for longer.
        sort(&mut times);
        times = times
            .iter()
            .take(4 * arguments.worst)
            .map(|it| time(it.1, 15))
            .collect::<Result<_>>()?;
        sort(&mut times);
        let worst = times
            .iter()
            .take(arguments.worst)
            .map(|(time, [shape, _])| format!("{time:.2} ({shape})"));
        println!(
            "  {name}: geometric mean {mean:.2}, worst {}",
            worst.collect::<Vec<_>>().join(", ")
        );
    }
    let memory = shapes.iter().map(|&shape| anyhow::Ok((relative_memory::<B>(shape)?, shape)));
    if let Some((most, shape)) =
        memory.collect::<Result<Vec<_>>>()?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
    {
        println!("  packed memory, past {CONSTANT_BYTES} bytes: at most {most:.2} ({shape})");
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let names = TYPES.map(|it| it.0);
    for name in &arguments.types {
        ensure!(names.contains(&name.as_str()), "no type {name}: there are {}", names.join(", "));
    }
    let rng = &mut fastrand::Rng::with_seed(arguments.seed);
    let shapes = match &arguments.shapes[..] {
        [] => (0..arguments.draw).map(|_| draw(rng)).collect(),
        own => own.to_vec(),
    };
    println!("{}. Ratios of times, and of bytes: lower is better.", kernels::cpu::model());
    for (name, survey) in TYPES {
        if arguments.types.is_empty() || arguments.types.iter().any(|it| it == name) {
            println!("{name}");
            survey(&shapes, &arguments)?;
        }
    }
    Ok(())
}
