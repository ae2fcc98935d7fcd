//! Writes the body of one PTX function, with structured control flow.
//!
//! PTX has unlimited registers, and `ptxas` allocates and schedules them, so nothing here is kept
//! as data: each call appends its instruction.

use std::cell::{Cell, RefCell};
use std::fmt::{Display, Write};

use super::reg::{Class, Reg};
use crate::graph::Ty;
use crate::graph::lists::Collect;

#[derive(Default)]
pub struct Code {
    parameters: RefCell<Vec<String>>,
    body: RefCell<String>,
    registers: [Cell<usize>; Class::ALL.len()],
    labels: Cell<usize>,
    /// The predicate that [`Code::guarded`] puts before each instruction.
    guard: RefCell<String>,
}

/// A register and a distance from it in bytes, in one state space.
#[derive(Clone, Copy)]
pub struct Address<'c> {
    space: &'static str,
    base: Reg<'c>,
    offset: usize,
}

impl Code {
    /// A register with no value yet.
    pub fn fresh(&self, class: Class) -> Reg<'_> {
        let count = &self.registers[class as usize];
        Reg::new(self, class, count.replace(count.get() + 1))
    }

    pub fn emit(&self, opcode: &str, operands: &[&dyn Display]) {
        let (operands, guard) = (list(operands), self.guard.borrow());
        let instruction = format!("{guard}{opcode} {operands}");
        _ = writeln!(self.body.borrow_mut(), "    {};", instruction.trim_end());
    }

    /// Emits an instruction whose result goes to a new register.
    pub fn compute(&self, class: Class, opcode: &str, sources: &[&dyn Display]) -> Reg<'_> {
        let result = self.fresh(class);
        self.emit(opcode, &[&[&result as &dyn Display], sources].concat());
        result
    }

    /// A new register that holds a number, a special register, a symbol's address or a copy.
    pub fn value(&self, class: Class, source: impl Display) -> Reg<'_> {
        self.compute(class, &format!("mov.{}", class.unsigned()), &[&source])
    }

    pub fn comment(&self, text: &str) {
        _ = writeln!(self.body.borrow_mut(), "    // {text}");
    }

    /// Declares the entry's next parameter, a 64-bit word, and reads it.
    pub fn parameter(&self, name: &str) -> Reg<'_> {
        self.parameters.borrow_mut().push(format!(".param .u64 {name}"));
        self.compute(Class::B64, "ld.param.u64", &[&format!("[{name}]")])
    }

    /// Declares the `.func`'s next parameter, a 64-bit register.
    pub fn argument(&self, name: &str) -> Reg<'_> {
        self.parameters.borrow_mut().push(format!(".reg .b64 {name}"));
        self.value(Class::B64, name)
    }

    /// The thread's position in a grid that runs along x.
    pub fn thread_in_grid(&self) -> Reg<'_> {
        let special = |name| self.value(Class::B32, name).wide();
        special("%ctaid.x") * special("%ntid.x") + special("%tid.x")
    }

    /// Predicates what `body` emits, which must not branch. Unlike [`Code::when`], this keeps
    /// neighbouring loads in one basic block, so that they are in flight together.
    pub fn guarded(&self, condition: Reg, body: impl FnOnce()) {
        let outer = self.guard.replace(format!("@{condition} "));
        assert!(outer.is_empty(), "an instruction has only one guard");
        body();
        self.guard.take();
    }

    pub fn when(&self, condition: Reg, body: impl FnOnce()) {
        let end = self.label();
        self.emit(&format!("@!{condition} bra"), &[&end]);
        body();
        self.place(&end);
    }

    pub fn either(&self, condition: Reg, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let end = self.label();
        self.when(condition, || {
            then();
            self.emit("bra", &[&end]);
        });
        otherwise();
        self.place(&end);
    }

    pub fn repeat_while<'c>(&'c self, condition: impl FnOnce() -> Reg<'c>, body: impl FnOnce()) {
        let start = self.label();
        self.place(&start);
        // What gains from unrolling has been unrolled, and more would cost registers.
        self.emit(".pragma", &[&"\"nounroll\""]);
        self.when(condition(), || {
            body();
            self.emit("bra", &[&start]);
        });
    }

    /// A loop over `(start..end).step_by(step)`.
    pub fn for_each<'c>(
        &'c self,
        start: Reg<'c>,
        end: impl Display,
        step: usize,
        body: impl FnOnce(Reg<'c>),
    ) {
        let counter = start.copy();
        self.repeat_while(
            || counter.lt(end),
            || {
                body(counter);
                counter.set(counter + step);
            },
        );
    }

    pub fn return_if(&self, condition: Reg) {
        self.guarded(condition, || self.emit("ret", &[]));
    }

    /// Waits for every thread of the block.
    pub fn barrier(&self) {
        self.emit("bar.sync", &[&0]);
    }

    /// The whole entry, with few enough registers for `blocks` blocks to share a multiprocessor.
    pub fn finish_entry(&self, name: &str, threads: usize, blocks: usize) -> String {
        let directives = format!("\n.maxntid {threads}, 1, 1\n.minnctapersm {blocks}");
        self.finish(&format!(".visible .entry {name}"), &directives)
    }

    /// The whole `.func`. `head` is its result, if it has one, and its name.
    pub fn finish_func(&self, head: &str) -> String {
        self.finish(&format!(".func {head}"), "")
    }

    fn finish(&self, head: &str, directives: &str) -> String {
        let parameters = self.parameters.borrow().join(",\n    ");
        let mut text = format!("{head}(\n    {parameters}\n){directives}\n{{\n");
        for class in Class::ALL {
            let count = self.registers[class as usize].get();
            if count > 0 {
                _ = writeln!(text, "    .reg .{} {}<{count}>;", class.bits(), class.prefix());
            }
        }
        text + &self.body.borrow() + "    ret;\n}\n"
    }

    fn label(&self) -> String {
        format!("$L{}", self.labels.replace(self.labels.get() + 1))
    }

    fn place(&self, label: &str) {
        _ = writeln!(self.body.borrow_mut(), "{label}:");
    }
}

impl<'c> Address<'c> {
    pub fn new(space: &'static str, base: Reg<'c>) -> Self {
        Self { space, base, offset: 0 }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    pub fn load(self, ty: Ty) -> Reg<'c> {
        let value = self.base.code().fresh(Class::of(ty));
        self.load_into(ty, &[value]);
        value
    }

    /// Reads one, two or four consecutive elements with one instruction.
    pub fn load_into(self, ty: Ty, values: &[Reg]) {
        let (opcode, address, values) = self.access("ld", ty, values);
        self.base.code().emit(&opcode, &[&values, &address]);
    }

    pub fn store(self, ty: Ty, values: &[Reg]) {
        let (opcode, address, values) = self.access("st", ty, values);
        self.base.code().emit(&opcode, &[&address, &values]);
    }

    fn access(self, verb: &str, ty: Ty, values: &[Reg]) -> (String, String, String) {
        let (vector, values) = match values {
            [value] => (String::new(), value.to_string()),
            _ => (format!(".v{}", values.len()), format!("{{{}}}", list(values))),
        };
        let address = match self.offset {
            0 => format!("[{}]", self.base),
            offset => format!("[{}+{offset}]", self.base),
        };
        let kind = if ty.is_signed() { 's' } else { 'u' };
        (format!("{verb}.{}{vector}.{kind}{}", self.space, ty.bits()), address, values)
    }
}

pub fn list(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect_vec().join(", ")
}
