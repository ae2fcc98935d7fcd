//! Decodes this program's own x86 routines. The assembler accepts any instruction whatever the
//! variant requires, so this is the independent check of the features that the compiler derives.

use std::collections::HashMap;
use std::sync::LazyLock;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use kernels::Listing;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::kernel::Kernel;

/// The code of each function whose name starts with `__`, by the rest of that name.
static FUNCTIONS: LazyLock<HashMap<String, Vec<u8>>> = LazyLock::new(|| {
    let bytes = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let function = |symbol: object::Symbol| {
        let path = format!("{:#}", rustc_demangle::demangle(symbol.name().ok()?));
        let code = text.data_range(symbol.address(), symbol.size()).ok()??;
        Some((path.rsplit_once("::__")?.1.to_owned(), code.to_vec()))
    };
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(function).collect()
});

/// Confirms that each variant requires every feature that its instructions need, and that each of
/// its routines leaves the upper halves of the registers clean.
pub fn confirm(kernel: &Kernel) {
    let is_x86 = |isa: &str| isa.starts_with("avx");
    if let Some(listings) = kernel.listings {
        for listing in listings.iter().filter(|listing| is_x86(listing.isa())) {
            confirm_routines(listing.isa(), listing.features(), routine_names(listing));
        }
        return;
    }
    for variant in kernel.variants.iter().filter(|variant| is_x86(variant.isa)) {
        let prefix = format!("{}_{}_", kernel.name, variant.isa);
        let names = FUNCTIONS.keys().map(String::as_str).filter(|name| name.starts_with(&prefix));
        confirm_routines(variant.isa, variant.features, names.collect());
    }
}

fn confirm_routines(isa: &str, declared: &[&str], names: Vec<&str>) {
    assert!(!names.is_empty(), "the {isa} variant has no routines");
    let is_modest = matches!(declared, ["avx"] | ["avx", "f16c"]);
    assert!(isa != "avx" || is_modest, "{} needs {declared:?}", names[0]);
    for name in names {
        let code = FUNCTIONS.get(name).unwrap_or_else(|| panic!("{name} has no symbol"));
        let insts: Vec<_> = Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect();
        for inst in &insts {
            assert!(!inst.is_invalid(), "{name} does not decode at {:#x}", inst.ip());
            for needed in inst.cpuid_features().iter().filter_map(|&feature| name_of(feature)) {
                let is_declared = declared.contains(&needed);
                assert!(is_declared, "{:?} in {name} needs {needed} too", inst.code());
            }
        }
        assert!(exits_clean(&insts), "{name} can return without vzeroupper");
    }
}

fn routine_names(listing: &Listing) -> Vec<&'static str> {
    let labels = listing.text().lines().filter_map(|line| line.strip_suffix(':'));
    labels.filter(|label| label.parse::<u32>().is_err()).collect()
}

/// The name in `#[target_feature]`, or `None` for what every x86-64 CPU runs.
fn name_of(feature: CpuidFeature) -> Option<&'static str> {
    use CpuidFeature::*;
    Some(match feature {
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 => return None,
        CMOV | MULTIBYTENOP | SSE | SSE2 => return None,
        // A no-op on the 64-bit CPUs with AVX that do not advertise it.
        PREFETCHW => return None,
        AVX => "avx",
        AVX2 => "avx2",
        AVX_VNNI => "avxvnni",
        BMI2 => "bmi2",
        F16C => "f16c",
        FMA => "fma",
        AVX512F => "avx512f",
        AVX512BW => "avx512bw",
        AVX512DQ => "avx512dq",
        AVX512VL => "avx512vl",
        AVX512_BF16 => "avx512bf16",
        AVX512_FP16 => "avx512fp16",
        AVX512_VNNI => "avx512vnni",
        AVX512_VPOPCNTDQ => "avx512vpopcntdq",
        other => panic!("no variant can require {other:?}"),
    })
}

/// Whether the last `vzeroupper` is on every path out: no wide register and no return comes on
/// the wrong side of it, and no branch leads past it.
fn exits_clean(insts: &[Instruction]) -> bool {
    let Some(last) = insts.iter().rposition(|inst| inst.mnemonic() == Mnemonic::Vzeroupper) else {
        return false;
    };
    let escapes = |inst: &Instruction| {
        let is_branch = inst.op_count() > 0 && inst.op0_kind() == OpKind::NearBranch64;
        inst.mnemonic() == Mnemonic::Ret || (is_branch && inst.near_branch64() > insts[last].ip())
    };
    let is_wide = |inst: &Instruction| {
        let mut registers = (0..inst.op_count()).map(|at| inst.op_register(at));
        registers.any(|register| register.is_ymm() || register.is_zmm())
    };
    !insts[..last].iter().any(escapes) && !insts[last..].iter().any(is_wide)
}

#[test]
fn a_dirty_exit_is_noticed() {
    const VADDPS_YMM: &[u8] = &[0xc5, 0xfc, 0x58, 0xc0];
    const VZEROUPPER: &[u8] = &[0xc5, 0xf8, 0x77];
    const SKIP_THREE_BYTES: &[u8] = &[0x74, 0x03];
    const RET: &[u8] = &[0xc3];
    let is_clean = |parts: &[&[u8]]| {
        let code = parts.concat();
        exits_clean(&Decoder::new(64, &code, DecoderOptions::NONE).into_iter().collect::<Vec<_>>())
    };
    assert!(is_clean(&[VADDPS_YMM, VZEROUPPER, RET]));
    assert!(!is_clean(&[VADDPS_YMM, RET]));
    assert!(!is_clean(&[VZEROUPPER, VADDPS_YMM, RET]));
    assert!(!is_clean(&[VADDPS_YMM, RET, VZEROUPPER, RET]));
    assert!(!is_clean(&[VADDPS_YMM, SKIP_THREE_BYTES, VZEROUPPER, RET]));
}
