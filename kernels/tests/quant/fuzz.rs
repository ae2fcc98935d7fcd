//! Arbitrary bytes through each decoder, against the formats' definitions taken one weight at a time.

use fastrand::Rng;
use kernels::f16;
use kernels::quant::{Format, QuantizedMatrix};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::products::product;
use crate::support::matrix::{Layout, Matrix};
use crate::{decoded, random};

const IQ4_NL: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const MXFP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// Weight `i` of a block.
fn weight(format: Format, block: &[u8], i: usize) -> f32 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let field = |at: usize, shift: usize, bits: usize| block[at] >> shift & ((1 << bits) - 1);
    let nibble = |first: usize| field(first + i % 16, i / 16 * 4, 4);
    let five_bits =
        |first: usize| f32::from(nibble(first + 4) + 16 * field(first + i / 8, i % 8, 1));
    let (group, within) = (i / 32, i % 32);
    match format {
        Format::Q4_0 => half(0) * (f32::from(nibble(2)) - 8.0),
        Format::Q4_1 => half(0) * f32::from(nibble(4)) + half(2),
        Format::Q5_0 => half(0) * (five_bits(2) - 16.0),
        Format::Q5_1 => half(0) * five_bits(4) + half(2),
        Format::Q8_0 => half(0) * f32::from(block[2 + i] as i8),
        Format::IQ4_NL => half(0) * f32::from(IQ4_NL[usize::from(nibble(2))]),
        Format::MXFP4 => {
            let scale = 2f64.powi(i32::from(block[0]) - 128) as f32;
            scale * f32::from(MXFP4[usize::from(nibble(1))])
        }
        Format::Q4_K | Format::Q5_K => {
            let [scale, least] = [0, 4].map(|which| match group {
                ..4 => field(4 + which + group, 0, 6),
                _ => field(8 + group, which, 4) + 16 * field(which + group, 6, 2),
            });
            let low = |first: usize| field(first + group / 2 * 32 + within, group % 2 * 4, 4);
            let code = match format {
                Format::Q4_K => low(16),
                _ => low(48) + 16 * field(16 + within, group, 1),
            };
            half(0) * f32::from(scale) * f32::from(code) - half(2) * f32::from(least)
        }
        Format::Q6_K => {
            let (part, quarter) = (group / 4, group % 4);
            let low = field(64 * part + quarter % 2 * 32 + within, quarter / 2 * 4, 4);
            let code = low + 16 * field(128 + 32 * part + within, 2 * quarter, 2);
            half(208) * f32::from(block[192 + i / 16] as i8) * (f32::from(code) - 32.0)
        }
        _ => panic!("{format} has no definition here"),
    }
}

/// Many bytes are extremes, so that scales are often zero, subnormal, infinite or NaN.
fn bytes(len: usize, rng: &mut Rng) -> Vec<u8> {
    let mut byte = || *[0, 0x7c, 0x80, 0xff].get(rng.usize(..12)).unwrap_or(&rng.u8(..));
    Vec::from_iter((0..len).map(|_| byte()))
}

/// `defined` takes a position along k, and a column.
fn assert_decodes(w: &QuantizedMatrix, defined: impl Fn(usize, usize) -> f32, rng: &mut Rng) {
    let check = |(step, col), found: f32| {
        let expected = defined(step, col);
        let is_same =
            found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan());
        assert!(is_same, "{w:?} has {found:?} for {expected:?} at ({step}, {col})");
    };
    decoded(w).for_each(check);
    let (col, mut row) =
        (rng.usize(..w.cols()), Matrix::new(Layout::row_major(1, w.rows()), || 7.0));
    w.lookup(&[col], row.view_mut()).unwrap();
    row.for_each(|(_, step), found| check((step, col), found));

    // A wild scale in one column must not reach the others.
    let x = random(Layout::row_major(rng.usize(1..7), w.rows()), rng);
    let is_tame = |col| (0..w.rows()).all(|step| defined(step, col).abs() < 1e20);
    let tame = Vec::from_iter((0..w.cols()).map(is_tame));
    product(&x, w, rng.bool())
        .for_each(|(_, col), sum| assert!(sum.is_finite() || !tame[col], "{w:?} gives {sum}"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn any_bytes_are_gguf_blocks(seed: u64, n in 1..40usize, blocks in 1..4usize) {
        let rng = &mut Rng::with_seed(seed);
        let format = *rng.choice(Format::ALL).unwrap();
        let (len, size) = (format.block_len(), format.block_bytes());
        let file = bytes(n * blocks * size, rng);
        let load = |file| QuantizedMatrix::from_gguf(format, file, n, blocks * len);
        prop_assert!(load(&file[..rng.usize(..file.len())]).is_err());
        let defined =
            |step, col| weight(format, &file[(col * blocks + step / len) * size..], step % len);
        assert_decodes(&load(&file).unwrap(), defined, rng);
    }

    #[test]
    fn any_bytes_are_onnx_blocks(seed: u64, n in 1..40usize, k in 1..200usize) {
        let rng = &mut Rng::with_seed(seed);
        let (bits, len) = (4 << rng.usize(..2), 16 << rng.usize(..4));
        let blocks = k.div_ceil(len);
        let [code_bytes, zero_bytes] = [blocks * len, blocks].map(|it| (it * bits).div_ceil(8));
        let [codes, zeros, scales] = [code_bytes, zero_bytes, 2 * blocks].map(|it| bytes(n * it, rng));
        let scales = Vec::from_iter(scales.as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).to_f32()));
        let zeros = rng.bool().then_some(&zeros[..]);
        let load = |codes| QuantizedMatrix::from_matmul_nbits(bits as u32, len, codes, &scales, zeros, n, k);
        prop_assert!(load(&codes[..rng.usize(..codes.len())]).is_err());
        let item = |line: &[u8], at: usize| i32::from(line[at * bits / 8] >> (at * bits % 8)) % (1 << bits);
        let defined = |step, col| {
            let zero = zeros.map_or(1 << (bits - 1), |it| item(&it[col * zero_bytes..], step / len));
            scales[col * blocks + step / len] * (item(&codes[col * code_bytes..], step) - zero) as f32
        };
        assert_decodes(&load(&codes).unwrap(), defined, rng);
    }
}
