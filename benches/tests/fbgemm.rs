//! Stock `Adagrad` against the real FBGEMM.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use benches::sparse::{Fbgemm, Settings};

const COUNTS: [f64; Fbgemm::<i32>::CHECKED_ROWS] =
    [700.0, 0.0, -3.0, 1e9, 333.3, 1000.0, 64.0, 5e4];

#[test]
#[ignore = "needs FBGEMM, from benches/peers/install"]
fn every_setting_agrees_with_fbgemm() {
    for width in (1..=40).chain([63, 64, 65, 128, 200, 512]) {
        for (decay, counts) in [(0.0, None), (0.01, None), (0.01, Some(&COUNTS[..]))] {
            for is_rowwise in [false, true] {
                let settings = Settings { is_rowwise, decay, counts };
                Fbgemm::<i32>::new(settings, width).unwrap().check(false).unwrap();
                Fbgemm::<i64>::new(settings, width).unwrap().check(false).unwrap();
                Fbgemm::<i64>::new(settings, width).unwrap().check(true).unwrap();
            }
        }
    }
}

#[test]
#[ignore = "needs FBGEMM: run .ci/checks/40-sparse"]
fn fused_rows_are_fbgemms_byte_for_byte() -> anyhow::Result<()> {
    type Fuse = unsafe extern "C" fn(i32, *const f32, usize, i32, *mut u8);
    // SAFETY: this is the shim's signature.
    let fuse: Fuse = unsafe {
        benches::peers::Library::open("fbgemm/libfbgemm_shim.so")?.function("fuse_rows")?
    };
    let mut rng = fastrand::Rng::with_seed(1);
    for width in [2, 6, 16, 50, 128] {
        // Spreads run from nothing up, about centres of either sign.
        let row =
            |at: i32| ([0.0, 1e-9, 1e-4, 1.0, 3e3][at as usize % 5], (at % 7 - 3) as f32 * 0.37);
        let rows = (0..700).map(row).flat_map(|it| std::iter::repeat_n(it, width));
        let table: Vec<f32> =
            rows.map(|(spread, centre)| centre + spread * (rng.f32() - 0.5)).collect();
        for (bits, ours) in [
            (8, kernels::Embeddings::quantize_8bit(&table, width)?),
            (4, kernels::Embeddings::quantize_4bit(&table, width)?),
        ] {
            let mut theirs = vec![0; ours.len()];
            // SAFETY: both have so many rows, if their layouts agree.
            unsafe { fuse(bits, table.as_ptr(), 700, width as i32, theirs.as_mut_ptr()) };
            assert_eq!(
                ours.iter().zip(&theirs).position(|(x, y)| x != y),
                None,
                "{bits} bits at width {width}"
            );
        }
    }
    Ok(())
}
