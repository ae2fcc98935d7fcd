//! Every diagnostic, with its wording and its span.

#[test]
fn diagnostics() {
    trybuild::TestCases::new().compile_fail("tests/ui/*/*.rs");
}
