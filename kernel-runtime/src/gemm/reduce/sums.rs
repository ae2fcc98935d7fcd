//! The sum of each row. Floats are summed in `f64`, and integers wrap.

use std::sync::Mutex;

use super::value::Value;
use super::{Order, Reducer, Reducible, lock};
use crate::Error;
use crate::epilogue::Sealed;
use crate::pool::room_for;

/// A row is summed in this many lanes, so that no addition waits for the last.
const LANES: usize = 8;

#[doc(hidden)]
pub struct RowSums<'a, T> {
    sums: Mutex<&'a mut [T]>,
    order: Order,
}

#[doc(hidden)]
pub struct Totals<T: Reducible>(Vec<<T as Value>::Total>);

impl<'a, T> RowSums<'a, T> {
    pub fn new(sums: &'a mut [T], is_reproducible: bool) -> Self {
        Self {
            sums: Mutex::new(sums),
            order: if is_reproducible { Order::Sequential } else { Order::Fixed },
        }
    }
}

impl<T: Reducible> Sealed for RowSums<'_, T> {}

impl<T: Reducible> Reducer for RowSums<'_, T> {
    type Value = T;
    type Band = Totals<T>;

    fn order(&self) -> Order {
        self.order
    }

    fn check(&self, [expected, _]: [usize; 2]) -> Result<(), Error> {
        match lock(&self.sums).len() {
            found if found == expected => Ok(()),
            found => Err(Error::Length { what: "the slice of row sums", found, expected }),
        }
    }

    fn start(&self, rows: usize) -> Result<Totals<T>, Error> {
        let mut totals = room_for(rows)?;
        totals.resize(rows, Default::default());
        Ok(Totals(totals))
    }

    #[inline(always)]
    fn add<'v, const ARE_ROWS: bool>(
        &self,
        Totals(totals): &mut Totals<T>,
        [row, _]: [usize; 2],
        [lines, _]: [usize; 2],
        line: impl Fn(usize) -> &'v [T],
    ) {
        for (at, values) in (0..lines).map(line).enumerate() {
            if !ARE_ROWS {
                add_each(&mut totals[row..], values);
                continue;
            }
            let total = &mut totals[row + at];
            if self.order == Order::Sequential {
                values.iter().for_each(|value| *total = T::plus(*total, value.widened()));
                continue;
            }
            let (mut lanes, (whole, rest)) =
                ([Default::default(); LANES], values.as_chunks::<LANES>());
            whole.iter().for_each(|values| add_each(&mut lanes, values));
            add_each(&mut lanes, rest);
            *total = lanes.into_iter().fold(*total, T::plus);
        }
    }

    fn merge(&self, Totals(totals): &mut Totals<T>, Totals(later): Totals<T>) {
        totals.iter_mut().zip(later).for_each(|(total, term)| *total = T::plus(*total, term));
    }

    fn finish(&self, Totals(totals): Totals<T>, first_row: usize) {
        let sums = &mut lock(&self.sums)[first_row..];
        sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = T::from_total(total));
    }
}

#[inline(always)]
fn add_each<T: Value>(totals: &mut [T::Total], values: &[T]) {
    totals
        .iter_mut()
        .zip(values)
        .for_each(|(total, value)| *total = T::plus(*total, value.widened()));
}
