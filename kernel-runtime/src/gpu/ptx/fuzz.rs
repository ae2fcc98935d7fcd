//! Random text for the readers of PTX and of `ptxas` logs. `PROPTEST_CASES` sets how much.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::header::{declared_target, prepare};
use super::registers::limit_registers;
use super::signature::parameter_sizes;
use super::{Cubin, CudaRelease, Header, PtxVersion, Target, rewrite};

/// Each is parted from the next by a bar.
const PTX: &str = ".version 7.0|.version |.target sm_75|.target |.entry k|.maxnreg |.maxntid |{|0x|.param |.b8 |.u64 |.v2 |\
    .b18446744073709551615 |sm_|compute_|90|a|f|4294967296|99999999999999999999|8.|0|debug|,|(|)|[|]|\
    //|/*|*/|// inline asm|// begin inline asm|\"| | |\t|\n|\n|\r\n|\r|\0|\u{feff}|\u{a0}|\u{2028}|é";
const LOG: &str = "Compiling entry function '|k|'|ptxas info    : Used |warning :| registers|\
    \x20bytes smem| bytes stack frame| bytes spill stores| 7| 4294967295| 4294967296|-|+|,|\n|\r\n|é";

fn text(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = select(pieces.split('|').collect::<Vec<_>>()).prop_map(String::from);
    let piece = prop_oneof![20 => piece, 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_rewritten_header_is_the_new_one_and_moves_no_line(source in text(PTX)) {
        let (version, target) = (PtxVersion::new(8, 4), "sm_90".parse().unwrap());
        if let Ok(fitted) = rewrite(&source, version, target) {
            prop_assert_eq!(fitted.matches('\n').count(), source.matches('\n').count());
            prop_assert_eq!(declared_target(&fitted), Some(target));
            prop_assert!(rewrite(&fitted, version, target).is_ok());
        }
    }

    #[test]
    fn any_source_can_be_prepared_and_searched_for_entries(source in text(PTX)) {
        let target = declared_target(&source).unwrap_or("sm_90".parse().unwrap());
        prop_assert_eq!(target.to_string().parse::<Target>().ok(), Some(target));
        for header in [Header::Raise, Header::Replace, Header::Keep] {
            let prepared = prepare(&source, header, CudaRelease::new(12, 4), target);
            prop_assert!(prepared.map_or(source.contains('\0'), |text| !text.contains('\0')));
        }
        let limited = limit_registers(&source, Some(32));
        prop_assert_eq!(limited.matches('\n').count(), source.matches('\n').count());
        prop_assert!(parameter_sizes(&source).len() <= source.matches(".entry").count());
    }

    #[test]
    fn what_precedes_an_entry_in_a_log_does_not_change_it(noise in text(LOG)) {
        let log = format!("{noise}\nCompiling entry function 'last' for 'sm_90'\nUsed 9 registers");
        let cubin = Cubin::new(Vec::new(), log);
        let entry = cubin.entry("last").unwrap();
        prop_assert_eq!((entry.registers(), entry.shared_bytes()), (9, 0));
    }
}
