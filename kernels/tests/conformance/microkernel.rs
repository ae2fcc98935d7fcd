//! `#[microkernel]`: the stock tables, and users' kernels that between them reach every kind of
//! instruction.

use kernels::{Gemm, Listing, MatMut, MatRef, Table};

use crate::kernel::confirm;
use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

/// m, n and k: a partial vector of each length, a single line each way, and several tiles.
const SIZES: [[usize; 3]; 6] =
    [[1, 1, 1], [2, 3, 5], [7, 1, 37], [1, 18, 9], [35, 13, 6], [5, 67, 3]];

/// Runs every variant against the function, and the selected one on fenced operands. `digest` is
/// of the exact results, so every CPU must reach the same.
#[track_caller]
fn conforms<A: Sample, B: Sample, Acc: Sample>(
    (table, listings): (&Table<A, B, Acc>, &'static [Listing]),
    digest: u64,
) {
    confirm!(table, Some(listings));
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    for (turn, [m, n, k]) in SIZES.into_iter().cycle().take(2 * SIZES.len()).enumerate() {
        let (a, b) = (fenced(samples.take::<A>(m * k)), fenced(samples.take::<B>(k * n)));
        let a = if turn < SIZES.len() {
            MatRef::row_major(&a, m, k)
        } else {
            MatRef::col_major(&a, m, k)
        };
        let b =
            if turn % 4 < 2 { MatRef::row_major(&b, k, n) } else { MatRef::col_major(&b, k, n) };
        let (a, b) = (a.unwrap(), b.unwrap());
        let product = || Gemm::new(a, b).kernel(table).threads(1);
        let mut c = fenced(vec![Acc::default(); m * n]);
        // This one may take liberties, so it is here only for the fences.
        product().run(MatMut::col_major(&mut c, m, n).unwrap()).unwrap();
        product().reproducible().run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
        results.add(&c);
    }
    results.assert_is(digest);
}

/// A test for each kernel, under the kernel's name.
macro_rules! conformance {
    ($module:ident: $($name:ident => $digest:literal,)*) => {$(
        #[test]
        fn $name() {
            super::conforms(($module::$name::TABLE, $module::$name::ASSEMBLY), $digest);
        }
    )*};
}

#[cfg(feature = "nn")]
mod distances {
    use kernels::nn;

    conformance! { nn:
        l2 => 0x23c9_28a0_0662_f63e,
        l1 => 0xa9be_d84a_febb_e0f1,
        hamming => 0x1089_a367_c711_df1a,
    }
}

mod stock {
    use kernels::{Gemm, MatMut, MatRef, stock};

    conformance! { stock:
        sgemm => 0x9976_f954_7945_2dbc,
        dgemm => 0x88d8_cab9_2051_3745,
        f16_f16 => 0x1475_b06d_7b5b_ea1e,
        bf16_bf16 => 0xc2f4_a85c_ae34_95c9,
        hgemm => 0xd36e_588e_6783_caea,
        u8_i8 => 0x1194_e752_828d_ac04,
        i8_i8 => 0xf055_0937_1471_4502,
        i16_i16 => 0xc03d_fb31_705e_11b1,
        f32_i8 => 0x955a_121a_ad8c_c89b,
        u8_u8 => 0x3b05_235c_1261_0169,
    }

    /// Fusing without the instruction would mean a library call for each element.
    #[test]
    fn a_product_is_fused_just_where_the_cpu_does_it() {
        let (x, minus_square) = (1.0 + 2f32.powi(-12), -1.0 - 2f32.powi(-11));
        let (x, mut c) = ([x], [minus_square]);
        let x = MatRef::row_major(&x, 1, 1).unwrap();
        Gemm::new(x, x).accumulate().run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();

        let variant = stock::sgemm::TABLE.selected();
        let has_instruction = variant.features().contains(&"fma")
            || (variant.isa() == "portable" && cfg!(target_feature = "fma"))
            || cfg!(target_arch = "aarch64");
        assert_eq!(c, [if has_instruction { 2f32.powi(-24) } else { 0.0 }], "on {variant}");
    }

    #[test]
    fn float_products_need_no_fused_multiply_add() {
        for listings in [stock::sgemm::ASSEMBLY, stock::dgemm::ASSEMBLY] {
            assert!(listings.iter().any(|listing| listing.features() == ["avx"]));
        }
    }
}

mod user {
    use super::steps;
    use crate::crowded;

    conformance! { steps:
        min_plus => 0x9bad_5332_a0c1_ee66,
        bottleneck => 0x8a65_a3ff_4883_af11,
        odd_tile => 0xdfb5_8b30_6877_bab1,
        hamming => 0x1089_a367_c711_df1a,
        wide_hash => 0xf3a6_3ece_35bd_9796,
        byte_hash => 0xd2b9_4441_230d_4761,
        shifts => 0xf759_ab26_e388_74d9,
        quantized => 0x1ed1_4096_d61a_9243,
        halves => 0x83bc_0b86_56c7_16ec,
        mixed_precision => 0x7c7a_16a7_4b91_f74b,
        elementary => 0x22b6_ca49_c79a_acd1,
    }

    #[test]
    fn with_parameters() {
        super::conforms(
            (&steps::leaky::with(0.75, 3, -9), steps::leaky::ASSEMBLY),
            0xcfdb_71ab_8bd6_5ea7,
        );
    }

    conformance! { crowded:
        ladder_step => 0xb74c_0232_3467_14f9,
        spilled_step => 0x2897_19b2_af1d_1bdb,
    }

    /// Rust's `min` on aarch64 has varied on this, so the answer is written out.
    #[test]
    fn a_signalling_nan_is_ignored() {
        use kernels::{Gemm, MatMut, MatRef};
        let nan = f32::from_bits(0x7f80_0001);
        let (a, b, mut c) = ([nan, 3.0, nan], [2.0, nan], [nan; 6]);
        let (a, b) = (MatRef::col_major(&a, 3, 1).unwrap(), MatRef::row_major(&b, 1, 2).unwrap());
        let product = Gemm::new(a, b).kernel(steps::bottleneck::TABLE).accumulate();
        product.run(MatMut::row_major(&mut c, 3, 2).unwrap()).unwrap();
        let numbers = c.map(|x| Some(x).filter(|x| !x.is_nan()));
        assert_eq!(numbers, [Some(2.0), None, Some(2.0), Some(3.0), Some(2.0), None]);
    }
}

/// All but the first have small tiles, which are quick to build and to emulate.
mod steps {
    use kernels::{bf16, f16, microkernel};

    #[microkernel(identity = 0.0)]
    pub fn leaky(acc: f32, a: f32, b: i16, keep: f32, mask: u8, offset: i16) -> f32 {
        acc * keep + a * f32::from((b | i16::from(mask)).wrapping_add(offset))
    }

    #[microkernel(identity = f32::INFINITY)]
    pub fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
        acc.min(a + b)
    }

    #[microkernel(identity = f32::NEG_INFINITY, mr = 8, nr = 2)]
    pub fn bottleneck(acc: f32, a: f32, b: f32) -> f32 {
        acc.max(a.min(b))
    }

    #[microkernel(mr = 7, nr = 3, unroll = 3, m = 3, n = 7, k = 2)]
    pub fn odd_tile(acc: f32, a: f32, b: f32) -> f32 {
        acc + a * b
    }

    #[microkernel(mr = 4, nr = 2)]
    pub fn hamming(acc: u32, a: u64, b: u64) -> u32 {
        acc + (a ^ b).count_ones()
    }

    #[microkernel(identity = 1, mr = 2, nr = 1)]
    pub fn wide_hash(acc: u64, a: i64, b: u64) -> u64 {
        let rounded = (a as f32) as i64 ^ (b as f64).sqrt() as i64;
        acc.wrapping_mul(b | 1).wrapping_add(((a >> 7).abs().min(rounded) as u64).max(b >> 3))
    }

    #[microkernel(identity = 7, mr = 4, nr = 1, m = 2, n = 5, k = 2)]
    pub fn byte_hash(acc: i8, a: u8, b: i16) -> i8 {
        let mixed = if a as i16 <= b { a.abs_diff(b as u8) } else { !a >> 2 };
        acc.wrapping_mul(3).wrapping_sub(mixed as i8) ^ b.clamp(-90, 90) as i8
    }

    #[microkernel(identity = 0, mr = 4, nr = 1)]
    pub fn shifts(acc: i32, a: u32, b: i32) -> i32 {
        acc.wrapping_shl(1)
            ^ b.wrapping_shr(a)
            ^ (a.wrapping_shr(b as u32) | a.wrapping_shl(a)) as i32
    }

    #[microkernel(identity = 0, mr = 4, nr = 1)]
    pub fn quantized(acc: u32, a: f32, b: f32) -> u32 {
        let ratio = (100.0 * a / b).round_ties_even();
        let parts = ratio as u8 as u32 + (ratio.floor().copysign(b) as i16 as u16) as u32;
        acc.wrapping_mul(5).wrapping_add(parts)
            ^ (ratio.abs() * 1e7) as u32
            ^ (-ratio * 1e7) as i32 as u32
    }

    #[microkernel(identity = f16::ZERO, mr = 4, nr = 1)]
    pub fn halves(acc: f16, a: bf16, b: f16) -> f16 {
        acc + f16::from_f32((a * a).to_f32()) * b
    }

    #[microkernel(mr = 3, nr = 2)]
    pub fn mixed_precision(acc: f64, a: f32, b: f32) -> f64 {
        f64::from(a).mul_add(f64::from(b), acc) + f64::from(a * b)
    }

    #[microkernel(mr = 4, nr = 1)]
    pub fn elementary(acc: f32, a: f32, b: f32) -> f32 {
        acc + (a + b).exp() * (a * b).tanh()
    }
}
