//! The errors that a driver reports through a context's callback.
//!
//! OpenCL leaves open whether a marker fails after a failed command, so markers alone can miss one.
//! A report names no queue. It goes to every queue that had work at the time, or if none had, to
//! the next that is synchronised.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use crate::gpu::stream::{Error, lock};

thread_local! {
    static IS_PROBING: Cell<bool> = const { Cell::new(false) };
}

/// One context's reports. A position in them is the count of those before it.
#[derive(Debug, Default)]
pub(super) struct Reports(Mutex<Log>);

#[derive(Debug, Default)]
struct Log {
    count: usize,
    /// The position up to which some caller has been told.
    delivered: usize,
    last: String,
}

impl Log {
    fn check_since(&self, position: usize) -> Result<(), Error> {
        match self.count - position {
            0 => Ok(()),
            new => Err(Error::Reported { message: self.last.clone(), earlier: new - 1 }),
        }
    }
}

impl Reports {
    pub(super) fn position(&self) -> usize {
        lock(&self.0).count
    }

    /// Fails if there has been a report since `position`.
    pub(super) fn check_since(&self, position: usize) -> Result<(), Error> {
        lock(&self.0).check_since(position)
    }

    /// Fails if there has been a report since `position`, or one that no caller has been told of.
    /// Moves `position` past them.
    pub(super) fn deliver(&self, position: &mut Option<usize>) -> Result<(), Error> {
        let mut log = lock(&self.0);
        let outcome = log.check_since(position.unwrap_or(log.count).min(log.delivered));
        log.delivered = log.count;
        *position = position.and(Some(log.count));
        outcome
    }
}

/// The `pfn_notify` of `clCreateContext`.
///
/// # Safety
///
/// `reports` must point to live [`Reports`], and `message` be null or a C string.
pub(super) unsafe extern "C" fn notify(
    message: *const c_char,
    _details: *const c_void,
    _detail_bytes: usize,
    reports: *mut c_void,
) {
    if IS_PROBING.get() {
        return;
    }
    // SAFETY: the caller vouches for both pointers.
    let (reports, message) = unsafe {
        let message = if message.is_null() { c"an error" } else { CStr::from_ptr(message) };
        (&*reports.cast::<Reports>(), message)
    };
    let mut log = lock(&reports.0);
    log.count += 1;
    log.last = message.to_string_lossy().trim().to_owned();
}

/// Makes a call that is allowed to fail. A driver may report refused calls to the callback too.
pub(super) fn probe<T>(call: impl FnOnce() -> T) -> T {
    IS_PROBING.set(true);
    let outcome = call();
    IS_PROBING.set(false);
    outcome
}
