//! Loaded modules: one per device, source and options, with their functions and globals.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use once_cell::sync::{Lazy, OnceCell};

use super::loader::{self, Loaded};
use super::signature::parameter_sizes;
use super::{Buffer, Compiler, Cubin, Error, Function, Options, Pod, Target};
use crate::gpu::backends::Cuda;
use crate::gpu::backends::cuda::Context;
use crate::gpu::backends::cuda::driver::{ERROR_NOT_FOUND, output, unless};
use crate::gpu::stream::lock;

/// Filled outside the cache's lock, so that different modules compile side by side.
type Slot = Arc<OnceCell<&'static Module>>;

/// By source first, so that a hit does not copy it.
type Cache = HashMap<Box<str>, HashMap<(usize, Options), Slot>>;

/// PTX compiled and loaded on one device. It stays loaded for the life of the process.
#[derive(Debug)]
pub struct Module {
    device: usize,
    context: Context,
    loaded: Loaded,
    /// The parameter sizes of each entry.
    entries: BTreeMap<String, Option<Vec<usize>>>,
}

impl Module {
    /// Compiles `source` for `device` and loads it, or returns the module that an earlier call
    /// with the same three arguments loaded, if the options still lead to the same compiler.
    /// Threads that ask at once share one compilation; a failed one is tried again.
    pub fn load(device: usize, source: &str, options: &Options) -> Result<&'static Self, Error> {
        let context = Cuda::pool()?.backend().context(device)?;
        let options = &options.resolved();
        let load = || {
            let loaded = loader::load(context, Target::of_device(device)?, source, options)?;
            let module = Self { device, context, loaded, entries: parameter_sizes(source) };
            Ok(&*Box::leak(Box::new(module)))
        };
        slot(device, source, options).get_or_try_init(load).copied()
    }

    /// The index of the module's device.
    pub fn device(&self) -> usize {
        self.device
    }

    /// The device's target, with the source's `a` or `f` suffix if the device honours it.
    pub fn target(&self) -> Target {
        self.loaded.target
    }

    /// The tool that compiled it.
    pub fn compiler(&self) -> &Compiler {
        &self.loaded.compiler
    }

    /// The machine code and its entries' resources, if `ptxas` compiled it.
    pub fn cubin(&self) -> Option<&Cubin> {
        self.loaded.cubin.as_ref()
    }

    /// The compiler's log. The JIT's may be empty when the driver had the code in its cache.
    pub fn log(&self) -> &str {
        &self.loaded.log
    }

    /// The kernel declared as `.entry name`.
    pub fn function(&'static self, name: &str) -> Result<Function, Error> {
        let missing = || {
            let entries = self.entries.keys().cloned().collect();
            Error::NoSuchEntry { name: name.to_owned(), entries }
        };
        let (name, parameters) = self.entries.get_key_value(name).ok_or_else(missing)?;
        let symbol = CString::new(name.as_str()).map_err(|_| missing())?;
        let handle = self.context.call(|cuda| {
            // SAFETY: the module is never unloaded, and the name is terminated.
            output(|out| unsafe {
                cuda.cuModuleGetFunction(out, self.loaded.handle, symbol.as_ptr())
            })
        })?;
        Function::new(self.device, handle, name, parameters.as_deref())
    }

    /// A `.global` or `.const` variable, as a buffer over the module's own memory.
    pub fn global<T: Pod>(&self, name: &str) -> Result<Buffer<T>, Error> {
        let missing = || Error::NoSuchGlobal { name: name.to_owned() };
        let symbol = CString::new(name).map_err(|_| missing())?;
        let (mut pointer, mut bytes) = (0, 0);
        // SAFETY: the module is never unloaded, and the name is terminated.
        let found = self.context.call(|cuda| unsafe {
            cuda.cuModuleGetGlobal_v2(&mut pointer, &mut bytes, self.loaded.handle, symbol.as_ptr())
        });
        unless(ERROR_NOT_FOUND, found)?.ok_or_else(missing)?;
        let element = size_of::<T>();
        if bytes.checked_rem(element) != Some(0) {
            return Err(Error::GlobalSize { name: name.to_owned(), bytes, element });
        }
        Ok(Buffer::global(self.device, pointer, bytes / element))
    }
}

fn slot(device: usize, source: &str, options: &Options) -> Slot {
    static CACHE: Lazy<Mutex<Cache>> = Lazy::new(Mutex::default);
    let mut cache = lock(&CACHE);
    let variants = match cache.get_mut(source) {
        Some(variants) => variants,
        None => cache.entry(source.into()).or_default(),
    };
    Arc::clone(variants.entry((device, options.clone())).or_default())
}
