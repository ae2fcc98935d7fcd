//! The smallest or the largest values of each row, and their columns.
//!
//! A row keeps a list of candidates. Whenever that is twice as long as is wanted, the worse half is dropped,
//! and the worst that remains becomes the row's limit. Nearly every value then costs one comparison with
//! that limit, in a vector of others.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Mutex;

use super::{Order, Reducer, Reducible, lock};
use crate::epilogue::Sealed;
use crate::grid::{chunks, set_bits};
use crate::pool::room_for;
use crate::{Error, MatMut};

/// The lines that are compared with their limits before any branch, each for a bit of a word.
const COMPARED: usize = u32::BITS as usize;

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

    /// Takes as many whole runs of `LANES` as these lines have after the first `done` values, and returns how
    /// many are then done. With a constant number of lanes, their limits and their bits stay in registers.
    #[inline(always)]
    fn add_runs<'v, const ARE_ROWS: bool, const LANES: usize>(
        &self,
        band: &mut Shortlists<T>,
        [row, col]: [usize; 2],
        (lines, [mut done, length]): (Range<usize>, [usize; 2]),
        line: &impl Fn(usize) -> &'v [T],
    ) -> usize {
        let run = |values: &[T]| *values.first_chunk::<LANES>().expect("a run is whole");
        while length - done >= LANES {
            let limits = match ARE_ROWS {
                true => &band.limits[row + lines.start..row + lines.end],
                false => &band.limits[row + done..][..LANES],
            };
            // The last line has the lowest bit.
            let mut passing = [0u32; LANES];
            for at in 0..if ARE_ROWS { limits.len() } else { lines.len() } {
                let values = run(&line(lines.start + at)[done..]);
                for lane in 0..LANES {
                    let passes =
                        Self::passes(values[lane], limits[if ARE_ROWS { at } else { lane }]);
                    passing[lane] = 2 * passing[lane] + u32::from(passes);
                }
            }
            if passing.iter().fold(0, |any, bits| any | bits) != 0 {
                // Otherwise the compiler splits the vectors above, to suit the scalar code below.
                let passing = black_box(passing);
                // A branch for each lane would often be mispredicted.
                let lanes = (0..LANES).map(|lane| u32::from(passing[lane] != 0) << lane);
                for lane in set_bits(lanes.fold(0u32, |all, bit| all | bit)) {
                    for at in set_bits(passing[lane]).map(|bit| lines.end - 1 - bit) {
                        let [down, across] =
                            if ARE_ROWS { [at, done + lane] } else { [done + lane, at] };
                        self.offer(band, [row + down, col + across], line(at)[done + lane]);
                    }
                }
            }
            done += LANES;
        }
        done
    }

    #[inline(never)]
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

impl<T: Reducible, const LARGEST: bool> Sealed for Selection<'_, T, LARGEST> {}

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
    fn add<'v, const ARE_ROWS: bool>(
        &self,
        band: &mut Shortlists<T>,
        position: [usize; 2],
        [lines, length]: [usize; 2],
        line: impl Fn(usize) -> &'v [T],
    ) {
        for lines in chunks(&(0..lines), COMPARED) {
            // These lengths make up the heights of tiles in few runs.
            let from = |done| (lines.clone(), [done, length]);
            let done = self.add_runs::<ARE_ROWS, 32>(band, position, from(0), &line);
            let done = self.add_runs::<ARE_ROWS, 24>(band, position, from(done), &line);
            let done = self.add_runs::<ARE_ROWS, 8>(band, position, from(done), &line);
            let done = self.add_runs::<ARE_ROWS, 4>(band, position, from(done), &line);
            self.add_runs::<ARE_ROWS, 1>(band, position, from(done), &line);
        }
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
