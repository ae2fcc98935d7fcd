//! Random counter expressions. `PROPTEST_CASES` sets how many.

use kernel_runtime::gpu::aql::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::*;

const OPERANDS: &str =
    "SQ_4 TCC_1 TCC_1[3] TA_2 Half simd_count 0 2.5 1e308 accumulate(SQ_4,LOW_RES)";
const JUNK: &str = "( ) [ ] , . - + e 9999999999 reduce accumulate sum Subject Half[0] é ×";

fn word(words: &'static str) -> impl Strategy<Value = String> + Clone {
    select(words.split(' ').collect::<Vec<_>>()).prop_map(String::from)
}

fn formula() -> impl Strategy<Value = String> {
    word(OPERANDS).prop_recursive(4, 16, 2, |inner| {
        prop_oneof![
            (inner.clone(), word("+ - * /"), inner.clone())
                .prop_map(|(a, op, b)| format!("{a} {op} {b}")),
            (inner.clone(), word("sum avr min max"))
                .prop_map(|(a, how)| format!("reduce({a},{how})")),
            inner.prop_map(|a| format!("-({a})")),
        ]
    })
}

/// A formula, with junk in place of some of its characters.
fn damaged() -> impl Strategy<Value = String> {
    let edit = (any::<prop::sample::Index>(), 0..3usize, word(JUNK));
    (formula(), prop::collection::vec(edit, 0..3)).prop_map(|(formula, edits)| {
        let mut text: Vec<_> = formula.chars().collect();
        for (at, removed, junk) in edits {
            let at = at.index(text.len());
            text.splice(at..text.len().min(at + removed), junk.chars());
        }
        String::from_iter(text)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_formula_gives_values_or_an_error(formula in damaged()) {
        let formulas = [("Subject", formula.as_str()), ("Half", "reduce(TCC_1, sum) / 2")];
        let catalogue = catalogue(gfx90a(), &[("SQ", 4), ("TCC", 1), ("TA", 2)], &formulas);
        let evaluate = |name: &str| {
            let metric = catalogue.metric(name)?;
            let set = CounterSet::new(gfx90a(), std::slice::from_ref(&metric))?;
            metric.evaluate(&numbered_samples(&set))
        };
        // As a name too, since a request has its own parser.
        for name in ["Subject", &formula] {
            match evaluate(name) {
                Ok(values) => prop_assert!(!values.is_empty()),
                Err(error) => prop_assert!(!error.to_string().is_empty()),
            }
        }
    }
}
