//! No product touches a byte beside its operands.

use kernels::Complex;

use crate::case::{Case, Given, Whole};
use crate::support::guard::{Guarded, Side};

#[test]
fn every_small_shape_between_guard_pages() {
    let sizes = (1..=5).flat_map(|m| [1, 2, 3, 8, 9].map(|n| [m, n])).enumerate();
    for (turn, [m, n]) in sizes {
        for (orders, side) in (0..8).flat_map(|orders| Side::BOTH.map(|side| (orders, side))) {
            let mut case = Case::dense([m, n, [1, 2, 5, 17][(turn + orders) % 4]], orders);
            case.check_in::<Complex<f32>, _>(|data| Guarded::new(data, side));
            case.beta = Whole::new(1, 2);
            case.given[turn % 2] = if turn % 3 == 0 { Given::Packed } else { Given::Plain };
            case.check_in::<Complex<f64>, _>(|data| Guarded::new(data, side));
        }
    }
}

#[test]
fn large_operands_between_guard_pages() {
    for (orders, size) in (0..8).zip([[67, 1, 513], [19, 21, 1001]].into_iter().cycle()) {
        for side in Side::BOTH {
            Case::dense(size, orders).check_in::<Complex<f64>, _>(|data| Guarded::new(data, side));
        }
    }
}
