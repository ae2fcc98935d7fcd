//! Appends instructions to a routine, and shapes them into loops and branches.

use super::{
    Address, Class, Condition, Constant, Inst, Int, IntOp, Label, Locality, Pool, Reg, Routine,
    Run, Source,
};
use crate::graph::{Op, Ty};
use crate::target::Target;

pub struct Builder<'p> {
    routine: Routine,
    pub(super) pool: &'p mut Pool,
    /// Holds the address of the words that [`Op::Parameter`] reads.
    pub parameters: Option<Address>,
}

impl<'p> AsMut<Builder<'p>> for Builder<'p> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl<'p> Builder<'p> {
    /// Starts a routine that takes `N` pointers.
    pub fn new<const N: usize>(target: Target, pool: &'p mut Pool) -> (Self, [Reg; N]) {
        let scalar = |id| Reg { id, class: Class::Scalar };
        let arguments = std::array::from_fn(scalar);
        let routine = Routine {
            target,
            arguments: arguments.to_vec(),
            pool: scalar(N),
            insts: Vec::new(),
            regs: N + 1,
            labels: 0,
        };
        (Self { routine, pool, parameters: None }, arguments)
    }

    pub fn finish(self) -> Routine {
        self.routine
    }

    pub fn target(&self) -> Target {
        self.routine.target
    }

    pub(super) fn pool_base(&self) -> Reg {
        self.routine.pool
    }

    /// The address of these words in the parameter block.
    pub fn constants(&mut self, words: &[Constant]) -> Address {
        self.routine.pool.at(self.pool.offset(words))
    }

    pub fn push(&mut self, inst: Inst) {
        self.routine.insts.push(inst);
    }

    pub fn reg(&mut self, class: Class) -> Reg {
        self.routine.regs += 1;
        Reg { id: self.routine.regs - 1, class }
    }

    /// A register for values of `ty`.
    pub fn vector(&mut self, ty: Ty) -> Reg {
        let has_masks = !self.target().backend().registers(self.target(), Class::Mask).is_empty();
        self.reg(if ty == Ty::Bool && has_masks { Class::Mask } else { Class::Vector })
    }

    pub fn label(&mut self) -> Label {
        self.routine.labels += 1;
        Label(self.routine.labels - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.push(Inst::Label(label));
    }

    /// A new label, placed here.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    pub fn branch(
        &mut self,
        left: impl Into<Int>,
        condition: Condition,
        right: impl Into<Int>,
        to: Label,
    ) {
        self.push(Inst::Branch { condition, left: left.into(), right: right.into(), to });
    }

    /// Runs `body` unless `value` is zero.
    pub fn when(&mut self, value: impl Into<Int>, body: impl FnOnce(&mut Self)) {
        let (value, end) = (self.in_scalar(value), self.label());
        self.branch(value, Condition::Equal, 0, end);
        body(self);
        self.place(end);
    }

    /// Runs `body` as many times as `counter` says, which is at least once.
    pub fn repeat(&mut self, counter: Reg, body: impl FnOnce(&mut Self)) {
        let head = self.here();
        body(self);
        self.subtract(counter, 1);
        self.branch(counter, Condition::NotEqual, 0, head);
    }

    /// Runs `body` once for each whole `step` in `counter`, and leaves the remainder there.
    pub fn count_down(&mut self, counter: Reg, step: usize, body: impl FnOnce(&mut Self)) {
        let end = self.label();
        self.subtract(counter, step);
        self.branch(counter, Condition::Less, 0, end);
        self.push(Inst::Align);
        let head = self.here();
        body(self);
        self.subtract(counter, step);
        self.branch(counter, Condition::AtLeast, 0, head);
        self.place(end);
        self.advance(counter, step);
    }

    /// A new scalar register that holds `value`.
    pub fn scalar(&mut self, value: impl Into<Int>) -> Reg {
        let dst = self.reg(Class::Scalar);
        self.push(Inst::Set { dst, value: value.into() });
        dst
    }

    /// `value`, in a register.
    pub fn in_scalar(&mut self, value: impl Into<Int>) -> Reg {
        match value.into() {
            Int::Reg(reg) => reg,
            other => self.scalar(other),
        }
    }

    pub fn int(&mut self, op: IntOp, left: Reg, right: impl Into<Int>) -> Reg {
        let dst = self.reg(Class::Scalar);
        self.push(Inst::Int { op, dst, left, right: right.into() });
        dst
    }

    /// `base + index`, for several accesses at small offsets from it.
    pub fn sum_as_address(&mut self, base: Reg, index: Reg) -> Address {
        // An architecture that cannot scale an index cannot add an offset to one either.
        match self.target().backend().largest_index_scale() {
            1 => self.int(IntOp::Add, base, index).at(0),
            _ => base.indexed(index, 1),
        }
    }

    pub fn advance(&mut self, reg: Reg, by: impl Into<Int>) {
        self.push(Inst::Int { op: IntOp::Add, dst: reg, left: reg, right: by.into() });
    }

    pub fn subtract(&mut self, reg: Reg, by: impl Into<Int>) {
        self.push(Inst::Int { op: IntOp::Sub, dst: reg, left: reg, right: by.into() });
    }

    pub fn multiply(&mut self, reg: Reg, by: impl Into<Int>) {
        self.push(Inst::Int { op: IntOp::Mul, dst: reg, left: reg, right: by.into() });
    }

    /// Loads the word at `field`, and leaves it advanced for the next time.
    pub fn take_and_advance(&mut self, field: Address, by: impl Into<Int>) -> Reg {
        let value = self.scalar(field);
        let next = self.int(IntOp::Add, value, by);
        self.push(Inst::StoreInt { to: field, value: next });
        value
    }

    pub fn prefetch(&mut self, address: Address, locality: Locality) {
        self.push(Inst::Prefetch { address, locality });
    }

    pub fn tail(&mut self, count: impl Into<Int>) -> Reg {
        let dst = self.reg(self.target().backend().tail_class(self.target()));
        self.push(Inst::Tail { dst, count: count.into() });
        dst
    }

    /// `source`, in a register.
    pub fn load(&mut self, source: Source) -> Reg {
        if let Source::Reg(reg) = source {
            return reg;
        }
        let dst = self.reg(Class::Vector);
        self.assign(dst, source);
        dst
    }

    pub fn assign(&mut self, dst: Reg, from: Source) {
        if from != Source::Reg(dst) {
            self.push(Inst::Move { dst, from });
        }
    }

    pub fn store(&mut self, to: Run, value: Source) {
        let value = self.load(value);
        self.push(Inst::Store { to, value });
    }

    pub fn compute(&mut self, op: Op, ty: Ty, args: &[Source]) -> Reg {
        let dst = self.vector(ty);
        self.compute_into(dst, op, ty, args);
        dst
    }

    pub fn compute_into(&mut self, dst: Reg, op: Op, ty: Ty, args: &[Source]) {
        self.push(Inst::Compute { op, ty, dst, args: args.to_vec() });
    }
}
