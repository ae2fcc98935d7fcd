//! Rewriting headers and stripping markers.

use kernel_runtime::gpu::ptx::{self, Error, PtxVersion};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn rewrite(source: &str) -> Result<String, Error> {
    ptx::rewrite(source, PtxVersion::new(8, 4), crate::target("sm_90a"))
}

#[test]
fn only_real_directives_change() {
    // `V` and `T` stand where the version and the target should change.
    for template in [
        ".version V\n.target T\n",
        ".version V\r\n.target T\r\n",
        ".version V\n.target T",
        "// .version 1.0\n/* .target sm_10\n.version 2.0 */ .version\tV // x\n.target T/*y*/",
        "/*/ .version 1.0 */.version /* 3.0 */ V .target\nT",
        "// /*\n.version V\n.target T\n// */",
        ".version V\n.target texmode_independent , T, debug\n.global .u32 a, sm_10;",
        ".version V\n.target T\n.file 1 \"// begin inline asm\"\n.file 2 \".target sm_10 /*\"\n.target T",
    ] {
        let fill = |version, target| template.replace('V', version).replace('T', target);
        assert_eq!(rewrite(&fill("6.4", "sm_75")).unwrap(), fill("8.4", "sm_90a"));
    }
}

#[test]
fn markers_go_and_lines_stay() {
    let header = ".version 8.4 .target sm_90a\n";
    for (body, expected) in [
        ("\t// begin inline asm\n\tret;\n\t// end inline asm\n", "\n\tret;\n\n"),
        ("  // begin inline asm \r\nret; // inline asm\r\n\t// end inline asm", "\r\nret;\r\n"),
        ("// we begin inline asm here", "// we begin inline asm here"),
        ("/*\n\t// end inline asm */ ret;", "/*\n\t// end inline asm */ ret;"),
    ] {
        assert_eq!(rewrite(&format!("{header}{body}")).unwrap(), format!("{header}{expected}"));
    }
}

#[test]
fn what_editors_and_c_strings_add_is_removed() {
    let fitted = rewrite("\u{feff}// Zoë\n.version 7.0\n.target sm_75\n\0").unwrap();
    assert_eq!(fitted, "// Zo?\n.version 8.4\n.target sm_90a\n");
}

#[test]
fn a_missing_directive_is_named() {
    for (source, missing) in [
        ("", ".version"),
        ("// .version 7.0\n.target sm_75", ".version"),
        (".version\n.target sm_75", ".version"),
        (".version 7.0 /* .target sm_75", ".target"),
    ] {
        let found = rewrite(source);
        assert!(
            matches!(found, Err(Error::MissingDirective { directive, .. }) if directive == missing)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_keeps_its_lines(
        body in r#"(/|\*|"|\n|\r\n| |,|é|\.target|sm_75|7\.0|// end inline asm){0,30}"#,
    ) {
        let source = format!(".version 7.0\n.target sm_75\n{body}");
        let fitted = rewrite(&source).unwrap();
        prop_assert!(fitted.starts_with(".version 8.4\n.target sm_90a\n"));
        prop_assert_eq!(fitted.matches('\n').count(), source.matches('\n').count());
        prop_assert_eq!(rewrite(&fitted).unwrap(), fitted);
    }
}
