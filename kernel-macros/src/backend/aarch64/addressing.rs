//! Computes into a register whatever of an address its instruction cannot encode.

use super::Selector;
use super::syntax::{BARE, PREFETCHED, X, prefix_bytes, scaled};
use crate::ir::{Address, Class, Int, IntOp};
use crate::machine::{Form, Operand, read, write};

impl Selector<'_> {
    pub(super) fn encode_addresses(&mut self) {
        for mut inst in std::mem::take(&mut self.out.code.insts) {
            if let Some(Operand::Memory(address, form)) = inst.operands.last_mut() {
                *address = self.encodable(*address, form);
            }
            self.out.code.insts.push(inst);
        }
    }

    fn encodable(&mut self, mut address: Address, form: Form) -> Address {
        if is_encodable(address, form) {
            return address;
        }
        if let Some((index, scale)) = address.index.take() {
            let sum = self.out.temporary(Class::Scalar);
            self.emit("add", &[write(sum, X), read(address.base, X), read(index, scaled(scale))]);
            address.base = sum;
        }
        if !is_encodable(address, form) {
            let sum = self.out.temporary(Class::Scalar);
            self.int(IntOp::Add, sum, address.base, Int::Imm(address.offset));
            address = sum.at(0);
        }
        address
    }
}

fn is_encodable(Address { index, offset, .. }: Address, form: Form) -> bool {
    if form == BARE {
        return index.is_none() && offset == 0;
    }
    let bytes = prefix_bytes(form).unwrap_or(8) as i64;
    match index {
        Some((_, scale)) => offset == 0 && (scale == 1 || i64::from(scale) == bytes),
        None if offset % bytes == 0 && (0..4096).contains(&(offset / bytes)) => true,
        // The assembler turns `ldr` and `str` into their unscaled forms, but not `prfm`.
        None => form != PREFETCHED && (-256..256).contains(&offset),
    }
}
