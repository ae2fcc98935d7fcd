//! The rewrites that `fast_math` permits.

use super::{Graph, Id, Op};

impl Graph {
    /// `root` in the form that is fastest on a target that can fuse, or on one that cannot.
    pub fn relax(&mut self, root: Id, can_fuse: bool) -> Id {
        if can_fuse { self.fuse(root) } else { self.unfuse(root) }
    }

    /// Turns each float `x * y + z` and `z - x * y` into one operation.
    pub fn fuse(&mut self, root: Id) -> Id {
        self.rewrite(root, |graph, node, args| {
            let is_product = |id: Id| graph[id].op == Op::Mul;
            let (product, addend) = match (node.op, args) {
                _ if !node.ty.is_float() || node.ty.is_half() => return None,
                (Op::Add | Op::Sub, &[addend, product]) if is_product(product) => (product, addend),
                (Op::Add, &[product, addend]) if is_product(product) => (product, addend),
                _ => return None,
            };
            let (mut x, y) = (graph[product].args[0], graph[product].args[1]);
            if node.op == Op::Sub {
                x = graph.add(Op::Neg, node.ty, &[x]);
            }
            Some(graph.add(Op::MulAdd, node.ty, &[x, y, addend]))
        })
    }

    /// Splits each fused operation, for a target that would have to emulate it.
    fn unfuse(&mut self, root: Id) -> Id {
        self.rewrite(root, |graph, node, args| {
            (node.op == Op::MulAdd).then(|| {
                let product = graph.add(Op::Mul, node.ty, &args[..2]);
                graph.add(Op::Add, node.ty, &[product, args[2]])
            })
        })
    }
}
