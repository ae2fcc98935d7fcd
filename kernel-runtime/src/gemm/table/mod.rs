//! A kernel's dispatch table, and the contract with the routines in it.

pub mod kernel;
mod portable;
mod reuse;
mod verify;

use std::fmt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use self::kernel::Kernel;
pub use self::portable::Portable;
pub use self::reuse::{KernelSet, with_kernels};
use crate::dispatch::{Listing, Requirements, Selection};
use crate::gpu::listing::PTX;
use crate::{Error, Number};

/// One step of a fold as scalar Rust, and what the compiler knows of it.
#[doc(hidden)]
pub trait Fold: 'static {
    type A: Number;
    type B: Number;
    type Acc: Number;
    const IDENTITY: Self::Acc;
    /// What every variant must agree with.
    const REFERENCE: fn(Self::Acc, Self::A, Self::B) -> Self::Acc;
    const FAST_MATH: bool;
    const IS_REORDERABLE: bool;
    /// Whether the fold is `Σ a * b` in wrapping integers.
    const SUMS_INTEGER_PRODUCTS: bool;
    const ZERO_SIGN_IS_FREE: bool;
    /// Whether A and B, of one type, can be exchanged.
    const IS_SYMMETRIC: bool;

    fn step(acc: Self::Acc, a: Self::A, b: Self::B) -> Self::Acc;

    /// The step with none of the liberties of `fast_math`.
    fn exact_step(acc: Self::Acc, a: Self::A, b: Self::B) -> Self::Acc;
}

/// What `verify` compares with. It is data, so that only programs that call `verify` compile it.
#[derive(Clone, Copy)]
pub(in crate::gemm) struct Function<A, B, Acc> {
    pub identity: Acc,
    pub step: fn(Acc, A, B) -> Acc,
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
    /// For a GPU: the module, and each thread's tile.
    ptx: Option<(&'static str, [usize; 2])>,
}

#[doc(hidden)]
pub const fn variant(
    requirements: Requirements,
    kernels: [&'static Kernel; 2],
    fixed: Option<Fixed>,
) -> Variant {
    Variant { requirements, kernels, fixed, ptx: None }
}

/// No CPU can run it, so its kernels, which are those of `portable`, are never called.
pub const fn ptx_variant(portable: Variant, module: Listing, tile: [usize; 2]) -> Variant {
    Variant { requirements: PTX, ptx: Some((module.text(), tile)), ..portable }
}

impl Variant {
    /// The ISA: `"avx512"`, `"avx2"`, `"avx"`, `"neon"`, `"ptx"` or `"portable"`.
    pub fn isa(&self) -> &'static str {
        self.requirements.isa
    }

    /// The CPU features that its instructions need, named as in `#[target_feature]`.
    pub fn features(&self) -> &'static [&'static str] {
        self.requirements.features
    }

    /// Whether this CPU and OS can run it, whatever `KERNELS_ISA` says.
    pub fn can_run(&self) -> bool {
        self.requirements.can_run()
    }

    /// The tile's side along the vectors.
    pub fn mr(&self) -> usize {
        self.ptx.map_or(self.kernels[0].mr, |(_, [mr, _])| mr)
    }

    /// The tile's other side.
    pub fn nr(&self) -> usize {
        self.ptx.map_or(self.kernels[0].nr, |(_, [_, nr])| nr)
    }

    /// The text of its module, if its ISA is `"ptx"`.
    pub fn ptx(&self) -> Option<&'static str> {
        self.ptx.map(|(module, _)| module)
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
    pub(in crate::gemm) name: &'static str,
    variants: &'static [Variant],
    /// For `.reproducible()`, where no variant is exact.
    exact: &'static Variant,
    pub(in crate::gemm) fixed_size: Option<[usize; 3]>,
    pub(in crate::gemm) is_reorderable: bool,
    pub(in crate::gemm) sums_integer_products: bool,
    pub(in crate::gemm) function: Function<A, B, Acc>,
    selection: Selection,
    /// The selected [`Fixed`], or null, so that a tiny product costs one load and one call.
    fixed: AtomicPtr<()>,
}

/// # Safety
///
/// Each variant implements `F` under the kernel contract, needs no more than its requirements,
/// and has a fixed routine only of `fixed_size`. The last is portable.
pub const unsafe fn table<F: Fold>(
    name: &'static str,
    fixed_size: Option<[usize; 3]>,
    variants: &'static [Variant],
) -> Table<F::A, F::B, F::Acc> {
    Table {
        name,
        variants,
        exact: if F::FAST_MATH {
            &Portable::<F, 4, 1, true>::VARIANT
        } else {
            &variants[variants.len() - 1]
        },
        fixed_size,
        is_reorderable: F::IS_REORDERABLE,
        sums_integer_products: F::SUMS_INTEGER_PRODUCTS,
        function: Function {
            identity: F::IDENTITY,
            step: F::REFERENCE,
            fast_math: F::FAST_MATH,
            zero_sign_is_free: F::ZERO_SIGN_IS_FREE,
        },
        selection: Selection::new(),
        fixed: AtomicPtr::new(ptr::null_mut()),
    }
}

impl<A, B, Acc> Table<A, B, Acc> {
    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The variants for this architecture, best first. The last is portable.
    pub fn variants(&self) -> &'static [Variant] {
        self.variants
    }

    /// The variant that products use: the first that this CPU runs and `KERNELS_ISA` allows.
    #[inline]
    pub fn selected(&self) -> &'static Variant {
        self.selection.of(self.variants, |variant| variant.requirements)
    }

    /// The best variant that gives the function's very bits.
    pub(in crate::gemm) fn selected_exact(&self) -> &'static Variant {
        let is_exact = |variant: &&Variant| variant.kernels.iter().all(|kernel| kernel.is_exact);
        let mut others = self.variants.iter().filter(is_exact);
        Some(self.selected())
            .filter(is_exact)
            .or_else(|| others.find(|variant| variant.requirements.can_be_selected()))
            .unwrap_or(self.exact)
    }
}

impl<A: Number, B: Number, Acc: Number> Table<A, B, Acc> {
    /// The same fold, by other variants.
    pub(in crate::gemm) fn with_variants(&self, variants: &'static [Variant]) -> Self {
        Self { variants, selection: Selection::new(), fixed: AtomicPtr::default(), ..*self }
    }

    /// Compares every routine of every variant that this CPU runs with the function: bit for bit,
    /// or within rounding error under `fast_math`.
    pub fn verify(&self) -> Result<(), Error> {
        self.variants.iter().filter(|variant| variant.can_run()).try_for_each(|variant| {
            verify::variant(self, variant).map_err(|case| Error::Verification {
                kernel: self.name,
                isa: variant.isa(),
                case,
            })
        })
    }
}

impl<A, B, Acc> fmt::Debug for Table<A, B, Acc> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("name", &self.name).field("variants", &self.variants).finish()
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
        table.fixed.store(routine, Ordering::Relaxed);
        routine
    }

    let known = table.fixed.load(Ordering::Relaxed);
    let routine = if known.is_null() { select::<F, M, N, K>(table) } else { known };
    // SAFETY: only a `Fixed` of this size, which the CPU can run, is ever stored.
    unsafe {
        let routine = std::mem::transmute::<*mut (), Fixed>(routine);
        routine(a.as_ptr().cast_mut().cast(), b.as_ptr().cast_mut().cast(), c.as_mut_ptr().cast());
    }
}
