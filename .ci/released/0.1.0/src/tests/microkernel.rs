//! `#[microkernel]`: each argument, and each member that it generates.

#![forbid(unsafe_code)]

use kernels::{Gemm, Listing, MatMut, MatRef, Packed, Table, Variant, microkernel};

use super::{Outcome, isas};

#[microkernel]
fn plain(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b
}

#[microkernel(mr = 8, nr = 2, unroll = 2, prefetch = 4, isa = "avx2", fast_math)]
fn up_to_avx2(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 9, nr = 2, unroll = 1, isa = ["avx512"])]
#[kernels::microkernel(mr = 4, nr = 3, unroll = 1, prefetch = 0, isa = ["avx2", "avx"])]
#[::kernels::microkernel(mr = 2, nr = 1, unroll = 16, prefetch = 1024, isa = ["neon"])]
#[microkernel(mr = 4, nr = 4, unroll = 8, isa = ["ptx"])]
fn stacked(acc: f64, a: f64, b: f64) -> f64 {
    acc + (a * b).abs()
}

mod roads {
    /// The length of the shortest trip.
    #[kernels::microkernel(identity = f32::INFINITY, isa = ["avx2"], mr = 8, nr = 2, cuda)]
    #[inline]
    pub fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
        acc.min(a + b)
    }
}
use roads::min_plus;

#[microkernel(m = 2, n = 2, k = 3, mr = 4, nr = 1, isa = ["avx2"])]
const fn small(acc: i32, a: i16, b: u8) -> i32 {
    acc + a as i32 * b as i32
}

#[microkernel(identity = 1.0 - 0.5, isa = ["avx2"], mr = 8, nr = 1, unroll = 1)]
fn horner(acc: f32, a: f32, b: f32) -> f32 {
    acc * a - b
}

#[microkernel(isa = "portable")]
#[cfg(any())]
fn absent(acc: f32, _: f32, _: f32) -> f32 {
    acc + UNDEFINED
}

macro_rules! counter {
    ($name:ident, $ty:ty, $isa:literal) => {
        #[microkernel(isa = $isa)]
        fn $name(mut acc: $ty, _: $ty, _b: $ty) -> $ty {
            acc += 1;
            acc
        }
    };
}
counter!(steps, u64, "portable");

#[test]
fn every_variant_agrees_with_its_function() -> Outcome {
    plain::TABLE.verify()?;
    up_to_avx2::TABLE.verify()?;
    stacked::TABLE.verify()?;
    min_plus::TABLE.verify()?;
    small::TABLE.verify()?;
    horner::TABLE.verify()?;
    Ok(steps::TABLE.verify()?)
}

#[test]
fn isa_chooses_the_variants() {
    assert_eq!(isas(plain::ASSEMBLY), ["avx", "avx2", "avx512", "neon"]);
    assert_eq!(isas(up_to_avx2::ASSEMBLY), ["avx", "avx2", "neon"]);
    assert_eq!(isas(stacked::ASSEMBLY), ["avx", "avx2", "avx512", "neon", "ptx"]);
    assert_eq!(isas(min_plus::ASSEMBLY), ["avx2", "ptx"]);
    assert_eq!(steps::TABLE.selected().isa(), "portable");
}

#[test]
fn each_isa_gets_its_tile() {
    for variant in stacked::TABLE.variants() {
        let tile = match variant.isa() {
            "avx512" => (9, 2),
            "avx2" | "avx" => (4, 3),
            "neon" => (2, 1),
            _ => continue,
        };
        assert_eq!((variant.mr(), variant.nr()), tile, "{variant}");
    }
}

#[test]
fn tables_and_listings_are_constants() {
    static TABLES: [&Table<f32, f32, f32>; 2] = [plain::TABLE, min_plus::TABLE];
    const LISTINGS: &[Listing] = min_plus::ASSEMBLY;
    const FIRST: (&str, &[&str], &str) =
        (LISTINGS[0].isa(), LISTINGS[0].features(), LISTINGS[0].text());
    assert!(FIRST.0 == "avx2" && !FIRST.1.is_empty() && FIRST.2.contains("vminps"));
    assert_eq!(TABLES.map(Table::name), ["plain", "min_plus"]);

    let variants: &'static [Variant] = TABLES[1].variants();
    assert_eq!(variants.last().map(Variant::isa), Some("portable"));
    assert!(variants.iter().filter_map(Variant::ptx).any(|module| module.contains(".entry")));
    let selected: &'static Variant = TABLES[1].selected();
    assert!(selected.can_run() && selected.features().iter().all(|it| kernels::cpu::has(it)));
}

#[test]
fn the_function_stays_a_function() {
    const SEVEN: i32 = small(1, 2, 3);
    let step: fn(f32, f32, f32) -> f32 = min_plus;
    assert_eq!((SEVEN, step(4.0, 1.0, 2.0)), (7, 3.0));
}

#[test]
fn a_fixed_size_takes_arrays() {
    let mut c = [[9; 2]; 2];
    small::fixed(&[[1, 2, 3], [4, 5, -6]], &[[1, 0], [0, 1], [1, 1]], &mut c);
    assert_eq!(c, [[4, 5], [-2, -1]]);
    let _: fn(&_, &_, &mut _) = small::fixed;
}

#[test]
fn a_fold_starts_from_its_identity_or_from_c() -> Outcome {
    let roads = MatRef::row_major(&[0.0, 4.0, 1.0, 9.0, 0.0, 9.0, 9.0, 2.0, 0.0], 3, 3)?;
    let mut trips = vec![0.0; 9];
    Gemm::new(roads, roads).kernel(min_plus::TABLE).run(MatMut::row_major(&mut trips, 3, 3)?)?;
    assert_eq!(trips[..3], [0.0, 3.0, 1.0]);

    let (lhs, rhs) =
        (Packed::lhs_for(min_plus::TABLE, roads)?, Packed::rhs_for(min_plus::TABLE, roads)?);
    trips.fill(2.0);
    let mut c = MatMut::row_major(&mut trips, 3, 3)?;
    Gemm::new(&lhs, roads).kernel(min_plus::TABLE).accumulate().run(&mut c)?;
    Gemm::new(roads, &rhs).accumulate().kernel(min_plus::TABLE).run(&mut c)?;
    let refusal = Gemm::new(roads, &rhs).kernel(plain::TABLE).run(c);
    assert!(matches!(refusal, Err(kernels::Error::PackedForAnother { .. })));
    assert_eq!(trips[..3], [0.0, 2.0, 1.0]);
    Ok(())
}

#[test]
fn an_exact_kernel_is_the_left_fold_over_a_long_k() -> Outcome {
    let k = 5000;
    let a: Vec<_> = (0..k).map(|i| 1.0 / (1 + i % 7) as f32).collect();
    let b: Vec<_> = (0..k).map(|i| 0.1 * (i % 13) as f32).collect();
    let steps = [(plain::TABLE, plain as fn(_, _, _) -> _, 0.0), (horner::TABLE, horner, 0.5)];
    for (table, step, identity) in steps {
        let mut c = [0.0];
        Gemm::new(MatRef::row_major(&a, 1, k)?, MatRef::col_major(&b, k, 1)?)
            .kernel(table)
            .run(MatMut::row_major(&mut c, 1, 1)?)?;
        assert_eq!(c[0], a.iter().zip(&b).fold(identity, |acc, (&a, &b)| step(acc, a, b)));
    }
    Ok(())
}
