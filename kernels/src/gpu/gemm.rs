//! The front door of a matrix product on a GPU.

use kernel_runtime::private::DeviceProduct;

use self::state::{Kernels, Plain, Stages, Stock};
use super::backends::Cuda;
use super::ptx::Error;
use super::stream::Stream;
use super::{Epilogue, MatMut, MatRef};
use crate::Table;

/// A matrix product on device buffers: the GPU's [`Gemm`](crate::Gemm), with the same meanings.
///
/// Each element is the plain left fold over k, so a stock product has the bits of the CPU's
/// [`reproducible`](crate::Gemm::reproducible) one.
///
/// ```no_run
/// use kernels::gpu::{Gemm, MatMut, MatRef, backends::Cuda, ptx::Buffer};
///
/// let stream = Cuda::pool()?.current_stream()?;
/// let a = Buffer::from_slice(stream, &[1.0f32, 2.0, 3.0, 4.0])?;
/// let mut c = Buffer::zeroed(stream, 4)?;
/// let a = MatRef::row_major(&a, 2, 2)?;
/// Gemm::new(a, a.t()).alpha(2.0).run(stream, MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c.to_vec(stream)?, [10.0, 22.0, 22.0, 50.0]);
/// # Ok::<(), kernels::gpu::ptx::Error>(())
/// ```
#[must_use = "a product does nothing until it is run"]
pub struct Gemm<'a, A, B, Acc, K = Stock, E = Plain> {
    product: DeviceProduct<'a, A, B, Acc>,
    kernels: K,
    stages: E,
}

impl<'a, A, B, Acc> Gemm<'a, A, B, Acc> {
    /// The product of `a` (m×k) and `b` (k×n).
    pub fn new(a: MatRef<'a, A>, b: MatRef<'a, B>) -> Self {
        let product = DeviceProduct { a, b, alpha: None, beta: None, accumulates: false };
        Self { product, kernels: Stock, stages: Plain }
    }
}

impl<A, B, Acc, K, E> Gemm<'_, A, B, Acc, K, E> {
    /// As [`Gemm::alpha`](crate::Gemm::alpha).
    pub fn alpha(mut self, alpha: Acc) -> Self {
        self.product.alpha = Some(alpha);
        self
    }

    /// As [`Gemm::beta`](crate::Gemm::beta).
    pub fn beta(mut self, beta: Acc) -> Self {
        self.product.beta = Some(beta);
        self
    }

    /// As [`Gemm::accumulate`](crate::Gemm::accumulate).
    pub fn accumulate(mut self) -> Self {
        self.product.accumulates = true;
        self
    }

    /// Queues the product into `c` on `stream`, and returns without waiting. The first use of a
    /// kernel or an epilogue on a device compiles it.
    ///
    /// # Errors
    ///
    /// Shapes, lengths, options or devices that do not agree, a table with no `ptx` variant, or a
    /// failure of the driver. C is then untouched.
    pub fn run<Out>(self, stream: Stream<'_, Cuda>, c: MatMut<'_, Out>) -> Result<(), Error>
    where
        K: Kernels<A, B, Acc = Acc>,
        E: Stages<Acc, Out>,
    {
        self.stages.run(self.product, self.kernels.table(), stream, c)
    }
}

impl<'a, A, B, Acc, E> Gemm<'a, A, B, Acc, Stock, E> {
    /// Folds with the table of a `#[microkernel(isa = "ptx")]` function.
    pub fn kernel(self, table: &Table<A, B, Acc>) -> Gemm<'a, A, B, Acc, &Table<A, B, Acc>, E> {
        Gemm { product: self.product, kernels: table, stages: self.stages }
    }
}

impl<'a, A, B, Acc, K> Gemm<'a, A, B, Acc, K, Plain> {
    /// Runs an `#[epilogue(isa = "ptx")]` function once on each element, after alpha and beta. Its
    /// result is what C stores.
    pub fn epilogue<Out>(
        self,
        epilogue: Epilogue<'_, Acc, Out>,
    ) -> Gemm<'a, A, B, Acc, K, Epilogue<'_, Acc, Out>> {
        Gemm { product: self.product, kernels: self.kernels, stages: epilogue }
    }
}

/// The types that record what a product has been given. They can be inferred but not named.
mod state {
    use super::{Cuda, DeviceProduct, Epilogue, Error, MatMut, Stream, Table};
    use crate::{Number, stock};

    pub struct Stock;
    pub struct Plain;

    #[diagnostic::on_unimplemented(
        message = "there is no GPU kernel here for a product of `{A}` and `{B}`",
        note = "use `f32` or `f64`, or give `.kernel(..)` a table of these types with a `ptx` variant"
    )]
    pub trait Kernels<A, B> {
        type Acc;

        fn table(&self) -> &Table<A, B, Self::Acc>;
    }

    impl Kernels<f32, f32> for Stock {
        type Acc = f32;

        fn table(&self) -> &Table<f32, f32, f32> {
            stock::sgemm::TABLE
        }
    }

    impl Kernels<f64, f64> for Stock {
        type Acc = f64;

        fn table(&self) -> &Table<f64, f64, f64> {
            stock::dgemm::TABLE
        }
    }

    impl<A, B, Acc> Kernels<A, B> for &Table<A, B, Acc> {
        type Acc = Acc;

        fn table(&self) -> &Table<A, B, Acc> {
            self
        }
    }

    #[diagnostic::on_unimplemented(
        message = "this product of `{Acc}` sums cannot be stored in a matrix of `{Out}`",
        note = "give C the type of the sums, or that of the epilogue's result"
    )]
    pub trait Stages<Acc, Out> {
        fn run<A, B>(
            self,
            product: DeviceProduct<A, B, Acc>,
            table: &Table<A, B, Acc>,
            stream: Stream<'_, Cuda>,
            c: MatMut<Out>,
        ) -> Result<(), Error>;
    }

    impl<Acc: Number> Stages<Acc, Acc> for Plain {
        fn run<A, B>(
            self,
            product: DeviceProduct<A, B, Acc>,
            table: &Table<A, B, Acc>,
            stream: Stream<'_, Cuda>,
            c: MatMut<Acc>,
        ) -> Result<(), Error> {
            product.run(table, stream, c)
        }
    }

    impl<Acc: Number, Out: Number> Stages<Acc, Out> for Epilogue<'_, Acc, Out> {
        fn run<A, B>(
            self,
            product: DeviceProduct<A, B, Acc>,
            table: &Table<A, B, Acc>,
            stream: Stream<'_, Cuda>,
            c: MatMut<Out>,
        ) -> Result<(), Error> {
            product.run_with(table, &self, stream, c)
        }
    }
}
