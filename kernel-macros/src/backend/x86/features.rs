//! The CPU features that an instruction needs, beyond AVX or AVX-512F. The assembler accepts
//! anything, so only the test that decodes the built code would catch a missing one.

use std::collections::BTreeSet;

use super::is_evex;
use crate::machine::{Inst, Operand};
use crate::target::Target;

pub fn add(target: Target, inst: &Inst, features: &mut BTreeSet<&'static str>) {
    let evex = is_evex(target);
    let is_narrow = |operand: &Operand| matches!(operand, Operand::Reg(_, _, "xmm" | "ymm"));
    let needed: &[&'static str] = match inst.mnemonic {
        ["bzhi", _] => &["bmi2"],
        [_, "ph"] => &["avx512fp16", "avx512bw"],
        ["vpdp", _] => &["avx512vnni"],
        ["{vex} vpdp", _] => &["avxvnni"],
        ["vdpbf16ps", _] => &["avx512bf16"],
        ["vfmadd231" | "vfmadd213" | "vfmsub231" | "vfmsub213", _] => &["fma"],
        ["vcvtph2ps" | "vcvtps2ph", _] => &["f16c"],
        ["vpopcnt", _] => &["avx512vpopcntdq"],
        _ if !evex && needs_avx2(inst) => &["avx2"],
        _ if !evex => &[],
        ["vand" | "vor" | "vxor" | "vxorps" | "vcvtqq2" | "vcvtuqq2", _] | ["vpmull", "q"] => {
            &["avx512dq"]
        }
        ["vpmaddwd" | "vpmaddubsw" | "vpsadbw" | "vpshufb", _] | ["vpadd", "b"] => &["avx512bw"],
        ["vpmovsxb" | "vpmovzxb", "w"] => &["avx512bw"],
        ["kmov", "d"] | ["vmovdqu", "8" | "16"] => &["avx512bw"],
        ["vpbroadcast" | "vpinsr" | "vpextr", "b" | "w"] => &["avx512bw"],
        _ => &[],
    };
    if !needed.is_empty() {
        features.extend(needed);
    }
    if evex && inst.operands.iter().any(is_narrow) {
        features.insert("avx512vl");
    }
}

fn needs_avx2(inst: &Inst) -> bool {
    match inst.mnemonic[0] {
        "vpbroadcast" | "vpsllv" | "vpsrlv" | "vpsrav" => true,
        "vbroadcast" => matches!(inst.operands[1], Operand::Reg(..)),
        "vpermilps" | "vperm2f128" => false,
        stem => stem.starts_with("vp") && matches!(inst.operands[0], Operand::Reg(_, _, "ymm")),
    }
}
