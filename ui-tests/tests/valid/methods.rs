//! The methods that the compiler builds from others, on every ISA of this CPU.

#![forbid(unsafe_code)]

use kernels::{Gemm, MatMut, MatRef, Row, adagrad_kernel, epilogue};

/// A test of a function for each expression.
macro_rules! agree {
    ($test:ident: |$x:ident, $y:ident: $ty:ty| $($name:ident => $value:expr,)*) => {
        #[test]
        fn $test() {$(
            #[epilogue(isa = ["avx512", "avx2", "neon"])]
            #[allow(unused_variables)]
            fn $name($x: $ty, #[per_element] $y: $ty) -> $ty {
                $value
            }
            $name::TABLE.verify().unwrap();
        )*}
    };
}

macro_rules! floats {
    ($($test:ident: $ty:ty),*) => {$(
        agree! { $test: |x, y: $ty|
            integer_powers => if y < 0.0 { x.powi(-3) } else { x.powi(11) + y.powi(0) },
            power => x.powf(y),
            exponentials => if y < 0.0 { x.exp2() } else { x.exp_m1() },
            logarithm => <$ty>::ln_1p(x),
            waves => if y < 0.0 { x.sin() } else { x.cos() },
            directed => if y < 0.0 { x.ceil() } else { x.trunc() },
            nearest => x.round(),
            classes => if x.is_nan() { 1.0 } else if x.is_finite() { y.recip() } else { 2.0 },
            bits => if x.is_nan() { y } else { <$ty>::from_bits(x.to_bits() >> 1) },
        }
    )*};
}

macro_rules! integers {
    ($($test:ident: $ty:ty),*) => {$(
        agree! { $test: |x, y: $ty| saturated => x.saturating_add(y) ^ (x.saturating_sub(y) >> 1), }
    )*};
}

floats!(of_f32: f32, of_f64: f64);
integers!(of_i8: i8, of_u8: u8, of_i16: i16, of_u16: u16, of_i32: i32, of_u32: u32, of_i64: i64, of_u64: u64);

#[test]
fn round_takes_halves_away_from_zero() {
    #[epilogue]
    fn rounded(x: f32) -> f32 {
        x.round()
    }
    let (x, mut c) = ([0.49999997, 0.5, -0.5, 1.5, -2.5, 8388607.5, 8388609.0f32], [0.0; 7]);
    let [a, b] = [&[1.0][..], &x].map(|row| MatRef::row_major(row, 1, row.len()).unwrap());
    Gemm::new(a, b)
        .epilogue(rounded::with())
        .run(MatMut::row_major(&mut c, 1, 7).unwrap())
        .unwrap();
    assert_eq!(c, [0.0, 1.0, -1.0, 2.0, -3.0, 8388608.0, 8388609.0]);
}

#[test]
fn rows_have_them_too() {
    #[adagrad_kernel(block_size = 8)]
    fn rule(first: &mut Row, second: &mut Row, grad: Row, rate: f32) {
        *first = grad.is_nan().select(first.ceil(), grad.abs().powf(rate) + first.sin().powi(2));
        *second = (*second * 9.0).round() + grad.exp2().ln_1p().trunc() - grad.recip();
    }
    rule::TABLE.verify().unwrap();
}
