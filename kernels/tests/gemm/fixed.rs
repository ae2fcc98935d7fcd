//! Fixed-size kernels, bit for bit against their functions.

use std::array::from_fn;

use kernels::{Number, microkernel};

#[microkernel(m = 4, n = 4, k = 4, mr = 4, nr = 4)]
fn square(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

/// Several blocks each way, ending in a partial vector.
#[microkernel(m = 5, n = 23, k = 3, mr = 8, nr = 2)]
fn ragged(acc: f32, a: f32, b: f32) -> f32 {
    acc + a / b
}

#[microkernel(m = 2, n = 3, k = 5, mr = 4, nr = 1, identity = -7)]
fn narrow(acc: i16, a: u8, b: i8) -> i16 {
    acc.wrapping_mul(3).wrapping_add(a as i16 - 2 * b as i16)
}

type Fixed<A, B, Acc, const M: usize, const N: usize, const K: usize> =
    fn(&[[A; K]; M], &[[B; N]; K], &mut [[Acc; N]; M]);

fn check<A: Number, B: Number, Acc: Number, const M: usize, const N: usize, const K: usize>(
    fixed: Fixed<A, B, Acc, M, N, K>,
    (step, identity): (fn(Acc, A, B) -> Acc, Acc),
    sample: fn(u8) -> (Acc, A, B),
) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut next = || sample(rng.u8(1..));
    let a: [[A; K]; M] = from_fn(|_| from_fn(|_| next().1));
    let b: [[B; N]; K] = from_fn(|_| from_fn(|_| next().2));
    let stale: [[Acc; N]; M] = from_fn(|_| from_fn(|_| next().0));
    let fold = |i: usize, j: usize| (0..K).fold(identity, |acc, p| step(acc, a[i][p], b[p][j]));
    let expected: [[Acc; N]; M] = from_fn(|i| from_fn(|j| fold(i, j)));

    let mut c = stale;
    fixed(&a, &b, &mut c);
    assert_eq!(c, expected);

    #[cfg(unix)]
    for side in crate::support::guard::Side::BOTH {
        use crate::support::guard::Guarded;
        let mut c = Guarded::new(&[stale], side);
        fixed(&Guarded::new(&[a], side)[0], &Guarded::new(&[b], side)[0], &mut c[0]);
        assert_eq!(c[0], expected);
    }
}

#[test]
fn each_is_its_function_s_fold_and_stays_inside_its_arrays() {
    check(square::fixed, (square, 0.0), |x| (x.into(), 1.0 / f64::from(x), f64::from(x).sqrt()));
    check(ragged::fixed, (ragged, 0.0), |x| (x.into(), x.into(), x.into()));
    check(narrow::fixed, (narrow, -7), |x| (x.into(), x, x as i8));
    square::TABLE.verify().and(ragged::TABLE.verify()).and(narrow::TABLE.verify()).unwrap();
}
