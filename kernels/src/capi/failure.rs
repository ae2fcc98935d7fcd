//! Keeps errors and panics on this side of the boundary, and their text for the caller.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static LAST: RefCell<Option<CString>> = const { RefCell::new(None) };
    /// Keeps alive what `kernels_take_error` returned.
    static TAKEN: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Why a call failed.
pub struct Failure {
    /// For `xerbla_`, the argument at fault; for a sparse update, the rows done.
    pub position: i32,
    pub reason: String,
}

/// Runs `call`. A failure is remembered and its position returned: `on_panic`, for a panic.
pub fn contain(
    name: &str,
    on_panic: i32,
    call: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), i32> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Failure { position: on_panic, reason: format!("internal error: {text}") })
    });
    outcome.map_err(|Failure { position, reason }| {
        let message = CString::new(format!("{name}: {reason}")).unwrap_or_default();
        _ = LAST.try_with(|last| last.replace(Some(message)));
        position
    })
}

#[unsafe(no_mangle)]
extern "C" fn kernels_take_error() -> *const c_char {
    let message = LAST.try_with(RefCell::take).unwrap_or_default();
    let keep = |taken: &RefCell<Option<CString>>| {
        taken.replace(message);
        taken.borrow().as_deref().map(|message| message.as_ptr())
    };
    TAKEN.try_with(keep).unwrap_or_default().unwrap_or(std::ptr::null())
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_message_that_is_taken_once() {
        assert_eq!(contain("sgemm_", -1, || panic!("{} is odd", 7)), Err(-1));
        // SAFETY: there is a message, which lasts until the next is taken.
        let message = unsafe { CStr::from_ptr(kernels_take_error()) };
        assert_eq!(message, c"sgemm_: internal error: 7 is odd");
        assert!(kernels_take_error().is_null());
    }
}
