//! Chooses a compiler for a source, and hands the result to the driver.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr;

use super::header::{compile_fitted, declared_target};
use super::options::Tool;
use super::{CompileError, Compiler, Cubin, CudaRelease, Error, Options, Ptxas, Target};
use crate::gpu::backends::cuda::Context;
use crate::gpu::backends::cuda::driver::{self, Handle, output};
use crate::gpu::stream;

/// The driver cuts each log off here.
const JIT_LOG_BYTES: usize = 1 << 20;

/// Code on a device, and how it got there.
#[derive(Debug)]
pub(super) struct Loaded {
    pub(super) handle: Handle,
    pub(super) target: Target,
    pub(super) compiler: Compiler,
    pub(super) cubin: Option<Cubin>,
    pub(super) log: String,
}

/// `options` must be [resolved](Options::resolved).
pub(super) fn load(
    context: Context,
    gpu: Target,
    source: &str,
    options: &Options,
) -> Result<Loaded, Error> {
    let target = declared_target(source).map_or(gpu, |declared| gpu.with_features_of(declared));
    let Tool::Ptxas(path) = &options.tool else {
        let release = CudaRelease::of_driver()?;
        let jit = |text: &str| load_with_jit(context, text, (release, target), options);
        return compile_fitted(source, options, (release, target), jit);
    };
    let ptxas = Ptxas::at(path)?;
    let cubin = ptxas.assemble(source, target, options)?;
    let (compiler, driver) = (Compiler::Ptxas(ptxas), CudaRelease::of_driver()?);
    // SAFETY: the image is a whole cubin.
    match unsafe { load_image(context, cubin.bytes(), &[]) } {
        Ok(handle) => {
            Ok(Loaded { handle, target, compiler, log: cubin.log().into(), cubin: Some(cubin) })
        }
        Err(cause) if compiler.release() > driver => {
            Err(Error::CubinRefused { compiler, driver, cause: Box::new(cause) })
        }
        Err(cause) => Err(cause.into()),
    }
}

fn load_with_jit(
    context: Context,
    text: &str,
    (release, target): (CudaRelease, Target),
    options: &Options,
) -> Result<Loaded, Error> {
    let text = format!("{text}\0");

    // The spare byte keeps each log terminated.
    let mut logs = [(); 2].map(|()| vec![0u8; JIT_LOG_BYTES + 1]);
    let number = ptr::without_provenance_mut::<c_void>;
    let mut settings = vec![
        (driver::JIT_ERROR_LOG, logs[0].as_mut_ptr().cast()),
        (driver::JIT_ERROR_LOG_BYTES, number(JIT_LOG_BYTES)),
        (driver::JIT_INFO_LOG, logs[1].as_mut_ptr().cast()),
        (driver::JIT_INFO_LOG_BYTES, number(JIT_LOG_BYTES)),
        (driver::JIT_LOG_VERBOSE, number(1)),
    ];
    if let Some(limit) = options.max_registers {
        settings.push((driver::JIT_MAX_REGISTERS, number(limit as usize)));
    }
    // SAFETY: the text is terminated, and the logs are as long as stated and outlive the call.
    let loaded = unsafe { load_image(context, text.as_bytes(), &settings) };

    let logs = logs
        .each_ref()
        .map(|log| CStr::from_bytes_until_nul(log).unwrap_or_default().to_string_lossy());
    let log = logs.join("\n").trim().to_owned();
    let compiler = Compiler::Driver(release);
    match loaded {
        Ok(handle) => Ok(Loaded { handle, target, compiler, cubin: None, log }),
        Err(cause) => {
            Err(Box::new(CompileError { compiler, target, ending: cause.to_string(), log }).into())
        }
    }
}

/// # Safety
///
/// `image` must be a cubin or terminated text, and each value must be valid for its option.
unsafe fn load_image(
    context: Context,
    image: &[u8],
    settings: &[(c_int, *mut c_void)],
) -> Result<Handle, stream::Error> {
    let (mut options, mut values): (Vec<_>, Vec<_>) = settings.iter().copied().unzip();
    let (options, values) = match settings {
        [] => (ptr::null_mut(), ptr::null_mut()),
        _ => (options.as_mut_ptr(), values.as_mut_ptr()),
    };
    let (image, count) = (image.as_ptr().cast(), settings.len() as c_uint);
    context.call(|cuda| {
        // SAFETY: both lists hold `count` elements, and the caller vouches for the rest.
        output(|out| unsafe { cuda.cuModuleLoadDataEx(out, image, count, options, values) })
    })
}
