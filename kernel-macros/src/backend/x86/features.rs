//! The CPU features that an instruction needs, beyond AVX or AVX-512F. The assembler accepts
//! anything, so only the test that decodes the built code would catch a missing one.

use super::is_evex;
use super::memory::letter;
use crate::features::Features;
use crate::machine::{Inst, Kind, Opcode, Operand, opcode};
use crate::target::Target;

/// An instruction on integer lanes, the narrowest of which are of `bytes`.
pub fn integer(stem: &'static str, suffix: &'static str, bytes: usize) -> Opcode {
    let features = if bytes < 4 { Features::AVX512BW } else { Features::NONE };
    opcode(stem, suffix).of_kind(Kind::Integer).needing(features)
}

/// One whose suffix is the size of its lanes.
pub fn lanewise(stem: &'static str, bytes: usize) -> Opcode {
    integer(stem, letter(bytes), bytes)
}

/// A logical operation on float lanes.
pub fn bitwise(stem: &'static str, suffix: &'static str) -> Opcode {
    opcode(stem, suffix).needing(Features::AVX512DQ)
}

pub fn add(target: Target, inst: &Inst, features: &mut Features) {
    let Opcode { kind, features: own, .. } = inst.opcode;
    if is_evex(target) {
        let is_narrow = |operand: &Operand| matches!(operand, Operand::Reg(_, _, "xmm" | "ymm"));
        *features |= own;
        if !features.contains(Features::AVX512VL) && inst.operands.iter().any(is_narrow) {
            *features |= Features::AVX512VL;
        }
    } else {
        // Only the EVEX encodings of these instructions need such features.
        *features |= own.without(Features::AVX512BW | Features::AVX512DQ);
        if kind == Kind::Integer && matches!(inst.operands[0], Operand::Reg(_, _, "ymm")) {
            *features |= Features::AVX2;
        }
    }
}
