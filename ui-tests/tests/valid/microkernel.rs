//! Odd but valid uses of `#[microkernel]`. Small tiles keep them quick to build.

#![forbid(unsafe_code)]

use kernels::{Gemm, MatMut, MatRef, Table, microkernel};

/// The fold of `table` over (1, 2, 3) and (4, 5, 6), once every variant is verified.
fn folded(table: &'static Table<f32, f32, f32>) -> f32 {
    table.verify().unwrap();
    let a = MatRef::row_major(&[1.0, 2.0, 3.0], 1, 3).unwrap();
    let b = MatRef::row_major(&[4.0, 5.0, 6.0], 3, 1).unwrap();
    let mut c = [f32::NAN];
    Gemm::new(a, b).kernel(table).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    c[0]
}

#[test]
fn one_import_brings_function_and_table_from_a_crate_that_renamed_us() {
    use renamed_dependency::widest;

    assert_eq!(widest(1, 5, 3), 3);
    widest::TABLE.verify().unwrap();
    let mut c = [[0]];
    widest::fixed(&[[5, 9]], &[[3], [4]], &mut c);
    assert_eq!(c, [[4]]);
}

#[allow(dead_code, non_camel_case_types, unused_macros, reason = "they exist to be in the way")]
mod hostile {
    #![no_implicit_prelude]

    mod core {}
    mod std {}
    mod kernels {}
    struct Option;
    struct Some;
    struct None;
    struct Table;
    type usize = i8;
    type u64 = i8;
    type bool = i8;
    macro_rules! asm {
        () => {};
    }
    macro_rules! assert {
        () => {};
    }

    #[::kernels::microkernel(mr = 4, nr = 1, m = 1, n = 1, k = 1)]
    pub fn sum(acc: f32, x: f32, y: f32) -> f32 {
        acc + x * y
    }

    const TWO: f32 = 2.0;

    #[::kernels::microkernel(identity = TWO, mr = 4, nr = 1, m = 1, n = 1, k = 1)]
    pub fn r#try(acc: f32, x: f32, y: f32) -> f32 {
        acc.max(x * TWO - y + 3.0)
    }
}

#[test]
fn two_kernels_in_a_module_that_shadows_every_name() {
    assert_eq!(folded(hostile::sum::TABLE), 32.0);
    assert_eq!(folded(hostile::r#try::TABLE), 3.0);
}

#[test]
fn a_kernel_inside_a_function_sees_its_constants() {
    struct Weights {
        each: [f32; 2],
    }
    const WEIGHTS: Weights = Weights { each: [0.0, 0.5] };
    const COUNT: usize = 8;
    const ENABLED: bool = true;

    #[microkernel(mr = 4, nr = 1)]
    fn weighted(acc: f32, a: f32, b: f32) -> f32 {
        let scale = if ENABLED { WEIGHTS.each[1] * (COUNT / 2) as f32 } else { 1.0 / 3.0 };
        acc + scale * a * b
    }
    assert_eq!(folded(weighted::TABLE), 64.0);
}

#[test]
fn a_kernel_from_a_macro() {
    macro_rules! kernel {
        ($name:ident, $ty:ty, $rows:expr, $isa:literal, $start:expr, $offset:expr) => {
            #[microkernel(mr = $rows, nr = 1, isa = $isa, identity = 2.0 * $start)]
            fn $name(acc: $ty, a: $ty, b: $ty) -> $ty {
                acc + a * b * $offset
            }
        };
    }
    kernel!(doubled, f32, 4, "portable", 1.0 - 0.75, 1.0 + 1.0);
    assert_eq!(folded(doubled::TABLE), 64.5);
}

#[test]
fn a_macro_s_variables_are_not_its_caller_s() {
    macro_rules! kernel {
        ($name:ident) => {
            #[microkernel(isa = "portable")]
            fn sum(acc: f32, $name: f32, b: f32) -> f32 {
                let a = 10.0;
                acc + $name * b + a
            }
        };
    }
    kernel!(a);
    assert_eq!(folded(sum::TABLE), 62.0);
}

#[test]
fn attributes_qualifiers_and_patterns() {
    #[microkernel(isa = "portable")]
    #[cfg(any())]
    fn count(acc: f32, _: f32, _: f32) -> f32 {
        acc + UNDEFINED
    }

    /// Counts the steps.
    #[microkernel(mr = 4, nr = 1)]
    #[inline]
    #[cfg(test)]
    const fn count(mut acc: core::primitive::f32, _: f32, _b: f32) -> f32 {
        acc += 1.0;
        acc
    }
    const TWO: f32 = count(1.0, 0.0, 0.0);
    assert_eq!(folded(count::TABLE), TWO + 1.0);
}

#[test]
fn a_step_may_ignore_its_accumulator() {
    #[microkernel(identity = 0.0, mr = 4, nr = 2)]
    fn last(_: f32, _: f32, b: f32) -> f32 {
        b
    }
    assert_eq!(folded(last::TABLE), 6.0);
}

#[test]
fn stacked_attributes_give_each_isa_its_tile() {
    #[microkernel(mr = 3, nr = 1, identity = 0.0)]
    #[kernels::microkernel(mr = 5, nr = 2, identity = 0.0, isa = "portable")]
    fn sum(acc: f32, a: f32, b: f32) -> f32 {
        a.mul_add(b, acc)
    }
    assert_eq!(folded(sum::TABLE), 32.0);
    for variant in sum::TABLE.variants() {
        let tile = if variant.isa() == "portable" { (5, 2) } else { (3, 1) };
        assert_eq!((variant.mr(), variant.nr()), tile, "{}", variant.isa());
    }
}

#[test]
#[allow(non_upper_case_globals)]
fn constants_may_share_the_names_of_operands() {
    const a: f32 = 2.0;
    const c: f32 = 3.0;
    #[microkernel(m = 1, n = 1, k = 1, isa = "portable")]
    fn scaled(acc: f32, x: f32, y: f32) -> f32 {
        acc + a * x * y * c
    }
    let mut product = [[0.0]];
    scaled::fixed(&[[5.0]], &[[7.0]], &mut product);
    assert_eq!(product, [[210.0]]);
}

#[test]
fn our_traits_add_no_names_to_generic_code() {
    trait Own: Sized {
        const ONE: Self;
        fn lhs() -> Self;
    }
    impl Own for f32 {
        const ONE: f32 = 7.0;
        fn lhs() -> f32 {
            8.0
        }
    }
    fn both<T: kernels::Number + kernels::Packable + Own>() -> [T; 2] {
        [T::ONE, T::lhs()]
    }
    assert_eq!(both::<f32>(), [7.0, 8.0]);
}

#[test]
fn a_tile_may_be_unrolled_with_no_prefetch() {
    #[microkernel(mr = 16, nr = 6, prefetch = 0, isa = "avx2")]
    fn sum(acc: f32, a: f32, b: f32) -> f32 {
        a.mul_add(b, acc)
    }
    assert_eq!(folded(sum::TABLE), 32.0);
    sum::TABLE.verify().unwrap();
}
