//! Stock `Adagrad` against the real FBGEMM.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use benches::sparse::{Fbgemm, Settings};

const COUNTS: [f64; Fbgemm::<i32>::CHECKED_ROWS] =
    [700.0, 0.0, -3.0, 1e9, 333.3, 1000.0, 64.0, 5e4];

#[test]
#[ignore = "needs FBGEMM, from benches/peers/install"]
fn every_setting_agrees_with_fbgemm() {
    for width in (1..=40).chain([63, 64, 65, 128, 200, 512]) {
        for (decay, counts) in [(0.0, None), (0.01, None), (0.01, Some(&COUNTS[..]))] {
            for is_rowwise in [false, true] {
                let settings = Settings { is_rowwise, decay, counts };
                Fbgemm::<i32>::new(settings, width).unwrap().check(false).unwrap();
                Fbgemm::<i64>::new(settings, width).unwrap().check(false).unwrap();
                Fbgemm::<i64>::new(settings, width).unwrap().check(true).unwrap();
            }
        }
    }
}
