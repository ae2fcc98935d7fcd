//! The floating-point flags that hosts warn of or trap on, as Linux numbers them.

use std::ffi::c_int;

#[link(name = "m")]
unsafe extern "C" {
    safe fn feclearexcept(flags: c_int) -> c_int;
    safe fn fetestexcept(flags: c_int) -> c_int;
}

const IS_X86: bool = cfg!(target_arch = "x86_64");
pub const INVALID: c_int = 1;
pub const DIVISION_BY_ZERO: c_int = if IS_X86 { 4 } else { 2 };
const OVERFLOW: c_int = if IS_X86 { 8 } else { 4 };
const WATCHED: c_int = INVALID | DIVISION_BY_ZERO | OVERFLOW;

/// Those that are set on this thread.
pub fn raised() -> c_int {
    fetestexcept(WATCHED)
}

/// Those that `work` raises.
pub fn flags_of(work: impl FnOnce()) -> c_int {
    feclearexcept(WATCHED);
    work();
    raised()
}
