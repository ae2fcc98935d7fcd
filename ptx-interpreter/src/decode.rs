//! Turns an opcode and its operands into an action. A modifier that is not known is refused.

use crate::arithmetic::formula;
use crate::program::{Action, Place, Space, Value};
use crate::ty::Ty;

pub enum Operand {
    Value(Value),
    /// `[base+offset]`.
    Address(Value, u64),
    /// In braces or parentheses.
    List(Vec<Operand>),
    Label(usize),
    Function(usize),
}

impl Operand {
    pub fn value(&self) -> Option<Value> {
        if let Operand::Value(value) = self { Some(*value) } else { None }
    }

    pub fn register(&self) -> Option<usize> {
        if let Value::Register(register) = self.value()? { Some(register) } else { None }
    }

    /// The members of a list, or the operand alone.
    fn each<T>(&self, read: fn(&Operand) -> Option<T>) -> Option<Vec<T>> {
        let items =
            if let Operand::List(items) = self { items } else { std::slice::from_ref(self) };
        items.iter().map(read).collect()
    }
}

pub fn decode(opcode: &[&str], operands: &[Operand]) -> Option<Action> {
    use Operand::{Address, Function, Label};
    Some(match (opcode, operands) {
        (["ret"], []) => Action::Return,
        (["bra"] | ["bra", "uni"], [Label(label)]) => Action::Branch { label: *label },
        (["call"] | ["call", "uni"], [to @ .., Function(function), from]) => Action::Call {
            function: *function,
            to: to.first().map_or(Some(Vec::new()), |to| to.each(Operand::register))?,
            from: from.each(Operand::value)?,
        },
        (["bar", "sync"], [Operand::Value(Value::Number(0))]) => Action::Barrier,
        (["bar", "warp", "sync"], [members]) => Action::WarpBarrier { members: members.value()? },
        (
            ["shfl", "sync", "bfly", "b32"],
            [to, from, distance, Operand::Value(Value::Number(31)), members],
        ) => Action::Butterfly {
            to: to.register()?,
            from: from.value()?,
            distance: distance.value()?,
            members: members.value()?,
        },
        (["ld", "param", ty], [to, Address(from, 0)]) => copy(ty, to.register()?, *from)?,
        (["st", "param", ty], [Address(Value::Register(to), 0), from]) => {
            copy(ty, *to, from.value()?)?
        }
        (["ld", modifiers @ ..], [to, address]) => {
            let to = to.each(Operand::register)?;
            Action::Load { place: place(modifiers, address, to.len())?, to }
        }
        (["st", modifiers @ ..], [address, from]) => {
            let from = from.each(Operand::value)?;
            Action::Store { place: place(modifiers, address, from.len())?, from }
        }
        (["atom" | "red", space, name, ty], [to @ .., address, from]) => Action::Atomic {
            to: to.first().and_then(Operand::register),
            from: from.value()?,
            place: place(&[space, ty], address, 1)?,
            formula: formula(&[name, ty])?.0,
        },
        (_, [to, from @ ..]) => {
            let (formula, _) = formula(opcode).filter(|(_, arity)| *arity == from.len())?;
            let from = from.iter().map(Operand::value).collect::<Option<_>>()?;
            Action::Compute { to: to.register()?, from, formula }
        }
        _ => return None,
    })
}

fn copy(ty: &str, to: usize, from: Value) -> Option<Action> {
    Some(Action::Compute { to, from: vec![from], formula: formula(&["mov", ty])?.0 })
}

fn place(modifiers: &[&str], address: &Operand, count: usize) -> Option<Place> {
    let (space, ty) = match (modifiers, count) {
        ([space, ty], 1) | ([space, "v2", ty], 2) | ([space, "v4", ty], 4) => (*space, ty),
        _ => return None,
    };
    let space = match space {
        "global" => Space::Global,
        "shared" => Space::Shared,
        _ => return None,
    };
    let &Operand::Address(base, offset) = address else { return None };
    Some(Place { space, base, offset, ty: Ty::parse(ty)? })
}
