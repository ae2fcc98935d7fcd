//! The scratch buffers that calls borrow, kept between calls so that a warm one allocates nothing.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, TryLockError};

use once_cell::sync::Lazy;

use crate::{Error, Number};

pub(crate) const PAGE: usize = 4 << 10;
pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// A buffer this large is a good part of L2, where small pages would collide.
const WORTH_A_HUGE_PAGE: usize = 256 << 10;
const IDLE_BYTES_PER_CPU: usize = 16 << 20;
const MOST_IDLE_BUFFERS: usize = 1024;

/// Oldest first.
static IDLE: Mutex<Vec<Memory>> = Mutex::new(Vec::new());

/// The bytes that the pool holds and no call is using: at most 16 MiB for each CPU.
pub fn idle_bytes() -> usize {
    idle().map_or(0, |idle| total(&idle))
}

/// Frees every buffer that no call is using.
pub fn release() {
    drop(idle().map(|mut idle| std::mem::take(&mut *idle)));
}

/// Gives up rather than blocks, since the holder of the lock may have been lost in a `fork`.
fn idle() -> Option<MutexGuard<'static, Vec<Memory>>> {
    (0..1000).find_map(|_| match IDLE.try_lock() {
        Ok(idle) => Some(idle),
        Err(TryLockError::Poisoned(idle)) => Some(idle.into_inner()),
        Err(TryLockError::WouldBlock) => {
            std::thread::yield_now();
            None
        }
    })
}

fn total(idle: &[Memory]) -> usize {
    idle.iter().map(Memory::bytes).sum()
}

/// An empty `Vec` that can take so many items without allocating, where `with_capacity` would abort.
pub(crate) fn room_for<T>(items: usize) -> Result<Vec<T>, Error> {
    let mut room = Vec::new();
    let refusal = |_| Error::OutOfMemory { bytes: items.saturating_mul(size_of::<T>()) };
    room.try_reserve_exact(items).map_err(refusal)?;
    Ok(room)
}

/// Uninitialised, page-aligned memory.
#[derive(Debug)]
pub(crate) struct Memory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its allocation.
unsafe impl Send for Memory {}
// SAFETY: it gives out only a raw pointer.
unsafe impl Sync for Memory {}

impl Memory {
    pub(crate) fn new(bytes: usize) -> Result<Self, Error> {
        let align = if bytes >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let refusal = || Error::OutOfMemory { bytes };
        let layout = Layout::from_size_align(bytes.max(1), align).map_err(|_| refusal())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refusal)?;
        #[cfg(all(target_os = "linux", not(miri)))]
        if align == HUGE_PAGE {
            use std::ffi::{c_int, c_void};

            const MADV_HUGEPAGE: c_int = 14;
            unsafe extern "C" {
                fn madvise(start: *mut c_void, bytes: usize, advice: c_int) -> c_int;
            }
            // SAFETY: this is only advice, on memory that we own.
            unsafe { madvise(start.as_ptr().cast(), bytes, MADV_HUGEPAGE) };
        }
        Ok(Self { start, layout })
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.as_ptr(), self.layout) }
    }
}

/// Scratch memory, page-aligned and uninitialised, that returns to the pool when dropped.
pub(crate) struct Buffer(Option<Memory>);

impl Buffer {
    pub(crate) fn take(bytes: usize) -> Result<Self, Error> {
        if bytes == 0 {
            return Ok(Self(None));
        }
        let reused = idle().and_then(|mut idle| {
            let fitting = idle.iter().enumerate().rev().filter(|(_, idle)| idle.bytes() >= bytes);
            let (at, _) = fitting.min_by_key(|(_, idle)| idle.bytes())?;
            Some(idle.remove(at))
        });
        let rounded = match bytes {
            ..WORTH_A_HUGE_PAGE => bytes.next_power_of_two().max(PAGE),
            _ => bytes.checked_next_multiple_of(HUGE_PAGE).unwrap_or(bytes),
        };
        reused.map_or_else(|| Memory::new(rounded), Ok).map(|memory| Self(Some(memory)))
    }

    /// At least as many as were asked for.
    pub(crate) fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, Memory::bytes)
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::without_provenance_mut(PAGE), Memory::as_ptr)
    }

    /// The start of the buffer, as so many zeros. Panics if they do not fit.
    pub(crate) fn zeros<T: Number>(&mut self, count: usize) -> &mut [T] {
        assert!(count <= self.bytes() / size_of::<T>(), "the buffer is too small");
        let first = self.as_ptr().cast::<T>();
        // SAFETY: they fit, the buffer is aligned and stays borrowed, and zero bits are a number.
        unsafe {
            first.write_bytes(0, count);
            std::slice::from_raw_parts_mut(first, count)
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        static LIMIT: Lazy<usize> =
            Lazy::new(|| crate::threads::process_cpus().saturating_mul(IDLE_BYTES_PER_CPU));
        let Some(memory) = self.0.take().filter(|memory| memory.bytes() <= *LIMIT) else { return };
        let Some(mut idle) = idle() else { return };
        // With no memory for its place in the list, it is freed.
        if idle.try_reserve(1).is_ok() {
            idle.push(memory);
        }
        while idle.len() > MOST_IDLE_BUFFERS || total(&idle) > *LIMIT {
            idle.remove(0);
        }
    }
}
