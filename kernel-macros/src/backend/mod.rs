//! What an architecture provides: instruction selection, its registers, and its syntax.

pub mod aarch64;
pub mod x86;

use std::fmt::{self, Formatter};

use crate::features::Features;
use crate::graph::{Op, Ty};
use crate::ir::{Address, Class, Label, Pool, Reg, Routine};
use crate::machine::{Access, Code, Inst};
use crate::regalloc::Assignment;
use crate::target::Target;

/// Register numbers, for a class with none reserved.
const IN_ORDER: [u8; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

/// Spells a reference to a label.
type Labels<'a> = &'a dyn Fn(Label) -> String;

pub trait Backend {
    /// Whether [`Self::select`] takes this operation. The legaliser rewrites the others.
    fn supports(&self, target: Target, op: Op, ty: Ty) -> bool;

    /// The registers that `asm!` may use on every OS, in order of preference.
    fn registers(&self, target: Target, class: Class) -> &'static [u8];

    /// Where the state of a partial vector is kept.
    fn tail_class(&self, target: Target) -> Class;

    /// Whether `0 × ∞` is silent in a fused multiply-add whose addend is a quiet NaN. IEEE 754
    /// leaves that to the architecture.
    fn nan_addend_is_silent(&self) -> bool;

    /// The largest factor by which an address can multiply its index at no cost.
    fn largest_index_scale(&self) -> u8;

    fn select(&self, routine: &Routine, pool: &mut Pool) -> Code;

    /// Loads a whole register from `address` if `access` writes it, and otherwise stores it there.
    /// The offset may grow to that of any slot, and the flags must stay as they are.
    fn transfer(&self, target: Target, reg: Reg, access: Access, address: Address) -> Inst;

    /// Adds the CPU features that an instruction needs.
    fn features(&self, target: Target, inst: &Inst, features: &mut Features);

    fn print(
        &self,
        inst: &Inst,
        assignment: &Assignment,
        label: Labels,
        f: &mut Formatter,
    ) -> fmt::Result;

    /// A register's name as an operand of `asm!`.
    fn operand_name(&self, class: Class, number: u8) -> String;

    /// The vector registers that every routine changes, whether or not it was given them.
    fn always_clobbered(&self) -> &'static [u8];
}
