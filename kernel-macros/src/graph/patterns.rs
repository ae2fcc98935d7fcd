//! Recognises the folds for which CPUs have instructions of their own.

use super::lists::{Collect, MapEach};
use super::{Graph, Id, Op, Ty};

impl Ty {
    /// Whether every value of `other` is one of this type.
    pub fn holds(self, other: Ty) -> bool {
        if self.is_integer() && other.is_integer() {
            return self.range().0 <= other.range().0 && other.range().1 <= self.range().1;
        }
        self == other || (self.is_float() && other.is_float() && self.bytes() > other.bytes())
    }
}

impl Graph {
    /// `id` without a last cast to a half float. Storing a half rounds it, so it need not be rounded
    /// and widened first.
    pub fn before_rounding(&self, id: Id) -> Id {
        match self[id].op {
            Op::Cast(_) | Op::CastTowardZero if self[id].ty.is_half() => self[id].args[0],
            _ => id,
        }
    }

    /// Drops a multiplication by 1 or an addition of -0, neither of which changes a number.
    pub fn without_identities(&mut self, node: &super::Node, args: &[Id]) -> Option<Id> {
        let (one, zero) = (self.float(Ty::F32, 1.0), self.float(Ty::F32, -0.0));
        let other = |x: Id, y: Id, known| (x == known).then_some(y).or((y == known).then_some(x));
        let mut add = |op, x, y| {
            let identity = if op == Op::Mul { one } else { zero };
            other(x, y, identity).unwrap_or_else(|| self.add(op, Ty::F32, &[x, y]))
        };
        match (node.op, args) {
            _ if node.ty != Ty::F32 => None,
            (Op::Add | Op::Mul, &[x, y]) => Some(add(node.op, x, y)),
            (Op::MulAdd, &[x, y, addend]) if addend == zero => Some(add(Op::Mul, x, y)),
            (Op::MulAdd, &[x, y, addend]) => other(x, y, one).map(|x| add(Op::Add, x, addend)),
            _ => None,
        }
    }

    /// `id` without the casts around it that change no value.
    fn uncast(&self, mut id: Id) -> Id {
        while matches!(self[id].op, Op::Cast(from) if self[id].ty.holds(from)) {
            id = self[id].args[0];
        }
        id
    }

    /// Whether `nodes` are the two `inputs`, in either order, at most widened.
    fn are_inputs(&self, nodes: &[Id], [x, y]: [Id; 2]) -> bool {
        let nodes = nodes.iter().map(|&id| self.uncast(id)).collect_vec();
        nodes == [x, y] || nodes == [y, x]
    }

    /// What `root` adds to `acc`, if it is their sum.
    fn term(&self, root: Id, acc: Id) -> Option<Id> {
        match (self[root].op, &self[root].args[..]) {
            (Op::Add, &[x, y]) if x == acc => Some(y),
            (Op::Add, &[x, y]) if y == acc => Some(x),
            _ => None,
        }
    }

    /// Whether `root` adds to `acc` the product of `inputs`, computed in `acc`'s type or in one
    /// in which it cannot overflow.
    pub fn adds_product(&self, root: Id, acc: Id, inputs: [Id; 2]) -> bool {
        if let Some(factors) = self.product_added_to(root, acc) {
            return self.are_inputs(&factors, inputs);
        }
        let Some(product) = self.term(root, acc).map(|term| &self[self.uncast(term)]) else {
            return false;
        };
        let fits = || {
            let [x, y] = inputs.map_each(|id| self[id].ty.range());
            let (least, greatest) = product.ty.range();
            let corners = [x.0 * y.0, x.0 * y.1, x.1 * y.0, x.1 * y.1];
            corners.iter().all(|corner| (least..=greatest).contains(corner))
        };
        product.op == Op::Mul
            && product.ty.is_integer()
            && self.are_inputs(&product.args, inputs)
            && fits()
    }

    /// The bit operation, if `root` adds to `acc` the count of ones in that of `inputs`.
    pub fn adds_bit_count(&self, root: Id, acc: Id, inputs: [Id; 2]) -> Option<Op> {
        let mut count = self.term(root, acc)?;
        // Every integer type holds a count of bits.
        while matches!(self[count].op, Op::Cast(from) if from.is_integer()) {
            count = self[count].args[0];
        }
        let bits = &self[*self[count].args.first().filter(|_| self[count].op == Op::CountOnes)?];
        let is_bitwise = matches!(bits.op, Op::And | Op::Or | Op::Xor);
        (is_bitwise && inputs.iter().all(|input| bits.args.contains(input))).then_some(bits.op)
    }

    /// The node that masks `input`, widened or not, and its literal, if `root` makes no other use of the input.
    pub fn only_masks(&self, root: Id, input: Id) -> Option<(Id, u64)> {
        let reachable = self.reachable(&[root]);
        let is_user = |&&id: &&Id| {
            self.uncast(id) != input && self[id].args.iter().any(|&it| self.uncast(it) == input)
        };
        let &[&user] = &reachable.iter().filter(is_user).collect_vec()[..] else { return None };
        self[user].args.iter().find_map(|&arg| match (self[user].op, self[arg].op) {
            (Op::And, Op::Literal(mask)) => Some((user, mask)),
            _ => None,
        })
    }

    /// The wider type to which `root` converts `input` before any other use of it.
    pub fn only_widens(&self, root: Id, input: Id) -> Option<Ty> {
        let reachable = self.reachable(&[root]);
        let mut users = reachable.iter().filter(|&&id| self[id].args.contains(&input));
        match (users.next(), users.next()) {
            (Some(&cast), None) if self.uncast(cast) == input => {
                Some(self[cast].ty).filter(|ty| ty.bytes() > self[input].ty.bytes())
            }
            _ => None,
        }
    }
}
