//! Random steps from the build script, against rustc's compilation of the same functions.

use std::fmt::Debug;

use fastrand::Rng;
use kernels::{Error, Gemm, MatMut, MatRef, bf16, f16, microkernel};

use crate::support::child;
use crate::support::matrix::{Layout, Matrix, fold};

macro_rules! check {
    ($step:ident) => {
        check($step, |a, b, c| Gemm::new(a, b).kernel($step::TABLE).accumulate().run(c));
    };
}

#[allow(unused, clippy::all, reason = "generated")]
mod generated {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/random_steps.rs"));
}

#[test]
fn on_every_other_isa() {
    let variants = renamed_dependency::widest::TABLE.variants();
    let below = variants.iter().skip_while(|variant| !variant.can_run()).skip(1);
    for variant in below.filter(|variant| variant.can_run()) {
        child::run_tests(&["random::generated::"], &[("KERNELS_ISA", variant.isa())]);
    }
}

type Run<A, B, Acc> = fn(MatRef<A>, MatRef<B>, MatMut<Acc>) -> Result<(), Error>;

/// One step shows every result; more show that accumulators stay exact in their registers.
fn check<A: Sample, B: Sample, Acc: Sample>(step: fn(Acc, A, B) -> Acc, run: Run<A, B, Acc>) {
    let rng = &mut Rng::with_seed(0);
    for (m, n, k) in [(61, 67, 1), (67, 61, 1), (19, 21, 2), (21, 19, 5)] {
        for layout in Layout::both(m, n) {
            let a = Matrix::new(Layout::random(rng, m, k), || A::sample(rng));
            let b = Matrix::new(Layout::random(rng, k, n), || B::sample(rng));
            let before = Matrix::new(layout, || Acc::sample(rng));
            let mut c = before.clone();
            run(a.view(), b.view(), c.view_mut()).unwrap();
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let (start, found) = (before[(i, j)], c[(i, j)]);
                let expected = fold((&a, &b), (i, j), start, step);
                assert!(
                    found.canonical() == expected.canonical(),
                    "{k} steps from ({start:?}, {:?}, {:?}) gave {found:?}, not {expected:?}; see {}",
                    a[(i, 0)],
                    b[(0, j)],
                    env!("OUT_DIR"),
                );
            }
        }
    }
}

trait Sample: Copy + Debug {
    fn sample(rng: &mut Rng) -> Self;
    /// The bits, with every NaN alike.
    fn canonical(self) -> u64;
}

/// Small, arbitrary, or near where a type overflows or a conversion ties.
fn integer(rng: &mut Rng) -> i128 {
    let power =
        |rng: &mut Rng| 1i128 << [7, 8, 15, 16, 24, 31, 32, 53, 60, 63, 64][rng.usize(..11)];
    let magnitude = match rng.u8(..4) {
        0 => rng.i128(0..5),
        1 => power(rng) + rng.i128(-1..=1),
        2 => power(rng) + (power(rng) >> [24, 8][rng.usize(..2)]) + rng.i128(-1..=1),
        _ => (rng.u64(..) >> rng.u32(..64)).into(),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

fn float(rng: &mut Rng) -> f64 {
    let special = [0.0, f64::INFINITY, f64::NAN, 5e-324, 1e-40, 1e-7, 65520.0, 3.4e38, 1e308];
    let magnitude = match rng.u8(..5) {
        0 => special[rng.usize(..special.len())],
        1 => integer(rng) as f64,
        2 => f64::from(rng.u8(..12)) / 2.0,
        _ => rng.f64() * 2f64.powi(rng.i32(-3..10)),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

macro_rules! sample {
    ($($ty:ty: $make:expr, $bits:expr;)*) => {$(
        impl Sample for $ty {
            fn sample(rng: &mut Rng) -> Self {
                $make(rng)
            }

            fn canonical(self) -> u64 {
                $bits(self)
            }
        }
    )*};
}

fn float_bits(value: impl Into<f64>) -> u64 {
    let value = value.into();
    if value.is_nan() { u64::MAX } else { value.to_bits() }
}

sample! {
    i8: |rng| integer(rng) as i8, |x| x as u64;
    u8: |rng| integer(rng) as u8, u64::from;
    i16: |rng| integer(rng) as i16, |x| x as u64;
    u16: |rng| integer(rng) as u16, u64::from;
    i32: |rng| integer(rng) as i32, |x| x as u64;
    u32: |rng| integer(rng) as u32, u64::from;
    i64: |rng| integer(rng) as i64, |x| x as u64;
    u64: |rng| integer(rng) as u64, u64::from;
    f16: |rng| f16::from_f64(float(rng)), float_bits;
    bf16: |rng| bf16::from_f64(float(rng)), float_bits;
    f32: |rng| float(rng) as f32, float_bits;
    f64: float, float_bits;
}
