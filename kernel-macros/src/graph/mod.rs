//! The typed expression graph: what a function computes, with no trace of how it was written.

pub mod analysis;
pub mod elementary;
pub mod fast_math;
pub mod lists;
mod op;
mod order;
mod patterns;
pub mod rust;
mod ty;

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Index;

use self::lists::Collect;

pub use op::{Comparison, Exchange, Op, Reduction, Rounding, Unit};
pub use ty::Ty;

/// A node's position in its graph. Operands come before their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub ty: Ty,
    pub args: Vec<Id>,
    /// Bit `i` is set if the value depends on input `i`. The last bit stands for all the rest.
    pub inputs: u64,
}

/// Equal expressions share a node, so comparing two [`Id`]s compares two expressions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    nodes: Vec<Node>,
    known: HashMap<Node, Id>,
}

impl Graph {
    pub fn add(&mut self, op: Op, ty: Ty, args: &[Id]) -> Id {
        // A whole number needs no rounding.
        if let Op::Round(_) = op
            && let Op::Round(_) = self[args[0]].op
        {
            return args[0];
        }
        let mut args = args.to_vec();
        if op.commutes() && args[0] > args[1] {
            args.swap(0, 1);
        }
        let own = if let Op::Input(position) = op { 1 << position.min(63) } else { 0 };
        let inputs = args.iter().fold(own, |inputs, &arg| inputs | self[arg].inputs);
        *self.known.entry(Node { op, ty, args, inputs }).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            Id(self.nodes.len() - 1)
        })
    }

    pub fn bits(&mut self, ty: Ty, bits: u64) -> Id {
        self.add(Op::Literal(bits & ty.ones()), ty, &[])
    }

    /// A literal `f32` or `f64`.
    pub fn float(&mut self, ty: Ty, value: f64) -> Id {
        self.bits(ty, if ty == Ty::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn compare(&mut self, comparison: Comparison, left: Id, right: Id) -> Id {
        self.add(Op::Compare(comparison, self[left].ty), Ty::Bool, &[left, right])
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.add(Op::Select, self[then].ty, &[condition, then, otherwise])
    }

    pub fn cast(&mut self, value: Id, to: Ty) -> Id {
        let from = self[value].ty;
        if from == to { value } else { self.add(Op::Cast(from), to, &[value]) }
    }

    pub fn bitcast(&mut self, value: Id, to: Ty) -> Id {
        let from = self[value].ty;
        if from == to { value } else { self.add(Op::Bitcast(from), to, &[value]) }
    }

    pub fn literal(&self, id: Id) -> Option<u64> {
        if let Op::Literal(bits) = self[id].op { Some(bits) } else { None }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The nodes that `roots` need, operands first.
    pub fn reachable(&self, roots: &[Id]) -> Vec<Id> {
        let mut needed = vec![false; self.len()];
        roots.iter().for_each(|root| needed[root.0] = true);
        for index in (0..self.len()).rev() {
            if needed[index] {
                self.nodes[index].args.iter().for_each(|arg| needed[arg.0] = true);
            }
        }
        (0..self.len()).filter(|&index| needed[index]).map(Id).collect_vec()
    }

    /// Translates what `roots` need, operands first, and returns the roots' translations.
    pub fn translate<T: Copy, E>(
        &self,
        roots: &[Id],
        mut rule: impl FnMut(Id, &[T]) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        let mut done: Vec<Option<T>> = vec![None; self.len()];
        let translations = |done: &[Option<T>], ids: &[Id]| -> Vec<T> {
            ids.iter().map(|id| done[id.0].expect("operands come first")).collect_vec()
        };
        for id in self.reachable(roots) {
            done[id.0] = Some(rule(id, &translations(&done, &self[id].args))?);
        }
        Ok(translations(&done, roots))
    }

    /// Rebuilds `root` in this graph. Where `rule` declines, a node keeps its operation.
    pub fn rewrite(
        &mut self,
        root: Id,
        mut rule: impl FnMut(&mut Graph, &Node, &[Id]) -> Option<Id>,
    ) -> Id {
        let before = self.clone();
        let Ok(roots) = before.translate::<_, Infallible>(&[root], |id, args| {
            let node = &before[id];
            Ok(rule(self, node, args).unwrap_or_else(|| self.add(node.op, node.ty, args)))
        });
        roots[0]
    }
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }
}
