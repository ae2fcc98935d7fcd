//! Rules whose tables are narrow, and rules that swap a row's elements.

use kernels::{Row, Rows, adagrad_kernel, bf16, f16};

use crate::{indices, numbers, with_four_threads};

#[adagrad_kernel(block_size = [4, 64])]
fn narrow_sgd(
    #[stored(f16)] w: &mut Row,
    #[stored(u8)] seen: &mut f32,
    #[stored(bf16)] g: Row,
    rate: f32,
) {
    *w -= rate * g;
    *seen += 100.5;
}

#[test]
fn each_update_is_rounded_as_it_is_stored() {
    narrow_sgd::TABLE.verify().unwrap();
    for apply in [narrow_sgd::apply, narrow_sgd::reference] {
        let (mut w, mut seen) = ([2048.0, 1.0, 0.0, 0.0].map(f16::from_f32), [0, 1]);
        let g = [1.0, 0.5].repeat(4).into_iter().map(bf16::from_f32).collect::<Vec<_>>();
        apply(Rows::new(&[0, 0, 1, 0], 2), &mut w, &mut seen, &g, -1.0).unwrap();
        assert_eq!((w.map(f32::from), seen), ([2048.0, 2.5, 1.0, 0.5], [255, 102]));
    }
}

#[adagrad_kernel(block_size = 8)]
fn turned(w: &mut Row, g: Row) {
    *w = 0.5 * w.swap_halves() + g.swap_pairs() / (g.reduce_max() + 2.0);
}

#[test]
fn swaps_see_earlier_updates_with_every_option() {
    turned::TABLE.verify().unwrap();
    let mut w = [1.0, 2.0, 3.0, 4.0];
    turned::apply(Rows::new(&[0, 0], 4), &mut w, &[2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])
        .unwrap();
    assert_eq!(w, [0.25, 0.5, 0.75, 1.25]);

    let (count, width) = (3000, 52);
    let (list, g, weights) = (indices(1, count, 40), numbers(2, count * width), numbers(3, count));
    let plain = Rows::new(&list, width);
    for rows in [plain, plain.weights(&weights), plain.coalesce(), plain.padding(7)] {
        let (mut found, mut expected) = (numbers(4, 40 * width), numbers(4, 40 * width));
        with_four_threads(|| turned::apply(rows, &mut found, &g).unwrap());
        turned::reference(rows.threads(1), &mut expected, &g).unwrap();
        assert_eq!(found, expected);
    }
}

#[test]
fn a_swap_stops_at_a_bad_index_and_refuses_an_uneven_width() {
    let mut w = [1.0, 2.0, 3.0, 4.0];
    assert_eq!(
        turned::apply(Rows::new(&[0, 1, 0], 4), &mut w, &[0.0; 12]).unwrap_err().rows_done(),
        1
    );
    let error = turned::apply(Rows::new(&[0], 2), &mut w, &[0.0; 2]).unwrap_err();
    assert!(error.to_string().ends_with("a multiple of 4, and not 2"), "{error}");
    assert_eq!(w, [1.5, 2.0, 0.5, 1.0]);
}
