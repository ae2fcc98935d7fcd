//! Lookups in each kind of table, against a plain loop over its decoded rows.

use kernels::{Embeddings, Error, Rows, bf16, f16};

use crate::counting::ALLOCATIONS;
use crate::{indices, numbers, with_three_threads};

const ROWS: usize = 50;

/// Visits each kind of table, with the numbers that it stands for and how far those may be from the original.
fn each_kind(table: &[f32], width: usize, mut visit: impl FnMut(Embeddings, Vec<f32>, f32)) {
    let (halves, brains): (Vec<_>, Vec<_>) =
        table.iter().map(|&x| (f16::from_f32(x), bf16::from_f32(x))).unzip();
    visit(Embeddings::f32(table), table.to_vec(), 0.0);
    visit(Embeddings::f16(&halves), halves.iter().map(|x| x.to_f32()).collect(), 3e-4);
    visit(Embeddings::bf16(&brains), brains.iter().map(|x| x.to_f32()).collect(), 2e-3);

    let bytes = Embeddings::quantize_8bit(table, width).unwrap();
    let decoded = bytes.chunks(width + 8).flat_map(|row| {
        let [scale, bias] = [0, 1].map(|at| f32::from_ne_bytes(row[width..].as_chunks().0[at]));
        row[..width].iter().map(move |&code| scale * f32::from(code) + bias)
    });
    visit(Embeddings::fused_8bit(&bytes), decoded.collect(), 4e-3);

    let (bytes, codes) = (Embeddings::quantize_4bit(table, width).unwrap(), width.div_ceil(2));
    let decoded = bytes.chunks(codes + 4).flat_map(|row| {
        let [scale, bias] =
            [0, 1].map(|at| f16::from_ne_bytes(row[codes..].as_chunks().0[at]).to_f32());
        (0..width).map(move |at| scale * f32::from((row[at / 2] >> (at % 2 * 4)) & 15) + bias)
    });
    visit(Embeddings::fused_4bit(&bytes), decoded.collect(), 7e-2);
}

#[test]
fn every_option_works_on_every_kind_of_table() {
    // Some bags are longer than is listed at a time, and more than that many in a row are empty.
    let lengths = [3, 0, 1, 1400, 512, 7].into_iter().chain([0; 600]).chain([1; 600]).chain([2, 0]);
    let offsets: Vec<usize> = [0]
        .into_iter()
        .chain(lengths)
        .scan(0, |end, length| Some(*end + length).inspect(|&it| *end = it))
        .collect();
    let count = offsets[offsets.len() - 1];
    let (list, weights) = (indices(1, count, ROWS), numbers(2, count));
    for (case, width) in [1, 2, 5, 12, 24, 67, 16, 300].into_iter().enumerate() {
        let (table, stride) = (numbers(3, ROWS * width), width + 3);
        let [is_weighted, is_mean, is_padded] = [1, 2, 4].map(|bit| case & bit != 0);
        let mut rows =
            Rows::from_usize(&list, width).bags(&offsets).batch_stride(stride).prefetch(case * 20);
        rows = if is_weighted { rows.weights(&weights) } else { rows };
        rows = if is_mean { rows.mean() } else { rows };
        rows = if is_padded { rows.padding(7) } else { rows };
        each_kind(&table, width, |embeddings, decoded, error| {
            assert!(
                decoded.iter().zip(&table).all(|(x, y)| (x - y).abs() <= error),
                "{embeddings:?}"
            );
            let mut pooled = vec![9.0; (offsets.len() - 1) * stride];
            with_three_threads(|| rows.lookup_in(embeddings, &mut pooled).unwrap());
            for (bag, found) in offsets.windows(2).zip(pooled.chunks(stride)) {
                let terms: Vec<_> =
                    (bag[0]..bag[1]).filter(|&at| !is_padded || list[at] != 7).collect();
                let weight = |at: usize| if is_weighted { weights[at] } else { 1.0 } / if is_mean { terms.len() as f32 } else { 1.0 };
                for (column, found) in found[..width].iter().enumerate() {
                    let expected: f32 = terms
                        .iter()
                        .map(|&at| weight(at) * decoded[list[at] * width + column])
                        .sum();
                    assert!(
                        (found - expected).abs() <= 1e-5 * terms.len() as f32,
                        "{embeddings:?} at width {width}"
                    );
                }
                assert_eq!(found[width..], [9.0; 3]);
            }
        });
    }
}

#[test]
fn every_type_of_index_gives_the_bits_of_the_plain_lookup_and_allocates_nothing() {
    let (width, list) = (21, Vec::from_iter(0..1300));
    let (table, weights) = (numbers(1, list.len() * width), numbers(2, list.len()));
    let (narrow, (wide, unsigned)): (Vec<_>, (Vec<_>, Vec<_>)) =
        list.iter().map(|&at| (at as i32, (at as i64, at as u32))).unzip();
    let (embeddings, [mut expected, a, b, c, d]) =
        (Embeddings::f32(&table), [(); 5].map(|()| vec![0.0; table.len()]));
    let mut found = [a, b, c, d];
    Rows::new(&narrow, width).weights(&weights).threads(1).lookup(&table, &mut expected).unwrap();
    let before = ALLOCATIONS.get();
    Rows::new(&wide, width)
        .weights(&weights)
        .threads(1)
        .lookup_in(embeddings, &mut found[0])
        .unwrap();
    Rows::new(&unsigned, width)
        .weights(&weights)
        .threads(1)
        .lookup_in(embeddings, &mut found[1])
        .unwrap();
    Rows::from_usize(&list, width)
        .weights(&weights)
        .threads(1)
        .lookup_in(embeddings, &mut found[2])
        .unwrap();
    Rows::all(list.len(), width)
        .weights(&weights)
        .threads(1)
        .lookup_in(embeddings, &mut found[3])
        .unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
    assert!(
        found.iter().all(|found| *found == expected)
            && expected[width] == weights[1] * table[width]
    );
}

#[test]
fn bad_input_is_refused_with_nothing_written() {
    each_kind(&numbers(1, 3 * 4), 4, |embeddings, _, _| {
        let mut pooled = [9.0; 10];
        let mut message = |rows: Rows<usize>, len| {
            rows.lookup_in(embeddings, &mut pooled[..len]).unwrap_err().to_string()
        };
        assert_eq!(
            message(Rows::from_usize(&[0, 3], 4), 8),
            "index 3, at position 1, is outside a table of 3 rows"
        );
        assert!(message(Rows::from_usize(&[usize::MAX], 4), 4).contains("outside a table"));
        assert!(message(Rows::all(4, 4).bags(&[0, 4]), 4).starts_with("index 3,"));
        assert!(message(Rows::all(2, 4).bags(&[0, 3, 2]), 8).starts_with("offset 1 is 3"));
        assert!(message(Rows::all(2, 5), 10).contains("not a whole number of rows"));
        assert!(message(Rows::all(0, usize::MAX), 0).contains("not a whole number of rows"));
        assert_eq!(message(Rows::all(2, 4), 9), "pooled has length 9, and 8 is needed");
        assert_eq!(pooled, [9.0; 10]);
    });
}

#[test]
fn a_table_that_cannot_be_quantised_is_refused() {
    let message = |outcome: Result<Vec<u8>, Error>| outcome.unwrap_err().to_string();
    for quantize in [Embeddings::quantize_8bit, Embeddings::quantize_4bit] {
        assert!(
            message(quantize(&[0.0, 1.0, 2.0, f32::NAN], 2))
                .starts_with("the weight at (1, 1) is NaN")
        );
        assert!(message(quantize(&[3e38, -2e38], 2)).starts_with("the weight at (0, 0)"));
        assert!(message(quantize(&[0.0; 3], 2)).contains("not a whole number of rows of 2"));
        assert!(message(quantize(&[], 0)).contains("at least 1"));
    }
    assert!(
        message(Embeddings::quantize_4bit(&[-7e4, 0.0], 2))
            .ends_with("which a 4-bit row cannot hold")
    );
    let one = f16::ONE.to_ne_bytes();
    assert_eq!(Embeddings::quantize_4bit(&[1.0; 3], 3).unwrap(), [[0, 0], one, one].concat());
}

#[test]
fn a_large_table_gives_the_sums_of_a_small_one() {
    let (width, spread) = (256, 11_000);
    let small = Embeddings::quantize_4bit(&numbers(1, ROWS * width), width).unwrap();
    let row_bytes = small.len() / ROWS;
    let mut large = vec![0; small.len() * spread];
    for (to, row) in large.chunks_mut(row_bytes * spread).zip(small.chunks(row_bytes)) {
        to[..row_bytes].copy_from_slice(row);
    }
    let ids = indices(2, 1400, ROWS);
    for (bag, is_padded) in [(1, false), (7, false), (700, false), (7, true), (700, true)] {
        let offsets = Vec::from_iter((0..=ids.len()).step_by(bag));
        let [found, expected] = [(&large, spread), (&small, 1)].map(|(table, spread)| {
            let ids = Vec::from_iter(ids.iter().map(|id| id * spread));
            let rows = Rows::from_usize(&ids, width).bags(&offsets).threads(1);
            let mut pooled = vec![0.0; (offsets.len() - 1) * width];
            let rows = if is_padded { rows.padding(0) } else { rows };
            rows.lookup_in(Embeddings::fused_4bit(table), &mut pooled).unwrap();
            pooled
        });
        assert!(found == expected, "in bags of {bag}");
    }
}
