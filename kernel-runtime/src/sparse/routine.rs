//! The contract of a rule's routines, and the row loop of those that are written in Rust.

use std::slice;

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
    pub row_bytes: usize,
    /// Not zero if a row of a table may reach into one more cache line than its length needs.
    pub straddles: usize,
    pub float_width: Slot,
    /// One for each parameter. The routine may overwrite the rest.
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
    pub(super) double: f64,
    pub(super) unused: (),
}

/// The operands' parts for one index.
///
/// Each method is safe to call once, with the position of a parameter of its role and type.
pub struct CurrentRow<'a> {
    args: &'a RowArgs,
    index: usize,
    offset: usize,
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
impl<'a> CurrentRow<'a> {
    #[inline]
    pub fn width(&self) -> usize {
        self.args.width
    }

    #[inline]
    unsafe fn element<T>(&self, at: usize, position: usize) -> *mut T {
        // SAFETY: the slot holds the start of a slice, whose length has been checked.
        unsafe { self.args.slots[at].start.cast::<T>().add(position) }
    }

    #[inline]
    pub unsafe fn table(&self, at: usize) -> &'a [f32] {
        // SAFETY: the index is in the table.
        unsafe { slice::from_raw_parts(self.element(at, self.index * self.width()), self.width()) }
    }

    #[inline]
    pub unsafe fn table_mut(&self, at: usize) -> &'a mut [f32] {
        // SAFETY: the index is in the table, and no other thread has it.
        unsafe {
            slice::from_raw_parts_mut(self.element(at, self.index * self.width()), self.width())
        }
    }

    #[inline]
    pub unsafe fn entry<T>(&self, at: usize) -> &'a T {
        // SAFETY: the index is in the table.
        unsafe { &*self.element(at, self.index) }
    }

    #[inline]
    pub unsafe fn entry_mut<T>(&self, at: usize) -> &'a mut T {
        // SAFETY: the index is in the table, and no other thread has it.
        unsafe { &mut *self.element(at, self.index) }
    }

    #[inline]
    pub unsafe fn batch(&self, at: usize) -> &'a [f32] {
        // SAFETY: the offset is that of a whole row.
        unsafe { slice::from_raw_parts(self.element::<u8>(at, self.offset).cast(), self.width()) }
    }

    #[inline]
    pub unsafe fn hyperparameter<T: Copy>(&self, at: usize) -> T {
        // SAFETY: the slot starts with a value of this type.
        unsafe { (&raw const self.args.slots[at]).cast::<T>().read() }
    }
}

/// Adds term `i` into lane `i % 16`, and then halves the lanes.
#[inline(always)]
pub fn sum(terms: usize, term: impl Fn(usize) -> f32) -> f32 {
    const LANES: usize = 16;
    let mut lanes = [0.0; LANES];
    for group in 0..terms / LANES {
        for (lane, sum) in lanes.iter_mut().enumerate() {
            *sum += term(group * LANES + lane);
        }
    }
    for (sum, at) in lanes.iter_mut().zip(terms - terms % LANES..terms) {
        *sum += term(at);
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}
