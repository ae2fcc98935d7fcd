//! Orders a graph's nodes so that few values are alive at once.
//!
//! The best order of a graph with shared nodes is NP-hard to find, so this compares three:
//!
//! - Depth first, taking operands from the left, which suits most expressions.
//! - Depth first, taking first the operand that needs most registers, after Sethi and Ullman. It
//!   computes a ladder of `else if`s from its last rung, one condition at a time.
//! - The order of the source, which suits statements that each build on the one before.

use super::lists::{Collect, sort_by_key};
use super::{Graph, Id, Ty};

impl Graph {
    /// The nodes that `roots` need and that are not `known`, in depth-first order.
    pub fn depth_first(&self, roots: &[Id], known: impl Fn(Id) -> bool) -> Vec<Id> {
        self.walk(roots, known, |_| {})
    }

    /// An order that keeps fewer values alive than `usual` does, if there is one.
    pub fn better_order(&self, roots: &[Id], usual: &[Id]) -> Option<Vec<Id>> {
        let needs = self.needs();
        let neediest_first = |args: &mut [Id]| sort_by_key(args, |arg| usize::MAX - needs[arg.0]);
        let orders = [
            self.depth_first(roots, |_| false),
            self.walk(roots, |_| false, neediest_first),
            self.reachable(roots),
        ];
        let best = orders.into_iter().min_by_key(|order| self.pressure(roots, order))?;
        (self.pressure(roots, &best) < self.pressure(roots, usual)).then_some(best)
    }

    /// A graph can be far deeper than the stack, so this does not recurse.
    fn walk(
        &self,
        roots: &[Id],
        known: impl Fn(Id) -> bool,
        arrange: impl Fn(&mut [Id]),
    ) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.len()]);
        let mut stack = roots.iter().rev().map(|&root| (root, false)).collect_vec();
        while let Some((id, has_operands)) = stack.pop() {
            if has_operands {
                order.push(id);
            } else if !known(id) && !std::mem::replace(&mut seen[id.0], true) {
                let mut args = self[id].args.clone();
                arrange(&mut args);
                stack.push((id, true));
                while let Some(arg) = args.pop() {
                    stack.push((arg, false));
                }
            }
        }
        order
    }

    /// The registers that each node would take to compute, if nothing were shared.
    fn needs(&self) -> Vec<usize> {
        let mut needs: Vec<usize> = Vec::with_capacity(self.len());
        for node in &self.nodes {
            let mut of_args = node.args.iter().map(|arg| needs[arg.0]).collect_vec();
            of_args.retain(|&need| need > 0);
            sort_by_key(&mut of_args, |&need| need);
            let while_others_wait = of_args.iter().rev().zip(0..).map(|(need, held)| need + held);
            needs.push(while_others_wait.max().unwrap_or(usize::from(!node.args.is_empty())));
        }
        needs
    }

    /// The most computed values that `order` keeps alive at once. A truth value counts twice,
    /// since mask registers are the scarcest.
    fn pressure(&self, roots: &[Id], order: &[Id]) -> usize {
        let (mut is_live, mut live, mut most) = (vec![false; self.len()], 0, 0);
        let weight = |id: Id| match &self[id] {
            node if node.args.is_empty() => 0,
            node => 1 + usize::from(node.ty == Ty::Bool),
        };
        let mut revive = |ids: &[Id]| -> usize {
            let is_new = |id: &&Id| !std::mem::replace(&mut is_live[id.0], true);
            ids.iter().filter(is_new).map(|&id| weight(id)).sum()
        };
        live += revive(roots);
        for &id in order.iter().rev() {
            most = most.max(live);
            live = live - weight(id) + revive(&self[id].args);
        }
        most
    }
}
