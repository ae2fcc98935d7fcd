//! Each stock product against plain loops, in every layout, with operands at guard pages.

use std::fmt::Debug;

use fastrand::Rng;
use kernels::{Gemm, Packable, Packed, Product, bf16, f16};

use crate::support::guard::{Guarded, Side};
use crate::support::matrix::{Layout, Matrix, fold};

trait Element: Packable {
    /// Any integer, extremes often; and floats whose sums are exact in any order.
    fn sample(rng: &mut Rng) -> Self;
    fn value(self) -> i64;
}

fn integer(rng: &mut Rng, least: i64, greatest: i64) -> i64 {
    [least, greatest, rng.i64(least..greatest), rng.i64(least..greatest)][rng.usize(..4)]
}

macro_rules! elements {
    ($($ty:ty: $range:expr, $from:expr, $value:expr;)*) => {$(
        impl Element for $ty {
            fn sample(rng: &mut Rng) -> Self {
                $from(integer(rng, $range.0, $range.1))
            }

            fn value(self) -> i64 {
                $value(self) as i64
            }
        }
    )*};
}

elements! {
    u8: (0, 255), |x| x as u8, i32::from;
    i8: (-128, 127), |x| x as i8, i32::from;
    i16: (-32768, 32767), |x| x as i16, i32::from;
    f16: (-30, 30), |x| f16::from_f32(x as f32), f16::to_f32;
    bf16: (-30, 30), |x| bf16::from_f32(x as f32), bf16::to_f32;
    f32: (-300, 300), |x| x as f32, f64::from;
}

/// Which operand is packed beforehand.
#[derive(Clone, Copy, Debug)]
enum Ready {
    Neither,
    A,
    B,
}

fn check<A, B, Acc>(rng: &mut Rng, layouts: [Layout; 3], ready: Ready, narrow: fn(i64) -> Acc)
where
    A: Element + Product<B, Acc = Acc>,
    B: Element,
    Acc: Copy + PartialEq + Debug + Send + 'static,
{
    let side = Side::BOTH[rng.usize(..2)];
    let a = Matrix::new(layouts[0], || A::sample(rng));
    let b = Matrix::new(layouts[1], || B::sample(rng));
    let before = Matrix::new(layouts[2], || narrow(-1));
    let step = |acc, a: A, b: B| acc + a.value() * b.value();
    let expected = before.mapped(|at, _| narrow(fold((&a, &b), at, 0, step)));

    let (a, b) = (Guarded::new(&a.data, side), Guarded::new(&b.data, side));
    let (a, b) = (layouts[0].view(&a), layouts[1].view(&b));
    let mut c = Guarded::new(&before.data, side);
    let view = layouts[2].view_mut(&mut c);
    match ready {
        Ready::Neither => Gemm::new(a, b).run(view),
        Ready::A => Gemm::new(&Packed::lhs(a).unwrap(), b).run(view),
        Ready::B => Gemm::new(a, &Packed::rhs(b).unwrap()).run(view),
    }
    .unwrap();
    assert!(*c == expected.data, "{layouts:?}, packed: {ready:?}, guarded at its {side:?}");
}

fn check_all<A, B, Acc>(narrow: fn(i64) -> Acc)
where
    A: Element + Product<B, Acc = Acc>,
    B: Element,
    Acc: Copy + PartialEq + Debug + Send + 'static,
{
    let rng = &mut Rng::with_seed(5);
    for turn in 0..160 {
        let (m, n, k) = match turn % 5 {
            0 => (1, rng.usize(1..80), rng.usize(..70)),
            1 => (rng.usize(1..80), rng.usize(1..4), 4 * rng.usize(..20)),
            _ => (rng.usize(1..9), rng.usize(1..36), rng.usize(..10)),
        };
        let layouts = [(m, k), (k, n), (m, n)].map(|(rows, cols)| Layout::random(rng, rows, cols));
        let ready = [Ready::Neither, Ready::A, Ready::Neither, Ready::B][turn % 4];
        check::<A, B, Acc>(rng, layouts, ready, narrow);
    }
    // Several blocks of k; dot products that end within a word; and sizes at which operands are widened in advance.
    let large = [
        (5, 19, 4099, Ready::Neither),
        (1, 210, 2601, Ready::Neither),
        (67, 70, 9, Ready::Neither),
        (257, 259, 35, Ready::B),
    ];
    for (m, n, k, ready) in large {
        for [a, b] in [[0, 0], [1, 1]] {
            let layouts = [Layout::both(m, k)[a], Layout::both(k, n)[b], Layout::row_major(m, n)];
            check::<A, B, Acc>(rng, layouts, ready, narrow);
        }
    }
}

#[test]
fn integers() {
    check_all::<u8, i8, _>(|sum| sum as i32);
    check_all::<i8, u8, _>(|sum| sum as i32);
    check_all::<i8, i8, _>(|sum| sum as i32);
    check_all::<i16, i16, _>(|sum| sum as i32);
}

#[test]
fn weights_that_are_widened_block_by_block() {
    let (m, n, k) = (256, 256, 2101);
    let a = Matrix::new(Layout::row_major(m, k), || 255u8);
    let mut rng = Rng::with_seed(6);
    let b = Matrix::new(Layout::row_major(k, n), || rng.i8(..));
    let column = |j| 255 * b.data[j..].iter().step_by(n).map(|&b| i32::from(b)).sum::<i32>();
    let expected = Vec::from_iter((0..n).map(column)).repeat(m);
    // One that is bound to the narrow table must stay with it.
    for weights in [Packed::rhs(b.view()), Packed::rhs_for(kernels::stock::u8_i8::TABLE, b.view())]
    {
        let mut c = Matrix::new(Layout::row_major(m, n), || 0);
        Gemm::new(a.view(), &weights.unwrap()).run(c.view_mut()).unwrap();
        assert!(c.data == expected);
    }
}

#[test]
fn halves() {
    check_all::<f16, f16, _>(|sum| sum as f32);
    check_all::<bf16, bf16, _>(|sum| sum as f32);
}

#[test]
fn halves_with_singles() {
    check_all::<f32, f16, _>(|sum| sum as f32);
    check_all::<f16, f32, _>(|sum| sum as f32);
    check_all::<f32, bf16, _>(|sum| sum as f32);
    check_all::<bf16, f32, _>(|sum| sum as f32);
}
