//! `from_groups` and `from_matmul_nbits`, against their formulas.

use fastrand::Rng;
use kernels::quant::QuantizedMatrix;

use crate::products::{assert_is_product, assert_multiplies, product};
use crate::support::matrix::{Layout, Matrix};
use crate::{decoded, random};

#[test]
fn groups_of_any_bits_and_length_are_scale_times_code_plus_offset() {
    let mut rng = Rng::with_seed(1);
    let lengths = [
        (16, 80),
        (17, 100),
        (24, 48),
        (32, 70),
        (48, 100),
        (100, 250),
        (128, 300),
        (50, 33),
        (usize::MAX, 45),
    ];
    for (bits, (group, k)) in (2..=8).flat_map(|bits| lengths.map(|length| (bits, length))) {
        let n = rng.usize(1..40);
        let codes = Matrix::new(Layout::random(&mut rng, k, n), || rng.u8(..) >> (8 - bits));
        let [scales, offsets] =
            [(); 2].map(|()| random(Layout::random(&mut rng, k.div_ceil(group), n), &mut rng));
        let w =
            QuantizedMatrix::from_groups(bits, group, codes.view(), scales.view(), offsets.view())
                .unwrap();
        assert_eq!((w.rows(), w.cols(), w.format()), (k, n, None));
        let all = decoded(&w);
        all.for_each(|at @ (step, col), found| {
            let expected =
                scales[(step / group, col)] * f32::from(codes[at]) + offsets[(step / group, col)];
            assert_eq!(found.to_bits(), expected.to_bits(), "{bits} bits by {group}, at {at:?}");
        });

        let m = rng.usize(1..6);
        if group.is_multiple_of(16) || group >= k {
            assert_multiplies(&w, m, &mut rng);
        } else {
            let x = random(Layout::row_major(m, k), &mut rng);
            assert_is_product(
                &product(&x, &w, true),
                &x,
                &all,
                "groups that activations cannot follow",
            );
        }
    }
}

#[test]
fn matmul_nbits_pairs_neighbours_and_pads_each_row() {
    // K = 20 in blocks of 16. Codes count up from 0 and wrap; the zero points are 3 and 12.
    let b = [
        [0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe],
        [0x10, 0x32, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    ]
    .concat();
    for (zero_points, zeros) in [(Some(&[0xc3][..]), [3.0, 12.0]), (None, [8.0; 2])] {
        let w = QuantizedMatrix::from_matmul_nbits(4, 16, &b, &[0.5, -2.0], zero_points, 1, 20)
            .unwrap();
        let value = |step: usize| [0.5, -2.0][step / 16] * ((step % 16) as f32 - zeros[step / 16]);
        assert_eq!(decoded(&w).data, (0..20).map(value).collect::<Vec<_>>());
    }
}

#[test]
fn matmul_nbits_of_each_kind_is_scale_times_code_less_zero_point() {
    let mut rng = Rng::with_seed(2);
    for (bits, block, k) in
        [(4, 16, 80), (4, 32, 80), (4, 128, 300), (4, 256, 7), (8, 16, 50), (8, 64, 129)]
    {
        for has_zero_points in [false, true] {
            let (n, blocks, per_byte) =
                (rng.usize(1..40), usize::div_ceil(k, block), 8 / bits as usize);
            let [b, zeros] = [blocks * block, blocks].map(|count| {
                Matrix::new(Layout::row_major(n, count.div_ceil(per_byte)), || rng.u8(..))
            });
            let scales = random(Layout::row_major(n, blocks), &mut rng);
            let zero_points = has_zero_points.then_some(&zeros.data[..]);
            let w = QuantizedMatrix::from_matmul_nbits(
                bits,
                block,
                &b.data,
                &scales.data,
                zero_points,
                n,
                k,
            )
            .unwrap();
            let unpack = |packed: &Matrix<u8>, row, at: usize| {
                i32::from(packed[(row, at / per_byte)]) >> (at % per_byte * 4) & ((1 << bits) - 1)
            };
            decoded(&w).for_each(|(step, col), found| {
                let zero = if has_zero_points {
                    unpack(&zeros, col, step / block)
                } else {
                    1 << (bits - 1)
                };
                let expected = (unpack(&b, col, step) - zero) as f32 * scales[(col, step / block)];
                assert_eq!(found.to_bits(), expected.to_bits(), "{bits} bits by {block}");
            });
            assert_multiplies(&w, rng.usize(1..6), &mut rng);
        }
    }
}

#[kernels::block_kernel(bits = 4, zero = 8, group = 16)]
fn divided(acc: f32, dot: f32, x_scale: f32, _: f32, steps: f32) -> f32 {
    (dot / steps).mul_add(x_scale, acc)
}

#[test]
fn a_function_sees_no_field_that_it_was_not_given() {
    let w = QuantizedMatrix::from_blocks(divided::TABLE, 64, (48, 3), |_, _, codes, groups| {
        codes.fill(10);
        groups.fill(2.0);
    });
    let (w, x) = (w.unwrap(), Matrix::new(Layout::row_major(1, 48), || 127.0));
    for rounds in [false, true] {
        assert_eq!(product(&x, &w, rounds).data, [48.0 * 127.0; 3]);
    }
}
