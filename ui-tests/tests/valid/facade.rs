//! Kernels from a crate that reaches `kernels` only through another.

#[test]
fn every_attribute_works_through_a_facade() {
    strict::step::TABLE.verify().unwrap();
    strict::finish::TABLE.verify().unwrap();
    strict::update::TABLE.verify().unwrap();
    strict::tripled::TABLE.verify().unwrap();
    assert_eq!(strict::tripled(2.0), 6.0);
    strict::helped::TABLE.verify().unwrap();
    assert_eq!(strict::helped(6.0), 6.25 * 6.25);
}

#[test]
fn the_copies_of_an_inline_table_are_one_table() -> Result<(), facade::Error> {
    use facade::{Gemm, MatMut, MatRef, sum_of_maxima};

    sum_of_maxima::TABLE.verify()?;
    let (a, b) = (MatRef::row_major(&[1, 5], 1, 2)?, MatRef::row_major(&[3, 4], 2, 1)?);
    let (packed, mut c) = (facade::pack(b)?, [0]);
    Gemm::new(a, &packed).kernel(sum_of_maxima::TABLE).run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c, [3 + 5]);
    Ok(())
}
