//! The context that a group of devices share: one of our own, or the caller's.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::context::{
    CL_CONTEXT_DEVICES, create_context, get_context_info, release_context, retain_context,
};
use once_cell::sync::OnceCell;

use super::reports::{Reports, notify};
use super::{Handle, failed};
use crate::gpu::stream::Error;

#[derive(Debug)]
pub(super) struct Context {
    pub(super) devices: Vec<Handle>,
    /// Our own is made on first use, and kept for the life of the process.
    handle: OnceCell<Handle>,
    is_adopted: bool,
    /// Empty for an adopted context, since a callback can be given only when a context is made.
    pub(super) reports: Arc<Reports>,
}

impl Context {
    pub(super) fn new(devices: Vec<Handle>) -> Self {
        Self { devices, handle: OnceCell::new(), is_adopted: false, reports: Arc::default() }
    }

    /// # Safety
    ///
    /// `raw` must be a live `cl_context`, or null.
    pub(super) unsafe fn adopt(raw: *mut c_void) -> Result<Self, Error> {
        let devices =
            get_context_info(raw, CL_CONTEXT_DEVICES).map_err(failed("clGetContextInfo"))?;
        let handle =
            |address: isize| Handle(ptr::with_exposed_provenance_mut(address.cast_unsigned()));
        let devices = devices.to_vec_intptr().into_iter().map(handle).collect();
        // SAFETY: the driver has just taken it for a context, and the caller keeps it live.
        unsafe { retain_context(raw) }.map_err(failed("clRetainContext"))?;
        Ok(Self { devices, handle: Handle(raw).into(), is_adopted: true, reports: Arc::default() })
    }

    pub(super) fn raw(&self) -> Result<*mut c_void, Error> {
        let create = || {
            let devices: Vec<_> = self.devices.iter().map(|device| device.0).collect();
            // The context is never released, so neither is the reference that its callback holds.
            let reports = Arc::into_raw(Arc::clone(&self.reports)).cast_mut().cast();
            create_context(&devices, ptr::null(), Some(notify), reports).map(Handle)
        };
        Ok(self.handle.get_or_try_init(create).map_err(failed("clCreateContext"))?.0)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(handle) = self.handle.get().filter(|_| self.is_adopted) {
            // SAFETY: this gives up the reference that `adopt` took.
            let _ = unsafe { release_context(handle.0) };
        }
    }
}
