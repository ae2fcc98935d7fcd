//! `#[adagrad_kernel]` with each argument and kind of parameter, `Rows` and `Adagrad`.

#![forbid(unsafe_code)]

use kernels::{
    Adagrad, Error, HugePages, Mask, Row, Rows, RuleTable, RuleVariant, adagrad_kernel, stock,
};

use super::{Outcome, isas};

#[adagrad_kernel]
fn sgd(w: &mut Row, g: Row, lr: f32) {
    *w -= lr * g;
}

#[adagrad_kernel(block_size = [2, 20], prefetch = 3, isa = ["avx2", "ptx"])]
#[allow(clippy::too_many_arguments)]
pub fn every_kind(
    w: &mut Row,
    anchor: &Row,
    h: &mut f32,
    scale: &f32,
    seen: &mut f64,
    age: &f64,
    g: Row,
    extra: Row,
    lr: f32,
    tick: f64,
) {
    *h += (g * g).sum();
    *seen += *age * tick;
    *w += lr * *scale * (g + extra) - *anchor;
}

#[adagrad_kernel(block_size = 4, isa = "avx2", fast_math, cuda)]
fn fast(w: &mut Row, h: &mut Row, g: Row) {
    *h += g * g;
    *w -= g / (h.sqrt() + 1.0);
}

#[adagrad_kernel(isa = ["avx2", "neon"])]
fn operations(w: &mut Row, mut g: Row, limit: f32) {
    g = g.clamp(-4.0, 4.0).mul_add(2.0, *w).min(limit).max(-*w);
    g /= 2.0;
    let outside: Mask = g.lt(-1.0) | g.gt(1.0) & !g.eq(*w);
    let chosen = (outside ^ g.le(0.0) ^ g.ge(limit) ^ g.ne(0.5)).select(g.floor(), 0.25);
    *w *= chosen.abs().copysign(3.0) + (1.0 - g.round_ties_even().abs().signum());
    if g.mean() > limit {
        *w = 1.0 / (2.0 + *w);
    }
}

#[adagrad_kernel(isa = "portable")]
fn elementary(w: &mut Row, g: Row) {
    *w = g.exp() + g.ln() * g.tanh() - g.erf();
}

#[test]
fn tables_and_listings() -> Outcome {
    const TABLES: [&RuleTable; 5] =
        [sgd::TABLE, every_kind::TABLE, fast::TABLE, operations::TABLE, elementary::TABLE];
    TABLES.into_iter().try_for_each(RuleTable::verify)?;
    assert_eq!(isas(sgd::ASSEMBLY), ["avx", "avx2", "avx512", "neon"]);
    assert_eq!(isas(every_kind::ASSEMBLY), ["avx2", "ptx"]);
    assert_eq!(isas(fast::ASSEMBLY), ["avx", "avx2", "neon", "ptx"]);

    let selected: &'static RuleVariant = sgd::TABLE.selected();
    assert!(selected.can_run() && selected.features().iter().all(|it| kernels::cpu::has(it)));
    assert_eq!((sgd::TABLE.name(), selected.ptx()), ("sgd", None));
    for variant in every_kind::TABLE.variants().iter().filter(|it| it.isa() == "avx2") {
        assert_eq!(variant.block_sizes().collect::<Vec<_>>(), [2, 20]);
    }
    let _: fn(&mut Row, Row, f32) = sgd;
    Ok(())
}

#[test]
fn each_kind_of_parameter_gets_its_argument() -> Outcome {
    let (mut w, mut h, mut seen) = (vec![0.0; 4], vec![0.0; 2], vec![0.0; 2]);
    let (anchor, scale, age) = ([9.0, 9.0, 1.0, 2.0], [9.0, 4.0], [9.0, 3.0]);
    let (rows, g, extra) = (Rows::new(&[1], 2), [3.0, 4.0], [1.0, 1.0]);
    every_kind::apply(
        rows, &mut w, &anchor, &mut h, &scale, &mut seen, &age, &g, &extra, 0.5, 2.0,
    )?;
    assert_eq!((&w[..], h[1], seen[1]), (&[0.0, 0.0, 7.0, 8.0][..], 25.0, 6.0));
    every_kind::reference(
        rows, &mut w, &anchor, &mut h, &scale, &mut seen, &age, &g, &extra, 0.5, 2.0,
    )?;
    assert_eq!((w, h[1], seen[1]), (vec![0.0, 0.0, 14.0, 16.0], 50.0, 12.0));
    Ok(())
}

#[test]
fn each_option_of_rows() -> Outcome {
    let bags = Rows::new(&[0i64, 2, -1, 1], 1).bags(&[0, 3, 3, 4]).padding(-1);
    let rows = bags.weights(&[1.0, 3.0, 9.0, 2.0]).mean().prefetch(2).threads(2);
    let mut pooled = [9.0; 3];
    rows.lookup(&[2.0, 4.0, 6.0], &mut pooled)?;
    assert_eq!(pooled, [10.0, 0.0, 8.0]);

    let mut w = [0.0; 3];
    sgd::apply(rows.batch_stride(2), &mut w, &[2.0, 9.0, 9.0, 9.0, 4.0, 9.0], 1.0)?;
    assert_eq!(w, [-1.0, -8.0, -3.0]);
    Ok(())
}

#[test]
fn repeats_apply_in_order_unless_coalesced() -> Outcome {
    const ADAGRAD: Adagrad = Adagrad::new(0.5).eps(0.0);
    let (rows, mut w, mut h) = (Rows::new(&[0, 0], 1), [0.0], [0.0]);
    ADAGRAD.apply(rows, &mut w, &mut h, &[3.0, 4.0])?;
    assert_eq!((w, h), ([-0.5 - 0.4], [25.0]));

    let (mut w, mut h) = ([0.0], [0.0]);
    ADAGRAD.apply(rows.coalesce(), &mut w, &mut h, &[3.0, 4.0])?;
    assert_eq!((w, h), ([-0.5], [49.0]));
    Ok(())
}

#[test]
fn rowwise_adagrad_with_decay() -> Outcome {
    const ADAGRAD: Adagrad = Adagrad::rowwise(1.0).eps(0.0).weight_decay(2.0).counter(&[8.0], 2);
    let (rows, mut h) = (Rows::new(&[0], 2), HugePages::filled(1, 6.0)?);
    let mut w = HugePages::from_fn(2, |at| 2.0 + 2.0 * at as f32)?;
    ADAGRAD.apply(rows, &mut w, &mut h, &[1.0, 2.0])?;
    assert_eq!((&w[..], h[0]), (&[1.5, 3.0][..], 16.0));

    stock::rowwise::apply(rows, w.as_mut(), &mut h, &[3.0, 3.0], 1.0, 1.0)?;
    assert_eq!((&w[..], h[0]), (&[1.0, 2.5][..], 25.0));
    const { Adagrad::new(1.0).fast_math() }.table().verify()?;
    Ok(())
}

#[test]
fn a_bad_index_stops_the_update() {
    let mut w = [0.0; 2];
    let error = sgd::apply(Rows::new(&[0, -1, 1], 1), &mut w, &[1.0; 3], 1.0).unwrap_err();
    assert!(matches!(error, Error::IndexOutsideTable { position: 1, index: -1, rows: 2, .. }));
    assert_eq!((error.rows_done(), w), (1, [-1.0, 0.0]));
}
