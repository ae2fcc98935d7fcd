//! `#[lookup_kernel]`: the stock kinds of table, and a user's.

use kernels::embeddings::stock;
use kernels::{Embeddings, LookupTable, Number, Rows, f16, lookup_kernel};

use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

#[lookup_kernel]
fn clamped(acc: f32, code: i8, weight: f32, shift: u8, scale: f16) -> f32 {
    acc.max(weight * scale.to_f32() * f32::from(code >> (shift & 3)))
}

/// Runs the selected variant on tables that end at an inaccessible page. `row` gives a row's length from its width.
#[track_caller]
fn conforms<T: Number + Sample>(table: &LookupTable<T>, row: fn(usize) -> usize, digest: u64) {
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    for width in [3, 7, 13, 40, 129] {
        let (elements, weights) =
            (fenced(samples.take::<T>(2 * row(width))), fenced(samples.take::<f32>(3)));
        let rows = Rows::new(&[1, 0, 1], width).bags(&[0, 1, 3]).prefetch(2);
        for rows in [rows, rows.weights(&weights)] {
            let mut pooled = fenced(vec![0.0; 2 * width]);
            rows.lookup_in(Embeddings::new(table, &elements), &mut pooled).unwrap();
            results.add(&pooled);
        }
    }
    results.assert_is(digest);
}

/// A test for each kernel, under its name.
macro_rules! conformance {
    ($($name:ident: $($path:ident)::+, $row:expr => $digest:literal,)*) => {$(
        #[test]
        fn $name() {
            crate::kernel::confirm!($($path)::+::TABLE, Some($($path)::+::ASSEMBLY));
            conforms($($path)::+::TABLE, $row, $digest);
        }
    )*};
}

conformance! {
    of_f32: stock::sum_f32, |width| width => 0x7147_01f4_3bc6_e12d,
    of_f16: stock::sum_f16, |width| width => 0xf189_c371_f00d_a1e2,
    of_bf16: stock::sum_bf16, |width| width => 0xe303_25a2_038a_8d5b,
    fused_8bit: stock::fused_8bit, |width| width + 8 => 0x0300_0a1a_2b65_0041,
    fused_4bit: stock::fused_4bit, |width| width.div_ceil(2) + 4 => 0x0d1a_5717_cd7b_9215,
    of_a_user: clamped, |width| width + 3 => 0xdeff_bde8_96e2_f707,
}
