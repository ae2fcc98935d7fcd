//! Kernels with more values than any ISA has registers. The ladders fit once they are reordered,
//! and the others spill vectors and masks. With its many pointers, the rule spills those too.

use kernels::{Row, adagrad_kernel, epilogue, microkernel, row_kernel};

macro_rules! ladders {
    ($($n:literal)*) => {
        #[microkernel(identity = 0.0, mr = 4, nr = 2)]
        pub fn ladder_step(acc: f32, a: f32, b: f32) -> f32 {
            $(if a < $n { acc + b * $n } else)* { acc - b }
        }

        #[epilogue]
        pub fn ladder_epilogue(x: f32, #[per_col] bias: f32) -> f32 {
            $(if x < $n { x * $n + bias } else)* { bias }
        }
    };
}
ladders!(-3.0 -2.0 -1.5 -0.9 -0.7 -0.5 -0.3 -0.1 0.1 0.3 0.5 0.7 0.9 1.5 2.0 3.0 4.0);

// Each product and each comparison is needed both for `total` and after it.
macro_rules! spilled {
    ($($n:literal)*) => {
        #[microkernel(identity = 1.0, m = 2, n = 3, k = 2)]
        pub fn spilled_step(acc: f32, a: f32, b: f32) -> f32 {
            let x = acc + a;
            let total = x $(+ if x * $n < b { x * $n } else { a })*;
            (total $(+ if x * $n < b { total } else { x * $n })*) / 4096.0
        }

        #[epilogue]
        pub fn spilled_epilogue(x: f32, #[per_row] limit: f32, #[per_element] other: f32) -> i16 {
            let total = x $(+ if x * $n < limit { x * $n } else { other })*;
            (total $(+ if x * $n < limit { total } else { x * $n })*) as i16
        }

        #[adagrad_kernel(block_size = 7)]
        pub fn spilled_rule(w: &mut Row, h: &mut f32, g: Row, p: Row, q: Row, r: Row, rate: f32) {
            *h += 0.0 $(+ (g * (rate + $n)).sum())*;
            let total = p + q * r $(+ g.lt($n).select(*w, *h * $n))*;
            *w = total $(+ g.lt($n).select(total, rate * $n))*;
        }

        #[row_kernel]
        pub fn spilled_rows(w: &mut Row, h: &mut f32, g: Row, #[per_col] p: Row, rate: f32) {
            *h += 0.0 $(+ (g * (rate + $n)).sum())*;
            let total = p $(+ g.lt($n).select(*w, *h * $n))*;
            *w = total $(+ g.lt($n).select(total, rate * $n))*;
        }
    };
}
spilled!(
    -3.5 -3.3 -3.1 -2.9 -2.7 -2.5 -2.3 -2.1 -1.9 -1.7 -1.5 -1.3 -1.1 -0.9 -0.7 -0.5 -0.3 -0.1
    0.1 0.3 0.5 0.7 0.9 1.1 1.3 1.5 1.7 1.9 2.1 2.3 2.5 2.7 2.9 3.1 3.3 3.5
);

#[test]
fn no_tier_is_dropped_and_masks_are_spilled() {
    let ladders = [ladder_step::ASSEMBLY, ladder_epilogue::ASSEMBLY];
    let spilled = [
        spilled_step::ASSEMBLY,
        spilled_epilogue::ASSEMBLY,
        spilled_rule::ASSEMBLY,
        spilled_rows::ASSEMBLY,
    ];
    for (kernels, spills) in [(&ladders[..], false), (&spilled[..], true)] {
        for listings in kernels {
            assert!(listings.iter().any(|listing| listing.isa() == "avx"));
            for listing in listings.iter().filter(|listing| listing.isa() == "avx512") {
                assert_eq!(listing.text().contains("kmovd dword ptr"), spills);
            }
        }
    }
}
