//! Bodies that strain the registers, or the compiler's own stack and memory.

use kernels::{Gemm, MatMut, MatRef, Table, epilogue, microkernel};

/// Verifies every variant, and compares a product of several tiles with the plain fold.
fn check(table: &'static Table<f64, f64, f64>, step: fn(f64, f64, f64) -> f64) {
    table.verify().unwrap();
    let (m, n, k) = (37, 29, 11);
    let numbers = |count: usize| Vec::from_iter((0..count).map(|at| (at % 23) as f64 / 4.0 - 2.0));
    let (a, b, mut c) = (numbers(m * k), numbers(k * n), vec![0.0; m * n]);
    let product =
        Gemm::new(MatRef::row_major(&a, m, k).unwrap(), MatRef::row_major(&b, k, n).unwrap());
    product.kernel(table).run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
    let fold =
        |at: usize| (0..k).fold(0.0, |acc, l| step(acc, a[at / n * k + l], b[l * n + at % n]));
    assert_eq!(c, Vec::from_iter((0..m * n).map(fold)));
}

#[test]
fn a_step_whose_routines_differ_in_the_registers_that_they_need() {
    #[microkernel(identity = 0.0)]
    fn decayed(acc: f64, a: f64, b: f64) -> f64 {
        acc * 0.75 + (a - 2.0 * b)
    }
    check(decayed::TABLE, decayed);
}

#[test]
fn a_step_of_thousands_of_operations() {
    macro_rules! chained {
        ($($call:ident)*) => {
            #[microkernel(identity = 0.0, isa = ["avx2", "neon"])]
            fn long(acc: f64, a: f64, b: f64) -> f64 {
                acc + (a * b)$(.$call().$call().$call().$call().$call())*
            }
        };
    }
    chained!(erf tanh erf tanh);
    check(long::TABLE, long);
}

#[test]
fn hundreds_of_parentheses() {
    macro_rules! nested {
        ([] $body:tt) => {
            #[epilogue(isa = ["portable"])]
            #[allow(unused_parens, clippy::double_parens)]
            fn deep(_: f32) -> f32 {
                $body
            }
        };
        ([$first:tt $($more:tt)*] $body:tt) => {
            nested!([$($more)*] ((((((((((((((((((((((((((((((((($body))))))))))))))))))))))))))))))))));
        };
    }
    nested!([1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20] 2.0);
    deep::TABLE.verify().unwrap();
}
