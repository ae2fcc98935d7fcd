//! Rounds a row of activations to 8 bits, into the runtime's `RoundedSegment`s.
//!
//! One loop finds each segment's scale and a second applies it, since one long chain from the first load
//! to the last store would leave the CPU waiting. Registers are of 16 bytes, within which narrowing is cheap.

use super::form::SEGMENT;
use crate::graph::{Op, Rounding, Ty, Unit};
use crate::ir::{Address, Builder, Constant, Pool, Reg, Routine, Run, Source};
use crate::schedule::Layout;
use crate::target::Target;

pub static ARGS: Layout =
    Layout { name: "RoundArgs", fields: &["from", "segments", "to", "stride"] };

/// The offsets in a `RoundedSegment` of what follows its codes, and its size.
pub const SCALE: usize = SEGMENT;
pub const SUMS: usize = SCALE + 4;
pub const CENTRING: usize = SUMS + 12;
pub const NEGATED_SUMS: usize = CENTRING + 8;
pub const BYTES: usize = NEGATED_SUMS + 12;

/// Activations are from minus this to this.
pub const GREATEST: i32 = 127;
/// The `centring` of a segment makes up for operands that are this much too large.
pub const CENTRE: i32 = 32;
/// A segment of smaller numbers is given this range, so that its scale has a finite reciprocal.
const LEAST_RANGE: f32 = 256.0 * f32::MIN_POSITIVE;

pub fn round(target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target.narrowed(16), pool);
    let b = &mut builder;
    let [magnitude, least, greatest] =
        [u32::MAX >> 1, LEAST_RANGE.to_bits(), (GREATEST as f32).to_bits()]
            .map(|bits| constant(b, bits));
    each_segment(b, args, |b, x, to| {
        // Magnitudes are in the order of their bits, with NaNs last.
        let magnitudes = x.map(|x| compute(b, Op::And, Ty::I32, [x, magnitude]));
        let mut most = reduce(b, Op::Max, &magnitudes);
        for bytes in [8, 4] {
            most = with_neighbour(b, Op::Max, most, bytes);
        }
        let range = compute(b, Op::Max, Ty::I32, [most, least]);
        let [scale, steps] =
            [[range, greatest], [greatest, range]].map(|it| compute(b, Op::Div, Ty::F32, it));
        let zero_if_finite = compute(b, Op::Sub, Ty::F32, [range, range]);
        let scale = compute(b, Op::Add, Ty::F32, [scale, zero_if_finite]);
        b.store(words(to.at(SCALE), 1), scale);
        // The second loop finds it here, and then writes the sum over it.
        b.store(words(to.at(SUMS), 1), steps);
    });

    let [centre, zero] = [(-CENTRE).cast_unsigned(), 0].map(|bits| constant(b, bits));
    each_segment(b, args, |b, x, to| {
        let steps = b.load(Source::Splat(to.at(SUMS), 4)).into();
        let [low, high] = [0, 1].map(|half| {
            let codes = [0, 1, 2, 3].map(|at| {
                let scaled = compute(b, Op::Mul, Ty::F32, [steps, x[4 * half + at]]);
                let nearest = compute(b, Op::Round(Rounding::TiesEven), Ty::F32, [scaled]);
                compute(b, Op::Truncate, Ty::I32, [nearest])
            });
            let shorts =
                [0, 2].map(|at| compute(b, Op::Narrow, Ty::I16, [codes[at], codes[at + 1]]));
            let bytes = compute(b, Op::Narrow, Ty::I8, shorts);
            b.store(words(to.at(16 * half), 4), bytes);
            reduce(b, Op::Add, &codes)
        });
        let [even, odd] = [false, true].map(|odd| unzip(b, odd, [low, high]));
        let pairs = compute(b, Op::Add, Ty::I32, [even, odd]);
        let centring = compute(b, Op::Mul, Ty::I32, [pairs, centre]);
        let centring = compute(b, Op::Narrow, Ty::I16, [centring; 2]);
        b.store(words(to.at(CENTRING), 2), centring);

        let halves = with_neighbour(b, Op::Add, pairs, 4);
        let sums =
            [(0, 1, with_neighbour(b, Op::Add, halves, 8)), (4, 2, unzip(b, false, [halves; 2]))];
        for (offset, count, sums) in sums {
            let floats = compute(b, Op::Cast(Ty::I32), Ty::F32, [sums]);
            b.store(words(to.at(SUMS + offset), count), floats);
            let negated = compute(b, Op::Sub, Ty::I32, [zero, sums]);
            b.store(words(to.at(NEGATED_SUMS + offset), count), negated);
        }
    });
    builder.finish()
}

/// Gives `body` the floats of each segment, and the address of its rounded form.
fn each_segment(b: &mut Builder, args: Reg, body: impl FnOnce(&mut Builder, [Source; 8], Reg)) {
    let [from, left, to, stride] =
        ["from", "segments", "to", "stride"].map(|it| b.scalar(ARGS.at(args)(it)));
    b.repeat(left, |b| {
        body(b, std::array::from_fn(|at| Source::Run(words(from.at(16 * at), 4))), to);
        b.advance(from, 4 * SEGMENT);
        b.advance(to, stride);
    });
}

fn words(address: Address, elements: usize) -> Run {
    Run { address, element_bytes: 4, elements, tail: None }
}

fn constant(b: &mut Builder, bits: u32) -> Source {
    let address = b.constants(&[Constant::literal(Ty::U32, bits.into())]);
    b.load(Source::Splat(address, 4)).into()
}

fn compute<const N: usize>(b: &mut Builder, op: Op, ty: Ty, args: [Source; N]) -> Source {
    b.compute(op, ty, &args).into()
}

fn unzip(b: &mut Builder, odd: bool, args: [Source; 2]) -> Source {
    compute(b, Op::Unzip { unit: Unit::Lane, odd }, Ty::I32, args)
}

/// Combines integers in pairs, and those in pairs.
fn reduce(b: &mut Builder, op: Op, values: &[Source]) -> Source {
    if let [only] = *values {
        return only;
    }
    let halves = <[_; 2]>::from(values.split_at(values.len() / 2)).map(|half| reduce(b, op, half));
    compute(b, op, Ty::I32, halves)
}

/// Combines each run of so many bytes with the one beside it.
fn with_neighbour(b: &mut Builder, op: Op, value: Source, bytes: usize) -> Source {
    let swapped = compute(b, Op::Swap(bytes), Ty::I32, [value]);
    compute(b, op, Ty::I32, [value, swapped])
}
