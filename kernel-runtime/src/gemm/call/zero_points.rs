//! Zero points as the caller gives them, and the sums of lines from which they are corrected.

use super::{Job, Operand, Options};
use crate::gemm::output::{Corrections, Store};
use crate::gemm::pack::Side;
use crate::gemm::parallel::Threading;
use crate::gemm::table::Table;
use crate::number::{Number, convert};
use crate::pool::Buffer;
use crate::{Error, MatMut, MatRef};

/// What is subtracted from each element of an operand: one value, or a slice with one for each
/// row of A or column of B.
#[derive(Clone, Copy, Debug)]
pub struct ZeroPoint<'a, T>(Values<'a, T>);

#[derive(Clone, Copy, Debug)]
enum Values<'a, T> {
    One(T),
    Each(&'a [T]),
}

impl<T: Number> From<T> for ZeroPoint<'_, T> {
    fn from(value: T) -> Self {
        Self(Values::One(value))
    }
}

impl<'a, T> From<&'a [T]> for ZeroPoint<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self(Values::Each(values))
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for ZeroPoint<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        Self(Values::Each(values))
    }
}

impl<'a, T> From<&'a Vec<T>> for ZeroPoint<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        Self(Values::Each(values))
    }
}

impl<T: Number> ZeroPoint<'_, T> {
    pub(super) fn check(&self, what: &'static str, expected: usize) -> Result<(), Error> {
        match self.0 {
            Values::Each(values) if values.len() != expected => {
                Err(Error::Length { what, found: values.len(), expected })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        match self.0 {
            Values::One(value) => value == T::ZERO,
            Values::Each(values) => values.iter().all(|&value| value == T::ZERO),
        }
    }

    pub(super) fn get<Acc: Number>(&self, line: usize) -> Acc {
        convert(match self.0 {
            Values::One(value) => value,
            Values::Each(values) => values[line],
        })
    }
}

impl<A: Number, B: Number, Acc: Number> Job<'_, A, B, Acc> {
    /// The sums of A's rows and B's columns are themselves products, with a line of ones. They
    /// are kept in a buffer that is left in `room`.
    pub(super) fn corrections<'r>(
        &self,
        table: &Table<A, B, Acc>,
        [m, n, k]: [usize; 3],
        room: &'r mut Option<Buffer>,
    ) -> Result<Option<Corrections<'r, Acc>>, Error> {
        let Some((p, q)) = self.zero_points.filter(|(p, q)| !(p.is_zero() && q.is_zero())) else {
            return Ok(None);
        };
        let multiply = |a: Operand<A>, b: Operand<B>, c: MatMut<Acc>| {
            let threading = Threading { split: None, ..self.options.threading };
            let options = Options { threading, ..Options::default() };
            Job { options, ..Job::new(a, b) }.run(table, &Store::<Acc, Acc>::default(), c.into())
        };
        let lines = m.saturating_add(n);
        let buffer = room.insert(Buffer::take(lines.saturating_mul(2 * size_of::<Acc>()))?);
        let (of_rows, of_columns) = buffer.zeros::<Acc>(2 * lines).split_at_mut(2 * m);

        let (a_points, a_sums) = of_rows.split_at_mut(m);
        if !q.is_zero() {
            let one = [B::ONE];
            let ones = MatRef::strided(&one, 0, (k, 1), (0, 0))?;
            self.a.line_sums(Side::Lhs, a_sums, |sums| {
                multiply(self.a, ones.into(), MatMut::col_major(sums, m, 1)?)
            })?;
        }
        let depth: Acc = convert(k as u64);
        for (row, (point, sum)) in a_points.iter_mut().zip(&mut *a_sums).enumerate() {
            *point = p.get(row);
            *sum = sum.minus(depth.times(*point));
        }

        let (b_points, b_sums) = of_columns.split_at_mut(n);
        b_points.iter_mut().enumerate().for_each(|(col, point)| *point = q.get(col));
        if !p.is_zero() {
            let one = [A::ONE];
            let ones = MatRef::strided(&one, 0, (1, k), (0, 0))?;
            self.b.line_sums(Side::Rhs, b_sums, |sums| {
                multiply(ones.into(), self.b, MatMut::row_major(sums, 1, n)?)
            })?;
        }
        Ok(Some(Corrections { points: [a_points, b_points], totals: [a_sums, b_sums] }))
    }
}
