//! Working memory that knows its size, so that nothing can be laid out beyond its end.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::cpu::CACHE_LINE;
use crate::grid::Grid;
use crate::pool::Buffer;

/// Uninitialised bytes, from the start of a cache line.
#[derive(Clone, Copy)]
pub struct Scratch<'m> {
    first: *mut u8,
    bytes: usize,
    memory: PhantomData<&'m mut [u8]>,
}

/// Scratch that is cheaper to find on the stack than in the pool.
#[repr(align(64))]
pub struct OnStack<const BYTES: usize>([u8; BYTES]);

/// The room that regions of these sizes take together. Saturates, for the allocator to refuse.
pub fn total_bytes<const N: usize>(sizes: [usize; N]) -> usize {
    let lines = sizes.iter().map(|size| size.div_ceil(CACHE_LINE));
    lines.fold(0, usize::saturating_add).saturating_mul(CACHE_LINE)
}

impl<'m> Scratch<'m> {
    pub fn of(buffer: &'m Buffer) -> Self {
        Self { first: buffer.as_ptr(), bytes: buffer.bytes(), memory: PhantomData }
    }

    /// The room must be made in place: a debug build gives each temporary its own.
    #[inline(always)]
    pub fn on_stack<const BYTES: usize>(room: &'m mut MaybeUninit<OnStack<BYTES>>) -> Self {
        Self { first: room.as_mut_ptr().cast(), bytes: BYTES, memory: PhantomData }
    }

    /// So many bytes from an offset, which is of whole cache lines.
    #[inline]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        Self { first: self.start(offset.saturating_add(bytes)).wrapping_add(offset), bytes, ..self }
    }

    /// Regions of these sizes, one after another.
    #[inline]
    pub fn regions<const N: usize>(self, sizes: [usize; N]) -> [Self; N] {
        let (mut regions, mut end) = ([self; N], 0);
        for (region, &bytes) in regions.iter_mut().zip(&sizes) {
            *region = self.part(end, bytes);
            end += bytes.next_multiple_of(CACHE_LINE);
        }
        regions
    }

    /// The address at which to put so many bytes. Panics if they do not fit.
    #[inline]
    pub fn start(self, bytes: usize) -> *mut u8 {
        assert!(bytes <= self.bytes, "the plan left too little scratch");
        self.first
    }

    /// So many `T`s, which are no more aligned than a cache line. Panics if they do not fit.
    ///
    /// # Safety
    ///
    /// Nothing else uses these bytes while the slice lives.
    pub unsafe fn slice<T>(self, count: usize) -> &'m mut [MaybeUninit<T>] {
        let first = self.start(count.saturating_mul(size_of::<T>()));
        // SAFETY: `start` checked that they fit, and uninitialised items are valid.
        unsafe { std::slice::from_raw_parts_mut(first.cast(), count) }
    }

    /// A dense grid of this shape, contiguous along its first axis. Panics if it does not fit.
    #[inline]
    pub fn grid(self, [rows, columns]: [usize; 2], element_bytes: usize) -> Grid {
        Grid::dense(
            self.start(rows.saturating_mul(columns).saturating_mul(element_bytes)),
            rows,
            element_bytes,
        )
    }
}

/// # Safety
///
/// Each has been written.
#[inline(always)]
pub unsafe fn written<T>(list: &[MaybeUninit<T>]) -> &[T] {
    // SAFETY: the two types have one layout.
    unsafe { std::slice::from_raw_parts(list.as_ptr().cast(), list.len()) }
}
