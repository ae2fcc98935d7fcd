//! What only `Gemm` reaches of the selected variants: alpha and beta, the blocks of a long sum, and
//! the kernels on widened operands. Every value is a small integer, so all is exact.

use kernels::{Gemm, Product, bf16, f16};

use crate::operand::fenced;
use crate::samples::Samples;
use crate::support::matrix::{Layout, Matrix, fold};

/// m, n and k: partial vectors, dot products, sums of several blocks, and last a product that is
/// large enough for its operands to be widened when they are packed.
const SIZES: [[usize; 3]; 6] =
    [[3, 5, 4], [19, 2, 21], [9, 1, 40], [5, 3, 780], [1, 26, 780], [65, 64, 3]];

/// Each function makes a value of its type from a small number.
#[track_caller]
fn multiplies<A: Product<B> + Copy, B: Copy + 'static>(
    to_a: fn(i8) -> A,
    to_b: fn(i8) -> B,
    to_acc: fn(i32) -> A::Acc,
) {
    let mut samples = Samples::new();
    for (turn, [m, n, k]) in SIZES.into_iter().flat_map(|size| [size; 2]).enumerate() {
        let [a, b, c] =
            [(m, k, turn / 2), (k, n, turn / 4 + 1), (m, n, turn)].map(|(m, n, order)| {
                Matrix::new(Layout::both(m, n)[order % 2], || (samples.bits() % 4) as i8)
            });
        let [alpha, beta] = [[3, -2], [1, 0], [2, 0]][turn % 3];
        let expected = |at| {
            let sum = fold((&a, &b), at, 0, |sum, a, b| sum + i32::from(a) * i32::from(b));
            to_acc(alpha * sum + beta * i32::from(c[at]))
        };
        let left = fenced(a.data.iter().map(|&x| to_a(x)).collect());
        let right = fenced(b.data.iter().map(|&x| to_b(x)).collect());
        let mut sums = fenced(c.data.iter().map(|&x| to_acc(x.into())).collect());
        let gemm = Gemm::new(a.layout.view(&left), b.layout.view(&right)).threads(1);
        gemm.alpha(to_acc(alpha)).beta(to_acc(beta)).run(c.layout.view_mut(&mut sums)).unwrap();
        let sums = c.layout.view(&sums);
        c.for_each(|at, _| assert_eq!(sums.get(at.0, at.1), Some(&expected(at)), "turn {turn}"));
    }
}

#[test]
fn single_and_double() {
    multiplies(f32::from, f32::from, |x| x as f32);
    multiplies(f64::from, f64::from, f64::from);
}

#[test]
fn halves() {
    let to_acc = |x| x as f32;
    multiplies(f16::from, f16::from, to_acc);
    multiplies(f32::from, f16::from, to_acc);
    multiplies(f16::from, f32::from, to_acc);
    multiplies(bf16::from, bf16::from, to_acc);
    multiplies(f32::from, bf16::from, to_acc);
    multiplies(bf16::from, f32::from, to_acc);
}

#[test]
fn integers() {
    multiplies(i8::cast_unsigned, i8::from, i32::from);
    multiplies(i8::from, i8::cast_unsigned, i32::from);
    multiplies(i8::from, i8::from, i32::from);
    multiplies(i16::from, i16::from, i32::from);
}

#[test]
#[cfg(target_os = "linux")]
fn an_infinity_beside_an_edge_raises_no_flag() {
    use crate::support::flags::flags_of;

    fn flags<T: Product<Acc: From<f32>> + Copy>(one: T, infinity: T) -> [i32; 2] {
        let [mut a, mut b] =
            [(19, 4), (4, 3)].map(|(m, n)| Matrix::new(Layout::row_major(m, n), || one));
        (a[(1, 1)], b[(2, 2)]) = (infinity, infinity);
        Layout::both(19, 3).map(|layout| {
            let mut c = Matrix::new(layout, || T::Acc::from(1.0));
            let gemm = Gemm::new(a.view(), b.view()).beta(f32::INFINITY.into());
            flags_of(|| gemm.run(c.view_mut()).unwrap())
        })
    }
    assert_eq!(flags(1.0, f32::INFINITY), [0; 2]);
    assert_eq!(flags(1.0, f64::INFINITY), [0; 2]);
    assert_eq!(flags(f16::ONE, f16::INFINITY), [0; 2]);
}
