//! The square roots that are refined from an estimate.

use kernels::{Adagrad, Row, Rows, adagrad_kernel};

use crate::assert_same_bits;

#[adagrad_kernel]
fn exact(x: &mut Row) {
    *x = x.sqrt();
}

#[adagrad_kernel(fast_math)]
fn fast(x: &mut Row) {
    *x = x.sqrt();
}

type Apply = fn(Rows<i32>, &mut [f32]) -> Result<(), kernels::Error>;

/// Only every other vector of a row has its root refined, so the squares are given again,
/// one vector later.
fn roots(apply: Apply, squares: &[f32]) -> [Vec<f32>; 2] {
    let lanes = if exact::TABLE.selected().isa() == "avx512" { 16 } else { 8 };
    [0, lanes].map(|shift| {
        let mut row = [&vec![1.0; shift], squares, &[1.0; 64]].concat();
        apply(Rows::new(&[0], row.len()), &mut row).unwrap();
        row[shift..][..squares.len()].to_vec()
    })
}

fn assert_exact(squares: Vec<f32>) {
    let expected: Vec<f32> = squares.iter().map(|square| square.sqrt()).collect();
    for roots in roots(exact::apply, &squares) {
        assert_same_bits(&roots, &expected, "roots");
    }
}

/// A factor of four changes only the exponent of each step, so these stand for all normal numbers.
#[test]
fn every_significand_has_its_exact_root() {
    assert_exact((1f32.to_bits()..4f32.to_bits()).map(f32::from_bits).collect());
}

/// Whole blocks of each value, so that no other sends it down the slow path.
fn every_exponent() -> Vec<f32> {
    let significands = [0, 1, 0x2a_aaab, 0x40_0000, 0x7f_fffe, 0x7f_ffff];
    let bits = (0..512).flat_map(|high| significands.map(|low| high << 23 | low));
    bits.flat_map(|bits| [f32::from_bits(bits); 128]).collect()
}

#[test]
fn every_exponent_has_its_exact_root() {
    assert_exact(every_exponent());
}

#[test]
fn a_fast_root_is_within_four_units() {
    let mut squares = every_exponent();
    squares.extend((1f32.to_bits()..4f32.to_bits()).step_by(101).map(f32::from_bits));
    let roots = roots(fast::apply, &squares);
    for (square, root) in squares.iter().cycle().zip(roots.concat()) {
        let units = if square.sqrt().is_normal() { 4 } else { 0 };
        let is_close = root.to_bits().abs_diff(square.sqrt().to_bits()) <= units;
        assert!(is_close || (root.is_nan() && square.sqrt().is_nan()), "{square:e}: {root:e}");
    }
}

#[test]
fn a_fast_update_with_no_gradient_changes_no_weight() {
    for state in [0.0, 1e-42, f32::INFINITY] {
        for width in [32, 64, 150] {
            let (mut w, mut h, g) = (vec![1.5; width], vec![state; width], vec![0.0; width]);
            let optimiser = Adagrad::new(0.1).eps(1e-8).fast_math();
            optimiser.apply(Rows::new(&[0], width), &mut w, &mut h, &g).unwrap();
            assert_eq!(w, vec![1.5; width], "h = {state:e}");
        }
    }
}
