//! `#[block_kernel]`: the stock formats, and users' with every kind of field.

use kernels::quant::QuantizedMatrix;
use kernels::{BlockTable, Gemm, MatMut, MatRef, f16};

use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

/// The last block is short, and so are its last segment and the last panel.
const BLOCK: usize = 64;
const SHAPE: (usize, usize) = (84, 35);

/// The fields of a group or of a block.
trait Fields: Copy + Default {
    fn draw(samples: &mut Samples) -> Self;
}

macro_rules! fields {
    ($($ty:ty),*) => {$(
        impl Fields for $ty {
            fn draw(samples: &mut Samples) -> Self {
                Self::from_random(samples.bits())
            }
        }
    )*};
}

fields!(i8, u8, u16, f16, f32);

impl Fields for () {
    fn draw(_: &mut Samples) {}
}

impl<A: Fields, B: Fields> Fields for (A, B) {
    fn draw(samples: &mut Samples) -> Self {
        (A::draw(samples), B::draw(samples))
    }
}

/// Runs each of the selected variant's routines through the driver, and compares the digest of the results.
#[track_caller]
fn conforms<G: Fields, B: Fields>(table: &'static BlockTable<G, B>, bits: u32, digest: u64) {
    let (mut samples, mut results, (k, n)) = (Samples::new(), Digest::new(), SHAPE);
    let w = QuantizedMatrix::from_blocks(table, BLOCK, SHAPE, |_, _, codes, groups| {
        codes.fill_with(|| (samples.bits() >> (64 - bits)) as u8);
        groups.fill_with(|| G::draw(&mut samples));
        B::draw(&mut samples)
    });
    let (w, mut decoded) = (w.unwrap(), fenced(vec![0.0; k * n]));
    w.dequantize(MatMut::row_major(&mut decoded, k, n).unwrap()).unwrap();
    results.add(&decoded);
    for (m, rounds) in [(1, false), (1, true), (5, true)] {
        let (x, mut y) = (fenced(samples.take::<f32>(m * k)), fenced(vec![0.0; m * n]));
        let product = Gemm::new(MatRef::row_major(&x, m, k).unwrap(), &w).threads(1);
        let product = if rounds { product.int8_activations() } else { product };
        product.run(MatMut::row_major(&mut y, m, n).unwrap()).unwrap();
        results.add(&y);
    }
    results.assert_is(digest);
}

/// A test for each kernel, under its name.
macro_rules! conformance {
    ($module:ident: $($name:ident, $bits:literal => $digest:literal,)*) => {$(
        #[test]
        fn $name() {
            crate::kernel::confirm!($module::$name::TABLE, Some($module::$name::ASSEMBLY));
            super::conforms($module::$name::TABLE, $bits, $digest);
        }
    )*};
}

mod stock {
    use kernels::quant::stock;

    conformance! { stock:
        q4_0, 4 => 0x1cbf_91b0_4ab1_a17a,
        q5_0, 5 => 0xbe6f_c7a6_3b82_6d98,
        q8_0, 8 => 0x2c9e_5767_8bf1_15a0,
        q4_1, 4 => 0x02b8_62c8_efbc_7f6b,
        q5_1, 5 => 0x4051_ad82_4bf9_c287,
        q4_k, 4 => 0x7d1e_038d_ac44_8bae,
        q5_k, 5 => 0x5212_9629_c273_06b3,
        q6_k, 6 => 0x5803_3350_b5b3_8a0d,
        iq4_nl, 4 => 0x1953_e834_f673_937c,
        mxfp4, 4 => 0x35e4_4517_3133_50cb,
        nbits4, 4 => 0x7b57_f629_6d03_bca0,
        nbits8, 8 => 0x9e3e_3b30_8631_fcf3,
        nbits4_by_16, 4 => 0x3a27_8225_fe0d_6a8a,
        nbits8_by_16, 8 => 0xdf30_fcab_2e6a_04c9,
        groups2, 2 => 0x955e_58ff_6b5d_d0b1,
        groups3, 3 => 0x88e3_5d90_d397_4347,
        groups4, 4 => 0xfc86_0c30_3e15_f73e,
        groups6, 6 => 0x54f0_145e_372f_e7d8,
        groups8, 8 => 0x276d_e84e_ebe9_573a,
        groups4_by_16, 4 => 0xfdc1_0869_c455_f1d3,
        groups8_by_16, 8 => 0x4e01_fef9_2f8d_58f8,
    }
}

mod user {
    use super::functions;

    conformance! { functions:
        seven_bits, 7 => 0xc30f_64dd_3122_bc5a,
        small_table, 2 => 0x197f_660a_5f06_3a52,
        crowded, 8 => 0x5743_fced_deb3_1174,
    }
}

mod functions {
    use kernels::block_kernel;

    #[block_kernel(bits = 7, zero = 100, group = 16)]
    pub fn seven_bits(
        acc: f32,
        dot: f32,
        x_scale: f32,
        x_sum: f32,
        shift: u16,
        #[per_block] flag: i8,
    ) -> f32 {
        let scale = if flag < 0 { f32::from(shift >> 12) } else { 0.25 };
        acc + (dot * scale - x_sum) * x_scale
    }

    /// It has no fields at all.
    #[block_kernel(bits = 2, values = [-128, 127, 0, 3])]
    pub fn small_table(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 {
        acc + dot * x_scale
    }

    /// It keeps more values alive than there are registers.
    #[block_kernel(bits = 8, zero = 3, inline)]
    pub fn crowded(acc: f32, dot: f32, x_scale: f32, x_sum: f32, base: f32) -> f32 {
        const STEPS: [f32; 12] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0];
        let mut sum = dot;
        for at in 0..12 {
            sum =
                (base + STEPS[at]).mul_add(x_sum, sum).max(base * STEPS[at] - STEPS[11 - at] * 1e4);
        }
        sum.mul_add(x_scale, acc)
    }
}
