//! No routine touches a byte outside its operands, however large they are.

use std::{ptr, slice};

use kernels::{Adagrad, Rows};

/// A multiple of every page size.
const GUARD: usize = 64 << 10;

/// Zeroed memory that is mapped lazily, between two unreadable pages. It is never freed.
fn guarded<T>(len: usize, at_end: bool) -> &'static mut [T] {
    let bytes = len * size_of::<T>();
    let open = bytes.next_multiple_of(GUARD);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, and the slice lies in the part that is opened. Every `T` here
    // is a number.
    unsafe {
        let map = libc::mmap(ptr::null_mut(), open + 2 * GUARD, libc::PROT_NONE, flags, -1, 0);
        assert_ne!(map, libc::MAP_FAILED);
        let start = map.add(GUARD);
        assert_eq!(libc::mprotect(start, open, libc::PROT_READ | libc::PROT_WRITE), 0);
        slice::from_raw_parts_mut(start.add(if at_end { open - bytes } else { 0 }).cast(), len)
    }
}

#[test]
fn every_operand_may_touch_a_guard_page() {
    for (width, at_end) in (1..=34).chain([64, 127]).flat_map(|n| [(n, false), (n, true)]) {
        let (ids, counts) = (guarded::<i32>(3, at_end), guarded(2, at_end));
        ids.copy_from_slice(&[0, 1, 1]);
        let (w, grads) = (guarded(2 * width, at_end), guarded(3 * width, at_end));
        for (plain, states) in [(Adagrad::new(1.0), width), (Adagrad::rowwise(1.0), 1)] {
            let (h, rows) = (guarded(2 * states, at_end), Rows::new(ids, width).prefetch(1));
            for optimiser in [plain, plain.weight_decay(0.5).counter(counts, 1)] {
                for rows in [rows, rows.mean()] {
                    grads.fill(2.0);
                    w.fill(0.0);
                    h.fill(0.0);
                    optimiser.apply(rows, w, h, grads).unwrap();
                    rows.lookup(w, grads).unwrap();
                    assert!(grads[..width].iter().all(|&x| x == -1.0), "width {width}");
                }
            }
        }
    }
}

#[test]
fn an_index_is_checked_before_any_entry_is_read() {
    let (w, h, counts) = (guarded(8, true), guarded(2, true), guarded(2, true));
    let optimiser = Adagrad::rowwise(1.0).weight_decay(0.5).counter(counts, 1);
    let error = optimiser.apply(Rows::new(&[1, 2], 4).prefetch(1), w, h, &[1.0; 8]).unwrap_err();
    assert_eq!(error.rows_done(), 1);
}

#[test]
fn a_row_past_four_gibibytes_is_the_one_updated() {
    let (width, row) = (65536, 32768);
    let (w, h) = (guarded((row + 1) * width, true), guarded(row + 1, true));
    let ids = [row as i32];
    Adagrad::rowwise(1.0).apply(Rows::new(&ids, width), w, h, &vec![2.0; width]).unwrap();
    for (at, expected) in [(0, 0.0), (row / 2, 0.0), (row - 1, 0.0), (row, -1.0)] {
        assert!(w[at * width..][..width].iter().all(|&x| x == expected), "row {at}");
    }
    let mut pooled = vec![0.0; width];
    Rows::new(&ids, width).lookup(w, &mut pooled).unwrap();
    assert_eq!((pooled[0], h[row], h[0]), (-1.0, 4.0, 0.0));
}
