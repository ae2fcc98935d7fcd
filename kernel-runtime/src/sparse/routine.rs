//! The contract of a rule's routines, and the row loop of those that are written in Rust.

use std::mem::MaybeUninit;
use std::ptr::{slice_from_raw_parts_mut, with_exposed_provenance_mut};

/// Takes a pointer to [`RowArgs`].
pub type Routine = unsafe fn(*mut ());

/// What a routine is given. It applies its rule for each index of some runs, and writes only their scalars
/// and the slots that have no operand.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct RowArgs {
    /// Those of one run after another. Each is in the tables.
    pub indices: *const u64,
    /// The bytes from an index to the one whose row is prefetched, which must exist but may be any number.
    pub ahead: usize,
    /// For stochastic rounding, the bytes from an index to another `u64`: the byte offset of its row of noise.
    pub to_noise: usize,
    /// There is at least one run.
    pub runs: *mut IndexRun,
    pub end: *mut IndexRun,
    /// It is added to the offset of each run.
    pub offset: usize,
    /// For the routine's own use.
    pub batch: usize,
    pub width: usize,
    /// Of a row of `f32`.
    pub row_bytes: usize,
    /// Not zero if a row of a table may reach into one more cache line than its length needs.
    pub straddles: usize,
    pub float_width: Slot,
    /// One for each parameter, then for each exchanged copy, as a table, and then for the noise.
    pub slots: [Slot; RowArgs::SLOTS],
}

/// One or more indices that share a row of the batch.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
#[doc(hidden)]
pub struct IndexRun {
    pub count: usize,
    /// Of that row, in bytes from the slot of each batch. When a call is coalesced it is the exposed address of a sum,
    /// and each slot is the offset of that batch's row in a sum.
    pub offset: usize,
    /// Room for the routine to keep what it computes from that row.
    pub scalars: MaybeUninit<[f32; 4]>,
}

impl IndexRun {
    #[inline(always)]
    pub(super) fn new(count: usize, offset: usize) -> Self {
        Self { count, offset, scalars: MaybeUninit::uninit() }
    }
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
    /// Where the index is in its list.
    pub(super) item: *const u64,
    pub(super) index: usize,
    pub(super) offset: usize,
}

/// Calls `update` for each row.
///
/// # Safety
///
/// `args` must point to a [`RowArgs`] whose lists are readable.
#[inline(always)]
pub unsafe fn each_row(args: *mut (), update: impl Fn(CurrentRow)) {
    // SAFETY: the runs lie up to `end`, and the list has an index for each that they count.
    unsafe {
        let args = &*args.cast::<RowArgs>();
        let (mut run, mut item) = (args.runs, args.indices);
        while run != args.end {
            let offset = (*run).offset.wrapping_add(args.offset);
            for _ in 0..(*run).count {
                update(CurrentRow { args, item, index: *item as usize, offset });
                item = item.add(1);
            }
            run = run.add(1);
        }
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

    /// It goes by address, since the [offset](IndexRun::offset) may lead to a sum and not into the batch.
    #[inline]
    pub(super) unsafe fn in_batch(&self, at: usize) -> *mut u8 {
        // SAFETY: the slot of a batch is a pointer.
        let start = unsafe { self.start::<u8>(at) }.expose_provenance();
        with_exposed_provenance_mut(start.wrapping_add(self.offset))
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
        // SAFETY: the parameter is a batch.
        slice_from_raw_parts_mut(unsafe { self.in_batch(at) }.cast(), self.width())
    }

    #[inline]
    pub unsafe fn noise(&self, at: usize) -> *const [f32] {
        // SAFETY: the noise is a slice, and a stochastic routine is given an offset into it for each index.
        let first = unsafe {
            self.start::<f32>(at).byte_add(*self.item.byte_add(self.args.to_noise) as usize)
        };
        slice_from_raw_parts_mut(first, self.width())
    }

    #[inline]
    pub fn hyperparameter<T>(&self, at: usize) -> *const [T] {
        std::ptr::slice_from_raw_parts((&raw const self.args.slots[at]).cast(), 1)
    }
}
