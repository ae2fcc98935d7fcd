//! Complex products, which run on the stock table of their parts.

use kernel_runtime::private::{Job, Part, Prepacked, Reducer, Side};

use super::Product;
use super::packed::Layouts;
use super::product::{Real, Sealed};
use crate::{BatchMut, Complex, Epilogue, Error, MatRef};

impl<T: Part> Sealed<Self> for Complex<T> {}

#[diagnostic::do_not_recommend]
impl<T: Part + Real<T, Sum = T>> Product for Complex<T> {
    type Acc = Self;

    #[inline]
    fn __multiply<E>(
        job: Job<Self, Self, Self>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Self, Output: Copy + Send + 'static>,
    {
        job.run_complex(T::table(), epilogue, c)
    }

    fn __reduce<E, R>(job: Job<Self, Self, Self>, epilogue: &E, reduction: &R) -> Result<(), Error>
    where
        E: Epilogue<Input = Self>,
        R: Reducer<Value = E::Output>,
    {
        job.reduce_complex(T::table(), epilogue, reduction)
    }
}

impl<T: Part + Real<T, Sum = T>> Layouts for Complex<T> {
    fn lhs(a: MatRef<Self>) -> Result<Prepacked<Self>, Error> {
        Prepacked::complex(T::table(), Side::Lhs, a)
    }

    fn rhs(b: MatRef<Self>) -> Result<Prepacked<Self>, Error> {
        Prepacked::complex(T::table(), Side::Rhs, b)
    }
}
