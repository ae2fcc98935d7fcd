//! Quantised weights against the real ggml and ONNX Runtime.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use benches::quant::{Ggml, MatMulNBits, OnnxRuntime, Operands};
use fastrand::Rng;
use kernels::quant::{Format, QuantizedMatrix};
use kernels::{Gemm, MatMut, MatRef};

/// As a file has them: n rows of k.
fn decoded(w: &QuantizedMatrix) -> Vec<f32> {
    let mut all = vec![0.0; w.rows() * w.cols()];
    w.dequantize(MatMut::col_major(&mut all, w.rows(), w.cols()).unwrap()).unwrap();
    all
}

#[track_caller]
fn assert_same_bits(found: &[f32], expected: &[f32], case: &str) {
    assert_eq!(found.len(), expected.len());
    for (at, (x, y)) in found.iter().zip(expected).enumerate() {
        assert!(
            x.to_bits() == y.to_bits() || (x.is_nan() && y.is_nan()),
            "{case}: {x:?} for {y:?} at {at}"
        );
    }
}

fn bell(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() + rng.f32() + rng.f32() - 1.5).collect()
}

#[test]
#[ignore = "needs ggml, from benches/peers/install"]
fn any_bytes_decode_as_in_ggml() {
    let (ggml, mut rng, (n, k)) = (Ggml::open(false).unwrap(), Rng::with_seed(1), (203, 2048));
    for &format in Format::ALL {
        let mut bytes = vec![0; n * k / format.block_len() * format.block_bytes()];
        rng.fill(&mut bytes);
        // Scales of zero and of infinity would otherwise be rare.
        (0..bytes.len() / 16)
            .for_each(|at| bytes[16 * at + rng.usize(..16)] = [0, 0x7c, 0x80, 0xfc][at % 4]);
        let w = QuantizedMatrix::from_gguf(format, &bytes, n, k).unwrap();
        assert_same_bits(&decoded(&w), &ggml.dequantize(format, &bytes), format.name());
    }
}

#[test]
#[ignore = "needs ggml, from benches/peers/install"]
fn quantize_rounds_as_ggml_does() {
    let (ggml, b) = (Ggml::open(false).unwrap(), bell(&mut Rng::with_seed(2), 64 * 256));
    for format in [Format::Q4_0, Format::Q4_1, Format::Q5_0, Format::Q5_1, Format::Q8_0] {
        let w = QuantizedMatrix::quantize(format, MatRef::col_major(&b, 256, 64).unwrap()).unwrap();
        assert_same_bits(
            &decoded(&w),
            &ggml.dequantize(format, &ggml.quantize(format, &b)),
            format.name(),
        );
    }
}

#[test]
#[ignore = "needs ggml, from benches/peers/install"]
fn rounded_activations_are_at_least_as_accurate_as_in_ggml() {
    let (ggml, size @ [m, n, k]) = (Ggml::open(false).unwrap(), [64, 256, 2048]);
    for &format in Format::ALL {
        let bytes = ggml.quantize(format, &bell(&mut Rng::with_seed(3), n * k));
        let (w, mut operands) =
            (QuantizedMatrix::from_gguf(format, &bytes, n, k).unwrap(), Operands::new(size));
        operands.x.copy_from_slice(&bell(&mut Rng::with_seed(4), m * k));
        let peer = ggml.product((format, &bytes), false, &mut operands, 1).unwrap().unwrap();
        // SAFETY: the operands are still there.
        unsafe { peer.run() };

        let (x, mut exact, mut ours) =
            (MatRef::row_major(&operands.x, m, k).unwrap(), vec![0.0; m * n], vec![0.0; m * n]);
        Gemm::new(x, &w).run(MatMut::row_major(&mut exact, m, n).unwrap()).unwrap();
        Gemm::new(x, &w)
            .int8_activations()
            .run(MatMut::row_major(&mut ours, m, n).unwrap())
            .unwrap();
        let error = |y: &[f32]| {
            y.iter().zip(&exact).map(|(y, exact)| (y - exact).powi(2)).sum::<f32>().sqrt()
        };
        let ratio = error(&ours) / error(&operands.y);
        println!("{format}: {ratio:.3} of ggml's error");
        assert!(ratio <= 1.0, "{format} has {ratio} times ggml's error");
    }
}

#[test]
#[ignore = "needs ONNX Runtime, from benches/peers/install"]
fn matmul_nbits_decodes_as_in_onnx_runtime() {
    let runtime = OnnxRuntime::open().unwrap();
    for (bits, block, k) in
        [(4, 16, 80), (4, 32, 80), (4, 128, 300), (8, 16, 50), (8, 32, 96), (8, 64, 129)]
    {
        for has_zero_points in [false, true] {
            let (node, mut operands) = (
                MatMulNBits::random(bits, block, has_zero_points, [37, k]),
                Operands::new([k, 37, k]),
            );
            // Its product with the identity is its weights, but for the sign of a zero.
            operands.x.iter_mut().enumerate().for_each(|(at, x)| *x = f32::from(at % (k + 1) == 0));
            let peer = runtime.product(&node, 1, &mut operands, 1).unwrap();
            // SAFETY: the operands are still there.
            unsafe { peer.run() };
            let mut ours = vec![0.0; k * 37];
            node.load().unwrap().dequantize(MatMut::row_major(&mut ours, k, 37).unwrap()).unwrap();
            assert!(ours == *operands.y, "{bits} bits by {block}, zero points {has_zero_points}");
        }
    }
}
