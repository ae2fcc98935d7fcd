//! No routine touches a byte outside its operands, however large they are, and memory may run out.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

use kernels::{Adagrad, Error, Rows};

use crate::support::guard::{Guarded, Side};

fn filled<T: Copy>(len: usize, value: T, side: Side) -> Guarded<T> {
    Guarded::new(&vec![value; len], side)
}

#[test]
fn every_operand_may_touch_a_guard_page() {
    for (width, side) in (1..=34).chain([64, 127]).flat_map(|n| Side::BOTH.map(|side| (n, side))) {
        let (ids, counts) = (Guarded::new(&[0, 1, 1], side), filled(2, 0.0, side));
        let rows = Rows::new(&ids, width).prefetch(1);
        for (plain, states) in [(Adagrad::new(1.0), width), (Adagrad::rowwise(1.0), 1)] {
            for optimiser in [plain, plain.weight_decay(0.5).counter(&counts, 1)] {
                for rows in [rows, rows.mean()] {
                    let [mut w, mut h] = [width, states].map(|len| filled(2 * len, 0.0, side));
                    let mut batch = filled(3 * width, 2.0, side);
                    optimiser.apply(rows, &mut w, &mut h, &batch).unwrap();
                    rows.lookup(&w, &mut batch).unwrap();
                    assert!(batch[..width].iter().all(|&x| x == -1.0), "width {width}");
                }
            }
        }
    }
}

#[test]
fn sums_taken_early_stay_within_the_batch() {
    for (width, count) in [5, 16, 100].into_iter().flat_map(|n| (1..=10).map(move |c| (n, c))) {
        let ids = Guarded::new(&Vec::from_iter(0..count as i32), Side::End);
        let grads = Vec::from_iter((0..count * width).map(|at| (at / width + 1) as f32));
        let (plain, grads) = (Rows::new(&ids, width).prefetch(0), Guarded::new(&grads, Side::End));
        for rows in [plain, plain.prefetch(2), plain.padding(-1), plain.coalesce()] {
            let (mut w, mut h) = (vec![0.0; count * width], vec![0.0; count]);
            Adagrad::rowwise(1.0).apply(rows, &mut w, &mut h, &grads).unwrap();
            assert_eq!(h, Vec::from_iter((1..=count).map(|g| (g * g) as f32)), "width {width}");
        }
    }
}

thread_local! {
    /// How many more allocations this thread is granted.
    static GRANTED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: it is the system's allocator, but for some refusals.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(left) = GRANTED.get().checked_sub(1) else { return ptr::null_mut() };
        GRANTED.set(left);
        // SAFETY: the caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated it.
        unsafe { System.dealloc(start, layout) }
    }
}

#[test]
fn a_refused_allocation_is_an_error_before_any_write() {
    // The partitions of so many rows take memory, and so does counting the bags of a mean.
    let (ids, zeros) = (Vec::from_iter(0..70_000), vec![0.0; 70_000]);
    let (rows, batch) =
        (Rows::new(&ids, 1).bags(&[0, 70_000]).mean().padding(-1).coalesce().threads(1), [1.0]);
    let update = |out: &mut [f32], h: &mut [f32]| Adagrad::new(1.0).apply(rows, out, h, &batch);
    update(&mut zeros.clone(), &mut zeros.clone()).unwrap();
    let refusals = (0..).take_while(|&granted| {
        let (mut out, mut h) = (zeros.clone(), zeros.clone());
        kernels::pool::release();
        GRANTED.set(granted);
        let outcome = update(&mut out, &mut h);
        GRANTED.set(usize::MAX);
        assert!(matches!(outcome, Ok(()) | Err(Error::OutOfMemory { .. })));
        assert_eq!(outcome.is_err(), out == zeros);
        outcome.is_err()
    });
    assert!(refusals.count() >= 2);
}

#[test]
fn an_index_is_checked_before_any_entry_is_read() {
    let [mut w, mut h] = [8, 2].map(|len| filled(len, 0.0, Side::End));
    let counts = filled(2, 1.0, Side::End);
    let optimiser = Adagrad::rowwise(1.0).weight_decay(0.5).counter(&counts, 1);
    let outcome = optimiser.apply(Rows::new(&[1, 2], 4).prefetch(1), &mut w, &mut h, &[1.0; 8]);
    assert_eq!(outcome.unwrap_err().rows_done(), 1);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_row_past_four_gibibytes_is_the_one_updated() {
    let (width, row) = (65536, 32768);
    // SAFETY: zero bytes are an `f32`.
    let [mut w, mut h] = [width, 1].map(|each| unsafe { Guarded::<f32>::lazy((row + 1) * each) });
    let (ids, mut batch) = ([row as i32], vec![2.0; width]);
    let rows = Rows::new(&ids, width);
    Adagrad::rowwise(1.0).apply(rows, &mut w, &mut h, &batch).unwrap();
    for (at, expected) in [(0, 0.0), (row / 2, 0.0), (row - 1, 0.0), (row, -1.0)] {
        assert!(w[at * width..][..width].iter().all(|&x| x == expected), "row {at}");
    }
    rows.lookup(&w, &mut batch).unwrap();
    assert_eq!((batch[0], h[row], h[0]), (-1.0, 4.0, 0.0));
}

#[test]
fn a_large_table_gets_the_updates_of_a_small_one() {
    let (width, used, spread) = (256, 300, 250);
    let ids = Vec::from_iter((0..1000).map(|at| at * at % 293 + at % 7));
    let grads = Vec::from_iter((0..ids.len() * width).map(|at| (at % 23) as f32 - 9.5));
    for (optimiser, states) in [(Adagrad::new(0.1), width), (Adagrad::rowwise(0.1), 1)] {
        let [small, large] = [1, spread].map(|spread| {
            let mut ids = Vec::from_iter(ids.iter().map(|&id: &usize| (id * spread) as i32));
            ids[900] = -1;
            let [mut w, mut h] = [width, states].map(|len| vec![0.0; used * spread * len]);
            let rows = Rows::new(&ids, width).threads(1);
            let outcome = optimiser.apply(rows, &mut w, &mut h, &grads);
            assert_eq!(outcome.unwrap_err().rows_done(), 900);
            Vec::from_iter(w.chunks(spread * width).flat_map(|row| &row[..width]).copied())
        });
        assert_eq!(small, large);
    }
}
