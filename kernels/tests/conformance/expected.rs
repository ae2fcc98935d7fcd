//! What the caller knows of the CPU, so that a test cannot pass by finding nothing to run.
//!
//! `KERNELS_EXPECT_ISAS` lists every tier that the CPU runs, highest first. After a tier,
//! `+feature` demands its variants that use the feature, and `-feature` says that the CPU lacks it:
//! `avx512+avx512vnni,avx2,avx,portable`, or `avx2-fma,avx,portable`.

use kernels::cpu;

pub struct Tier {
    pub isa: String,
    pub present: Vec<String>,
    pub absent: Vec<String>,
}

/// `None` if the variable is unset.
pub fn tiers() -> Option<Vec<Tier>> {
    Some(std::env::var("KERNELS_EXPECT_ISAS").ok()?.split(',').map(parse).collect())
}

fn parse(entry: &str) -> Tier {
    let word = |text: &str| text.split(['+', '-']).next().unwrap_or_default().to_owned();
    let after = |sign| entry.split(sign).skip(1).map(word).collect();
    Tier { isa: word(entry), present: after('+'), absent: after('-') }
}

#[test]
fn an_entry_is_a_tier_with_signed_features() {
    let tier = parse("avx2-fma+avxvnni-f16c");
    assert_eq!(tier.isa, "avx2");
    assert_eq!(tier.present, ["avxvnni"]);
    assert_eq!(tier.absent, ["fma", "f16c"]);
}

#[test]
#[ignore = "needs KERNELS_EXPECT_ISAS"]
fn detection_agrees_with_the_caller() {
    for tier in tiers().expect("KERNELS_EXPECT_ISAS is set") {
        tier.present.iter().for_each(|name| assert!(cpu::has(name), "{name} was not detected"));
        tier.absent.iter().for_each(|name| assert!(!cpu::has(name), "{name} was detected"));
    }
}
