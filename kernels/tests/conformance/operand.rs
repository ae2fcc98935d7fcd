//! Operands that end at an inaccessible page, where the machine allows it.

use std::ops::DerefMut;

/// A copy of `values`, just past which any access faults.
pub fn fenced<T: Copy + 'static>(values: Vec<T>) -> Box<dyn DerefMut<Target = [T]>> {
    // qemu faults on the masked-off lanes of `vmaskmovps`, as no hardware does.
    #[cfg(unix)]
    if !(cfg!(target_arch = "x86_64") && crate::emulator().is_some_and(|name| name == "qemu")) {
        use crate::support::guard::{Guarded, Side};
        return Box::new(Guarded::new(&values, Side::End));
    }
    Box::new(values)
}
