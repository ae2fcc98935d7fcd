//! Each GGUF format, against a block that ggml made and decoded.

use fastrand::Rng;
use kernels::MatRef;
use kernels::quant::{Format, QuantizedMatrix};

use crate::support::matrix::{Layout, Matrix};
use crate::{bits, decoded, weights};

/// The weights that the recorded blocks were made from.
fn input(at: usize) -> f32 {
    ((at * at * 37 + at * 11) % 101) as f32 * (1 + at / 16 % 5) as f32 / 64.0
        - 47.0 * (1 + at / 16 % 5) as f32 / 64.0
}

/// Its bytes, and its values.
pub fn block(format: Format) -> (Vec<u8>, Vec<f32>) {
    let prefix = format!("{} ", format.ggml_type());
    let line = include_str!("recorded.txt").lines().find_map(|line| line.strip_prefix(&prefix));
    let [bytes, values] = <[_; 2]>::from(line.unwrap().split_once(' ').unwrap()).map(|hex| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (0..hex.len()).step_by(2).map(byte).collect::<Vec<_>>()
    });
    (bytes, values.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
}

#[test]
fn a_block_decodes_as_in_ggml_wherever_it_is_and_however_it_is_aligned() {
    for &format in Format::ALL {
        let ((block, values), len) = (block(format), format.block_len());
        assert_eq!((block.len(), values.len()), (format.block_bytes(), len));
        for (n, row, place) in [(1, 0, 0), (9, 8, 1), (64, 37, 2), (103, 102, 1)] {
            let mut file = vec![0; 1 + 3 * n * block.len()];
            file[1 + (3 * row + place) * block.len()..][..block.len()].copy_from_slice(&block);
            let w = QuantizedMatrix::from_gguf(format, &file[1..], n, 3 * len).unwrap();
            assert_eq!((w.rows(), w.cols(), w.format()), (3 * len, n, Some(format)));
            decoded(&w).for_each(|(step, col), found| match (col, step / len) == (row, place) {
                true => {
                    assert_eq!(found.to_bits(), values[step % len].to_bits(), "{format} {step}")
                }
                false => assert_eq!(found, 0.0, "{format} at ({step}, {col})"),
            });
        }
    }
}

#[test]
fn quantize_writes_the_blocks_that_ggml_does() {
    let b: Vec<f32> = (0..32).map(input).collect();
    for format in [Format::Q4_0, Format::Q4_1, Format::Q5_0, Format::Q5_1, Format::Q8_0] {
        let w = QuantizedMatrix::quantize(format, MatRef::col_major(&b, 32, 1).unwrap()).unwrap();
        assert_eq!(bits(&decoded(&w).data), bits(&block(format).1), "{format}");
        for tiny in [0.0, 1e-42] {
            let w =
                QuantizedMatrix::quantize(format, MatRef::col_major(&[tiny; 32], 32, 1).unwrap());
            assert_eq!(decoded(&w.unwrap()).data, [0.0; 32], "{format}");
        }
    }
}

#[test]
fn mxfp4_has_every_scale_from_the_subnormal_ones_up() {
    // Code 1 stands for one half, so this is 2^(exponent - 128).
    let bytes: Vec<u8> =
        (0..=255).flat_map(|exponent| [&[exponent][..], &[0x11; 16]].concat()).collect();
    let w = QuantizedMatrix::from_gguf(Format::MXFP4, &bytes, 256, 32).unwrap();
    decoded(&w)
        .for_each(|(_, col), found| assert_eq!(f64::from(found), 2f64.powi(col as i32 - 128)));
}

#[test]
fn formats_convert_to_and_from_ggml_types() {
    let numbers: Vec<u32> = Format::ALL.iter().map(|&format| format.into()).collect();
    assert_eq!(numbers, [2, 3, 6, 7, 8, 12, 13, 14, 20, 39]);
    for &format in Format::ALL {
        assert_eq!(Format::try_from(format.ggml_type()), Ok(format));
        assert_eq!(format.to_string(), format!("{format:?}"));
    }
}

#[test]
fn any_strides_and_any_chosen_rows_get_the_same_values() {
    let mut rng = Rng::with_seed(1);
    for &format in Format::ALL {
        let (k, n) = (256, rng.usize(1..50));
        let w = weights(format, n, k, &mut rng);
        let (all, mut other) = (decoded(&w), Matrix::new(Layout::random(&mut rng, k, n), || 7.0));
        let expected = other.mapped(|at, _| all[at]);
        w.dequantize(other.view_mut()).unwrap();
        assert_eq!(other, expected, "{format}");

        let tokens = [n as i32 - 1, 0, rng.i32(0..n as i32), 0];
        let mut rows = Matrix::new(Layout::random(&mut rng, tokens.len(), k), || 7.0);
        let expected = rows.mapped(|(i, step), _| all[(step, tokens[i] as usize)]);
        w.lookup(&tokens, rows.view_mut()).unwrap();
        assert_eq!(rows, expected, "{format}");
    }
}
