//! What each part of the language gives, on every variant and as written.

use kernels::{MatMut, MatRef, Row, activations, bf16, f16, row_kernel};

/// Runs `$call` afresh on each variant and then as written, and `$check` after each.
macro_rules! everywhere {
    ($name:ident $arguments:tt, $reset:block, $check:block) => {{
        $name::TABLE.verify().unwrap();
        for variant in 0..=$name::TABLE.variants().len() {
            $reset
            let bound = $name::with $arguments;
            if variant == $name::TABLE.variants().len() {
                bound.reference().unwrap();
            } else if let Some(bound) = bound.with_variant(variant) {
                bound.run().unwrap();
            } else {
                continue;
            }
            $check
        }
    }};
}

fn row<T>(elements: &[T]) -> MatRef<'_, T> {
    MatRef::row_major(elements, 1, elements.len()).unwrap()
}

fn row_mut<T>(elements: &mut [T]) -> MatMut<'_, T> {
    let width = elements.len();
    MatMut::row_major(elements, 1, width).unwrap()
}

#[row_kernel]
pub fn summary(least: &mut f32, greatest: &mut f32, sum: &mut f32, len: &mut u32, x: Row) {
    (*least, *greatest, *sum, *len) = (x.reduce_min(), x.reduce_max(), x.sum(), x.len());
}

#[test]
fn extremes_ignore_nans_and_an_empty_row_has_the_identities() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let cases: [(&[f32], _); 4] = [
        (&[-3.0, -1.0, -2.0], (-3.0, -1.0, -6.0)),
        (&[nan, 2.0, 5.0, nan, 3.0], (2.0, 5.0, nan)),
        (&[nan; 19], (infinity, -infinity, nan)),
        (&[], (infinity, -infinity, 0.0)),
    ];
    for (x, expected) in cases {
        let (mut least, mut greatest, mut sum, mut len);
        everywhere!(
            summary(&mut least, &mut greatest, &mut sum, &mut len, row(x)),
            { (least, greatest, sum, len) = ([7.0], [7.0], [7.0], [7]) },
            {
                assert_eq!(
                    format!("{:?}", (least[0], greatest[0], sum[0])),
                    format!("{expected:?}")
                );
                assert_eq!(len, [x.len() as u32]);
            }
        );
    }
}

#[test]
fn empty_rows_may_be_at_null() {
    // SAFETY: the view has no element.
    let x = unsafe { kernels::MatRef::from_raw_parts(std::ptr::null(), (1, 0), (0, 0)) };
    let (mut least, mut greatest, mut sum, mut len) = ([7.0], [7.0], [7.0], [7]);
    summary::with(&mut least, &mut greatest, &mut sum, &mut len, x).run().unwrap();
    assert_eq!((sum, len), ([0.0], [0]));
}

#[row_kernel]
fn narrowed(
    #[stored(i8)] signed: &mut Row,
    #[stored(u8)] unsigned: &mut Row,
    #[stored(f16)] half: &mut Row,
    #[stored(bf16)] brain: &mut Row,
    x: Row,
) {
    (*signed, *unsigned, *half, *brain) = (x, x, x, x);
}

#[test]
fn stores_round_ties_to_even_and_integers_saturate() {
    let x = [0.5, 1.5, 2.5, -0.5, -1.5, 127.5, 257.0, 259.0, 2049.0, 2051.0, -1e9, f32::INFINITY];
    let (mut signed, mut unsigned, mut half, mut brain);
    everywhere!(
        narrowed(
            row_mut(&mut signed),
            row_mut(&mut unsigned),
            row_mut(&mut half),
            row_mut(&mut brain),
            row(&x)
        ),
        { (signed, unsigned, half, brain) = ([9; 12], [9; 12], [f16::ONE; 12], [bf16::ONE; 12]) },
        {
            assert_eq!(signed, [0, 2, 2, 0, -2, 127, 127, 127, 127, 127, -128, 127]);
            assert_eq!(unsigned, [0, 2, 2, 0, 0, 128, 255, 255, 255, 255, 0, 255]);
            assert_eq!(
                half.map(f32::from)[8..],
                [2048.0, 2052.0, f32::NEG_INFINITY, f32::INFINITY]
            );
            assert_eq!(brain.map(f32::from)[6..8], [256.0, 260.0]);
        }
    );
}

#[row_kernel]
pub fn swapped(x: &mut Row, both: &mut Row, #[per_col] offset: Row) {
    *both = (*x + offset).swap_pairs().swap_halves();
    *x = 10.0 * x.swap_pairs() + x.swap_halves();
}

#[test]
fn swaps_read_the_row_as_it_was() {
    let (mut x, mut both);
    everywhere!(
        swapped(row_mut(&mut x), row_mut(&mut both), &[0.0, 0.0, 0.0, 0.5]),
        { (x, both) = ([1.0, 2.0, 3.0, 4.0], [0.0; 4]) },
        { assert_eq!((x, both), ([23.0, 14.0, 41.0, 32.0], [4.5, 3.0, 2.0, 1.0])) }
    );
}

#[row_kernel]
fn mapped(y: &mut Row, x: &mut Row, cap: f32) {
    let mean = x.mean();
    *y = x.map(|v| if v < mean { 0.0 } else { (v as i32 & 6) as f32 + cap }).map(activations::relu);
    x.fill(mean);
}

#[test]
fn a_map_takes_the_scalar_language_and_sees_the_row_s_scalars() {
    let (mut y, mut x);
    everywhere!(
        mapped(row_mut(&mut y), row_mut(&mut x), -5.0),
        { (y, x) = ([9.0; 4], [1.0, 3.0, 5.0, 7.0]) },
        { assert_eq!((y, x), ([0.0, 0.0, 0.0, 1.0], [4.0; 4])) }
    );
}

#[row_kernel]
fn exchanged(a: &mut Row, b: &mut Row, first: &mut f32, second: &mut f32) {
    let slow = (*a / *b).abs().sqrt();
    (*a, *b, *first, *second) = (*b + slow.sum() * *first, *a - slow, *second, *first);
}

#[row_kernel(fast_math)]
fn relaxed(y: &mut Row, x: Row, #[per_col] bias: Row) {
    let e = (x * x + bias).exp();
    *y = e * e.sum().recip() + x.powf(1.5);
}

#[test]
fn values_are_read_before_their_places_are_reused() {
    exchanged::TABLE.verify().unwrap();
}

#[test]
fn fast_math_stays_near_the_function() {
    relaxed::TABLE.verify().unwrap();
}

#[test]
fn every_tier_has_assembly() {
    let isas: Vec<_> = summary::ASSEMBLY.iter().map(|listing| listing.isa()).collect();
    assert!(isas.ends_with(&["avx2", "avx", "neon"]), "{isas:?}");
    assert_eq!(isas.contains(&"avx512"), cfg!(feature = "avx512"));
}

#[kernels::helper]
fn halve(row: &mut Row) {
    *row *= 0.5;
}

#[row_kernel]
fn borrowed(y: &mut Row, inverse: &mut f32, x: Row) {
    let twice = |row: &mut Row| {
        halve(row);
        halve(&mut *row);
    };
    let mut own = *y;
    twice(&mut own);
    twice(y);
    let _ = x.swap_pairs();
    *y += own + kernels::math::powf(x, 2.0).map(|v| v - x.len() as f32);
    *inverse = 1.0 / x.reduce_max();
}

#[test]
fn writes_pass_back_through_calls_and_an_extreme_of_zero_is_positive() {
    let (mut y, mut inverse);
    everywhere!(
        borrowed(row_mut(&mut y), &mut inverse, row(&[-0.0, -1.0, -2.0])),
        { (y, inverse) = ([8.0; 3], [0.0]) },
        { assert_eq!((y, inverse), ([1.0, 2.0, 5.0], [f32::INFINITY])) }
    );
}
