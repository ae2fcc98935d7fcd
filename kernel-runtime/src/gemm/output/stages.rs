//! The epilogues that are not compiled: storing a sum, a closure, and one after another.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use half::{bf16, f16};

use crate::Error;
use crate::epilogue::{Epilogue, Sealed, Strip};
use crate::gemm::pack::convert_run;
use crate::grid::chunks;

/// An element type in which sums of type `Acc` can be stored with no epilogue: `Acc` itself, or
/// `f16` or `bf16` for `f32`. Sealed.
#[diagnostic::on_unimplemented(
    message = "sums of `{Acc}` cannot be stored in a matrix of `{Self}`",
    note = "give C the type `{Acc}`, or convert with `.epilogue(..)` or `.map(..)`"
)]
#[allow(private_bounds, reason = "it seals the trait")]
pub trait Stores<Acc>: Storage<Acc> + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<Acc, T: Storage<Acc> + Send + 'static> Stores<Acc> for T {}

trait Storage<Acc>: Copy {
    const IS_SAME: bool = false;

    /// # Safety
    ///
    /// Both runs are valid, and apart.
    unsafe fn store(from: *const Acc, to: *mut Self, count: usize);
}

impl<T: Copy> Storage<T> for T {
    const IS_SAME: bool = true;

    unsafe fn store(from: *const T, to: *mut T, count: usize) {
        // SAFETY: both runs have `count` elements.
        unsafe { to.copy_from(from, count) }
    }
}

impl Storage<f32> for f16 {
    unsafe fn store(from: *const f32, to: *mut f16, count: usize) {
        // SAFETY: both runs have `count` elements.
        unsafe { convert_run(from, to, count) }
    }
}

impl Storage<f32> for bf16 {
    unsafe fn store(from: *const f32, to: *mut bf16, count: usize) {
        // SAFETY: both runs have `count` elements.
        (0..count).for_each(|at| unsafe { to.add(at).write(bf16::from_f32(*from.add(at))) });
    }
}

/// Stores each sum as it is, or rounded once.
pub struct Store<Acc, Out>(PhantomData<fn(Acc) -> Out>);

impl_copy!([Acc, Out] Store<Acc, Out>);

impl<Acc, Out> Default for Store<Acc, Out> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Acc, Out> Sealed for Store<Acc, Out> {}

// SAFETY: it writes every output, and only those.
unsafe impl<Acc, Out: Stores<Acc>> Epilogue for Store<Acc, Out> {
    type Input = Acc;
    type Output = Out;
    const IS_IDENTITY: bool = Out::IS_SAME;

    unsafe fn apply(&self, strip: &Strip) {
        // SAFETY: each line of a strip has `length` sums, and as many outputs.
        strip.each_line(|from, to| unsafe { Out::store(from, to, strip.length) });
    }
}

/// Applies a closure to each element.
#[derive(Clone, Copy)]
pub struct Map<F, X>(F, PhantomData<fn(X)>);

#[doc(hidden)]
impl<F, X> Map<F, X> {
    pub fn new(function: F) -> Self {
        Self(function, PhantomData)
    }
}

impl<F, X> fmt::Debug for Map<F, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Map").finish_non_exhaustive()
    }
}

impl<F, X> Sealed for Map<F, X> {}

// SAFETY: it writes every output, and only those.
unsafe impl<X: Copy, Y, F: Fn(X) -> Y + Sync> Epilogue for Map<F, X> {
    type Input = X;
    type Output = Y;

    unsafe fn apply(&self, strip: &Strip) {
        strip.each_line(|from: *const X, to: *mut Y| {
            // SAFETY: each line of a strip has `length` sums, and as many outputs.
            (0..strip.length).for_each(|at| unsafe { to.add(at).write((self.0)(*from.add(at))) });
        });
    }
}

/// One epilogue, and then another on its results.
#[derive(Clone, Copy, Debug)]
pub struct Chain<First, Second>(pub First, pub Second);

impl<First, Second> Sealed for Chain<First, Second> {}

// SAFETY: the second writes every output. The first reads C only if that holds its own type.
unsafe impl<First, Second> Epilogue for Chain<First, Second>
where
    First: Epilogue<Output: Copy + 'static>,
    Second: Epilogue<Input = First::Output, Output: 'static>,
{
    type Input = First::Input;
    type Output = Second::Output;
    const READS_OUTPUT: bool = First::READS_OUTPUT || Second::READS_OUTPUT;

    fn check(&self, shape: [usize; 3]) -> Result<(), Error> {
        use std::any::TypeId;
        if First::READS_OUTPUT && TypeId::of::<First::Output>() != TypeId::of::<Second::Output>() {
            let reason =
                "an epilogue with an `#[output]` argument needs a `.map` that keeps its type";
            return Err(Error::Options { reason });
        }
        self.0.check(shape).and_then(|()| self.1.check(shape))
    }

    unsafe fn apply(&self, strip: &Strip) {
        const STAGED: usize = 256;
        let mut staged = [MaybeUninit::<First::Output>::uninit(); STAGED];
        let between = staged.as_mut_ptr();
        for line in 0..strip.lines {
            for elements in chunks(&(0..strip.length), STAGED) {
                let piece = strip.piece::<First::Input, Second::Output>(line, &elements);
                // SAFETY: the piece fits the staging array, and `check` compared the types.
                unsafe {
                    if First::READS_OUTPUT {
                        between.copy_from_nonoverlapping(piece.to.cast(), piece.length);
                    }
                    self.0.apply(&Strip { to: between.cast(), ..piece });
                    self.1.apply(&Strip { from: between.cast(), ..piece });
                }
            }
        }
    }
}
