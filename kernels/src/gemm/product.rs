//! Which stock table multiplies which types.

use kernel_runtime::private::Job;

use crate::{BatchMut, Epilogue, Error, Number, Table, stock};

/// Element types that have a stock product, `Self` in A and `B` in B. Sealed.
#[diagnostic::on_unimplemented(
    message = "there is no stock product of `{Self}` and `{B}`",
    note = "write a `#[microkernel]` for these types, and pass its table to `.kernel(..)`"
)]
pub trait Product<B = Self>: Sealed<B> + Sized {
    /// The type of the sums, of alpha and of beta.
    type Acc: Copy + Send + Sync + 'static;

    #[doc(hidden)]
    fn multiply<E>(
        job: Job<Self, B, Self::Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self::Acc, Output: Copy + Send + 'static>;
}

pub trait Sealed<B> {}

/// Real types, whose product is one table.
pub trait Real<B: 'static>: Number {
    type Sum: Number;
    const TABLE: &'static Table<Self, B, Self::Sum>;
}

impl<A: Real<B>, B: Number> Sealed<B> for A {}

impl<A: Real<B>, B: Number> Product<B> for A {
    type Acc = A::Sum;

    #[inline]
    fn multiply<E>(
        job: Job<A, B, A::Sum>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = A::Sum, Output: Copy + Send + 'static>,
    {
        job.run(A::TABLE, epilogue, c)
    }
}

impl Real<f32> for f32 {
    type Sum = f32;
    const TABLE: &'static Table<f32, f32, f32> = stock::sgemm::TABLE;
}

impl Real<f64> for f64 {
    type Sum = f64;
    const TABLE: &'static Table<f64, f64, f64> = stock::dgemm::TABLE;
}

/// The integer types that can have zero points: `u8`, `i8` and `i16`. Sealed.
pub trait Quantized: Number + Narrow {}

pub trait Narrow {}

impl<T: Number + Narrow> Quantized for T {}
impl Narrow for u8 {}
impl Narrow for i8 {}
impl Narrow for i16 {}
