//! The pipeline from a scheduled routine to assembly.

use std::fmt;

use crate::features::Features;
use crate::graph::lists::{Collect, sort_by_key};
use crate::ir::{Class, Label, Pool, Routine};
use crate::machine::{Code, Flow, Operand};
use crate::regalloc::{self, Assignment, OutOfRegisters};
use crate::target::Target;

/// A routine, ready for `asm!`.
pub struct Assembly {
    pub target: Target,
    pub text: String,
    /// The register of each pointer argument.
    pub arguments: Vec<String>,
    /// The register that points at the parameter block.
    pub pool: String,
    /// If it spills, the register that points at its slots, and their size in bytes.
    pub frame: Option<(String, usize)>,
    /// The other registers that it writes. `clobber_abi` would name more, and each costs LLVM time.
    pub clobbers: Vec<String>,
    /// The CPU features that its instructions need.
    pub features: Features,
}

/// Fails rather than spills.
pub fn compile(routine: &Routine, pool: &mut Pool) -> Result<Assembly, OutOfRegisters> {
    let code = routine.target.backend().select(routine, pool);
    let assignment = regalloc::allocate(&code)?;
    Ok(print(code, &assignment))
}

/// Keeps in memory what the registers cannot hold, and so can run out only of slots.
pub fn compile_or_spill(routine: &Routine, pool: &mut Pool) -> Result<Assembly, OutOfRegisters> {
    let mut code = routine.target.backend().select(routine, pool);
    let assignment = regalloc::allocate(&code).or_else(|_| {
        regalloc::spill(&mut code);
        regalloc::allocate(&code)
    })?;
    Ok(print(code, &assignment))
}

/// Whether [`compile`] would succeed.
pub fn fits(routine: &Routine, pool: &mut Pool) -> Result<(), OutOfRegisters> {
    regalloc::allocate(&routine.target.backend().select(routine, pool)).map(drop)
}

fn print(mut code: Code, assignment: &Assignment) -> Assembly {
    if let Err(bad) = regalloc::verify(&code, assignment) {
        panic!("the compiler made a fault: {:?} reads a lost {:?}", code.insts[bad.inst], bad.reg);
    }
    let (target, backend) = (code.target, code.target.backend());
    let mut features = Features::NONE;
    for inst in &mut code.insts {
        if let Flow::Spill(slot) | Flow::Reload(slot) = inst.flow {
            for operand in &mut inst.operands {
                if let Operand::Memory(address, _) = operand {
                    *address = address.plus(assignment.place(slot) * target.vector_bytes);
                }
            }
        }
        backend.features(target, inst, &mut features);
    }
    // The macro runs unoptimised, but `format!` appends with the standard library's optimised code.
    let text = format!("{}", Allocated { code: &code, assignment });

    let inputs = code.inputs.iter().map(|&reg| assignment.of(reg)).collect_vec();
    let mut clobbers = Vec::new();
    for class in Class::REGISTERS {
        let mut written = assignment.used(class).iter().map(|&at| at as u8).collect_vec();
        match class {
            Class::Scalar => written.retain(|number| !inputs.contains(number)),
            Class::Vector => written.extend(backend.always_clobbered()),
            _ => {}
        }
        sort_by_key(&mut written, |&number| number.into());
        written.dedup();
        clobbers.extend(written.into_iter().map(|number| backend.operand_name(class, number)));
    }
    let mut arguments =
        inputs.iter().map(|&number| backend.operand_name(Class::Scalar, number)).collect_vec();
    let frame_bytes = assignment.used(Class::Slot).len() * target.vector_bytes;
    let frame = arguments.pop_if(|_| frame_bytes > 0).map(|register| (register, frame_bytes));
    let pool = arguments.pop().expect("every routine is given the pool");
    Assembly { target, text, arguments, pool, frame, clobbers, features }
}

/// Displays as assembly, less the copies and jumps that would do nothing.
struct Allocated<'c> {
    code: &'c Code,
    assignment: &'c Assignment,
}

impl fmt::Display for Allocated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (&Self { code, assignment }, backend) = (self, self.code.target.backend());
        // `asm!` refuses named labels, and numbers made only of 0 and 1.
        let number = |label: Label| 200 + label.0 % 100 + 1000 * (label.0 / 100);
        let (mut placed, mut insts) = (vec![false; code.labels], &code.insts[..]);
        while let [inst, later @ ..] = insts {
            insts = later;
            let is_next = |to| {
                let mut labels = later.iter().take_while(|it| matches!(it.flow, Flow::Label(_)));
                labels.any(|inst| inst.flow == Flow::Label(to))
            };
            let is_in_place = |(to, from)| assignment.of(to) == assignment.of(from);
            match inst.flow {
                Flow::Jump(to) if is_next(to) => {}
                Flow::Copy if inst.copied().is_some_and(is_in_place) => {}
                Flow::Label(label) => {
                    placed[label.0] = true;
                    writeln!(f, "{}:", number(label))?;
                }
                _ => {
                    let direction = |label: Label| if placed[label.0] { 'b' } else { 'f' };
                    let reference = |label| format!("{}{}", number(label), direction(label));
                    f.write_str("    ")?;
                    backend.print(inst, assignment, &reference, f)?;
                    f.write_str("\n")?;
                }
            }
        }
        Ok(())
    }
}
