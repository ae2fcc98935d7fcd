//! Buffers at a chosen distance from a cache line's start.

use std::ops::{Deref, DerefMut, Range};

const CACHE_LINE: usize = 64;

/// A slice whose alignment does not depend on the allocator's luck.
pub struct Buffer<T> {
    storage: Vec<T>,
    used: Range<usize>,
}

impl<T: Copy + Default> Buffer<T> {
    /// `len` values of `next`, starting `offset` elements after a cache line does.
    pub fn new(len: usize, offset: usize, next: impl FnMut() -> T) -> Self {
        let mut storage = vec![T::default(); CACHE_LINE / size_of::<T>() + offset + len];
        let start = storage.as_ptr().align_offset(CACHE_LINE) + offset;
        let used = start..start + len;
        storage[used.clone()].fill_with(next);
        Self { storage, used }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.used.clone()]
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.used.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_at_the_offset() {
        for offset in 0..20 {
            let buffer = Buffer::new(5, offset, || 1.0f32);
            assert_eq!(buffer.as_ptr().addr() % CACHE_LINE, offset * 4 % CACHE_LINE);
            assert_eq!(*buffer, [1.0; 5]);
        }
    }
}
