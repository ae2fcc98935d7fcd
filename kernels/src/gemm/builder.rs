//! The front door of every matrix product.

use std::fmt;

use kernel_runtime::private::{Chain, Job, Map, RowSums, Selection, Triangle};

use super::Quantized;
use super::state::{Destination, Kernels, Mapped, Plain, Stages, Stock, With};
use crate::{Epilogue, Error, MatMut, Operand, Reducible, Table, ZeroPoint};

/// A matrix product, `C = alpha * fold(A, B) + beta * C`, described and then [run](Self::run).
///
/// ```
/// use kernels::{Gemm, MatMut, MatRef};
///
/// let (a, b) = ([1.0f32, 2.0, 3.0, 4.0], [1.0f32, 0.0, 1.0, 1.0]);
/// let mut c = [10.0; 4];
/// Gemm::new(MatRef::row_major(&a, 2, 2)?, MatRef::row_major(&b, 2, 2)?)
///     .alpha(2.0)
///     .beta(1.0)
///     .run(MatMut::row_major(&mut c, 2, 2)?)?;
/// assert_eq!(c, [16.0, 14.0, 24.0, 18.0]);
/// # Ok::<(), kernels::Error>(())
/// ```
///
/// `Acc` is the accumulator's type. The last two parameters record the kernel and the epilogue.
#[must_use = "a product does nothing until it is run"]
pub struct Gemm<'a, A, B, Acc, K = Stock, E = Plain> {
    job: Job<'a, A, B, Acc>,
    kernels: K,
    stages: E,
}

impl<A: Copy, B: Copy, Acc: Copy, K: Clone, E: Clone> Clone for Gemm<'_, A, B, Acc, K, E> {
    fn clone(&self) -> Self {
        Self { job: self.job.clone(), kernels: self.kernels.clone(), stages: self.stages.clone() }
    }
}

impl<A, B, Acc: fmt::Debug, K: fmt::Debug, E: fmt::Debug> fmt::Debug for Gemm<'_, A, B, Acc, K, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut product = f.debug_struct("Gemm");
        self.job.describe(&mut product);
        product.field("kernel", &self.kernels).field("epilogue", &self.stages).finish()
    }
}

impl<'a, A, B, Acc> Gemm<'a, A, B, Acc> {
    /// The product of `a` (m×k) and `b` (k×n). Each is a [`MatRef`](crate::MatRef), a
    /// [`&Packed`](crate::Packed) or a [`BatchRef`](crate::BatchRef), or one of the operands of the module
    /// `quant`.
    #[inline]
    pub fn new(a: impl Into<Operand<'a, A>>, b: impl Into<Operand<'a, B>>) -> Self {
        Self { job: Job::new(a.into(), b.into()), kernels: Stock, stages: Plain }
    }
}

impl<'a, A, B, Acc, K, E> Gemm<'a, A, B, Acc, K, E> {
    /// Multiplies each finished fold. The default is 1; at 0, A and B are not read.
    #[inline]
    pub fn alpha(mut self, alpha: Acc) -> Self {
        self.job.alpha = Some(alpha);
        self
    }

    /// Adds this multiple of what C held. At 0, the default, C is not read. Otherwise C must be of
    /// the accumulator's type, or a half float if that type is a float.
    #[inline]
    pub fn beta(mut self, beta: Acc) -> Self {
        self.job.beta = Some(beta);
        self
    }

    /// Starts each fold from its element of C, and not from the identity.
    #[inline]
    pub fn accumulate(mut self) -> Self {
        self.job.options.accumulates = true;
        self
    }

    /// Subtracts `a` from A's elements and `b` from B's. Each is one value, or a slice with one
    /// for each row of A or column of B. A kernel of yours must add `a * b` to an integer, and have
    /// no `identity`.
    #[inline]
    pub fn zero_points(
        mut self,
        a: impl Into<ZeroPoint<'a, A>>,
        b: impl Into<ZeroPoint<'a, B>>,
    ) -> Self
    where
        A: Quantized,
        B: Quantized,
    {
        self.job.zero_points = Some((a.into(), b.into()));
        self
    }

    /// Uses the complex conjugate of each element of A. Real elements are their own conjugates.
    ///
    /// ```
    /// use kernels::{Complex, Gemm, MatMut, MatRef};
    ///
    /// let x = [Complex::new(1.0f32, 2.0), Complex::new(3.0, 4.0)];
    /// let (x, mut norm) = (MatRef::col_major(&x, 2, 1)?, [Complex::ZERO]);
    /// Gemm::new(x.t(), x).conj_a().run(MatMut::row_major(&mut norm, 1, 1)?)?;
    /// assert_eq!(norm, [Complex::new(30.0, 0.0)]);
    /// # Ok::<(), kernels::Error>(())
    /// ```
    #[inline]
    pub fn conj_a(mut self) -> Self {
        self.job.options.conjugates[0] = true;
        self
    }

    /// Uses the complex conjugate of each element of B.
    #[inline]
    pub fn conj_b(mut self) -> Self {
        self.job.options.conjugates[1] = true;
        self
    }

    /// Computes only the elements of C that are on its diagonal or below, in about half the time. The others
    /// are neither read nor written.
    #[inline]
    pub fn lower(mut self) -> Self {
        self.job.options.triangle = Some(Triangle::Lower);
        self
    }

    /// As [`lower`](Self::lower), for the elements on the diagonal or above. The last of the two counts.
    #[inline]
    pub fn upper(mut self) -> Self {
        self.job.options.triangle = Some(Triangle::Upper);
        self
    }

    /// Uses at most this many threads of the current rayon pool, the caller among them. With 1,
    /// rayon is never touched. Results do not depend on it.
    #[inline]
    pub fn threads(mut self, limit: usize) -> Self {
        self.job.options.threading.limit = Some(limit);
        self
    }

    /// Has threads share C as a grid of this many blocks, or as many as there are tiles for. A
    /// small product, or a deep one that is summed in parts, ignores it. It changes no result.
    #[inline]
    pub fn split(mut self, rows: usize, cols: usize) -> Self {
        self.job.options.threading.split = Some([rows, cols]);
        self
    }

    /// Gives up the liberties of `fast_math`, for the plain left fold of the function: the same
    /// bits on every ISA, and for a row whatever the rows around it.
    ///
    /// A long float sum is then less accurate, since it has one accumulator. On a CPU without fused
    /// multiply-add, float products are also far slower.
    #[inline]
    pub fn reproducible(mut self) -> Self {
        self.job.options.is_reproducible = true;
        self
    }

    /// Rounds A to 8 bits first, with a scale for each 32 elements of a row, and multiplies in integers. B
    /// must be a [`&QuantizedMatrix`](crate::quant::QuantizedMatrix).
    ///
    /// That is several times as fast, and gives the same bits on every ISA. Each element of A moves by at
    /// most 1/254 of the largest of its 32. A NaN or an infinity makes its row of C NaN.
    ///
    /// It has no effect on weights in groups that are no multiple of 16, which activations cannot follow.
    #[cfg(feature = "quant")]
    #[inline]
    pub fn int8_activations(mut self) -> Self {
        self.job.options.rounds_activations = true;
        self
    }

    /// Computes the product into `c`: a [`MatMut`](crate::MatMut) or a `&mut` of one, or a
    /// [`BatchMut`](crate::BatchMut) for one product for each of its matrices. An operand that is not a batch
    /// serves them all.
    ///
    /// # Errors
    ///
    /// Shapes, lengths or options that do not agree, with C untouched; or a lack of memory.
    // Out of line, copying the builder would take as long as a whole 4×4 product. But a debug
    // build would grow the caller's frame for each call that it holds.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn run<'c, Out>(self, c: impl Destination<'c, Out>) -> Result<(), Error>
    where
        K: Kernels<A, B, Acc = Acc>,
        E: Stages<Acc, Out>,
        Out: Copy + Send + 'static,
    {
        self.kernels.run(self.job, &self.stages.into_epilogue(), c.into_batch())
    }

    /// Finds the smallest elements of each row of the product, and never stores the rest.
    ///
    /// `values` and `columns` are both m×count, and each row of them comes out best first. Equal values are in
    /// the order of their columns, and NaN is worse than any number.
    ///
    /// ```
    /// use kernels::{Gemm, MatMut, MatRef};
    ///
    /// let query = MatRef::row_major(&[1.0f32, 1.0], 1, 2)?;
    /// let base = MatRef::row_major(&[5.0f32, 0.0, 1.0, 1.0, 0.0, 2.0, 1.0, 0.0], 4, 2)?;
    /// let (mut values, mut columns) = ([0.0f32; 2], [0; 2]);
    /// Gemm::new(query, base.t())
    ///     .smallest(MatMut::row_major(&mut values, 1, 2)?, MatMut::row_major(&mut columns, 1, 2)?)?;
    /// assert_eq!((values, columns), ([1.0, 2.0], [3, 1]));
    /// # Ok::<(), kernels::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With nothing written: shapes that do not agree, a count above n, a column that `u32` cannot hold, complex
    /// values, or an option that needs a C. Or a lack of memory.
    pub fn smallest<'c, Out>(
        self,
        values: MatMut<'c, Out>,
        columns: MatMut<'c, u32>,
    ) -> Result<(), Error>
    where
        K: Kernels<A, B, Acc = Acc>,
        E: Stages<Acc, Out>,
        Out: Reducible,
    {
        let selection = Selection::<Out, false>::new(values, columns);
        self.kernels.reduce(self.job, &self.stages.into_epilogue(), &selection)
    }

    /// As [`smallest`](Self::smallest), for the largest. NaN is still the worst.
    pub fn largest<'c, Out>(
        self,
        values: MatMut<'c, Out>,
        columns: MatMut<'c, u32>,
    ) -> Result<(), Error>
    where
        K: Kernels<A, B, Acc = Acc>,
        E: Stages<Acc, Out>,
        Out: Reducible,
    {
        let selection = Selection::<Out, true>::new(values, columns);
        self.kernels.reduce(self.job, &self.stages.into_epilogue(), &selection)
    }

    /// Writes the sum of each row of the product, after any epilogue, and never stores its elements. Floats are
    /// summed in `f64` and then rounded, and integers wrap.
    ///
    /// # Errors
    ///
    /// With nothing written: shapes that do not agree, a `sums` whose length is not m, or an option that needs a
    /// C. Or a lack of memory.
    pub fn row_sums<Out>(self, sums: &mut [Out]) -> Result<(), Error>
    where
        K: Kernels<A, B, Acc = Acc>,
        E: Stages<Acc, Out>,
        Out: Reducible,
    {
        let sums = RowSums::new(sums, self.job.options.is_reproducible);
        self.kernels.reduce(self.job, &self.stages.into_epilogue(), &sums)
    }
}

impl<'a, A, B, Acc, E> Gemm<'a, A, B, Acc, Stock, E> {
    /// Folds with the table of a [`#[microkernel]`](crate::microkernel) function: its `TABLE`, or what its
    /// `with` returned if it has parameters.
    #[inline]
    pub fn kernel(mut self, table: &Table<A, B, Acc>) -> Gemm<'a, A, B, Acc, &Table<A, B, Acc>, E> {
        self.job.options.has_own_kernel = true;
        Gemm { job: self.job, kernels: table, stages: self.stages }
    }
}

impl<'a, A, B, Acc, K> Gemm<'a, A, B, Acc, K, Plain> {
    /// Runs an `#[epilogue]` function once on each element, after alpha and beta. Its result is
    /// what C stores.
    #[inline]
    pub fn epilogue<E: Epilogue<Input = Acc>>(
        self,
        epilogue: E,
    ) -> Gemm<'a, A, B, Acc, K, With<E>> {
        Gemm { job: self.job, kernels: self.kernels, stages: With(epilogue) }
    }

    /// Runs a closure once on each element, after alpha and beta. Its result is what C stores.
    /// If it panics, the panic reaches the caller and C is left unfinished.
    #[inline]
    pub fn map<Out, F>(self, function: F) -> Gemm<'a, A, B, Acc, K, Mapped<Map<F, Acc>>>
    where
        F: Fn(Acc) -> Out + Sync,
    {
        Gemm { job: self.job, kernels: self.kernels, stages: With(Map::new(function)) }
    }
}

/// An epilogue and then a closure.
type Then<E, F> = Mapped<Chain<E, Map<F, <E as Epilogue>::Output>>>;

impl<'a, A, B, Acc, K, E: Epilogue> Gemm<'a, A, B, Acc, K, With<E>> {
    /// Runs a closure on each result of the epilogue.
    #[inline]
    pub fn map<Out, F>(self, function: F) -> Gemm<'a, A, B, Acc, K, Then<E, F>>
    where
        F: Fn(E::Output) -> Out + Sync,
    {
        let stages = With(Chain(self.stages.0, Map::new(function)));
        Gemm { job: self.job, kernels: self.kernels, stages }
    }
}
