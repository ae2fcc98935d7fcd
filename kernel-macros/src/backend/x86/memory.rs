//! Selects loads, broadcasts and stores, whole or partial. None touches a byte outside its run.

use super::features::{bitwise, integer, lanewise};
use super::{Selector, opcode, read, update, width, write};
use crate::features::Features;
use crate::ir::{Address, Class, Constant, Int, Reg, Run, Source};
use crate::machine::{Access, Flow, Form, Inst, Opcode, Operand};

/// The size keyword of a memory operand.
pub(super) fn size(bytes: usize) -> Form {
    ["byte", "word", "dword", "qword", "xmmword", "ymmword", "zmmword"][bytes.ilog2() as usize]
}

/// The suffix for integer elements of this size.
pub(super) fn letter(bytes: usize) -> &'static str {
    ["b", "w", "d", "q"][bytes.ilog2() as usize]
}

/// The suffix for float elements of this size.
pub(super) fn packed(bytes: usize) -> &'static str {
    if bytes == 8 { "pd" } else { "ps" }
}

/// Moves the elements that a mask register has bits for.
fn masked_move(bytes: usize) -> Opcode {
    integer("vmovdqu", ["8", "16", "32", "64"][bytes.ilog2() as usize], bytes)
}

/// Moves a mask of up to 32 lanes.
pub(super) fn move_mask() -> Opcode {
    opcode("kmov", "d").needing(Features::AVX512BW)
}

/// A load with these operands or, if `access` reads the register, the store that mirrors it.
pub(super) fn load_or_store(opcode: Opcode, access: Access, mut operands: Vec<Operand>) -> Inst {
    if access == Access::Read {
        operands.reverse();
    }
    Inst { opcode, operands, flow: Flow::Next }
}

impl Selector<'_> {
    pub(super) fn in_register(&mut self, source: Source) -> Reg {
        if let Source::Reg(reg) = source {
            return reg;
        }
        let reg = self.out.temporary(Class::Vector);
        self.load_into(reg, source);
        reg
    }

    /// `source` as a memory operand of an instruction on whole vectors of `element_bytes`.
    pub(super) fn folded(&self, source: Source, element_bytes: usize) -> Option<Operand> {
        match source {
            Source::Run(run) if run.tail.is_none() && run_bytes(run) == self.bytes => {
                Some(Operand::Memory(run.address, size(self.bytes)))
            }
            Source::Splat(address, bytes) if self.evex && bytes == element_bytes && bytes >= 4 => {
                let forms = match bytes {
                    4 => ["dword {1to4}", "dword {1to8}", "dword {1to16}"],
                    _ => ["qword {1to2}", "qword {1to4}", "qword {1to8}"],
                };
                Some(Operand::Memory(address, forms[(self.bytes / 16).ilog2() as usize]))
            }
            _ => None,
        }
    }

    /// `source` as an instruction's last operand, which may be in memory.
    pub(super) fn last_operand(&mut self, source: Source, element_bytes: usize) -> Operand {
        self.folded(source, element_bytes).unwrap_or_else(|| self.register_operand(source))
    }

    pub(super) fn register_operand(&mut self, source: Source) -> Operand {
        let reg = self.in_register(source);
        read(reg, if reg.class == Class::Mask { "k" } else { self.full() })
    }

    /// With EVEX a tail is a mask. With VEX it is minus the count, to index a table of masks.
    pub(super) fn tail(&mut self, dst: Reg, count: Int) {
        if !self.evex {
            self.set(dst, count);
            return self.emit("neg", &[update(dst, "r64")]);
        }
        let (count, bits) = (self.in_scalar(count), self.out.temporary(Class::Scalar));
        self.set(bits, Int::Imm(-1));
        let operands = [write(bits, "r64"), read(bits, "r64"), read(count, "r64")];
        self.emit(opcode("bzhi", "").needing(Features::BMI2), &operands);
        self.emit(
            opcode("kmov", "q").needing(Features::AVX512BW),
            &[write(dst, "k"), read(bits, "r64")],
        );
    }

    pub(super) fn load_into(&mut self, dst: Reg, from: Source) {
        let full = self.full();
        match from {
            Source::Reg(reg) if reg.class == Class::Mask => {
                self.out.push("kmovw", &[write(dst, "k"), read(reg, "k")], Flow::Copy);
            }
            Source::Reg(reg) => {
                self.out.push("vmovaps", &[write(dst, full), read(reg, full)], Flow::Copy);
            }
            Source::Splat(address, bytes @ ..4) if !self.avx2 => {
                let element = Run { address, element_bytes: bytes, elements: 1, tail: None };
                self.transfer(Access::Write, dst, element);
                self.broadcast_by_shuffles(dst, dst, bytes);
            }
            Source::Splat(address, bytes) => {
                let opcode = match bytes {
                    8 if self.bytes == 16 => "vmovddup".into(),
                    8 => "vbroadcastsd".into(),
                    4 => "vbroadcastss".into(),
                    _ => lanewise("vpbroadcast", bytes).needing(Features::AVX2),
                };
                self.emit(opcode, &[write(dst, full), Operand::Memory(address, size(bytes))]);
            }
            Source::Run(run) => self.transfer(Access::Write, dst, run),
            Source::Padded(run) => self.load_padded(dst, run),
        }
    }

    /// Broadcasts the first element, and then loads over it those that exist.
    fn load_padded(&mut self, dst: Reg, run: Run) {
        let (bytes, element) = (run_bytes(run), run.element_bytes);
        let (form, whole) = (width(bytes), Operand::Memory(run.address, size(bytes.max(16))));
        let tail = run.tail.expect("only a partial run is padded");
        self.load_into(dst, Source::Splat(run.address, element));
        if self.evex {
            self.emit(masked_move(element), &[update(dst, form), read(tail, "{k}"), whole]);
        } else if element >= 4 {
            // A blend would take a third register, which a full tile does not have.
            let (mask, present) = (self.lane_mask(tail, run), self.out.temporary(Class::Vector));
            self.emit("vandnps", &[write(dst, form), mask, read(dst, form)]);
            self.emit(opcode("vmaskmov", packed(element)), &[write(present, form), mask, whole]);
            self.emit("vorps", &[write(dst, form), read(dst, form), read(present, form)]);
        } else {
            self.insert_each_element(dst, run);
        }
    }

    fn insert_each_element(&mut self, dst: Reg, run: Run) {
        self.each_element(run, |this, element_at, position| {
            let operands = [write(dst, "xmm"), read(dst, "xmm"), element_at, position];
            this.emit(lanewise("vpinsr", run.element_bytes), &operands);
        });
    }

    /// Loads `run` if `access` writes the register, and otherwise stores it.
    pub(super) fn transfer(&mut self, access: Access, reg: Reg, run: Run) {
        let (bytes, element, stores) = (run_bytes(run), run.element_bytes, access == Access::Read);
        let value = Operand::Reg(reg, access, width(bytes));
        let whole = Operand::Memory(run.address, size(bytes.max(16)));
        let (opcode, operands) = match run.tail {
            None if bytes >= 4 => {
                (plain_move(bytes).into(), vec![value, Operand::Memory(run.address, size(bytes))])
            }
            Some(tail) if self.evex => {
                let mask = read(tail, if stores { "{k}" } else { "{k}{z}" });
                (masked_move(element), vec![value, mask, whole])
            }
            Some(tail) if element >= 4 => {
                (opcode("vmaskmov", packed(element)), vec![value, self.lane_mask(tail, run), whole])
            }
            _ if stores => {
                return self.each_element(run, |this, element_at, position| {
                    this.emit(lanewise("vpextr", element), &[element_at, value, position]);
                });
            }
            _ => {
                self.emit(bitwise("vxor", "ps"), &[write(reg, "xmm"); 3]);
                return self.insert_each_element(reg, run);
            }
        };
        self.out.code.insts.push(load_or_store(opcode, access, operands));
    }

    /// Stores 16 bytes at a time, since allocators align to no more than that.
    pub(super) fn stream(&mut self, run: Run, value: Reg) {
        for block in 0..run_bytes(run) / 16 {
            let mut part = value;
            if block > 0 {
                part = self.out.temporary(Class::Vector);
                let extract = if self.evex { "vextractf32x4" } else { "vextractf128" };
                self.emit(
                    extract,
                    &[
                        write(part, "xmm"),
                        read(value, width(run_bytes(run))),
                        Operand::Imm(block as i64),
                    ],
                );
            }
            self.emit(
                "vmovntps",
                &[Operand::Memory(run.address.plus(16 * block), size(16)), read(part, "xmm")],
            );
        }
    }

    /// Loads a tail's mask from a window onto ones followed by zeros. Loading it at each use
    /// leaves every register to the tile.
    fn lane_mask(&mut self, tail: Reg, run: Run) -> Operand {
        let window = [u64::MAX, 0].map(|half| [Constant::Bits(half); 4]);
        let middle = self.out.pool.offset(window.as_flattened()) + 32;
        let address = self.out.pool_base.indexed(tail, run.element_bytes as u8).plus(middle);
        let (mask, bytes) = (self.out.temporary(Class::Vector), run_bytes(run).max(16));
        self.emit("vmovups", &[write(mask, width(bytes)), Operand::Memory(address, size(bytes))]);
        read(mask, width(bytes))
    }

    /// VEX has no masks for bytes and words, so those move one at a time.
    fn each_element(&mut self, run: Run, mut transfer: impl FnMut(&mut Self, Operand, Operand)) {
        let end = self.out.label();
        for position in 0..run.elements {
            if let Some(tail) = run.tail.filter(|_| position > 0) {
                self.emit("cmp", &[read(tail, "r64"), Operand::Imm(-(position as i64))]);
                self.jump_if("e", end);
            }
            let address: Address = run.address.plus(position * run.element_bytes);
            let element = Operand::Memory(address, size(run.element_bytes));
            transfer(self, element, Operand::Imm(position as i64));
        }
        self.out.place(end);
    }
}

pub(super) fn run_bytes(run: Run) -> usize {
    run.elements * run.element_bytes
}

fn plain_move(bytes: usize) -> &'static str {
    match bytes {
        4 => "vmovss",
        8 => "vmovsd",
        _ => "vmovups",
    }
}
