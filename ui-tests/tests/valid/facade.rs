//! Kernels from a crate that reaches `kernels` only through another.

#[test]
fn every_attribute_works_through_a_facade() {
    strict::step::TABLE.verify().unwrap();
    strict::finish::TABLE.verify().unwrap();
    strict::update::TABLE.verify().unwrap();
    strict::tripled::TABLE.verify().unwrap();
    assert_eq!(strict::tripled(2.0), 6.0);
}
