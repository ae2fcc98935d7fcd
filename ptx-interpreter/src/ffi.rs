//! The C interface through which the mock CUDA driver runs kernels. Any fault aborts.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::{Error, Grid, Module};

/// One entry of a module.
pub struct Kernel {
    module: Module,
    entry: String,
    sizes: Vec<usize>,
}

#[repr(C)]
pub struct Region {
    start: *mut u8,
    bytes: usize,
}

fn or_abort<T>(entry: &str, result: Result<T, Error>) -> T {
    result.unwrap_or_else(|why| {
        eprintln!("{entry}: {why}");
        std::process::abort()
    })
}

/// # Safety
///
/// Both arguments must be terminated strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn ptx_kernel(text: *const c_char, entry: *const c_char) -> Box<Kernel> {
    // SAFETY: both point to terminated strings.
    let [text, entry] =
        [text, entry].map(|string| unsafe { CStr::from_ptr(string) }.to_string_lossy());
    let module = or_abort(&entry, Module::parse(&text));
    let sizes = or_abort(&entry, module.parameter_sizes(&entry));
    Box::new(Kernel { module, entry: entry.into(), sizes })
}

/// Copies a launch's arguments, for [`ptx_run`] to take.
///
/// # Safety
///
/// `arguments` must point to one pointer for each parameter, each to a value of its size.
#[unsafe(no_mangle)]
#[expect(clippy::box_collection, reason = "C needs a thin pointer")]
unsafe extern "C" fn ptx_arguments(kernel: &Kernel, arguments: *const *const u8) -> Box<Vec<u64>> {
    let values = kernel.sizes.iter().enumerate().map(|(index, &size)| {
        let mut bytes = [0; 8];
        // SAFETY: there is a pointer to `size` bytes for each of the kernel's parameters.
        bytes[..size]
            .copy_from_slice(unsafe { slice::from_raw_parts(*arguments.add(index), size) });
        u64::from_le_bytes(bytes)
    });
    Box::new(values.collect())
}

/// # Safety
///
/// `regions` must point to `count` disjoint regions, which nothing else uses during the call.
#[unsafe(no_mangle)]
#[expect(clippy::box_collection, reason = "C needs a thin pointer")]
unsafe extern "C" fn ptx_run(
    kernel: &Kernel,
    blocks: u32,
    threads: u32,
    arguments: Box<Vec<u64>>,
    regions: *const Region,
    count: usize,
) {
    // SAFETY: there are `count` regions, each valid and apart from the others.
    let mut memory: Vec<&mut [u8]> = unsafe {
        let regions = slice::from_raw_parts(regions, count).iter();
        regions.map(|region| slice::from_raw_parts_mut(region.start, region.bytes)).collect()
    };
    let Kernel { module, entry, .. } = kernel;
    or_abort(entry, module.launch(entry, Grid { blocks, threads }, &arguments, &mut memory));
}
