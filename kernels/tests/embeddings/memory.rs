//! Lookups at the edges of memory, and of an index's range.

use kernels::{Embeddings, Rows, f16};

use crate::guard::{Guarded, Side};

#[test]
fn a_prefetch_reads_no_index_past_the_last() {
    for (width, side) in [8, 200].into_iter().flat_map(|width| Side::BOTH.map(|it| (width, it))) {
        let table = Guarded::new(&Vec::from_iter((0..2 * width).map(|at| at as f32)), side);
        // The last bag is longer than is listed at a time.
        let (list, offsets) =
            (Guarded::new(&[1; 700], side), Guarded::new(&[0, 3, 3, 90, 700], side));
        for distance in [0, 1, 16, 610, usize::MAX] {
            let rows = Rows::new(&list, width).prefetch(distance);
            for (rows, counts) in
                [(rows, &[1.0; 700][..]), (rows.bags(&offsets), &[3.0, 0.0, 87.0, 610.0])]
            {
                let mut pooled = Guarded::new(&vec![9.0; counts.len() * width], side);
                rows.lookup_in(Embeddings::f32(&table), &mut pooled).unwrap();
                let expected =
                    counts.iter().flat_map(|count| table[width..].iter().map(move |x| count * x));
                assert!(pooled.iter().copied().eq(expected), "width {width}, {distance} ahead");
            }
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_index_may_need_all_of_32_bits_or_more() {
    let (width, rows) = (4, [(1 << 31) - 1, 1 << 31, (1 << 32) + 1]);
    for last in rows {
        // SAFETY: zero bytes are an `f16`.
        let mut table = unsafe { Guarded::<f16>::lazy((last + 1) * width) };
        table[last * width..].fill(f16::ONE);
        let (embeddings, mut pooled) = (Embeddings::f16(&table), [0.0; 8]);
        Rows::from_usize(&[last], width)
            .prefetch(0)
            .lookup_in(embeddings, &mut pooled[..4])
            .unwrap();
        let unsigned = [u32::try_from(last).unwrap_or(1)];
        Rows::new(&unsigned, width).prefetch(0).lookup_in(embeddings, &mut pooled[4..]).unwrap();
        assert_eq!(pooled, [[1.0; 4], [f32::from(last < 1 << 32); 4]].as_flattened());
    }
}
