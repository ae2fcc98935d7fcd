//! A device's primary context, made current only for the length of a call.

use super::driver::{Driver, Handle, output};
use crate::gpu::stream::Error;

/// A primary context, retained for the life of the process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub(super) driver: &'static Driver,
    pub(super) handle: Handle,
}

impl Context {
    /// Makes driver calls in this context, then gives the thread back the one that it had, which
    /// other CUDA libraries rely on.
    pub(crate) fn call<T>(
        self,
        calls: impl FnOnce(&Driver) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // SAFETY: the context is never released.
        unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        let result = calls(self.driver);
        // SAFETY: this pops what was pushed above.
        let popped = output(|context| unsafe { self.driver.cuCtxPopCurrent_v2(context) });
        result.and_then(|value| popped.map(|_| value))
    }
}
