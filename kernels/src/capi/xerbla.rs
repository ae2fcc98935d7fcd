//! Reports a bad argument as the reference BLAS does: to the `xerbla_` of the process.

use std::ffi::{c_char, c_int};

type Xerbla = unsafe extern "C" fn(name: *const c_char, position: *const c_int, name_len: usize);

// A linker exports a program's own `xerbla_` only if one of its libraries mentions the name.
// Defining it here instead would, under `LD_PRELOAD`, displace LAPACK's.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
std::arch::global_asm!(
    ".weak xerbla_",
    ".pushsection .data.rel.ro.xerbla, \"awR\"",
    ".balign 8",
    ".quad xerbla_",
    ".popsection",
);

#[cfg(unix)]
fn find() -> Option<Xerbla> {
    // SAFETY: the name is a C string, and what bears it has the signature of the BLAS.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"xerbla_".as_ptr())) }
}

#[cfg(not(unix))]
fn find() -> Option<Xerbla> {
    None
}

/// `symbol` is of either interface, and `xerbla_` gets the Fortran routine's name.
pub fn report(symbol: &str, position: c_int) {
    // Handlers in C may read up to a nul, and those in Fortran read six characters.
    let mut name = *b"      \0";
    let letters = symbol.trim_start_matches("cblas_").trim_end_matches('_').bytes();
    name[..6].iter_mut().zip(letters).for_each(|(to, letter)| *to = letter.to_ascii_uppercase());
    if let Some(xerbla) = find() {
        // SAFETY: the arguments are as Fortran passes them, and the manual forbids the handler to unwind.
        unsafe { xerbla(name.as_ptr().cast(), &position, 6) };
    }
}
