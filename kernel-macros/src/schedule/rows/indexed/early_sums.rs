//! Takes a rule's first sums a few rows early, where they need nothing but the batch.
//!
//! A sum, a root, a division and a store are one chain, too long for a CPU to overlap many of. So
//! the pass that writes one row also sums a later one, and a ring holds the totals in between. The indices
//! of a bag share their row of the batch, whose totals are then copied instead.

use super::reduce::Reducer;
use super::{Position, RowLoop, SLOTS, single};
use crate::graph::lists::{Collect, MapEach};
use crate::ir::{Address, Condition, Inst, Int, IntOp, Label, Reg, Source};
use crate::schedule::rows::partials::SCALAR_BYTES;

/// The rows by which the sums lead, and so the totals in each sum's ring.
const LEAD: usize = 4;
const RING_BYTES: usize = 4 * LEAD;

#[derive(Clone, Copy)]
pub(super) struct EarlySums {
    /// Holds the bytes from a row of the batch to the one that is summed with it.
    lead: Address,
    /// Holds the cursor from which `lead` does not apply: near the end, or anywhere among pairs.
    limit: Address,
    /// Holds the row of the batch that was summed last.
    summed: Address,
    rings: Address,
    /// Where the current row's totals are in the rings.
    place: Reg,
    /// The row of the first batch to sum.
    batch: Reg,
    /// Finds that row past the limit, and comes back.
    detour: [Label; 2],
}

impl EarlySums {
    fn ring(&self, sum: usize) -> Address {
        Address { index: Some((self.place, 1)), ..self.rings }.plus(sum * RING_BYTES)
    }
}

impl<'a> RowLoop<'a, '_> {
    /// Sums the first rows, if the routine is to take its sums early.
    pub(super) fn start_early_sums(&mut self, cursor: Reg, batch: Reg) -> Option<EarlySums> {
        let slots = self.slots + 3 + self.plan.stages[0].reductions.len() * RING_BYTES / 8;
        if !self.held.early || slots > SLOTS {
            return None;
        }
        let [lead, limit, summed, rings] = [0, 1, 2, 3].map(|at| self.slot(self.slots + at));
        self.slots = slots;
        let [item, batch] = [cursor, batch].map_each(|start| self.b.scalar(start));
        let (place, detour) = (self.b.scalar(0), [(); 2].map_each(|()| self.b.label()));
        let early = EarlySums { lead, limit, summed, rings, place, batch, detour };
        self.b.push(Inst::StoreInt { to: summed, value: place });

        let (again, [found, filled]) = (self.b.here(), [(); 2].map_each(|()| self.b.label()));
        let step = self.b.scalar(self.field("step"));
        self.b.branch(step, Condition::AtMost, 8, found);
        self.find_batch_row_of_pair(item, batch);
        self.b.place(found);
        let totals = self.reduce(&self.plan.stages[0], Position::in_batch(batch));
        self.record(early, totals);
        self.b.advance(item, self.field("step"));
        self.b.advance(batch, self.field("stride"));
        self.b.branch(item, Condition::Equal, self.field("end"), filled);
        self.b.branch(place, Condition::NotEqual, 0, again);
        self.b.place(filled);
        self.b.push(Inst::Set { dst: place, value: Int::Imm(0) });

        let bytes = self.times_lead("stride");
        self.b.push(Inst::StoreInt { to: lead, value: bytes });
        let (last, chosen) = (self.b.scalar(0), self.b.label());
        let step = self.b.scalar(self.field("step"));
        self.b.branch(step, Condition::Greater, 8, chosen);
        let items = self.times_lead("step");
        self.b.push(Inst::Set { dst: last, value: self.field("end").into() });
        self.b.subtract(last, items);
        self.b.place(chosen);
        self.b.push(Inst::StoreInt { to: limit, value: last });
        Some(early)
    }

    fn times_lead(&mut self, field: &str) -> Reg {
        let value = self.b.scalar(self.field(field));
        self.b.int(IntOp::Mul, value, LEAD)
    }

    /// Code for outside the loop. With no row so far ahead, the current one is summed in vain.
    pub(super) fn lay_detour(&mut self, early: EarlySums, cursor: Reg, batch: Reg) {
        let [out, back] = early.detour;
        self.b.place(out);
        self.b.push(Inst::Set { dst: early.batch, value: batch.into() });
        let item = self.times_lead("step");
        self.b.advance(item, cursor);
        self.b.branch(item, Condition::AtLeastUnsigned, self.field("end"), back);
        self.find_batch_row_of_pair(item, early.batch);
        self.b.push(Inst::Jump(back));
    }

    /// Takes the current row's totals from the rings.
    pub(super) fn recall(&mut self, early: EarlySums) {
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        for (at, sum) in self.plan.stages[0].reductions.iter().enumerate() {
            self.scalars[sum.0] = Some(self.b.load(Source::Splat(early.ring(at), 4)).into());
        }
    }

    /// Finds the row that leads the one at `batch`.
    pub(super) fn look_ahead(&mut self, early: EarlySums, cursor: Reg, batch: Reg) {
        let [out, back] = early.detour;
        self.b.branch(cursor, Condition::AtLeastUnsigned, early.limit, out);
        self.b.push(Inst::Set { dst: early.batch, value: batch.into() });
        self.b.advance(early.batch, early.lead);
        self.b.place(back);
    }

    /// If that row is the one that was summed last: runs `write`, records the same totals, and goes to `done`.
    pub(super) fn reuse_totals(
        &mut self,
        early: EarlySums,
        done: Label,
        write: impl FnOnce(&mut Self),
    ) {
        let differs = self.b.label();
        self.b.branch(early.batch, Condition::NotEqual, early.summed, differs);
        write(self);
        let before = self.b.int(IntOp::Add, early.place, RING_BYTES - 4);
        let before = EarlySums { place: self.b.int(IntOp::And, before, RING_BYTES - 1), ..early };
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        let sums = 0..self.plan.stages[0].reductions.len();
        let totals = sums.map(|at| self.b.load(Source::Splat(before.ring(at), 4))).collect_vec();
        self.record(early, totals);
        self.b.push(Inst::Jump(done));
        self.b.place(differs);
        self.b.push(Inst::StoreInt { to: early.summed, value: early.batch });
    }

    pub(super) fn start_sums(&mut self, early: EarlySums) -> Reducer<'a> {
        Reducer::new(self, &self.plan.stages[0], Position::in_batch(early.batch))
    }

    /// Puts totals in the place of the oldest.
    pub(super) fn record(&mut self, early: EarlySums, totals: Vec<Reg>) {
        self.b.push(Inst::VectorBytes(SCALAR_BYTES));
        for (at, total) in totals.into_iter().enumerate() {
            self.b.store(single(early.ring(at), 4), total.into());
        }
        let place = early.place;
        self.b.advance(place, 4);
        let last = Int::from(RING_BYTES - 1);
        self.b.push(Inst::Int { op: IntOp::And, dst: place, left: place, right: last });
    }
}
