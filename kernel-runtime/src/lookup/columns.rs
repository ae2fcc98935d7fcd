//! Covers the columns of a table with routines, and tells each what to prefetch.

use std::ops::Range;
use std::ptr;

use super::routine::{LookupArgs, Routine, WHOLE_ROW, integer};
use super::table::AnyTable;
use crate::cpu::{self, CACHE_LINE};
use crate::grid::chunks;
use crate::tuning::tuning;

/// What a term costs in each group besides its vectors, in vectors.
const TERM_COST: usize = 3;
/// From this many terms, a CPU cannot look far enough ahead to overlap one bag with the next.
const LONG_BAG: usize = 16;
/// The rows whose pages are looked up together, and the most, if one bag has more.
const WALKED_ROWS: [usize; 2] = [128, 512];

/// Where rows come from.
#[derive(Clone, Copy)]
pub struct Source<'t> {
    pub table: AnyTable<'t>,
    pub width: usize,
    /// The bytes that an index is multiplied by.
    pub pitch: usize,
    /// How many terms ahead to prefetch.
    pub distance: usize,
}

/// Integers of 4 or 8 bytes.
#[derive(Clone, Copy)]
pub struct List {
    first: *const u8,
    step: usize,
    len: usize,
}

/// Some bags, whose offsets are positions among the indices and the weights.
#[derive(Clone, Copy)]
pub struct Terms {
    pub indices: List,
    pub weights: Option<*const f32>,
    pub offsets: List,
    /// Whether the first bag's earlier terms have been summed.
    pub resumes: bool,
    /// Whether each bag is known to have one index.
    pub are_single: bool,
}

impl List {
    /// The most positions that assembly can tell apart.
    pub const LONGEST: usize = i32::MAX as usize;
    /// The length of the static list that stands in for offsets, when each term is a bag of its own.
    pub const COUNTED: usize = 512;

    #[inline]
    pub fn of<T>(list: &[T]) -> Self {
        Self { first: list.as_ptr().cast(), step: size_of::<T>(), len: list.len() }
    }

    /// The numbers from 0 to `last`, which is at most [`Self::COUNTED`], in the type of this list.
    #[inline]
    pub fn counting(self, last: usize) -> Self {
        static NUMBERS: ([u32; List::COUNTED + 1], [u64; List::COUNTED + 1]) = {
            let (mut narrow, mut wide, mut at) = ([0; _], [0; _], 0);
            while at <= List::COUNTED {
                (narrow[at], wide[at]) = (at as u32, at as u64);
                at += 1;
            }
            (narrow, wide)
        };
        if self.step == 4 { Self::of(&NUMBERS.0[..=last]) } else { Self::of(&NUMBERS.1[..=last]) }
    }

    #[inline]
    pub fn part(self, positions: Range<usize>) -> Self {
        assert!(positions.end <= self.len, "a part lies in its list");
        Self { first: self.at(positions.start), len: positions.len(), ..self }
    }

    /// # Safety
    ///
    /// The list has a number at this position, which is not negative.
    #[inline(always)]
    unsafe fn get(self, position: usize) -> usize {
        // SAFETY: it is of the list's type.
        unsafe { integer(self.at(position), self.step) }
    }

    #[inline]
    fn at(self, position: usize) -> *const u8 {
        self.first.wrapping_add(position * self.step)
    }
}

impl<'t> Source<'t> {
    /// The most terms by which a prefetch may run ahead.
    pub const FURTHEST: usize = 64;

    /// `distance` is the caller's, if any.
    #[inline]
    pub fn new(table: AnyTable<'t>, [width, pitch]: [usize; 2], distance: Option<usize>) -> Self {
        let limits = &tuning().sparse;
        let distance = distance.unwrap_or(match table.bytes.len() <= limits.cached_bytes {
            true => 0,
            false => limits.prefetched_rows[usize::from(table.form.row_bytes(width) > CACHE_LINE)],
        });
        Self { table, width, pitch, distance: distance.min(Self::FURTHEST) }
    }

    /// Writes the sum of each bag to the next row of `sums`, which are `stride` elements apart.
    ///
    /// # Safety
    ///
    /// There is at least one bag. The offsets are of the indices' type, never fall, and are within the other lists
    /// and [`List::LONGEST`]. Each index between them is that of a whole row in the table, and `distance` more
    /// follow. `sums` has a row for each bag, which nothing else is using.
    #[inline]
    pub unsafe fn sum(&self, terms: &Terms, (sums, stride): (*mut f32, usize)) {
        let (Terms { indices, offsets, .. }, bags) = (*terms, terms.offsets.len - 1);
        // SAFETY: each part has some of the bags, and only indices of those and the `distance` after are read.
        unsafe {
            let (mut walked, count) = (offsets.get(0), offsets.get(bags) - offsets.get(0));
            if !self.walks_first([count, bags]) {
                return self.sum_columns(terms, (sums, stride));
            }
            let at_once = (WALKED_ROWS[0] * bags / count.max(1)).max(1);
            for part in chunks(&(0..bags), at_once) {
                let end = offsets.get(part.end) + self.distance;
                for position in (walked..end).take(WALKED_ROWS[1]) {
                    let offset = indices.get(position).wrapping_mul(self.pitch);
                    cpu::prefetch(self.table.bytes.as_ptr().wrapping_add(offset));
                }
                let (offsets, resumes) =
                    (offsets.part(part.start..part.end + 1), terms.resumes && part.start == 0);
                self.sum_columns(
                    &Terms { offsets, resumes, ..*terms },
                    (sums.wrapping_add(part.start.wrapping_mul(stride)), stride),
                );
                walked = end;
            }
        }
    }

    /// Whether to look up the pages of many rows before reading them, for so many indices in so many bags.
    #[inline]
    fn walks_first(&self, [count, bags]: [usize; 2]) -> bool {
        const LANES: usize = 8;
        const SHORT_BAG: usize = 4;
        let (AnyTable { bytes, form, routines }, limits) = (self.table, &tuning().sparse);
        if self.distance == 0 || bytes.len() <= limits.mapped_bytes {
            return false;
        }
        // Narrower elements take more operations to widen. A short bag also stores each vector, and a long one
        // meets all its rows in its first group.
        let each = 32 / form.element_bits;
        let widest_group = routines[0].iter().map(|it| it.0 * it.1).max().unwrap_or(self.width);
        let is_short = count / SHORT_BAG < bags;
        let operations = match is_short {
            true => (self.width / LANES).saturating_mul(each + 1),
            false => self.width.min(widest_group) / LANES * each,
        };
        operations >= limits.operations_between_walks[usize::from(is_short)]
    }

    /// # Safety
    ///
    /// As for [`sum`](Self::sum).
    #[inline]
    unsafe fn sum_columns(&self, terms: &Terms, (sums, stride): (*mut f32, usize)) {
        let (AnyTable { bytes, form, .. }, Terms { indices, weights, offsets, resumes, .. }) =
            (self.table, *terms);
        let (mut column, bags) = (0, offsets.len - 1);
        // SAFETY: there is an offset at each end.
        let are_long = unsafe { offsets.get(bags) - offsets.get(0) } / LONG_BAG >= bags;
        while column < self.width {
            let (&(lanes, vectors, functions), columns) = self.routine(self.width - column, terms);
            let group = if vectors == WHOLE_ROW { columns } else { columns.min(lanes * vectors) };
            let elements = bytes.as_ptr().wrapping_add(form.bytes(column));
            let before_last = form.bytes(columns - group);
            // A second prefetch of one line would miss the TLB again.
            let starts = elements.addr() | form.row_bytes(self.width) | before_last;
            let straddles = cpu::may_straddle(starts, form.bytes(group));
            // A row's last bytes, as many as its alignment, are in one line.
            let alignment = 1 << (starts | CACHE_LINE).trailing_zeros();
            let reaches_fields = vectors != WHOLE_ROW
                && !form.fields.is_empty()
                && column + group == self.width
                && form.row_bytes(self.width) - form.bytes(column)
                    <= form.bytes(group).next_multiple_of(CACHE_LINE) + alignment;
            let mut args = LookupArgs {
                indices: indices.first,
                step: indices.step,
                weights: weights.unwrap_or_default(),
                offsets: offsets.first,
                last_offset: offsets.at(offsets.len - 1),
                pitch: self.pitch,
                elements,
                last_group: if before_last == 0 {
                    ptr::null()
                } else {
                    elements.wrapping_add(before_last)
                },
                to_last: form.bytes(group - lanes),
                to_fields: form.bytes(self.width) - form.bytes(column),
                sums: sums.wrapping_add(column),
                stride: stride.wrapping_mul(size_of::<f32>()),
                resumes: resumes.into(),
                ahead: self.distance * indices.step,
                straddles: usize::from(straddles && !reaches_fields),
                pairs: usize::from(before_last == 0 && are_long),
            };
            // SAFETY: the routine can read these indices, and its columns lie within the rows and the sums.
            unsafe { functions[usize::from(weights.is_some())]((&raw mut args).cast()) };
            column += columns;
        }
    }

    /// The quickest routine for so many columns, and how many of them it takes.
    #[inline]
    fn routine(
        &self,
        left: usize,
        &Terms { resumes, are_single, .. }: &Terms,
    ) -> (&'static Routine, usize) {
        let AnyTable { bytes, form, routines } = self.table;
        // A vector of nibbles must start a byte.
        let left = if form.element_bits < 8 && left > 1 { left & !1 } else { left };
        let best = |routines: &'static [Routine]| {
            let is_enough = |&&(lanes, vectors, _): &&Routine| match vectors {
                WHOLE_ROW => are_single && left >= lanes,
                _ => (lanes * (vectors - 1).max(1)..=lanes * vectors).contains(&left),
            };
            let fitting = routines.iter().rev().filter(|it| (1..=left).contains(&(it.0 * it.1)));
            let cost = |(lanes, vectors, _): &&Routine| {
                left.div_ceil(lanes * vectors) * (vectors + TERM_COST)
            };
            match routines.iter().find(is_enough) {
                Some(routine) => Some((routine, left)),
                // Groups that overlapped would add to the same sums twice.
                None if resumes => fitting.max_by_key(|it| it.0 * it.1).map(|it| (it, it.0 * it.1)),
                None => fitting.min_by_key(cost).map(|routine| (routine, left)),
            }
        };
        let is_too_long = bytes.len() > self.pitch.saturating_mul(List::LONGEST);
        let mut lists = routines.into_iter().skip(is_too_long.into());
        lists.find_map(best).expect("some portable routine has one column")
    }
}
