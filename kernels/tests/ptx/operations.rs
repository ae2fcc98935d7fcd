//! Every operation on every type, interpreted, on all pairs of awkward values.
//!
//! Each function is a menu: its accumulator chooses an operation on `a` and `b`. A product with
//! k = 1 that starts from C then applies that operation to every pair.

use std::fmt::Debug;

use bytemuck::{Pod, cast_slice_mut};
use kernels::{Listing, bf16, f16, microkernel};
use ptx_interpreter::{Grid, Module};

use crate::{assert_same, module};

const INTEGERS: [i64; 16] = {
    let (min, max) = (i64::MIN, i64::MAX);
    [
        0,
        1,
        -1,
        7,
        33,
        127,
        128,
        255,
        0x7fff,
        0x8000,
        0x7fff_ffff,
        0x8000_0000,
        -0x0100_0001,
        0x1234_5678_9abc,
        min,
        max,
    ]
};
const FLOATS: [f64; 16] = {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    [
        0.0, -0.0, 1.0, 0.1, -2.5, 3.5, 255.9, -129.0, 65520.0, 1e-7, 1e-40, 4.3e9, -1e19, 3.4e38,
        -infinity, nan,
    ]
};

/// `choices` are the accumulators that select each operation, and `one` is alpha.
fn check<T: Pod + Debug, Acc: Pod + Debug>(
    listings: &[Listing],
    function: fn(Acc, T, T) -> Acc,
    values: [T; 16],
    choices: impl IntoIterator<Item = Acc>,
    one: Acc,
) {
    let module = Module::parse(module(listings)).unwrap();
    for choice in choices {
        let (mut operand, mut c, mut alpha) = (values, [choice; 256], [0u64]);
        cast_slice_mut(&mut alpha)[0] = one;
        let [from, to] = [operand.as_ptr().addr(), c.as_ptr().addr()].map(|address| address as u64);
        let [step, sum] = [size_of::<T>(), size_of::<Acc>()].map(|bytes| bytes as u64);
        let mut words =
            vec![16, 16, 1, from, step, 0, from, 0, step, to, 16 * sum, sum, alpha[0], 0, 1];
        words.resize(module.parameter_sizes("gemm").unwrap().len(), 0);
        let memory = &mut [cast_slice_mut(&mut operand), cast_slice_mut(&mut c)];
        module.launch("gemm", Grid { blocks: 1, threads: 256 }, &words, memory).unwrap();

        let expected = values.map(|a| values.map(|b| function(choice, a, b)));
        assert_same(&c, expected.as_flattened(), (std::any::type_name::<T>(), choice));
    }
}

/// A module with a function whose accumulator selects among the expressions, and its test.
macro_rules! menu {
    ($name:ident: |$a:ident, $b:ident: $ty:ty| -> $acc:ty, on $values:ident; $($choice:literal => $value:expr,)*) => {
        pub mod $name {
            use super::*;

            #[microkernel(isa = ["ptx"], mr = 1, nr = 1, identity = 0 as $acc)]
            #[allow(clippy::unnecessary_cast, unused_variables)]
            pub fn step(choice: $acc, $a: $ty, $b: $ty) -> $acc {
                $(if choice == $choice as $acc { $value } else)* { choice }
            }

            #[test]
            fn agrees() {
                let values = $values.map(|value| value as $ty);
                check(step::ASSEMBLY, step, values, [$($choice as $acc),*], 1 as $acc);
            }
        }
    };
}

macro_rules! casts {
    ($to_integers:ident, $to_floats:ident: $ty:ty, on $values:ident) => {
        menu! { $to_integers: |a, b: $ty| -> u64, on $values;
            0 => a as i8 as u64, 1 => a as u8 as u64, 2 => a as i16 as u64, 3 => a as u16 as u64,
            4 => a as i32 as u64, 5 => a as u32 as u64, 6 => a as i64 as u64, 7 => a as u64,
            8 => u64::from(a < b) + 2 * u64::from(a <= b) + 4 * u64::from(a == b) + 8 * u64::from(a != b),
            9 => u64::from(!(a > b && b != 1 as $ty) || a >= 7 as $ty),
        }
        menu! { $to_floats: |a, b: $ty| -> f64, on $values; 0 => a as f32 as f64, 1 => a as f64, }
    };
}

macro_rules! integers {
    ($($name:ident: $ty:ty),*) => {$(
        pub mod $name {
            use super::*;

            const NAMED: $ty = -3i64 as $ty;

            // `min` shows any bits that an operation leaves above the type's own.
            menu! { arithmetic: |a, b: $ty| -> $ty, on INTEGERS;
                0 => a.wrapping_add(b).min(b), 1 => a.wrapping_sub(b).min(b),
                2 => a.wrapping_mul(b).min(b), 3 => a.wrapping_neg().min(b),
                4 => (!a).min(b), 5 => ((a & b) ^ (a | 0x55)).max(b),
                6 => a.wrapping_shl(b as u32).min(b), 7 => a.wrapping_shr(b as u32),
                8 => a.count_ones() as $ty, 9 => a.abs_diff(b) as $ty, 10 => a.max(NAMED),
                11 => a.saturating_add(b), 12 => a.saturating_sub(b),
            }
            casts!(to_integers, to_floats: $ty, on INTEGERS);
        }
    )*};
}

macro_rules! floats {
    ($($name:ident: $ty:ty),*) => {$(
        pub mod $name {
            use super::*;

            const NAMED: $ty = -0.3;

            // Adding zero hides the sign of a zero from `min` or `max`, which is free.
            menu! { arithmetic: |a, b: $ty| -> $ty, on FLOATS;
                0 => a + b, 1 => a - b, 2 => a * b + NAMED, 3 => a / b, 4 => a.mul_add(b, NAMED),
                5 => a.min(b) + 0.0, 6 => a.max(b) + 0.0, 7 => a.copysign(-b), 8 => a.abs(),
                9 => a.sqrt(), 10 => a.floor(), 11 => a.round_ties_even(), 12 => a.signum(),
                13 => a.clamp(-1.0, 3.0), 14 => a.exp(), 15 => a.ln(), 16 => a.tanh(), 17 => a.erf(),
            }
            menu! { further: |a, b: $ty| -> $ty, on FLOATS;
                0 => a.powi(-3), 1 => a.powf(b), 2 => a.exp2(), 3 => a.exp_m1(), 4 => a.ln_1p(),
                5 => a.sin(), 6 => a.cos(), 7 => a.recip(), 8 => a.ceil(), 9 => a.round(),
                10 => a.trunc(), 11 => if a.is_nan() || !b.is_finite() { 1.0 } else { 2.0 },
                12 => <$ty>::from_bits(a.to_bits() >> 1), 13 => [a, b, NAMED][(b as u32).min(2) as usize],
            }
            casts!(to_integers, to_floats: $ty, on FLOATS);
        }
    )*};
}

integers!(of_i8: i8, of_u8: u8, of_i16: i16, of_u16: u16, of_i32: i32, of_u32: u32, of_i64: i64, of_u64: u64);
floats!(of_f32: f32, of_f64: f64);

menu! { signed_narrow: |a, b: i8| -> i8, on INTEGERS; 0 => a.wrapping_abs().min(b), 1 => a.signum(), }
menu! { signed_wide: |a, b: i64| -> i64, on INTEGERS; 0 => a.wrapping_abs().min(b), 1 => a.signum(), }

menu! { halves: |a, b: f32| -> f32, on FLOATS;
    0 => f16::from_f32(a * b).to_f32(),
    1 => bf16::from_f32(a * b).to_f32(),
    2 => (f16::from_f32(a) * -f16::from_f32(b) + f16::ONE).to_f32(),
    3 => (bf16::from_f32(a) / bf16::from_f32(b) - bf16::ONE).to_f32(),
    4 => if f16::from_f32(a) < f16::from_f32(b) { a } else { b },
}

#[microkernel(isa = ["ptx"], mr = 1, nr = 1)]
pub fn half_sums(acc: bf16, a: f16, b: f16) -> bf16 {
    acc + bf16::from_f32((a * b).to_f32())
}

#[test]
fn halves_are_loaded_and_stored() {
    check(half_sums::ASSEMBLY, half_sums, FLOATS.map(f16::from_f64), [bf16::PI], bf16::ONE);
}

/// Every module above, for `ptxas` to check the types of its instructions.
#[cfg(feature = "cuda")]
pub fn listings() -> Vec<&'static [Listing]> {
    macro_rules! of {
        ($($ty:ident),*) => {
            vec![$($ty::arithmetic::step::ASSEMBLY, $ty::to_integers::step::ASSEMBLY, $ty::to_floats::step::ASSEMBLY),*]
        };
    }
    let mut all = of!(of_i8, of_u8, of_i16, of_u16, of_i32, of_u32, of_i64, of_u64, of_f32, of_f64);
    all.extend([signed_narrow::step::ASSEMBLY, signed_wide::step::ASSEMBLY]);
    all.extend([of_f32::further::step::ASSEMBLY, of_f64::further::step::ASSEMBLY]);
    all.extend([halves::step::ASSEMBLY, half_sums::ASSEMBLY]);
    all
}
