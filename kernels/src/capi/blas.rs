//! GEMM, GEMV, SYRK and HERK with the arguments, checks and quick returns of the reference BLAS.

use std::ffi::{c_char, c_int};
use std::iter;

use super::failure::{Failure, contain};
use super::{threads, xerbla};
use crate::{Error, Gemm, MatMut, MatRef, Product};

/// What `xerbla_` is told when no argument is at fault.
const NO_ARGUMENT: c_int = -1;

/// A real or complex float. Its zero is its default, and its one is the empty product.
pub trait Scalar: Product<Acc = Self> + iter::Product {}

impl<T: Product<Acc = T> + iter::Product> Scalar for T {}

/// What is done to a matrix before it is multiplied.
#[derive(Clone, Copy)]
pub struct Op {
    transposes: bool,
    conjugates: bool,
}

impl Op {
    pub fn of_letter(letter: c_char) -> Option<Self> {
        let at = b"NTC".iter().position(|&known| known == (letter as u8).to_ascii_uppercase())?;
        Self::of_cblas(111 + at as c_int)
    }

    /// 114, a conjugate with no transpose, is an extension that OpenBLAS made common.
    pub fn of_cblas(code: c_int) -> Option<Self> {
        let op = Self { transposes: matches!(code, 112 | 113), conjugates: code >= 113 };
        (111..=114).contains(&code).then_some(op)
    }
}

/// A matrix argument.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    /// `None` if the caller's is not valid.
    pub op: Option<Op>,
    pub first: *const T,
    pub leading: c_int,
}

impl<T> Matrix<T> {
    /// # Safety
    ///
    /// With `op` applied, the column-major matrix is valid over `shape`.
    unsafe fn view<'a>(self, op: Op, shape: (usize, usize)) -> MatRef<'a, T> {
        let leading = self.leading as isize;
        let strides = if op.transposes { (leading, 1) } else { (1, leading) };
        // SAFETY: the pointer is valid over this shape at its leading dimension, and is not written.
        unsafe { MatRef::from_raw_parts(self.first, shape, strides) }
    }
}

/// The arguments of `xGEMM`.
pub struct MatrixProduct<T> {
    /// m, n and k.
    pub size: [c_int; 3],
    /// alpha and beta.
    pub scalars: [T; 2],
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    pub c: (*mut T, c_int),
}

/// The arguments of `xGEMV`.
pub struct VectorProduct<T> {
    /// The rows and columns of A as it is stored.
    pub size: [c_int; 2],
    pub scalars: [T; 2],
    pub a: Matrix<T>,
    pub x: (*const T, c_int),
    pub y: (*mut T, c_int),
}

/// The arguments of `xSYRK` and `xHERK`.
pub struct RankUpdate<T> {
    /// `None` if the caller's `uplo` is not valid.
    pub is_lower: Option<bool>,
    /// n and k.
    pub size: [c_int; 2],
    pub scalars: [T; 2],
    pub a: Matrix<T>,
    pub c: (*mut T, c_int),
    pub symmetry: Symmetry<T>,
}

#[derive(Clone, Copy)]
pub enum Symmetry<T> {
    Real,
    Complex,
    /// With the function that drops an imaginary part.
    Hermitian(fn(T) -> T),
}

pub fn is_lower_letter(letter: c_char) -> Option<bool> {
    b"UL".iter().position(|&known| known == (letter as u8).to_ascii_uppercase()).map(|at| at == 1)
}

pub fn is_lower_code(code: c_int) -> Option<bool> {
    matches!(code, 121 | 122).then_some(code == 122)
}

pub const COLUMN_MAJOR: c_int = 102;

impl<T: Scalar> MatrixProduct<T> {
    /// # Safety
    ///
    /// If the arguments pass the checks, the pointers are as the BLAS requires.
    pub unsafe fn run(self, layout: c_int) -> Result<(), Failure> {
        let is_row_major = is_row_major(layout)?;
        let Self { size: [mut m, mut n, k], scalars, mut a, mut b, c: (c, ldc) } = self;
        let mut ops = [valid(a.op, 1, "transa")?, valid(b.op, 2, "transb")?];
        let mut names = [["m", "n"], ["lda", "ldb"]];
        if is_row_major {
            (m, n, a, b) = (n, m, b, a);
            ops.reverse();
            names.iter_mut().for_each(|pair| pair.reverse());
        }
        let rows = at_least(m, 0, 3, names[0][0])?;
        let cols = at_least(n, 0, 4, names[0][1])?;
        let depth = at_least(k, 0, 5, "k")?;
        at_least(a.leading, if ops[0].transposes { k } else { m }.max(1), 8, names[1][0])?;
        at_least(b.leading, if ops[1].transposes { n } else { k }.max(1), 10, names[1][1])?;
        at_least(ldc, m.max(1), 13, "ldc")?;

        let depth = if scalars[0] == T::default() { 0 } else { depth };
        // SAFETY: the sizes have passed, so the pointers cover these shapes and the output is apart.
        unsafe {
            let (a, b) = (a.view(ops[0], (rows, depth)), b.view(ops[1], (depth, cols)));
            let c = MatMut::from_raw_parts(c, (rows, cols), (1, ldc as isize));
            multiply([a, b], ops.map(|op| op.conjugates), scalars, (c, None))
        }
    }
}

impl<T: Scalar> VectorProduct<T> {
    /// # Safety
    ///
    /// As for [`MatrixProduct::run`].
    pub unsafe fn run(self, layout: c_int) -> Result<(), Failure> {
        let is_row_major = is_row_major(layout)?;
        let Self { size: [mut m, mut n], scalars, a, x: (x, incx), y: (y, incy) } = self;
        let (mut op, mut names) = (valid(a.op, 1, "trans")?, ["m", "n"]);
        if is_row_major {
            (m, n, op.transposes) = (n, m, !op.transposes);
            names.reverse();
        }
        let stored = (at_least(m, 0, 2, names[0])?, at_least(n, 0, 3, names[1])?);
        at_least(a.leading, m.max(1), 6, "lda")?;
        let incx = valid((incx != 0).then_some(incx as isize), 8, "incx")?;
        let incy = valid((incy != 0).then_some(incy as isize), 11, "incy")?;
        // Unlike GEMM, GEMV does not even scale y when A is empty.
        if m == 0 || n == 0 {
            return Ok(());
        }

        let (rows, depth) = if op.transposes { (stored.1, stored.0) } else { stored };
        let depth = if scalars[0] == T::default() { 0 } else { depth };
        // A vector with a negative increment is passed by its last element.
        let start = |len: usize, step: isize| len.saturating_sub(1) as isize * (-step).max(0);
        let (x, y) = (x.wrapping_offset(start(depth, incx)), y.wrapping_offset(start(rows, incy)));
        // SAFETY: the sizes have passed, so the pointers cover these shapes and the output is apart.
        unsafe {
            let x = MatRef::from_raw_parts(x, (depth, 1), (incx, 0));
            let y = MatMut::from_raw_parts(y, (rows, 1), (incy, 0));
            multiply([a.view(op, (rows, depth)), x], [op.conjugates, false], scalars, (y, None))
        }
    }
}

impl<T: Scalar> RankUpdate<T> {
    /// # Safety
    ///
    /// As for [`MatrixProduct::run`].
    pub unsafe fn run(self, layout: c_int) -> Result<(), Failure> {
        let is_row_major = is_row_major(layout)?;
        let Self { size: [n, k], scalars, a, c: (c, ldc), symmetry, .. } = self;
        let is_lower = valid(self.is_lower, 1, "uplo")? != is_row_major;
        let is_hermitian = matches!(symmetry, Symmetry::Hermitian(_));
        let is_allowed = |op: &Op| match symmetry {
            Symmetry::Real => op.transposes || !op.conjugates,
            _ => op.conjugates == (is_hermitian && op.transposes),
        };
        let mut op = valid(a.op.filter(is_allowed), 2, "trans")?;
        op.transposes ^= is_row_major;
        let (side, depth) = (at_least(n, 0, 3, "n")?, at_least(k, 0, 4, "k")?);
        at_least(a.leading, if op.transposes { k } else { n }.max(1), 7, "lda")?;
        at_least(ldc, n.max(1), 10, "ldc")?;

        let depth = if scalars[0] == T::default() { 0 } else { depth };
        if depth == 0 && scalars[1] == one() {
            return Ok(());
        }
        let conjugates =
            [op.transposes, !op.transposes].map(|is_transposed| is_hermitian && is_transposed);
        // SAFETY: the sizes have passed, so the pointers cover these shapes and the output is apart.
        let (a, mut c) = unsafe {
            (a.view(op, (side, depth)), MatMut::from_raw_parts(c, (side, side), (1, ldc as isize)))
        };
        multiply([a, a.t()], conjugates, scalars, (c.reborrow(), Some(is_lower)))?;
        if let Symmetry::Hermitian(real_part) = symmetry {
            (0..side)
                .for_each(|at| c.get_mut(at, at).into_iter().for_each(|it| *it = real_part(*it)));
        }
        Ok(())
    }
}

fn one<T: Scalar>() -> T {
    iter::empty::<T>().product()
}

/// With `is_lower`, only that triangle of C or the other.
fn multiply<T: Scalar>(
    [a, b]: [MatRef<T>; 2],
    [conjugates_a, conjugates_b]: [bool; 2],
    [alpha, beta]: [T; 2],
    (c, is_lower): (MatMut<T>, Option<bool>),
) -> Result<(), Failure> {
    let is_empty = a.cols() == 0;
    if is_empty && beta == one() {
        return Ok(());
    }
    let gemm = Gemm::new(a, b).alpha(if is_empty { T::default() } else { alpha }).beta(beta);
    let gemm = gemm.threads(threads::limit());
    let gemm = if conjugates_a { gemm.conj_a() } else { gemm };
    let gemm = if conjugates_b { gemm.conj_b() } else { gemm };
    let gemm = match is_lower {
        Some(true) => gemm.lower(),
        Some(false) => gemm.upper(),
        None => gemm,
    };
    gemm.run(c).map_err(|error: Error| Failure { position: NO_ARGUMENT, reason: error.to_string() })
}

/// Runs `call`, and tells `xerbla_` if it fails.
pub fn report(symbol: &str, call: impl FnOnce() -> Result<(), Failure>) {
    if let Err(position) = contain(symbol, NO_ARGUMENT, call) {
        xerbla::report(symbol, position);
    }
}

/// The layout comes before the first of Fortran's arguments.
fn is_row_major(layout: c_int) -> Result<bool, Failure> {
    valid(matches!(layout, 101 | COLUMN_MAJOR).then_some(layout != COLUMN_MAJOR), 0, "layout")
}

fn valid<T>(value: Option<T>, position: c_int, name: &str) -> Result<T, Failure> {
    value.ok_or_else(|| Failure { position, reason: format!("{name} has an illegal value") })
}

fn at_least(value: c_int, least: c_int, position: c_int, name: &str) -> Result<usize, Failure> {
    if value < least {
        let reason = format!("{name} is {value}, and must be at least {least}");
        return Err(Failure { position, reason });
    }
    Ok(value as usize)
}
