//! What zero points take from finished sums, so that the kernel's own loop never sees them:
//!
//! `Σ (a − p)(b − q) = Σ ab − q (Σ a − k p) − p Σ b`

use crate::Number;

/// By axis: a zero point and a sum for each row of C, and for each column.
pub struct Corrections<'a, Acc> {
    pub points: [&'a [Acc]; 2],
    pub totals: [&'a [Acc]; 2],
}

impl<Acc: Number> Corrections<'_, Acc> {
    /// Corrects sums that run along `axis` from `first`, at `line` of the other axis.
    pub fn apply(&self, sums: &mut [Acc], axis: usize, line: usize, first: usize) {
        let (point, total) = (self.points[1 - axis][line], self.totals[1 - axis][line]);
        let (points, totals) = (&self.points[axis][first..], &self.totals[axis][first..]);
        for ((sum, &own_point), &own_total) in sums.iter_mut().zip(points).zip(totals) {
            *sum = sum.minus(point.times(own_total)).minus(own_point.times(total));
        }
    }
}
