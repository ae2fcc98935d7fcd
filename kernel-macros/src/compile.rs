//! The pipeline from a scheduled routine to assembly.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::ir::{Class, Label, Pool, Routine};
use crate::machine::{Code, Flow};
use crate::regalloc::{self, Assignment, OutOfRegisters};
use crate::target::Target;

/// A routine, ready for `asm!`.
pub struct Assembly {
    pub target: Target,
    pub text: String,
    /// The register of each pointer argument, and last that of the parameter block.
    pub inputs: Vec<String>,
    /// The other registers that it writes. `clobber_abi` would name more, and each costs LLVM time.
    pub clobbers: Vec<String>,
    /// The CPU features that its instructions need.
    pub features: BTreeSet<&'static str>,
}

pub fn compile(routine: &Routine, pool: &mut Pool) -> Result<Assembly, OutOfRegisters> {
    let code = routine.target.backend().select(routine, pool);
    let assignment = regalloc::allocate(&code)?;
    if let Err(bad) = regalloc::verify(&code, &assignment) {
        panic!("the compiler made a fault: {:?} reads a lost {:?}", code.insts[bad.inst], bad.reg);
    }
    Ok(print(&code, &assignment))
}

/// Whether [`compile`] would succeed.
pub fn fits(routine: &Routine, pool: &mut Pool) -> Result<(), OutOfRegisters> {
    regalloc::allocate(&routine.target.backend().select(routine, pool)).map(drop)
}

fn print(code: &Code, assignment: &Assignment) -> Assembly {
    let (target, backend) = (code.target, code.target.backend());
    // `asm!` refuses named labels, and numbers made only of 0 and 1.
    let number = |label: Label| 200 + label.0 % 100 + 1000 * (label.0 / 100);
    let mut placed = vec![false; code.labels];
    let mut features = BTreeSet::new();
    let mut text = String::new();
    for inst in &code.insts {
        if inst.copied().is_some_and(|(to, from)| assignment.of(to) == assignment.of(from)) {
            continue;
        }
        if let Flow::Label(label) = inst.flow {
            placed[label.0] = true;
            _ = writeln!(text, "{}:", number(label));
            continue;
        }
        let reference =
            |label| format!("{}{}", number(label), if placed[label.0] { 'b' } else { 'f' });
        text.push_str("    ");
        backend.print(inst, assignment, &reference, &mut text);
        text.push('\n');
        backend.features(target, inst, &mut features);
    }

    let inputs: Vec<u8> = code.inputs.iter().map(|&reg| assignment.of(reg)).collect();
    let mut clobbers = Vec::new();
    for class in [Class::Scalar, Class::Vector, Class::Mask] {
        let mut written = BTreeSet::from_iter(assignment.used(class));
        match class {
            Class::Scalar => written.retain(|number| !inputs.contains(number)),
            Class::Vector => written.extend(backend.always_clobbered()),
            Class::Mask => {}
        }
        clobbers.extend(written.into_iter().map(|number| backend.operand_name(class, number)));
    }
    let inputs = inputs.iter().map(|&number| backend.operand_name(Class::Scalar, number)).collect();
    Assembly { target, text, inputs, clobbers, features }
}
