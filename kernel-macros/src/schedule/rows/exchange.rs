//! Removes `swap_pairs` and `swap_halves` from a rule.
//!
//! Exchanging the elements of a result is the same as exchanging those of each row that it was
//! computed from. So each exchange moves down to the operands, and an operand that meets one gains a
//! twin: a copy in that order, which the runtime makes before anything is written.

use std::convert::Infallible;

use super::rule::{Exchanged, Operand, Role, Rule};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Exchange, Graph, Op};

/// The orders of a row, as a set of bits: none, either exchange, or both.
const ORDERS: usize = 4;

fn bit(exchange: Exchange) -> usize {
    1 << exchange as usize
}

impl Rule {
    pub fn without_exchanges(mut self) -> Rule {
        let (roots, count) = (self.roots(), self.operands.len());
        let is_used = |&exchange: &Exchange| {
            self.graph.contains(&roots, |node| node.op == Op::Exchange(exchange))
        };
        // The two commute only if no pair lies across the middle.
        self.width_multiple =
            1 << [Exchange::Pairs, Exchange::Halves].into_iter().filter(is_used).count();
        if self.width_multiple == 1 {
            return self;
        }

        // Each value in every order. Input `at + order * count` is operand `at` in that order.
        let mut all = Graph::default();
        let Ok(orders) = self.graph.translate::<[_; ORDERS], Infallible>(&roots, |id, args| {
            let node = &self.graph[id];
            Ok(std::array::from_fn(|order| match node.op {
                Op::Input(at) if self.operands[at].role.is_row() => {
                    all.add(Op::Input(at + order * count), node.ty, &[])
                }
                Op::Exchange(exchange) => args[0][order ^ bit(exchange)],
                Op::Reduce(_) => all.add(node.op, node.ty, &[args[0][0]]),
                op => all.add(op, node.ty, &args.iter().map(|arg| arg[order]).collect_vec()),
            }))
        });

        let (roots, mut graph) = (orders.iter().map(|it| it[0]).collect_vec(), Graph::default());
        let Ok(roots) = all.translate::<_, Infallible>(&roots, |id, args| {
            let op = match all[id].op {
                Op::Input(at) if at >= count => Op::Input(self.add_twin(at % count, at / count)),
                op => op,
            };
            Ok(graph.add(op, all[id].ty, args))
        });
        self.writes.iter_mut().zip(roots).for_each(|(write, root)| write.1 = root);
        Rule { graph, ..self }
    }

    fn add_twin(&mut self, source: usize, order: usize) -> usize {
        let [pairs, halves] =
            [Exchange::Pairs, Exchange::Halves].map_each(|it| order & bit(it) != 0);
        let Operand { role, ty, .. } = self.operands[source];
        let role = if role == Role::PerCol { role } else { Role::Table };
        self.exchanged.push(Exchanged { source, pairs, halves });
        self.operands.push(Operand { role, ty, is_mutable: false });
        self.operands.len() - 1
    }
}
