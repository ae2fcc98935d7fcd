//! The errors for a kernel that is too large once it is compiled. `front` limits it as written.

use syn::{Error, Ident, Result};

use crate::regalloc::OutOfRegisters;

/// In all the routines of one kernel. rustc takes about 200 bytes for each.
const MAX_OPERATIONS: usize = 20_000_000;

/// Refuses, from an estimate, a kernel that would exhaust rustc's memory.
pub fn check_unrolled(operations: usize, function: &Ident, advice: &str) -> Result<()> {
    if operations <= MAX_OPERATIONS {
        return Ok(());
    }
    let message = format!(
        "this kernel unrolls to {operations} operations, and the limit is {MAX_OPERATIONS}; \
         {advice}, or list fewer ISAs"
    );
    Err(Error::new_spanned(function, message))
}

/// For a body that spills more than a frame holds.
pub fn out_of_slots(shortage: OutOfRegisters, function: &Ident) -> Error {
    let OutOfRegisters { needed, available, .. } = shortage;
    let message = format!(
        "this body would keep {needed} values on the stack at once, and the limit is {available}; \
         use each value soon after it is computed"
    );
    Error::new_spanned(function, message)
}
