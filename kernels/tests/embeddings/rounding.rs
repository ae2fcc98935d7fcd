//! Updates of tables of half floats.

use kernels::{Adagrad, HalfFloat, Row, Rows, adagrad_kernel, bf16, f16};

use crate::{indices, numbers, with_three_threads};

#[adagrad_kernel(block_size = 16)]
fn add(#[stored(f16)] half: &mut Row, #[stored(bf16)] brain: &mut Row, g: Row) {
    *half += g;
    *brain += g;
}

#[test]
fn many_steps_below_half_an_ulp_move_a_weight_by_their_sum() {
    add::TABLE.verify().unwrap();
    // The second is a subnormal of `f16`, and crosses zero.
    for (start, step) in [(1.0, 1e-4), (1e-6, -2e-9)] {
        let (mut half, mut brain) = ([f16::from_f32(start); 1024], [bf16::from_f32(start); 1024]);
        let (rows, before, steps) = (
            Rows::new(&[0; 10], 1024),
            [half[0].to_f32(), brain[0].to_f32()],
            vec![step; 10 * 1024],
        );
        add::apply(rows, &mut half, &mut brain, &steps).unwrap();
        assert_eq!([half[0].to_f32(), brain[0].to_f32()], before);
        (0..200).for_each(|seed| {
            add::apply(rows.stochastic_rounding(seed), &mut half, &mut brain, &steps).unwrap()
        });
        for (after, before) in [half.map(f32::from), brain.map(f32::from)].into_iter().zip(before) {
            let moved = after.iter().sum::<f32>() / 1024.0 - before;
            assert!((moved / (2000.0 * step) - 1.0).abs() < 0.03, "{moved} from {start}");
            assert!(after.iter().any(|&other| other != after[0]));
        }
    }
}

#[test]
fn f16_saturates_and_a_zero_keeps_its_sign() {
    let (mut half, mut brain) = ([f16::MAX, f16::MIN, f16::NEG_ZERO], [bf16::NEG_ZERO; 3]);
    let rows = Rows::all(1, 3).stochastic_rounding(1);
    add::apply(rows, &mut half, &mut brain, &[31.0, -1e9, -0.0]).unwrap();
    assert_eq!(half.map(f16::to_bits), [f16::MAX, f16::MIN, f16::NEG_ZERO].map(f16::to_bits));
    assert_eq!(brain[2].to_bits(), bf16::NEG_ZERO.to_bits());
}

#[adagrad_kernel]
fn halve(#[stored(f16)] half: &mut Row) {
    *half *= 0.5;
}

#[test]
fn padding_in_an_empty_table_needs_no_noise_however_wide_the_rows() {
    for width in [1 << (usize::BITS - 2), usize::MAX] {
        let rows = Rows::new(&[-1], width).padding(-1).stochastic_rounding(1);
        assert_eq!(halve::apply(rows, &mut []), Ok(()));
    }
}

#[test]
fn what_needs_no_rounding_is_kept() {
    let g = [0.0, -1.0, 0.5, f32::INFINITY, f32::from_bits(u32::MAX >> 1)];
    for seed in 0..100 {
        let (mut half, mut brain) = ([f16::ONE; 5], [bf16::ONE; 5]);
        add::apply(Rows::all(1, 5).stochastic_rounding(seed), &mut half, &mut brain, &g).unwrap();
        for after in [half.map(f32::from), brain.map(f32::from)] {
            assert!(after[..4] == [1.0, 0.0, 1.5, f32::INFINITY] && after[4].is_nan());
        }
    }
}

fn adagrad_on<T: HalfFloat + Into<f32>>(narrow: fn(f32) -> T) {
    let (width, counts, list) = (64, [2.0; 40], indices(1, 4000, 40));
    let (w, g) = (
        Vec::from_iter(numbers(2, 40 * width).into_iter().map(narrow)),
        numbers(3, list.len() * width),
    );
    for (plain, states) in [(Adagrad::new(0.1), 40 * width), (Adagrad::rowwise(0.1), 40)] {
        for optimiser in
            [plain, plain.weight_decay(0.5), plain.weight_decay(0.5).counter(&counts, 3)]
        {
            let (mut found, mut wide) = (w.clone(), Vec::from_iter(w.iter().map(|&x| x.into())));
            optimiser
                .apply_half(Rows::all(40, width), &mut found, &mut vec![0.1; states], &g[..w.len()])
                .unwrap();
            optimiser
                .apply(Rows::all(40, width), &mut wide, &mut vec![0.1; states], &g[..w.len()])
                .unwrap();
            assert_eq!(found, Vec::from_iter(wide.into_iter().map(narrow)));

            let after = |seed, threads| {
                let (mut w, rows) = (
                    w.clone(),
                    Rows::from_usize(&list, width).stochastic_rounding(seed).threads(threads),
                );
                with_three_threads(|| {
                    optimiser.apply_half(rows, &mut w, &mut vec![0.1; states], &g).unwrap()
                });
                w
            };
            assert!(after(1, 1) == after(1, 3) && after(1, 1) != after(2, 1));
        }
    }
}

#[test]
fn adagrad_rounds_the_update_of_f32_and_repeats_on_any_threads() {
    adagrad_on(f16::from_f32);
    adagrad_on(bf16::from_f32);
}
