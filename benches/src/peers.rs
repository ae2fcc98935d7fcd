//! Finds, configures and loads the C libraries that `peers/install` put in place.

use std::env;
use std::ffi::c_void;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// Settings that give every peer its best, or hold everyone to AVX2. `None` removes a variable.
fn environment(avx2_only: bool) -> [(&'static str, Option<&'static str>); 8] {
    let if_held = |value| avx2_only.then_some(value);
    [
        ("KERNELS_ISA", if_held("avx2")),
        // With the core type alone, dgemm crashes.
        ("OPENBLAS_CORETYPE", if_held("Haswell")),
        ("OPENBLAS_L2_SIZE", if_held("512")),
        // BLIS runs generic C on a CPU that it does not know, such as Zen 5.
        ("BLIS_ARCH_TYPE", if_held("haswell").or(has_avx512().then_some("skx"))),
        // The last tier below AMX.
        ("ONEDNN_MAX_CPU_ISA", if_held("AVX2").or(Some("AVX512_CORE_FP16"))),
        ("LIBXSMM_TARGET", if_held("hsw")),
        ("MKL_ENABLE_INSTRUCTIONS", if_held("AVX2")),
        ("MKL_THREADING_LAYER", Some("GNU")),
    ]
}

fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512vl");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Sets the variables that the contenders read when they load.
///
/// # Safety
///
/// The process must have no other thread yet.
pub unsafe fn configure(avx2_only: bool) {
    for (name, value) in environment(avx2_only) {
        // SAFETY: no other thread can be reading the environment.
        unsafe {
            match value {
                Some(value) => env::set_var(name, value),
                None => env::remove_var(name),
            }
        }
    }
}

/// The folder that `benches/run` installs the peers into.
fn prefix() -> Result<PathBuf> {
    let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let tools = folder("CI_TOOLS").or_else(|| Some(cache()?.join("kernels-tools")));
    Ok(tools.context("set CI_TOOLS or HOME to say where the peers are")?.join("peers"))
}

/// A peer's shared library. It is never unloaded, since its threads outlive any call.
#[derive(Clone, Copy)]
pub struct Library(&'static libloading::Library);

impl Library {
    /// Loads the library at `path` within the peers' folder.
    pub fn open(path: &str) -> Result<Self> {
        let path = prefix()?.join(path);
        // SAFETY: the folder holds the pinned peers, whose initialisers have no preconditions.
        let library = unsafe { libloading::Library::new(&path) }
            .with_context(|| format!("cannot load {}; benches/run installs it", path.display()))?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// The function called `name`.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer with that function's signature.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        Ok(*unsafe { self.0.get::<F>(name) }?)
    }
}

type Use = unsafe extern "C" fn(*mut c_void);

/// An operation that a shim has made ready for some operands.
pub struct Prepared {
    handle: *mut c_void,
    run: Use,
    free: Use,
}

impl Prepared {
    /// `None` for a null handle.
    ///
    /// # Safety
    ///
    /// The handle is what the shim's function `{kind}_new` returned.
    pub unsafe fn new(shim: Library, kind: &str, handle: *mut c_void) -> Result<Option<Self>> {
        // SAFETY: beside each such function, a shim has these two.
        let (run, free) = unsafe {
            (shim.function(&format!("{kind}_run"))?, shim.function(&format!("{kind}_free"))?)
        };
        Ok((!handle.is_null()).then(|| Self { handle, run, free }))
    }

    /// # Safety
    ///
    /// The operands that it was prepared for are still there, and nothing else is using them.
    pub unsafe fn run(&self) {
        // SAFETY: the handle is the shim's own, and so are its operands for now.
        unsafe { (self.run)(self.handle) }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: the handle is the shim's own, and is not used again.
        unsafe { (self.free)(self.handle) }
    }
}
