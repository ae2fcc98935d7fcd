//! Memory for large tables.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use crate::Error;
use crate::pool::Memory;

/// An owned slice that starts a page and, from 2 MiB up on Linux, asks for huge pages.
///
/// A random row of a large table misses the TLB as well as the cache, and huge pages spare most
/// of those misses. Where the system grants none, this is an ordinary aligned allocation.
pub struct HugePages<T> {
    memory: Memory,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Copy> HugePages<T> {
    /// `len` copies of `value`.
    ///
    /// # Errors
    ///
    /// If the memory cannot be had.
    pub fn filled(len: usize, value: T) -> Result<Self, Error> {
        Self::from_fn(len, |_| value)
    }

    /// `element(0)`, `element(1)` and so on, `len` of them.
    ///
    /// # Errors
    ///
    /// If the memory cannot be had.
    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Result<Self, Error> {
        const { assert!(align_of::<T>() <= 4096, "a page is not aligned enough for this type") };
        let memory = Memory::new(len.saturating_mul(size_of::<T>()))?;
        for at in 0..len {
            // SAFETY: the memory is aligned for `T` and has room for `len` of them.
            unsafe { memory.as_ptr().cast::<T>().add(at).write(element(at)) };
        }
        Ok(Self { memory, len, elements: PhantomData })
    }
}

impl<T> Deref for HugePages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for HugePages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: it owns `len` initialised elements.
        unsafe { slice::from_raw_parts_mut(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T> AsRef<[T]> for HugePages<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for HugePages<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T> fmt::Debug for HugePages<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HugePages").field("len", &self.len).finish_non_exhaustive()
    }
}
