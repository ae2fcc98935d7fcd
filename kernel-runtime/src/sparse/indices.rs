//! The types of an index, and lists of them with that type erased.

use std::fmt::Debug;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use crate::lookup::List;
use crate::scratch::written;

/// The types of an index that [`Rows::new`](crate::Rows::new) takes: `i32`, `i64` and `u32`.
pub trait RowIndex: AnyRowIndex + Copy + Debug + Into<i64> + Send + Sync + 'static {}

impl RowIndex for i32 {}
impl RowIndex for i64 {}
impl RowIndex for u32 {}

/// Those, and the `usize` of [`Rows::from_usize`](crate::Rows::from_usize). Sealed.
#[allow(private_bounds, reason = "it seals the trait")]
pub trait AnyRowIndex: Erase + Copy + Debug + Send + Sync + 'static {}

impl AnyRowIndex for i32 {}
impl AnyRowIndex for i64 {}
impl AnyRowIndex for u32 {}
impl AnyRowIndex for usize {}

pub(super) trait Erase: Sized {
    fn erase(list: &[Self]) -> Integers<'_>;
}

impl Erase for i32 {
    fn erase(list: &[i32]) -> Integers<'_> {
        Integers::Narrow(list)
    }
}

impl Erase for i64 {
    fn erase(list: &[i64]) -> Integers<'_> {
        Integers::Wide(list)
    }
}

impl Erase for u32 {
    fn erase(list: &[u32]) -> Integers<'_> {
        Integers::Unsigned(list)
    }
}

impl Erase for usize {
    /// One from 2⁶³ up becomes negative, and so is still outside every table.
    fn erase(list: &[usize]) -> Integers<'_> {
        // SAFETY: the integer of the same size has the same alignment, and any bits are one.
        unsafe {
            match size_of::<usize>() {
                8 => Integers::Wide(slice::from_raw_parts(list.as_ptr().cast(), list.len())),
                4 => Integers::Unsigned(slice::from_raw_parts(list.as_ptr().cast(), list.len())),
                _ => unreachable!("`std` has no narrower pointers"),
            }
        }
    }
}

/// Indices or offsets, of any type.
#[derive(Clone, Copy, Debug)]
pub enum Integers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
    Unsigned(&'a [u32]),
    /// Each number below this one.
    Counting(usize),
}

impl Integers<'_> {
    #[inline]
    pub(super) fn len(self) -> usize {
        match self {
            Self::Narrow(list) => list.len(),
            Self::Wide(list) => list.len(),
            Self::Unsigned(list) => list.len(),
            Self::Counting(count) => count,
        }
    }

    #[inline(always)]
    pub(super) fn get(self, position: usize) -> i64 {
        match self {
            Self::Narrow(list) => list[position].into(),
            Self::Wide(list) => list[position],
            Self::Unsigned(list) => list[position].into(),
            Self::Counting(_) => position as i64,
        }
    }

    /// Copies as many as fit, from this position on.
    #[inline(always)]
    pub(super) fn copy_to(self, first: usize, to: &mut [MaybeUninit<u64>]) -> &[u64] {
        #[inline(always)]
        fn widen<T: Copy + Into<i64>>(list: &[T], to: &mut [MaybeUninit<u64>]) {
            to.iter_mut().zip(list).for_each(|(to, &it)| _ = to.write(it.into() as u64));
        }
        let positions = first..first + to.len();
        match self {
            Self::Narrow(list) => widen(&list[positions], to),
            Self::Wide(list) => widen(&list[positions], to),
            Self::Unsigned(list) => widen(&list[positions], to),
            Self::Counting(_) => {
                to.iter_mut().zip(positions).for_each(|(to, it)| _ = to.write(it as u64))
            }
        }
        // SAFETY: each has been written.
        unsafe { written(to) }
    }

    /// For offsets: visits each bag from `bag` on with its part of some positions, counted from their start, until
    /// they are all visited. It leaves `bag` at the last.
    #[inline(always)]
    pub(super) fn each_bag(
        self,
        bag: &mut usize,
        positions: &Range<usize>,
        visit: impl FnMut(usize, Range<usize>),
    ) {
        #[inline(always)]
        fn each<T: Copy + Into<i64>>(
            ends: &[T],
            (first, positions): (usize, Range<usize>),
            mut visit: impl FnMut(usize, Range<usize>),
        ) -> usize {
            let mut start = 0;
            let is_last = |(bag, &end): (usize, &T)| {
                let end = (end.into() as usize).min(positions.end) - positions.start;
                visit(bag, std::mem::replace(&mut start, end)..end);
                end == positions.len()
            };
            first
                + (first..)
                    .zip(&ends[first..])
                    .position(is_last)
                    .expect("the bags cover every position")
        }
        let from = (*bag, positions.clone());
        *bag = match self {
            Self::Narrow(list) => each(&list[1..], from, visit),
            Self::Wide(list) => each(&list[1..], from, visit),
            Self::Unsigned(list) => each(&list[1..], from, visit),
            Self::Counting(_) => unreachable!("offsets are the caller's"),
        };
    }

    /// `None` if they are not in memory.
    #[inline]
    pub(super) fn list(self) -> Option<List> {
        match self {
            Self::Narrow(list) => Some(List::of(list)),
            Self::Wide(list) => Some(List::of(list)),
            Self::Unsigned(list) => Some(List::of(list)),
            Self::Counting(_) => None,
        }
    }

    /// Whether each at these positions is below `limit`, and not negative.
    #[inline(always)]
    pub(super) fn are_below(self, positions: Range<usize>, limit: usize) -> bool {
        let limit = limit.min(isize::MAX as usize) as u64;
        match self {
            Self::Narrow(list) => {
                u64::from(list[positions].iter().fold(0, |most, &it| most.max(it as u32)))
                    < limit.min(1 << 31)
            }
            Self::Wide(list) => {
                list[positions]
                    .iter()
                    .fold(0, |signs, &it| signs | it | (limit as i64 - 1).wrapping_sub(it))
                    >= 0
            }
            Self::Unsigned(list) => {
                u64::from(list[positions].iter().fold(0, |most, &it| most.max(it))) < limit
            }
            Self::Counting(_) => positions.end as u64 <= limit,
        }
    }

    /// The sign of the least difference between one and the one before: 1 if they rise throughout.
    #[inline(always)]
    pub(super) fn least_step(self) -> i8 {
        #[inline(always)]
        fn least<T: Ord>(list: &[T]) -> i8 {
            let pairs = list.iter().zip(list.get(1..).unwrap_or_default());
            let step = |(one, next): (&T, &T)| i32::from(one < next) - i32::from(one > next);
            pairs.map(step).fold(1, i32::min) as i8
        }
        match self {
            Self::Narrow(list) => least(list),
            Self::Wide(list) => least(list),
            Self::Unsigned(list) => least(list),
            Self::Counting(_) => 1,
        }
    }

    /// The first of some positions, which are sorted, whose number is above `most`, or else their end.
    #[inline]
    pub(super) fn first_above(self, mut positions: Range<usize>, most: usize) -> usize {
        while !positions.is_empty() {
            let middle = positions.start.midpoint(positions.end);
            positions = if self.get(middle) as usize > most {
                positions.start..middle
            } else {
                middle + 1..positions.end
            };
        }
        positions.start
    }
}
