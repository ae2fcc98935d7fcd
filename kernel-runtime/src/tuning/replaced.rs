//! Lets `benches/run tune` race tunings against each other in one process.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::Tuning;

static REPLACEMENT: AtomicPtr<Tuning> = AtomicPtr::new(ptr::null_mut());

/// Gives later calls this tuning in place of the host's.
///
/// # Safety
///
/// No call is under way, since one may rely on the same value being read twice. No limit is zero.
pub unsafe fn replace(tuning: &'static Tuning) {
    REPLACEMENT.store(ptr::from_ref(tuning).cast_mut(), Ordering::Release);
}

pub fn get() -> Option<&'static Tuning> {
    // SAFETY: the pointer is null, or was made from a `&'static Tuning`.
    unsafe { REPLACEMENT.load(Ordering::Acquire).as_ref() }
}
