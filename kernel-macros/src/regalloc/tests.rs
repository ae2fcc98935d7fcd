//! The allocator on small hand-made code, and the verifier on assignments that are wrong.

use super::verify::BadRead;
use super::{Assignment, OutOfRegisters, allocate, spill, verify};
use crate::ir::{Class, Label, Reg};
use crate::machine::{Access, Code, Flow, Inst, Operand};
use crate::target::Isa;

const VECTOR_REGISTERS: usize = 16;
const SLOTS: usize = 1024;

fn reg(id: usize) -> Reg {
    Reg { id, class: Class::Vector }
}

fn op(writes: &[usize], reads: &[usize]) -> Inst {
    let operand = |access| move |&id: &usize| Operand::Reg(reg(id), access, "");
    let (writes, reads) = (writes.iter().map(operand(Access::Write)), reads.iter());
    let operands = writes.chain(reads.map(operand(Access::Read))).collect();
    Inst { opcode: "op".into(), operands, flow: Flow::Next }
}

fn flow(flow: Flow) -> Inst {
    Inst { flow, ..op(&[], &[]) }
}

fn code(insts: impl IntoIterator<Item = Inst>) -> Code {
    let (target, insts) = (Isa::Avx2.target().unwrap(), insts.into_iter().collect());
    Code { target, inputs: Vec::new(), insts, regs: 64, labels: 4 }
}

/// Allocates, and holds the result to the verifier.
fn allocated(code: &Code) -> Assignment {
    let assignment = allocate(code).unwrap();
    assert_eq!(verify(code, &assignment), Ok(()));
    assignment
}

fn assigned(numbers: &[usize]) -> Assignment {
    Assignment(numbers.iter().map(|&number| Some((Class::Vector, number))).collect())
}

/// Value 0 is read at the head of a loop, whose tail then makes and uses value 1.
fn looping() -> Code {
    let (head, back) = (flow(Flow::Label(Label(0))), flow(Flow::Branch(Label(0))));
    code([op(&[0], &[]), head, op(&[], &[0]), op(&[1], &[]), op(&[], &[1]), back])
}

#[test]
fn a_result_takes_the_register_of_a_dead_operand() {
    let chain = code([op(&[0], &[])].into_iter().chain((1..40).map(|id| op(&[id], &[id - 1]))));
    assert_eq!(allocated(&chain).used(Class::Vector).len(), 1);
}

#[test]
fn a_value_read_in_a_loop_lives_through_all_of_it() {
    let assignment = allocated(&looping());
    assert_ne!(assignment.of(reg(0)), assignment.of(reg(1)));
}

#[test]
fn a_copy_stays_in_its_source_s_register() {
    let copy = Inst { flow: Flow::Copy, ..op(&[2], &[1]) };
    let assignment =
        allocated(&code([op(&[0], &[]), op(&[1], &[]), op(&[], &[0]), copy, op(&[], &[2])]));
    assert_eq!(assignment.of(reg(2)), assignment.of(reg(1)));
}

#[test]
fn every_register_can_be_used_and_a_shortage_is_counted() {
    let all_live = |count: usize| {
        let ids: Vec<usize> = (0..count).collect();
        code(ids.iter().map(|&id| op(&[id], &[])).chain([op(&[], &ids)]))
    };
    let available = VECTOR_REGISTERS;
    assert_eq!(allocated(&all_live(available)).used(Class::Vector).len(), available);
    let shortage = OutOfRegisters { class: Class::Vector, needed: 21, available };
    assert_eq!(allocate(&all_live(21)).err(), Some(shortage));
}

/// Rounds that each have `count` values alive at once.
fn crowded(rounds: usize, count: usize) -> Code {
    let round = |round| {
        let ids = round * count..(round + 1) * count;
        ids.clone().map(|id| op(&[id], &[])).chain(ids.map(|id| op(&[], &[id])))
    };
    let mut code = Code { regs: rounds * count, ..code((0..rounds).flat_map(round)) };
    spill(&mut code);
    code
}

#[test]
fn slots_are_reused_and_bounded() {
    // One register is set aside for the temporaries.
    assert_eq!(allocated(&crowded(50, 40)).used(Class::Slot).len(), 40 - (VECTOR_REGISTERS - 1));
    let shortage = OutOfRegisters { class: Class::Slot, needed: SLOTS + 1, available: SLOTS };
    assert_eq!(allocate(&crowded(1, SLOTS + VECTOR_REGISTERS)).err(), Some(shortage));
}

#[test]
fn the_verifier_catches_an_overwritten_slot() {
    let code = crowded(1, 20);
    let mut assignment = allocated(&code);
    assignment.0.iter_mut().flatten().filter(|it| it.0 == Class::Slot).for_each(|it| it.1 = 0);
    assert_eq!(verify(&code, &assignment).unwrap_err().reg.class, Class::Slot);
}

#[test]
fn the_verifier_catches_an_overwritten_value() {
    let code = code([op(&[0], &[]), op(&[1], &[]), op(&[], &[0, 1])]);
    assert_eq!(verify(&code, &assigned(&[3, 4])), Ok(()));
    assert_eq!(verify(&code, &assigned(&[3, 3])), Err(BadRead { inst: 2, reg: reg(0) }));
}

#[test]
fn the_verifier_catches_a_value_lost_on_the_way_round_a_loop() {
    assert_eq!(verify(&looping(), &assigned(&[3, 3])), Err(BadRead { inst: 2, reg: reg(0) }));
}

#[test]
fn the_verifier_catches_a_value_written_on_one_path_only() {
    let (skip, end) = (flow(Flow::Branch(Label(0))), flow(Flow::Label(Label(0))));
    let code = code([skip, op(&[0], &[]), end, op(&[], &[0])]);
    assert_eq!(verify(&code, &assigned(&[0])), Err(BadRead { inst: 3, reg: reg(0) }));
}

#[test]
fn code_with_random_branches_passes_the_verifier() {
    for seed in 0..300 {
        // A few values fit, and the rest spill.
        let values = 12 + seed as usize % 16;
        let mut random = fastrand::Rng::with_seed(seed);
        let mut insts = Vec::new();
        for label in 0..4 {
            insts.push(flow(Flow::Label(Label(label))));
            for _ in 0..3 {
                let [x, y, z] = [(); 3].map(|()| random.usize(..values));
                let temporary = values + insts.len();
                insts.extend([op(&[temporary], &[x, y]), op(&[z], &[temporary])]);
            }
            let to = Label(random.usize(..4));
            insts.push(flow(if random.u8(..4) == 0 { Flow::Jump(to) } else { Flow::Branch(to) }));
        }
        let mut code = code((0..values).map(|id| op(&[id], &[])).chain(insts));
        spill(&mut code);
        allocated(&code);
    }
}
