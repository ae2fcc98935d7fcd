//! Odd but valid uses of `#[adagrad_kernel]`.

#![forbid(unsafe_code)]

use kernels::{Row, Rows, adagrad_kernel};

#[allow(dead_code, non_camel_case_types, reason = "they exist to be in the way")]
mod hostile {
    #![no_implicit_prelude]

    mod core {}
    struct Option;
    struct Result;
    struct usize;

    #[::kernels::adagrad_kernel(block_size = 2, prefetch = 0)]
    pub fn r#match(rows: &mut ::kernels::Row, r#in: ::kernels::Row, _: f64) {
        *rows += r#in.mean();
    }
}

#[test]
fn names_do_not_collide() {
    let mut w = [1.0, 2.0];
    hostile::r#match::apply(Rows::new(&[0], 2), &mut w, &[1.0, 3.0], 0.0).unwrap();
    assert_eq!((hostile::r#match::TABLE.name(), w), ("match", [3.0, 4.0]));
}

macro_rules! descent {
    ($name:ident, $table:ty, $size:expr) => {
        #[adagrad_kernel(block_size = $size, isa = ["portable"])]
        fn $name(w: $table, mut g: Row) {
            g *= 0.5;
            *w -= g;
        }
    };
}
descent!(halved, &mut Row, [1, 2]);

#[test]
fn a_declarative_macro_may_write_the_rule() {
    let mut w = [1.0];
    halved::apply(Rows::new(&[0], 1), &mut w, &[4.0]).unwrap();
    assert_eq!((w, halved::TABLE.selected().isa()), ([-1.0], "portable"));
}

#[adagrad_kernel]
fn count(seen: &mut f64, by: f64) {
    *seen = (*seen + by).clamp(0.0, 2.5);
}

#[test]
fn a_rule_needs_no_row() {
    count::TABLE.verify().unwrap();
    let mut seen = [0.0; 3];
    count::apply(Rows::new(&[2, 0, 2, 2], 1), &mut seen, 1.0).unwrap();
    assert_eq!(seen, [1.0, 0.0, 2.5]);
}

#[test]
#[deny(clippy::too_many_arguments)]
fn a_rule_may_have_as_many_parameters_as_clippy_allows() {
    #[adagrad_kernel(isa = ["portable"])]
    fn cubic(w: &mut Row, g: Row, lr: f32, c0: f32, c1: f32, c2: f32, c3: f32) {
        *w -= lr * (c0 + g * (c1 + g * (c2 + g * c3)));
    }
    cubic::TABLE.verify().unwrap();
}

#[test]
fn a_choice_between_literals_is_a_row() {
    #[adagrad_kernel]
    fn count(positives: &mut f64, g: Row) {
        *positives += g.gt(0.0).select(1.0, 0.0).sum() as f64;
    }
    let mut positives = [0.5];
    count::apply(Rows::new(&[0], 3), &mut positives, &[2.0, -1.0, 3.0]).unwrap();
    assert_eq!(positives, [2.5]);
}
