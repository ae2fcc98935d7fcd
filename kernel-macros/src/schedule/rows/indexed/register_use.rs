//! What a routine keeps in registers, and what it gives up first when they run short.

use super::Plan;
use crate::ir::Class;
use crate::schedule::rows::walk::BLOCK;

/// Whatever is not held is read from the routine's arguments at each use.
#[derive(Clone, Copy)]
pub struct RegisterUse {
    /// Whether the first sums are taken once for each run, and early.
    pub(super) early: bool,
    /// Those of the pass that writes.
    pub(super) constants: bool,
    /// Of the tables and entries that are written.
    pub(super) starts: bool,
    pub(super) loop_constants: bool,
    pub(super) pointers: bool,
    pub(super) hyperparameters: bool,
    /// How many vectors of a row are computed side by side, where that pays.
    pub(super) vectors: usize,
}

impl RegisterUse {
    pub fn everything(plan: &Plan) -> Self {
        let (target, early) = (plan.target, plan.can_sum_early());
        // A refined root takes many registers.
        let each = if plan.stages.iter().any(|stage| stage.pass.divides()) { 8 } else { 4 };
        let vectors =
            (target.backend().registers(target, Class::Vector).len() / each).clamp(1, BLOCK);
        Self {
            early,
            constants: true,
            starts: true,
            loop_constants: true,
            pointers: true,
            hyperparameters: true,
            vectors,
        }
    }

    /// The next best, for a routine that needs too many registers of this class.
    pub fn less(self, class: Class) -> Option<Self> {
        Some(match class {
            Class::Scalar if self.starts => Self { starts: false, ..self },
            Class::Scalar if self.loop_constants => Self { loop_constants: false, ..self },
            Class::Scalar if self.early => Self { early: false, loop_constants: true, ..self },
            Class::Scalar if self.pointers => Self { pointers: false, ..self },
            Class::Vector if self.constants => Self { constants: false, ..self },
            Class::Vector | Class::Mask if self.vectors > 1 => {
                Self { vectors: self.vectors / 2, ..self }
            }
            Class::Vector if self.early => Self { early: false, ..self },
            Class::Vector if self.hyperparameters => Self { hyperparameters: false, ..self },
            Class::Mask if self.loop_constants => Self { loop_constants: false, ..self },
            _ => return None,
        })
    }
}
