//! The smallest or the largest values of each row, and their columns.
//!
//! A row keeps a list of candidates. Whenever that is twice as long as is wanted, the worse half is dropped,
//! and the worst that remains becomes the row's limit. Nearly every value then costs one comparison with
//! that limit, in a vector of others.

use std::sync::Mutex;

use super::{Order, Reducer, Reducible, lock};
use crate::pool::room_for;
use crate::{Error, MatMut};

/// The values that are compared with their limits before any branch.
const COMPARED: usize = u64::BITS as usize;

#[doc(hidden)]
pub struct Selection<'a, T, const LARGEST: bool> {
    /// The values, and their columns.
    outputs: Mutex<(MatMut<'a, T>, MatMut<'a, u32>)>,
    count: usize,
}

#[derive(Clone, Copy)]
struct Candidate<T> {
    /// Lower is better.
    rank: u64,
    column: u32,
    value: T,
}

#[doc(hidden)]
pub struct Shortlists<T> {
    /// For each row, a value such that nothing worse can be chosen.
    limits: Vec<T>,
    lists: Vec<Shortlist<T>>,
}

struct Shortlist<T> {
    /// The place of the candidate that the limit came from.
    worst: u128,
    candidates: Vec<Candidate<T>>,
}

impl<T> Candidate<T> {
    /// Its place in the one order of all a row's values, whichever way they come.
    #[inline(always)]
    fn place(&self) -> u128 {
        u128::from(self.rank) << 32 | u128::from(self.column)
    }
}

impl<'a, T: Reducible, const LARGEST: bool> Selection<'a, T, LARGEST> {
    pub fn new(values: MatMut<'a, T>, columns: MatMut<'a, u32>) -> Self {
        Self { count: values.cols(), outputs: Mutex::new((values, columns)) }
    }

    /// True if either is NaN.
    #[inline(always)]
    fn passes(value: T, limit: T) -> bool {
        !if LARGEST { limit.is_above(value) } else { value.is_above(limit) }
    }

    /// Bit `i` says whether value `i` passes its limit. As a rule none does, which is quicker to find.
    #[inline(always)]
    fn passing(values: &[T], limit: impl Fn(usize) -> T) -> u64 {
        let mut any = false;
        for (at, &value) in values.iter().enumerate() {
            any |= Self::passes(value, limit(at));
        }
        if !any {
            return 0;
        }
        // Bits that are no wider than the values stay in the same lanes.
        let mut bits = 0;
        for (first, half) in [0, 32].into_iter().zip(values.chunks(32)) {
            let mut own = 0;
            for (at, &value) in half.iter().enumerate() {
                own |= u32::from(Self::passes(value, limit(first + at))) << at;
            }
            bits |= u64::from(own) << first;
        }
        bits
    }

    #[inline(always)]
    fn offer(&self, band: &mut Shortlists<T>, [row, column]: [usize; 2], value: T) {
        let rank = value.rank().map_or(u64::MAX, |rank| if LARGEST { !rank } else { rank });
        self.admit(band, row, Candidate { rank, column: column as u32, value });
    }

    #[inline(always)]
    fn admit(&self, band: &mut Shortlists<T>, row: usize, candidate: Candidate<T>) {
        let list = &mut band.lists[row];
        if candidate.place() < list.worst {
            list.candidates.push(candidate);
            if list.candidates.len() == 2 * self.count {
                band.limits[row] = list.shorten(self.count);
            }
        }
    }

    /// Offers the values whose bits are set. `position` gives each one's from its place among them.
    #[inline(never)]
    fn offer_each(
        &self,
        band: &mut Shortlists<T>,
        values: &[T],
        mut bits: u64,
        [first, step]: [[usize; 2]; 2],
    ) {
        while bits != 0 {
            let at = bits.trailing_zeros() as usize;
            self.offer(band, [0, 1].map(|axis| first[axis] + at * step[axis]), values[at]);
            bits &= bits - 1;
        }
    }
}

/// Visits the offset and the length of each run of values. Where the length is a constant, the loops over it
/// are unrolled.
#[inline(always)]
fn in_runs(count: usize, mut visit: impl FnMut(usize, usize)) {
    let rest = count % COMPARED;
    for run in 0..count / COMPARED {
        visit(run * COMPARED, COMPARED);
    }
    if rest > 0 {
        visit(count - rest, rest);
    }
}

impl<T: Copy> Shortlist<T> {
    /// Keeps the best `count`, and returns the worst of those.
    #[inline(never)]
    fn shorten(&mut self, count: usize) -> T {
        let last = *self.candidates.select_nth_unstable_by_key(count - 1, Candidate::place).1;
        self.candidates.truncate(count);
        self.worst = last.place();
        last.value
    }
}

impl<T: Reducible, const LARGEST: bool> Reducer for Selection<'_, T, LARGEST> {
    type Value = T;
    type Band = Shortlists<T>;

    fn order(&self) -> Order {
        Order::Any
    }

    fn check(&self, [m, n]: [usize; 2]) -> Result<(), Error> {
        let (values, columns) = &*lock(&self.outputs);
        let (found, expected) = (columns.as_ref().raw().shape, values.as_ref().raw().shape);
        let (value, most) = (n.saturating_sub(1) as u64, u32::MAX.into());
        Err(match () {
            _ if T::LIMITS.is_none() => Error::Options {
                reason: "complex numbers have no order; rank a real number from `.map(..)` instead",
            },
            _ if found != expected => {
                Error::UnequalShapes { what: "`columns`", found, other: "`values`", expected }
            }
            _ if found.0 != m => {
                Error::Length { what: "each column of `values`", found: found.0, expected: m }
            }
            _ if self.count > n => Error::TooManySelected { count: self.count, columns: n },
            _ if value > most => {
                Error::IndexOverflow { what: "the index of a column", value, most }
            }
            _ => return Ok(()),
        })
    }

    fn start(&self, rows: usize) -> Result<Shortlists<T>, Error> {
        let (mut limits, mut lists) = (room_for(rows)?, room_for(rows)?);
        limits.resize(rows, T::LIMITS.expect("the type was checked")[usize::from(LARGEST)]);
        for _ in 0..rows {
            // If nothing is wanted, nothing is better than the worst.
            let worst = if self.count == 0 { 0 } else { u128::MAX };
            lists.push(Shortlist { worst, candidates: room_for(2 * self.count)? });
        }
        Ok(Shortlists { limits, lists })
    }

    #[inline(always)]
    fn add_row(&self, band: &mut Shortlists<T>, [row, col]: [usize; 2], values: &[T]) {
        in_runs(
            values.len(),
            #[inline(always)]
            |done, len| {
                let (values, limit) = (&values[done..][..len], band.limits[row]);
                let bits = Self::passing(values, |_| limit);
                if bits != 0 {
                    self.offer_each(band, values, bits, [[row, col + done], [0, 1]]);
                }
            },
        );
    }

    #[inline(always)]
    fn add_columns<'v>(
        &self,
        band: &mut Shortlists<T>,
        [row, col]: [usize; 2],
        [rows, columns]: [usize; 2],
        column: impl Fn(usize) -> &'v [T],
    ) {
        in_runs(
            rows,
            #[inline(always)]
            |done, len| {
                let mut next = 0;
                while next < columns {
                    // The limits stay in registers until a value passes.
                    let (limits, mut bits) = (&band.limits[row + done..][..len], 0);
                    while next < columns && bits == 0 {
                        bits = Self::passing(&column(next)[done..][..len], |at| limits[at]);
                        next += 1;
                    }
                    if bits != 0 {
                        let (values, first) =
                            (&column(next - 1)[done..], [row + done, col + next - 1]);
                        self.offer_each(band, values, bits, [first, [1, 0]]);
                    }
                }
            },
        );
    }

    fn merge(&self, band: &mut Shortlists<T>, later: Shortlists<T>) {
        for (row, list) in later.lists.into_iter().enumerate() {
            list.candidates.into_iter().for_each(|candidate| self.admit(band, row, candidate));
        }
    }

    fn finish(&self, mut band: Shortlists<T>, first_row: usize) {
        band.lists
            .iter_mut()
            .for_each(|list| list.candidates.sort_unstable_by_key(Candidate::place));
        let (values, columns) = &mut *lock(&self.outputs);
        for (list, row) in band.lists.iter().zip(first_row..) {
            for (at, candidate) in list.candidates.iter().enumerate().take(self.count) {
                let places = values.get_mut(row, at).zip(columns.get_mut(row, at));
                let (value, column) = places.expect("the shapes were checked");
                (*value, *column) = (candidate.value, candidate.column);
            }
        }
    }
}
