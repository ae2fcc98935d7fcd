//! A device's primary context, made current only for the length of a call.

use super::driver::{CAPTURE_MODE_RELAXED, Driver, Handle, output};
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
    ///
    /// In the default capture mode, allocating, freeing or waiting would break any capture in the
    /// process. The calls are made in the relaxed mode, where only the captured stream matters.
    pub(crate) fn call<T>(
        self,
        calls: impl FnOnce(&Driver) -> Result<T, Error>,
    ) -> Result<T, Error> {
        // SAFETY: the context is never released.
        unsafe { self.driver.cuCtxPushCurrent_v2(self.handle) }?;
        let result = self.driver.exchange_capture_mode(CAPTURE_MODE_RELAXED).and_then(|mode| {
            let result = calls(self.driver);
            self.driver.exchange_capture_mode(mode).and(result)
        });
        // SAFETY: this pops what was pushed above.
        let popped = output(|context| unsafe { self.driver.cuCtxPopCurrent_v2(context) });
        result.and_then(|value| popped.map(|_| value))
    }
}
