//! The types that record what a [`Gemm`](super::Gemm) has been given. They can be inferred but
//! not named, so they may change.

use kernel_runtime::private::{Job, Store};

use super::Product;
use crate::{BatchMut, Epilogue, Error, Number, Stores, Table};

/// The stock table of the element types.
pub struct Stock;

/// What multiplies `A` by `B`.
#[diagnostic::on_unimplemented(
    message = "there is no kernel here for a product of `{A}` and `{B}`",
    note = "use element types with a stock `Product`, or give `.kernel(..)` a table of these types"
)]
pub trait Kernels<A, B> {
    type Acc;

    fn run<E>(
        self,
        job: Job<A, B, Self::Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self::Acc, Output: Copy + Send + 'static>;
}

impl<A: Product<B>, B> Kernels<A, B> for Stock {
    type Acc = A::Acc;

    #[inline(always)]
    fn run<E>(
        self,
        job: Job<A, B, A::Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = A::Acc, Output: Copy + Send + 'static>,
    {
        A::__multiply(job, epilogue, c)
    }
}

impl<A: Number, B: Number, Acc: Number> Kernels<A, B> for &Table<A, B, Acc> {
    type Acc = Acc;

    #[inline(always)]
    fn run<E>(self, job: Job<A, B, Acc>, epilogue: &E, c: BatchMut<E::Output>) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc, Output: Copy + Send + 'static>,
    {
        job.run(self, epilogue, c)
    }
}

/// Neither `.epilogue` nor `.map` yet.
pub struct Plain;

/// After `.epilogue`, or after `.map`, which nothing may follow.
pub struct With<E, const IS_MAPPED: bool = false>(pub E);

pub type Mapped<E> = With<E, true>;

/// What takes sums of `Acc` to elements of `Out`.
pub trait Stages<Acc, Out> {
    type Epilogue: Epilogue<Input = Acc, Output = Out>;

    fn into_epilogue(self) -> Self::Epilogue;
}

impl<Acc, Out: Stores<Acc>> Stages<Acc, Out> for Plain {
    type Epilogue = Store<Acc, Out>;

    #[inline]
    fn into_epilogue(self) -> Self::Epilogue {
        Store::default()
    }
}

impl<E: Epilogue, const IS_MAPPED: bool> Stages<E::Input, E::Output> for With<E, IS_MAPPED> {
    type Epilogue = E;

    fn into_epilogue(self) -> E {
        self.0
    }
}
