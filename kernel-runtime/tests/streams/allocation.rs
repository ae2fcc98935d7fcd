//! Taking a stream from a warm pool allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_first_use_allocates() {
    let pool = crate::pool(1);
    let cold = ALLOCATIONS.get();
    pool.stream(0).unwrap();
    let warm = ALLOCATIONS.get();
    for priority in -100..100 {
        black_box((pool.stream(priority).unwrap(), pool.current_stream().unwrap()));
    }
    assert!(warm > cold);
    assert_eq!(ALLOCATIONS.get(), warm);
}
