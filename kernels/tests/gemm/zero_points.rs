//! Zero points are subtracted from both operands before they are multiplied.

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef, Operand, Packed, Product, Quantized, ZeroPoint, microkernel};

use crate::case::{POOL, random_layouts, small_shape};
use crate::errors::assert_refused;
use crate::support::matrix::{Matrix, fold};

/// Zero, one value, or one for each line.
fn random_points<T: Quantized>(rng: &mut Rng, lines: usize, of: fn(i16) -> T) -> Vec<T> {
    match rng.u8(..4) {
        0 => vec![T::default()],
        1 => vec![of(rng.i16(..))],
        _ => (0..lines).map(|_| of(rng.i16(..))).collect(),
    }
}

fn argument<T: Quantized>(points: &[T]) -> ZeroPoint<'_, T> {
    if let &[only] = points { only.into() } else { points.into() }
}

fn check<A, B>(left: fn(i16) -> A, right: fn(i16) -> B)
where
    A: Product<B, Acc = i32> + Quantized + Into<i32>,
    B: Quantized + Into<i32>,
{
    let rng = &mut Rng::with_seed(1);
    let small: Vec<_> = (0..60).map(|_| small_shape(rng)).collect();
    for shape in small.into_iter().chain([(3, 17, 4501), (2, 2, 17_001)]) {
        let layouts = random_layouts(rng, shape);
        let a = Matrix::periodic(layouts[0], || left(rng.i16(..)));
        let b = Matrix::periodic(layouts[1], || right(rng.i16(..)));
        let mut c = Matrix::periodic(layouts[2], || rng.i32(..));
        let (p, q) = (random_points(rng, shape.0, left), random_points(rng, shape.1, right));
        let (accumulates, alpha, beta) = (rng.u8(..4) == 0, rng.i32(0..4), rng.i32(0..3));
        let expected = c.mapped(|(i, j), old| {
            let (p, q): (i32, i32) = (p[i % p.len()].into(), q[j % q.len()].into());
            let step =
                |sum: i32, a: A, b: B| sum.wrapping_add((a.into() - p).wrapping_mul(b.into() - q));
            let sum = fold((&a, &b), (i, j), if accumulates { old } else { 0 }, step);
            if accumulates {
                sum
            } else {
                sum.wrapping_mul(alpha).wrapping_add(old.wrapping_mul(beta))
            }
        });

        let packed = (Packed::lhs(a.view()).unwrap(), Packed::rhs(b.view()).unwrap());
        let a: Operand<A> = if rng.u8(..4) == 0 { (&packed.0).into() } else { a.view().into() };
        let b: Operand<B> = if rng.bool() { (&packed.1).into() } else { b.view().into() };
        let gemm = Gemm::new(a, b).zero_points(argument(&p), argument(&q)).split(2, 2);
        let gemm = if accumulates { gemm.accumulate() } else { gemm.alpha(alpha).beta(beta) };
        POOL.install(|| gemm.run(c.view_mut())).unwrap();
        assert!(c == expected, "{layouts:?}");
    }
}

#[test]
fn on_every_integer_product_packed_or_not() {
    check(|bits| bits as u8, |bits| bits as i8);
    check(|bits| bits as i8, |bits| bits as i8);
    check(|bits| bits, |bits| bits);
}

#[test]
fn a_slice_of_the_wrong_length_is_refused_with_c_untouched() {
    let a = MatRef::row_major(&[1u8; 8], 2, 4).unwrap();
    let b = MatRef::row_major(&[1i8; 12], 4, 3).unwrap();
    let mut c = [7i32; 6];
    let mut view = MatMut::row_major(&mut c, 2, 3).unwrap();
    assert_refused(
        Gemm::new(a, b).zero_points(&[1; 5], 0).run(view.reborrow()),
        &["A's", "5", "2"],
    );
    assert_refused(Gemm::new(a, b).zero_points(0, &[1; 2]).run(view), &["B's", "2", "3"]);
    assert_eq!(c, [7; 6]);
}

#[microkernel(isa = ["avx2", "neon"], mr = 8, nr = 2)]
fn unsigned(acc: i32, a: u8, b: u8) -> i32 {
    acc + a as i32 * b as i32
}

#[microkernel(isa = "portable")]
fn long_sum(acc: i64, a: i16, b: i16) -> i64 {
    acc + a as i64 * b as i64
}

#[microkernel(isa = "portable")]
fn distance(acc: i32, a: u8, b: u8) -> i32 {
    acc + a.abs_diff(b) as i32
}

#[microkernel(isa = "portable", identity = 5)]
fn from_five(acc: i32, a: u8, b: u8) -> i32 {
    acc + a as i32 * b as i32
}

#[test]
fn a_user_s_kernel_takes_them_if_it_sums_products() {
    let a = MatRef::row_major(&[255u8, 0, 7, 130], 2, 2).unwrap();
    let mut c = [0; 4];
    let mut view = MatMut::row_major(&mut c, 2, 2).unwrap();
    let gemm = || Gemm::new(a, a).zero_points(128, &[1, 2]);
    gemm().kernel(unsigned::TABLE).run(&mut view).unwrap();
    for table in [distance::TABLE, from_five::TABLE] {
        assert_refused(gemm().kernel(table).run(&mut view), &["zero points", table.name()]);
    }
    assert_eq!(c, [127 * 254 - 128 * 6, 127 * -2 - 128 * 128, -121 * 254 + 2 * 6, 242 + 2 * 128]);
}

#[test]
fn weights_do_not_carry_a_wrapped_sum_to_a_wider_accumulator() {
    const K: usize = 70_000;
    let a = MatRef::strided(&[3i16], 0, (1, K), (0, 0)).unwrap();
    let weights = Packed::rhs(MatRef::strided(&[i16::MAX], 0, (K, 1), (0, 0)).unwrap()).unwrap();
    let (mut narrow, mut wide) = ([0i32], [0i64]);
    let stock = Gemm::new(a, &weights).zero_points(1, 0);
    stock.run(MatMut::row_major(&mut narrow, 1, 1).unwrap()).unwrap();
    let own = Gemm::new(a, &weights).kernel(long_sum::TABLE).zero_points(1, 0);
    own.run(MatMut::row_major(&mut wide, 1, 1).unwrap()).unwrap();
    let sum = 2 * i64::from(i16::MAX) * K as i64;
    assert_eq!((narrow, wide), ([sum as i32], [sum]));
}
