//! oneDNN's u8×i8 matmul primitive, with the weights reordered into the layout that it asks for.
//!
//! Its handles are never freed: a race makes a few dozen and exits.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use benches::gemm::Shape;
use benches::peers::Library;

type Handle = *mut c_void;

const CPU: usize = 1;
const ANY_LAYOUT: usize = 1;
const IN_ORDER: usize = 1;
const ALLOCATE: usize = usize::MAX;
const QUERY_WEIGHTS: c_int = 131;
// Data types.
const S32: usize = 4;
const S8: usize = 5;
const U8: usize = 6;
// The roles of a primitive's arguments.
const SOURCE: c_int = 1;
const DESTINATION: c_int = 17;
const WEIGHTS: c_int = 33;

#[repr(C)]
struct Argument(c_int, usize);

type Execute = unsafe extern "C" fn(usize, usize, c_int, *const Argument) -> c_int;

pub struct OneDnn {
    library: Library,
    engine: usize,
    stream: usize,
    execute: Execute,
}

impl OneDnn {
    pub fn load() -> Result<Self> {
        let library = Library::open("conda/lib/libdnnl.so")?;
        // SAFETY: the signatures and arguments are those of omp.h and dnnl.h.
        unsafe {
            library.function::<extern "C" fn(c_int)>("omp_set_num_threads")?(1);
            let engine = create(library, "engine_create", &[CPU, 0])?;
            let stream = create(library, "stream_create", &[engine, IN_ORDER])?;
            Ok(Self {
                library,
                engine,
                stream,
                execute: library.function("dnnl_primitive_execute")?,
            })
        }
    }

    /// Packs B, and returns the call that stores A times B in C.
    ///
    /// # Safety
    ///
    /// The pointers must be to operands of `shape`, and A and C must be valid at each call.
    pub unsafe fn prepare(
        &self,
        Shape { m, n, k, trans_a, trans_b, .. }: Shape,
        (a, b, c): (*const u8, *const i8, *mut i32),
    ) -> Result<impl Fn() + use<>> {
        let &Self { library, engine, stream, execute } = self;
        // SAFETY: the signatures and arguments are those of dnnl.h, and the caller vouches for
        // the memory. CPU primitives have finished when `execute` returns.
        unsafe {
            let create = |name, arguments: &[usize]| create(library, name, arguments);
            let describe = |sides @ [rows, cols]: [usize; 2], ty, transposed| {
                let strides = if transposed { [1, rows] } else { [cols, 1] };
                let [sides, strides] = [&sides, &strides].map(|pair| pair.as_ptr() as usize);
                create("memory_desc_create_with_strides", &[2, sides, ty, strides])
            };
            let memory = |description, data| create("memory_create", &[description, engine, data]);

            let a_plain = describe([m, k], U8, trans_a)?;
            let b_plain = describe([k, n], S8, trans_b)?;
            let c_plain = describe([m, n], S32, false)?;
            let b_any = create(
                "memory_desc_create_with_tag",
                &[2, [k, n].as_ptr() as usize, S8, ANY_LAYOUT],
            )?;
            let plan =
                create("matmul_primitive_desc_create", &[engine, a_plain, b_any, 0, c_plain, 0])?;
            let query: unsafe extern "C" fn(usize, c_int, c_int) -> usize =
                library.function("dnnl_primitive_desc_query_md")?;
            let b_packed = query(plan, QUERY_WEIGHTS, 0);
            let weights = memory(b_packed, ALLOCATE)?;

            let reorder =
                create("reorder_primitive_desc_create", &[b_plain, engine, b_packed, engine, 0])?;
            let ends =
                [Argument(SOURCE, memory(b_plain, b as usize)?), Argument(DESTINATION, weights)];
            let status = execute(create("primitive_create", &[reorder])?, stream, 2, ends.as_ptr());
            ensure!(status == 0, "oneDNN cannot pack the weights: status {status}");

            let matmul = create("primitive_create", &[plan])?;
            let operands = [
                Argument(SOURCE, memory(a_plain, a as usize)?),
                Argument(WEIGHTS, weights),
                Argument(DESTINATION, memory(c_plain, c as usize)?),
            ];
            Ok(move || assert_eq!(execute(matmul, stream, 3, operands.as_ptr()), 0))
        }
    }
}

/// Calls the constructor `dnnl_{name}`, which returns its handle through its first parameter.
///
/// # Safety
///
/// `arguments` must be right for its other parameters. Those are all integers and pointers, each
/// passed in a word of its own, so one signature with spare words serves every constructor.
unsafe fn create(library: Library, name: &str, arguments: &[usize]) -> Result<usize> {
    type Constructor =
        unsafe extern "C" fn(&mut Handle, usize, usize, usize, usize, usize, usize) -> c_int;
    let [p, q, r, s, t, u] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    let mut handle = null_mut();
    // SAFETY: the caller vouches for the arguments.
    let status = unsafe {
        library.function::<Constructor>(&format!("dnnl_{name}"))?(&mut handle, p, q, r, s, t, u)
    };
    ensure!(status == 0, "dnnl_{name} failed with status {status}");
    Ok(handle as usize)
}
