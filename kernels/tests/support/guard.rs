//! Slices that touch an inaccessible page, so that a stray access faults even inside `asm!`.

use std::ops::{Deref, DerefMut};
use std::{io, ptr, slice};

/// Which end of a slice touches its guard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Start,
    End,
}

impl Side {
    pub const BOTH: [Side; 2] = [Side::Start, Side::End];
}

/// A slice in a mapping of its own, between two guard pages.
pub struct Guarded<T> {
    mapping: *mut [u8],
    elements: *mut [T],
}

impl<T: Copy> Guarded<T> {
    pub fn new(values: &[T], side: Side) -> Self {
        let guarded = Self::map(values.len(), side);
        // SAFETY: the new mapping has room for as many elements.
        unsafe { ptr::copy_nonoverlapping(values.as_ptr(), guarded.elements.cast(), values.len()) };
        guarded
    }

    /// Zeros that take no memory until they are touched, however many they are.
    ///
    /// # Safety
    ///
    /// Zero bytes must be a valid `T`.
    pub unsafe fn lazy(len: usize) -> Self {
        Self::map(len, Side::End)
    }

    fn map(len: usize, side: Side) -> Self {
        let bytes = len * size_of::<T>();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, and every address below lies inside it.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let open = bytes.next_multiple_of(page);
            let base = libc::mmap(ptr::null_mut(), open + 2 * page, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(base, libc::MAP_FAILED, "{}", io::Error::last_os_error());
            let status = libc::mprotect(base.add(page), open, libc::PROT_READ | libc::PROT_WRITE);
            // qemu refuses to protect nothing.
            assert!(status == 0 || open == 0, "{}", io::Error::last_os_error());
            let first = base.add(if side == Side::Start { page } else { page + open - bytes });
            Self {
                mapping: ptr::slice_from_raw_parts_mut(base.cast(), open + 2 * page),
                elements: ptr::slice_from_raw_parts_mut(first.cast(), len),
            }
        }
    }
}

impl<T> Deref for Guarded<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: both constructors leave valid elements, which `self` owns.
        unsafe { slice::from_raw_parts(self.elements.cast(), self.elements.len()) }
    }
}

impl<T> DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.elements }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it.
        unsafe { libc::munmap(self.mapping.cast(), self.mapping.len()) };
    }
}
