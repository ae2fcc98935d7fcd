//! Block-quantised weights, from each source.

use kernels::quant::{Format, Int8Activations, QuantizedMatrix};
use kernels::{Gemm, MatMut, MatRef, block_kernel, epilogues, f16};

use super::{Outcome, assert_near};

#[block_kernel(bits = 2, zero = 1)]
fn ternary(acc: f32, dot: f32, x_scale: f32, _x_sum: f32, #[per_block] scale: f16) -> f32 {
    (scale.to_f32() * dot).mul_add(x_scale, acc)
}

#[block_kernel(bits = 2, values = [-9, -1, 1, 9], group = 16, inline)]
fn tabled(acc: f32, dot: f32, x_scale: f32, _x_sum: f32, scale: u8) -> f32 {
    (f32::from(scale) * dot).mul_add(x_scale, acc)
}

/// `w` is one column of 32 weights, which are all this.
#[track_caller]
fn check(w: QuantizedMatrix, weight: f32) -> Outcome {
    let (x, mut weights, mut y) = (MatRef::row_major(&[127.0f32; 32], 1, 32)?, [0.0; 32], [0.0; 3]);
    assert!((w.rows(), w.cols()) == (32, 1) && w.bytes() > 0);
    w.dequantize(MatMut::row_major(&mut weights, 32, 1)?)?;
    assert_eq!(weights, [weight; 32]);
    weights.fill(0.0);
    w.lookup(&[0], MatMut::row_major(&mut weights, 1, 32)?)?;
    assert_eq!(weights, [weight; 32]);

    let [plain, rounded, shared] =
        y.each_mut().map(|it| MatMut::row_major(std::slice::from_mut(it), 1, 1));
    Gemm::new(x, &w).run(plain?)?;
    Gemm::new(x, &w).int8_activations().epilogue(epilogues::bias::with(&[0.0])).run(rounded?)?;
    let x = Int8Activations::new(x)?;
    assert_eq!((x.rows(), x.cols()), (1, 32));
    Gemm::new(&x, &w).run(shared?)?;
    assert_near(&y, &[32.0 * 127.0 * weight; 3]);
    Ok(())
}

#[test]
fn weights_come_from_files_and_from_floats() -> Outcome {
    let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[0xbb; 16]].concat();
    let w = QuantizedMatrix::from_gguf(Format::Q4_0, &block, 1, 32)?;
    assert_eq!(w.format(), Some(Format::Q4_0));
    check(w, 1.5)?;
    assert!(QuantizedMatrix::from_gguf(Format::Q4_0, &block[1..], 1, 32).is_err());
    check(QuantizedMatrix::from_matmul_nbits(4, 32, &[0xbb; 16], &[2.0], None, 1, 32)?, 6.0)?;
    check(
        QuantizedMatrix::quantize(Format::Q8_0, MatRef::row_major(&[127.0; 32], 32, 1)?)?,
        127.0,
    )?;
    let (codes, scale) = (MatRef::row_major(&[5; 32], 32, 1)?, MatRef::row_major(&[2.0], 1, 1)?);
    check(QuantizedMatrix::from_groups(3, 32, codes, scale, scale)?, 12.0)
}

#[test]
fn weights_may_have_a_format_of_ones_own() -> Outcome {
    let negative = QuantizedMatrix::from_blocks(ternary::TABLE, 32, (32, 1), |_, _, codes, _| {
        codes.fill(0);
        f16::from_f32(3.0)
    });
    check(negative?, -3.0)?;
    let largest =
        QuantizedMatrix::from_blocks(tabled::TABLE, 32, (32, 1), |_, _, codes, scales| {
            codes.fill(3);
            scales.fill(2);
        });
    check(largest?, 18.0)?;
    Ok(ternary::TABLE.verify()?)
}

#[test]
fn formats_have_the_numbers_and_sizes_of_gguf() -> Outcome {
    for (format, number, sizes) in [
        (Format::Q4_0, 2, (32, 18)),
        (Format::Q4_1, 3, (32, 20)),
        (Format::Q5_0, 6, (32, 22)),
        (Format::Q5_1, 7, (32, 24)),
        (Format::Q8_0, 8, (32, 34)),
        (Format::Q4_K, 12, (256, 144)),
        (Format::Q5_K, 13, (256, 176)),
        (Format::Q6_K, 14, (256, 210)),
        (Format::IQ4_NL, 20, (32, 18)),
        (Format::MXFP4, 39, (32, 17)),
    ] {
        assert_eq!((Format::from_ggml_type(number)?, format.ggml_type()), (format, number));
        assert_eq!((format.block_len(), format.block_bytes()), sizes, "{}", format.name());
    }
    Ok(())
}
