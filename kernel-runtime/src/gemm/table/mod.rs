//! A kernel's dispatch table, and the contract with the routines in it.

pub mod kernel;
mod portable;
mod unbound;
mod verify;

use std::fmt;
use std::sync::atomic::Ordering;

use self::kernel::{Kernel, Parameters};
pub use self::portable::Portable;
pub use self::unbound::{UnboundTable, bind_table, unbound_table};
use crate::dispatch::{Dispatch, Identity, Requirements, impl_table};
use crate::{Error, Number};

/// One step of a fold as scalar Rust, and what the compiler knows of it.
#[doc(hidden)]
pub trait Fold: 'static {
    type A: Number;
    type B: Number;
    type Acc: Number;
    const IDENTITY: Self::Acc;
    const FAST_MATH: bool;
    const IS_REORDERABLE: bool;
    /// Whether the fold is `Σ a * b` in wrapping integers.
    const SUMS_INTEGER_PRODUCTS: bool;
    const ZERO_SIGN_IS_FREE: bool;
    /// Whether A and B, of one type, can be exchanged.
    const IS_SYMMETRIC: bool;

    fn step(acc: Self::Acc, a: Self::A, b: Self::B, parameters: &Parameters) -> Self::Acc;

    /// The step with none of the liberties of `fast_math`.
    fn exact_step(acc: Self::Acc, a: Self::A, b: Self::B, parameters: &Parameters) -> Self::Acc;

    /// What every variant must agree with.
    fn reference(acc: Self::Acc, a: Self::A, b: Self::B, parameters: &Parameters) -> Self::Acc;
}

/// What `verify` compares with. It is data, so that only programs that call `verify` compile it.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct Function<A, B, Acc> {
    pub identity: Acc,
    pub step: fn(Acc, A, B, &Parameters) -> Acc,
    pub fast_math: bool,
    pub zero_sign_is_free: bool,
}

/// A product of constant size, on row-major A, B and C.
pub type Fixed = unsafe fn(*mut (), *mut (), *mut ());

/// A kernel as compiled for one ISA.
pub struct Variant {
    pub(in crate::gemm) requirements: Requirements,
    /// With A as the vector operand, and with B.
    pub(in crate::gemm) kernels: [&'static Kernel; 2],
    pub(in crate::gemm) fixed: Option<Fixed>,
}

impl_table!(Table<A, B, Acc>, Variant);

#[doc(hidden)]
pub const fn variant(
    requirements: Requirements,
    kernels: [&'static Kernel; 2],
    fixed: Option<Fixed>,
) -> Variant {
    Variant { requirements, kernels, fixed }
}

impl Variant {
    /// The tile's side along the vectors.
    pub fn mr(&self) -> usize {
        self.requirements.module.map_or(self.kernels[0].mr, |module| module.tile[0])
    }

    /// The tile's other side.
    pub fn nr(&self) -> usize {
        self.requirements.module.map_or(self.kernels[0].nr, |module| module.tile[1])
    }
}

impl fmt::Display for Variant {
    /// As `avx512 64×6`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{} {}×{}", self.isa(), self.mr(), self.nr()))
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} {:?}", self.features())
    }
}

/// The variants of one `#[microkernel]` function, which folds `A` and `B` into `Acc`.
pub struct Table<A, B, Acc> {
    pub(crate) dispatch: Dispatch<Variant>,
    /// For `.reproducible()`, where no variant is exact.
    exact: [&'static Kernel; 2],
    pub(in crate::gemm) fixed_size: Option<[usize; 3]>,
    pub(in crate::gemm) is_reorderable: bool,
    pub(in crate::gemm) sums_integer_products: bool,
    pub(in crate::gemm) function: Function<A, B, Acc>,
    pub(crate) parameters: Parameters,
    /// How many of those it has.
    #[cfg_attr(
        not(all(feature = "cuda", any(unix, windows))),
        expect(dead_code, reason = "only a GPU asks")
    )]
    pub(crate) parameter_count: usize,
}

/// # Safety
///
/// Each variant implements `F` under the kernel contract, needs no more than its requirements,
/// and has a fixed routine only of `fixed_size`. The last is portable.
pub const unsafe fn table<F: Fold>(
    identity: &'static Identity,
    variants: &'static [Variant],
    fixed_size: Option<[usize; 3]>,
) -> Table<F::A, F::B, F::Acc> {
    Table {
        dispatch: Dispatch { identity, variants },
        exact: if F::FAST_MATH {
            Portable::<F, 4, 1, true>::KERNELS
        } else {
            variants[variants.len() - 1].kernels
        },
        fixed_size,
        is_reorderable: F::IS_REORDERABLE,
        sums_integer_products: F::SUMS_INTEGER_PRODUCTS,
        function: Function {
            identity: F::IDENTITY,
            step: F::reference,
            fast_math: F::FAST_MATH,
            zero_sign_is_free: F::ZERO_SIGN_IS_FREE,
        },
        parameters: *Parameters::NONE,
        parameter_count: 0,
    }
}

impl<A, B, Acc> Table<A, B, Acc> {
    /// The best kernels that give the function's very bits.
    pub(in crate::gemm) fn exact_kernels(&self) -> [&'static Kernel; 2] {
        let is_exact = |variant: &Variant| variant.kernels.iter().all(|kernel| kernel.is_exact);
        let variant = Some(self.selected()).filter(|it| is_exact(it));
        variant.or_else(|| self.dispatch.find(is_exact)).map_or(self.exact, |it| it.kernels)
    }
}

impl<A: Number, B: Number, Acc: Number> Table<A, B, Acc> {
    /// Compares every routine of every variant that this CPU runs with the function: bit for bit,
    /// or within rounding error under `fast_math`.
    pub fn verify(&self) -> Result<(), Error> {
        self.dispatch.verify(|variant| verify::variant(self, variant))
    }
}

/// # Safety
///
/// The table's fixed size is `[M, N, K]`.
#[inline]
pub unsafe fn fixed<F: Fold, const M: usize, const N: usize, const K: usize>(
    table: &Table<F::A, F::B, F::Acc>,
    a: &[[F::A; K]; M],
    b: &[[F::B; N]; K],
    c: &mut [[F::Acc; N]; M],
) {
    #[cold]
    fn select<F: Fold, const M: usize, const N: usize, const K: usize>(
        table: &Table<F::A, F::B, F::Acc>,
    ) -> *mut () {
        let routine = table.selected().fixed.unwrap_or(portable::fixed::<F, M, N, K>) as *mut ();
        table.dispatch.identity.fixed.store(routine, Ordering::Relaxed);
        routine
    }

    let known = table.dispatch.identity.fixed.load(Ordering::Relaxed);
    let routine = if known.is_null() { select::<F, M, N, K>(table) } else { known };
    // SAFETY: only a `Fixed` of this size, which the CPU can run, is ever stored.
    unsafe {
        let routine = std::mem::transmute::<*mut (), Fixed>(routine);
        routine(a.as_ptr().cast_mut().cast(), b.as_ptr().cast_mut().cast(), c.as_mut_ptr().cast());
    }
}
