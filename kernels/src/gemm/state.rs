//! The types that record what a [`Gemm`](super::Gemm) has been given. They can be inferred but
//! not named, so they may change.

use kernel_runtime::private::{Job, Reducer, Store};

use super::Product;
use crate::{BatchMut, Epilogue, Error, Number, Stores, Table};

/// The stock table of the element types.
#[derive(Clone, Copy, Debug)]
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

    fn reduce<E, R>(
        self,
        job: Job<A, B, Self::Acc>,
        epilogue: &E,
        reduction: &R,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self::Acc>,
        R: Reducer<Value = E::Output>;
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

    fn reduce<E, R>(self, job: Job<A, B, A::Acc>, epilogue: &E, reduction: &R) -> Result<(), Error>
    where
        E: Epilogue<Input = A::Acc>,
        R: Reducer<Value = E::Output>,
    {
        A::__reduce(job, epilogue, reduction)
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

    fn reduce<E, R>(self, job: Job<A, B, Acc>, epilogue: &E, reduction: &R) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc>,
        R: Reducer<Value = E::Output>,
    {
        job.reduce(self, epilogue, reduction)
    }
}

/// Neither `.epilogue` nor `.map` yet.
#[derive(Clone, Copy, Debug)]
pub struct Plain;

/// After `.epilogue`, or after `.map`, which nothing may follow.
#[derive(Clone, Copy, Debug)]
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

/// What a product can be written to, if its elements are `Out`.
#[diagnostic::on_unimplemented(
    message = "this product gives elements of `{Out}`, and cannot be written to `{Self}`",
    label = "not a `MatMut` or a `BatchMut` of `{Out}`",
    note = "C has the type that the epilogue or `.map(..)` returns: change one to match the other"
)]
pub trait Destination<'c, Out> {
    fn into_batch(self) -> BatchMut<'c, Out>;
}

#[diagnostic::do_not_recommend]
impl<'c, Out: 'c, C: Into<BatchMut<'c, Out>>> Destination<'c, Out> for C {
    #[inline(always)]
    fn into_batch(self) -> BatchMut<'c, Out> {
        self.into()
    }
}
