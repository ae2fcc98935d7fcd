//! Facts about a graph that let a schedule do less work.

use super::lists::{Collect, sort_by_key};
use super::{Graph, Id, Op};

impl Graph {
    /// For each node, whether it is never NaN, given that the inputs in the bit set `numbers`
    /// never are.
    pub fn numbers(&self, numbers: u64) -> Vec<bool> {
        let mut facts: Vec<bool> = Vec::with_capacity(self.len());
        for node in &self.nodes {
            let arg = |at: usize| facts[node.args[at].0];
            facts.push(match node.op {
                _ if !node.ty.is_float() => true,
                Op::Input(_) => node.inputs & numbers != 0,
                Op::Literal(bits) => !node.ty.float_value(bits).is_nan(),
                Op::Min | Op::Max => arg(0) || arg(1),
                Op::Select => arg(1) && arg(2),
                Op::Neg | Op::Abs | Op::CopySign | Op::Round(_) | Op::Cast(_) => arg(0),
                _ => false,
            });
        }
        facts
    }

    /// The nodes that `roots` need, other than inputs and constants.
    pub fn operations(&self, roots: &[Id]) -> impl Iterator<Item = &super::Node> {
        self.reachable(roots).into_iter().map(|id| &self[id]).filter(|node| !node.args.is_empty())
    }

    /// The largest parts of `root` that depend on no input outside the bit set `inputs`, and on
    /// some input in it unless it is empty. A loop computes them once, outside the loops over
    /// the other inputs.
    pub fn frontier(&self, root: Id, inputs: u64) -> Vec<Id> {
        let inside = |id: &Id| self[*id].inputs & !inputs == 0;
        let users = self.reachable(&[root]).into_iter().filter(|id| !inside(id));
        let mut frontier = users
            .flat_map(|id| self[id].args.clone())
            .chain([root])
            .filter(|id| inside(id) && (inputs == 0 || self[*id].inputs != 0))
            .collect_vec();
        sort_by_key(&mut frontier, |id| id.0);
        frontier.dedup();
        frontier
    }

    /// How many operands of the nodes that `root` needs are `id`.
    pub fn uses(&self, root: Id, id: Id) -> usize {
        let users = self.reachable(&[root]);
        users.iter().flat_map(|&user| &self[user].args).filter(|&&arg| arg == id).count()
    }

    pub fn contains(&self, roots: &[Id], test: impl Fn(&super::Node) -> bool) -> bool {
        self.reachable(roots).into_iter().any(|id| test(&self[id]))
    }

    /// Whether a zero may have either sign, as Rust allows of `min` and `max`.
    pub fn zero_sign_is_free(&self, roots: &[Id]) -> bool {
        self.contains(roots, |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max))
    }

    /// Whether `root` is `input` plus or minus terms that do not depend on it.
    pub fn adds_to(&self, root: Id, input: usize) -> bool {
        self.adds(root, input, false)
    }

    /// The same, but in any type, as a half float is summed in `f32`.
    pub fn adds_through_casts(&self, root: Id, input: usize) -> bool {
        self.adds(root, input, true)
    }

    fn adds(&self, root: Id, input: usize, through_casts: bool) -> bool {
        let free = |id: Id| self[id].inputs >> input & 1 == 0;
        let facts = self.translate::<bool, ()>(&[root], |id, adds| {
            Ok(match (self[id].op, &self[id].args[..]) {
                (Op::Input(position), _) => position == input,
                (Op::Add, &[x, y]) => (adds[0] && free(y)) || (free(x) && adds[1]),
                (Op::Cast(_), _) => through_casts && adds[0],
                (Op::Sub, &[_, y]) => adds[0] && free(y),
                (Op::MulAdd, &[x, y, _]) => free(x) && free(y) && adds[2],
                (Op::Select, &[condition, ..]) => free(condition) && adds[1] && adds[2],
                _ => false,
            })
        });
        facts.is_ok_and(|facts| facts[0])
    }

    /// The factors, if `root` is `addend + x * y`, fused or not.
    pub fn product_added_to(&self, root: Id, addend: Id) -> Option<[Id; 2]> {
        let product = match (self[root].op, &self[root].args[..]) {
            (Op::MulAdd, &[x, y, z]) if z == addend => return Some([x, y]),
            (Op::Add, &[x, y]) if x == addend => y,
            (Op::Add, &[x, y]) if y == addend => x,
            _ => return None,
        };
        let product = &self[product];
        (product.op == Op::Mul).then(|| [product.args[0], product.args[1]])
    }

    /// `root` with the operands of each difference in one order, where only its magnitude is used.
    /// That shows a distance to be the same function of either input.
    pub fn order_differences(&mut self, root: Id) -> Id {
        self.rewrite(root, |graph, node, args| {
            let uses = match node.op {
                Op::Abs => 1,
                Op::Mul | Op::MulAdd if args[0] == args[1] => 2,
                _ => return None,
            };
            let mut terms = Some(&graph[args[0]]).filter(|it| it.op == Op::Sub)?.args.clone();
            sort_by_key(&mut terms, |id| id.0);
            let mut args = args.to_vec();
            args[..uses].fill(graph.add(Op::Sub, node.ty, &terms));
            Some(graph.add(node.op, node.ty, &args))
        })
    }

    /// `root` with inputs `first` and `second` in each other's positions.
    pub fn exchange_inputs(&mut self, root: Id, first: usize, second: usize) -> Id {
        self.rewrite(root, |graph, node, _| match node.op {
            Op::Input(at) if at == first => Some(graph.add(Op::Input(second), node.ty, &[])),
            Op::Input(at) if at == second => Some(graph.add(Op::Input(first), node.ty, &[])),
            _ => None,
        })
    }
}
