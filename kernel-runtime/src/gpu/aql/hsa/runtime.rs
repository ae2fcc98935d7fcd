//! Loads and starts the HSA runtime, and shuts it down after its last user.

use std::error::Error as _;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, ptr};

use libloading::Library;

use super::abi::{Functions, HSA_STATUS_SUCCESS, Handle, Status, Visitor};
use super::call;
use crate::gpu::aql::error::{Error, Result};

const LIBRARY: &str = "libhsa-runtime64.so.1";

/// A started HSA runtime. Its agents, buffers and queues keep it alive.
#[derive(Clone)]
pub struct Runtime(Arc<Started>);

struct Started(Functions);

impl Runtime {
    /// Starts the runtime in `$ROCM_PATH/lib`, on the loader's path or in `/opt/rocm/lib`:
    /// the first that loads.
    pub fn load() -> Result<Self> {
        let under = |root: PathBuf| root.join("lib").join(LIBRARY);
        let chosen = env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
        let chosen = chosen.map(|root| under(root.into()));
        let mut failures = Vec::new();
        for path in chosen.into_iter().chain([LIBRARY.into(), under("/opt/rocm".into())]) {
            // SAFETY: a library of this name is the HSA runtime.
            match unsafe { open(&path) } {
                Ok(functions) => return Self::start(functions),
                Err(failure) => failures.push(failure),
            }
        }
        let remedy = "install ROCm 6.3 or later, or point ROCM_PATH at it";
        Err(Error::Unavailable { reason: format!("{}; {remedy}", failures.join("; ")) })
    }

    /// Starts the runtime at `path`.
    ///
    /// # Safety
    /// Loading the library runs its code, and any HSA function that it has must be just that.
    pub unsafe fn load_from(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller vouches for the library.
        let functions = unsafe { open(path.as_ref()) };
        Self::start(functions.map_err(|reason| Error::Unavailable { reason })?)
    }

    fn start(functions: Functions) -> Result<Self> {
        // SAFETY: `hsa_init` has no preconditions, and counts its callers.
        let status = unsafe { (functions.hsa_init)() };
        if status != HSA_STATUS_SUCCESS {
            let message = describe(&functions, status);
            let name = message.split(':').next().unwrap_or_default();
            let reason = format!(
                "hsa_init failed with status {status:#x} ({name}); \
                 it needs an AMD GPU, the amdgpu driver and access to /dev/kfd"
            );
            return Err(Error::Unavailable { reason });
        }
        Ok(Self(Arc::new(Started(functions))))
    }

    pub(super) fn functions(&self) -> &Functions {
        &self.0.0
    }

    pub(super) fn check(&self, call: &'static str, status: Status) -> Result<()> {
        match status {
            HSA_STATUS_SUCCESS => Ok(()),
            _ => Err(Error::Driver { call, status, message: describe(self.functions(), status) }),
        }
    }

    /// Every agent, CPUs included.
    pub(super) fn agent_handles(&self) -> Result<Vec<Handle>> {
        // SAFETY: `collect` gives a visitor and the data that it expects.
        collect(|visitor, data| unsafe { call!(self, hsa_iterate_agents(visitor, data)) })
    }

    pub(super) fn pool_handles(&self, agent: Handle) -> Result<Vec<Handle>> {
        // SAFETY: as above; the runtime checks the handle.
        collect(|visitor, data| unsafe {
            call!(self, hsa_amd_agent_iterate_memory_pools(agent, visitor, data))
        })
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        // SAFETY: this pairs with the `hsa_init` that succeeded, and nothing of ours is left.
        unsafe { (self.0.hsa_shut_down)() };
    }
}

/// # Safety
/// As for [`Runtime::load_from`].
unsafe fn open(path: &Path) -> std::result::Result<Functions, String> {
    // SAFETY: the caller vouches for the library's initialisers.
    let library = unsafe { Library::new(path) }.map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        format!("cannot load {} ({cause})", path.display())
    })?;
    // It is never unloaded, since the runtime's own threads and exit handlers may outlive us.
    let library = ManuallyDrop::new(library);
    // SAFETY: the caller vouches for the functions, and the library stays loaded.
    unsafe { Functions::find(&library) }.map_err(|name| format!("{} lacks {name}", path.display()))
}

fn describe(functions: &Functions, status: Status) -> String {
    let mut text = ptr::null();
    // SAFETY: the runtime writes one pointer, and needs no start for this.
    let found = unsafe { (functions.hsa_status_string)(status, &mut text) };
    if found != HSA_STATUS_SUCCESS || text.is_null() {
        return "unknown status".into();
    }
    // SAFETY: on success it is a static C string.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// The handles that one of the runtime's iterators visits.
fn collect(iterate: impl FnOnce(Visitor, *mut c_void) -> Result<()>) -> Result<Vec<Handle>> {
    unsafe extern "C" fn push(handle: Handle, handles: *mut c_void) -> Status {
        // SAFETY: this is the vector below, which nothing else uses during the iteration.
        unsafe { &mut *handles.cast::<Vec<Handle>>() }.push(handle);
        HSA_STATUS_SUCCESS
    }
    let mut handles = Vec::<Handle>::new();
    iterate(push, (&raw mut handles).cast())?;
    Ok(handles)
}
