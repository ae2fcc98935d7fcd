//! Shapes, layouts and options, against whole-number arithmetic.

use fastrand::Rng;
use kernels::Complex;

use crate::case::{Case, Given, Whole};

#[test]
fn small_products_with_any_options() {
    let mut rng = Rng::with_seed(1);
    for turn in 0..600 {
        let size = [(); 3].map(|()| if rng.bool() { rng.usize(0..4) } else { rng.usize(4..40) });
        let case = Case::random(&mut rng, size);
        if turn % 2 == 0 { case.check::<Complex<f32>>() } else { case.check::<Complex<f64>>() }
    }
}

#[test]
fn large_operands_that_are_produced_in_pieces() {
    let mut rng = Rng::with_seed(2);
    for size in [[1, 5, 20_000], [3, 1, 9001], [70, 3, 701], [5, 131, 301], [37, 41, 530]] {
        for _ in 0..6 {
            Case::random(&mut rng, size).check::<Complex<f64>>();
        }
        Case::random(&mut rng, size).check::<Complex<f32>>();
    }
    for orders in 0..8 {
        let case =
            Case { conjugates: [orders % 3 == 0, true], ..Case::dense([35, 33, 1030], orders) };
        case.check::<Complex<f32>>();
    }
}

#[test]
fn large_outputs_that_are_finished_in_blocks() {
    let mut rng = Rng::with_seed(3);
    for given in [[Given::Plain; 2], [Given::Packed, Given::Plain], [Given::Plain, Given::Packed]] {
        for size in [[301, 170, 3], [2, 20_001, 2]] {
            let case = Case { given, alpha: Whole::new(2, -1), ..Case::random(&mut rng, size) };
            case.check::<Complex<f32>>();
            Case { is_reproducible: !case.is_reproducible, ..case }.check::<Complex<f64>>();
        }
    }
}
