//! The contract of a rule's routines, and the row loop of those that are written in Rust.

use std::ptr::slice_from_raw_parts_mut;

use super::terms::Term;

/// Takes a pointer to [`RowArgs`].
pub type Routine = unsafe fn(*mut ());

/// What a routine is given.
///
/// It applies its rule for each item of a list that is not empty, up to `end` or to the first
/// index that is not below `rows`, and leaves `cursor` there.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct RowArgs {
    pub cursor: *const u8,
    pub end: *const u8,
    /// The size of an item, which tells its type: `i32`, `i64`, or one that starts with a `Pair`.
    pub step: usize,
    /// The bytes from an item to the one whose row is prefetched, which must exist.
    pub ahead: usize,
    /// The byte offset of the first item's row in the batch. A `Pair` has its own.
    pub offset: usize,
    /// The bytes from one row of the batch to the next.
    pub stride: usize,
    pub rows: usize,
    pub width: usize,
    /// Of a row of `f32`.
    pub row_bytes: usize,
    /// Not zero if a row of a table may reach into one more cache line than its length needs.
    pub straddles: usize,
    pub float_width: Slot,
    /// One for each parameter, then for each exchanged copy, as a table, and then for the keys of stochastic
    /// rounding. The routine may overwrite the rest.
    pub slots: [Slot; RowArgs::SLOTS],
}

/// An index, and the byte offset of its row in the batch.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair {
    pub index: i64,
    pub offset: usize,
}

impl RowArgs {
    pub const SLOTS: usize = 40;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Slot {
    pub(super) start: *mut u8,
    pub(super) single: f32,
    /// A number, repeated to fill them.
    pub(super) bits: u64,
    pub(super) unused: (),
}

/// The operands' parts for one index.
///
/// Each method takes the position of a parameter of its role and type, and gives elements that are in
/// bounds and that no other thread has.
pub struct CurrentRow<'a> {
    pub(super) args: &'a RowArgs,
    pub(super) index: usize,
    pub(super) offset: usize,
}

/// Calls `update` for each row.
///
/// # Safety
///
/// `args` must point to a [`RowArgs`] whose list is readable.
#[inline(always)]
pub unsafe fn each_row(args: *mut (), update: impl Fn(CurrentRow)) {
    // SAFETY: the caller vouches for it.
    let args = unsafe { &mut *args.cast::<RowArgs>() };
    let mut offset = args.offset;
    while args.cursor != args.end {
        // SAFETY: the cursor is at an item, whose size tells its type.
        let index = unsafe {
            match args.step {
                4 => args.cursor.cast::<i32>().read().into(),
                8 => args.cursor.cast::<i64>().read(),
                _ => {
                    let pair = args.cursor.cast::<Pair>().read();
                    offset = pair.offset;
                    pair.index
                }
            }
        };
        if index as u64 >= args.rows as u64 {
            return;
        }
        update(CurrentRow { args, index: index as usize, offset });
        args.cursor = args.cursor.wrapping_add(args.step);
        offset = offset.wrapping_add(args.stride);
    }
}

#[allow(clippy::missing_safety_doc, reason = "the type states the one rule for all")]
impl CurrentRow<'_> {
    #[inline]
    pub fn width(&self) -> usize {
        self.args.width
    }

    #[inline]
    pub(super) unsafe fn start<T>(&self, at: usize) -> *mut T {
        // SAFETY: the parameter is a slice.
        unsafe { self.args.slots[at].start }.cast()
    }

    #[inline]
    pub unsafe fn table<T>(&self, at: usize) -> *mut [T] {
        // SAFETY: a table is a slice.
        let first = unsafe { self.start::<T>(at) }.wrapping_add(self.index * self.width());
        slice_from_raw_parts_mut(first, self.width())
    }

    #[inline]
    pub unsafe fn entry<T>(&self, at: usize) -> *mut [T] {
        // SAFETY: the entries are a slice.
        slice_from_raw_parts_mut(unsafe { self.start::<T>(at) }.wrapping_add(self.index), 1)
    }

    #[inline]
    pub unsafe fn batch(&self, at: usize) -> *const [f32] {
        // SAFETY: a batch is a slice.
        let first = unsafe { self.start::<f32>(at) }.wrapping_byte_add(self.offset);
        slice_from_raw_parts_mut(first, self.width())
    }

    #[inline]
    pub unsafe fn column_keys(&self, at: usize) -> *const [u32] {
        // SAFETY: the keys are a slice.
        slice_from_raw_parts_mut(unsafe { self.start(at) }, self.width())
    }

    #[inline]
    pub unsafe fn noise(&self, _: usize) -> *const [u32] {
        // SAFETY: a stochastic routine is given only terms.
        std::ptr::slice_from_raw_parts(
            unsafe { &raw const (*self.args.cursor.cast::<Term>()).noise },
            1,
        )
    }

    #[inline]
    pub fn hyperparameter<T>(&self, at: usize) -> *const [T] {
        std::ptr::slice_from_raw_parts((&raw const self.args.slots[at]).cast(), 1)
    }
}
