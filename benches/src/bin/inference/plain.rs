//! Min-plus products as plain loops, in the order that vectorises. Built for the native CPU.

use std::slice;

/// # Safety
///
/// The pointers must be to `size`×`size` matrices, and nothing else may use C.
unsafe fn product(
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    size: usize,
    min: impl Fn(f32, f32) -> f32,
) {
    let len = size * size;
    // SAFETY: the caller vouches for them.
    let (a, b, c) = unsafe {
        (
            slice::from_raw_parts(a, len),
            slice::from_raw_parts(b, len),
            slice::from_raw_parts_mut(c, len),
        )
    };
    for (a_row, c_row) in a.chunks(size).zip(c.chunks_mut(size)) {
        c_row.fill(f32::INFINITY);
        for (a, b_row) in a_row.iter().zip(b.chunks(size)) {
            for (c, b) in c_row.iter_mut().zip(b_row) {
                *c = min(*c, a + b);
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn with_min(a: *const f32, b: *const f32, c: *mut f32, size: usize) {
    // SAFETY: the caller meets the same contract.
    unsafe { product(a, b, c, size, f32::min) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn with_if(a: *const f32, b: *const f32, c: *mut f32, size: usize) {
    // SAFETY: the caller meets the same contract.
    unsafe { product(a, b, c, size, |old, new| if new < old { new } else { old }) }
}
