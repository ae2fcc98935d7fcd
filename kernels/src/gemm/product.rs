//! Which stock table multiplies which types.

use std::fmt::Debug;

use kernel_runtime::private::{Job, Reducer};

use super::Packable;
use crate::stock;
use crate::{BatchMut, Epilogue, Error, Number, Table, bf16, f16};

/// Element types that have a stock product, `Self` in A and `B` in B. Sealed.
///
/// It implies that both are [`Packable`], so it is the only bound that generic code needs:
///
/// ```
/// use kernels::{Error, Gemm, MatMut, MatRef, Product};
///
/// fn product<A: Product<B>, B>(a: MatRef<A>, b: MatRef<B>) -> Result<Vec<A::Acc>, Error> {
///     let mut c = vec![A::Acc::default(); a.rows() * b.cols()];
///     Gemm::new(a, b).run(MatMut::row_major(&mut c, a.rows(), b.cols())?)?;
///     Ok(c)
/// }
///
/// let (a, b) = (MatRef::row_major(&[200u8], 1, 1)?, MatRef::row_major(&[-3i8], 1, 1)?);
/// assert_eq!(product(a, b)?, [-600]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "there is no stock product of `{Self}` and `{B}`",
    note = "pass a table to `.kernel(..)`: `stock::f32_i8::TABLE`, `stock::u8_u8::TABLE`, or that of your own `#[microkernel]`"
)]
pub trait Product<B = Self>: Packable + Sealed<B> + Implies<B, Is: Packable> {
    /// The type of the sums, of alpha and of beta.
    type Acc: Copy + Debug + Default + PartialEq + Send + Sync + 'static;

    #[doc(hidden)]
    fn __multiply<E>(
        job: Job<Self, B, Self::Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self::Acc, Output: Copy + Send + 'static>;

    #[doc(hidden)]
    fn __reduce<E, R>(
        job: Job<Self, B, Self::Acc>,
        epilogue: &E,
        reduction: &R,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self::Acc>,
        R: Reducer<Value = E::Output>;
}

pub trait Sealed<B> {}

/// Carries bounds on `T` to whoever names a trait: a supertrait's are implied, and a `where`
/// clause's are not.
pub trait Implies<T>: Names<T, Is = T> {}

pub trait Names<T> {
    type Is;
}

impl<S, T> Implies<T> for S {}

impl<S, T> Names<T> for S {
    type Is = T;
}

/// Real types, whose product is one table.
pub trait Real<B: 'static>: Number {
    type Sum: Number;

    fn table() -> &'static Table<Self, B, Self::Sum>;
}

impl<A: Real<B>, B: Number> Sealed<B> for A {}

#[diagnostic::do_not_recommend]
impl<A: Real<B> + Packable, B: Number + Packable> Product<B> for A {
    type Acc = A::Sum;

    #[inline(always)]
    fn __multiply<E>(
        job: Job<A, B, A::Sum>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = A::Sum, Output: Copy + Send + 'static>,
    {
        job.run(A::table(), epilogue, c)
    }

    fn __reduce<E, R>(job: Job<A, B, A::Sum>, epilogue: &E, reduction: &R) -> Result<(), Error>
    where
        E: Epilogue<Input = A::Sum>,
        R: Reducer<Value = E::Output>,
    {
        job.reduce(A::table(), epilogue, reduction)
    }
}

macro_rules! products {
    ($($a:ty, $b:ty => $sum:ty: $table:expr;)*) => {$(
        impl Real<$b> for $a {
            type Sum = $sum;

            #[inline]
            fn table() -> &'static Table<$a, $b, $sum> {
                $table
            }
        }
    )*};
}

products! {
    f32, f32 => f32: stock::sgemm::TABLE;
    f64, f64 => f64: stock::dgemm::TABLE;
    f16, f16 => f32: stock::f16_f16::TABLE;
    bf16, bf16 => f32: stock::bf16_bf16::TABLE;
    f32, f16 => f32: stock::f32_f16::TABLE;
    f16, f32 => f32: stock::f16_f32::TABLE;
    f32, bf16 => f32: stock::f32_bf16::TABLE;
    bf16, f32 => f32: stock::bf16_f32::TABLE;
    u8, i8 => i32: stock::u8_i8::TABLE;
    i8, u8 => i32: stock::i8_u8::TABLE;
    i8, i8 => i32: stock::i8_i8::TABLE;
    i16, i16 => i32: stock::i16_i16::TABLE;
}

/// The integer types that can have zero points: `u8`, `i8` and `i16`. Sealed.
pub trait Quantized: Number + Narrow {}

pub trait Narrow {}

impl<T: Number + Narrow> Quantized for T {}
impl Narrow for u8 {}
impl Narrow for i8 {}
impl Narrow for i16 {}
