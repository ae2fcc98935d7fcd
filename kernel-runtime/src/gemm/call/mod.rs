//! A product as the caller described it: checked, and then handed to the driver.

mod operand;
#[cfg(feature = "quant")]
mod quantized;
mod reduce;
mod zero_points;

use std::fmt;

pub use self::operand::{Input, Operand};
pub use self::zero_points::ZeroPoint;
use super::output::{Finish, Finisher, Masked, Output, Triangle, check_readable, finish_zeros};
use super::pack::Side;
use super::parallel::{self, Threading, each_in_batch};
use super::plan::{LONGEST_UNBLOCKED, Problem, Small, SumBlocks, Summation};
use super::run::{self, Arithmetic};
use super::table::Table;
use super::table::kernel::{Kernel, Scaling};
use crate::grid::Grid;
use crate::tuning::tuning;
use crate::view::Raw;
use crate::{BatchMut, Epilogue, Error, Number};

/// What does not depend on the types.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub accumulates: bool,
    pub is_reproducible: bool,
    pub rounds_activations: bool,
    /// Whether the table is the caller's, and so need not be a sum of products.
    pub has_own_kernel: bool,
    pub triangle: Option<Triangle>,
    /// For A and for B. Only complex products heed it.
    pub conjugates: [bool; 2],
    pub threading: Threading,
}

#[doc(hidden)]
pub struct Job<'a, A, B, Acc> {
    pub a: Operand<'a, A>,
    pub b: Operand<'a, B>,
    pub alpha: Option<Acc>,
    pub beta: Option<Acc>,
    pub zero_points: Option<(ZeroPoint<'a, A>, ZeroPoint<'a, B>)>,
    pub options: Options,
}

impl<A: Copy, B: Copy, Acc: Copy> Clone for Job<'_, A, B, Acc> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<A, B, Acc: fmt::Debug> Job<'_, A, B, Acc> {
    /// Adds the operands' shapes and the options.
    pub fn describe(&self, product: &mut fmt::DebugStruct) {
        let Options {
            accumulates, is_reproducible, rounds_activations, conjugates, threading, ..
        } = self.options;
        product.field("a", &self.a.shape()).field("b", &self.b.shape());
        product
            .field("alpha", &self.alpha)
            .field("beta", &self.beta)
            .field("accumulate", &accumulates);
        product.field("zero_points", &self.zero_points.is_some()).field("conjugates", &conjugates);
        product
            .field("reproducible", &is_reproducible)
            .field("int8_activations", &rounds_activations);
        product
            .field("triangle", &self.options.triangle)
            .field("threads", &threading.limit)
            .field("split", &threading.split);
    }
}

impl<'a, A, B, Acc> Job<'a, A, B, Acc> {
    #[inline]
    pub fn new(a: Operand<'a, A>, b: Operand<'a, B>) -> Self {
        Self { a, b, alpha: None, beta: None, zero_points: None, options: Options::default() }
    }

    /// For each orientation. A large product converts narrow vectors once, as it packs them.
    fn kernels(&self, table: &Table<A, B, Acc>, [m, n]: [usize; 2]) -> [&'static Kernel; 2] {
        let is_exact = self.options.is_reproducible;
        let kernels = if is_exact { table.exact_kernels() } else { table.selected().kernels };
        let fewest =
            tuning().widened_lines[usize::from(self.a.has_panels() || self.b.has_panels())];
        kernels.map(|kernel| kernel.widened.filter(|_| m.min(n) >= fewest).unwrap_or(kernel))
    }

    /// Checks the shapes and counts, and returns m, n and k.
    #[inline]
    pub(in crate::gemm) fn size<Out>(&self, c: &BatchMut<Out>) -> Result<[usize; 3], Error> {
        let (a, b, shape) = (self.a.shape(), self.b.shape(), c.first.raw().shape);
        if a.1 != b.0 || (a.0, b.1) != shape {
            return Err(Error::Shapes { a, b, c: shape });
        }
        self.a.check_count("the batch of A", c.count)?;
        self.b.check_count("the batch of B", c.count)?;
        Ok([a.0, b.1, a.1])
    }
}

impl<A: Number, B: Number, Acc: Number> Job<'_, A, B, Acc> {
    #[inline(always)]
    pub fn run<E>(
        self,
        table: &Table<A, B, Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc, Output: Copy + Send + 'static>,
    {
        let size = self.size(&c)?;
        if E::IS_IDENTITY
            && c.count == 1
            && self.is_usual()
            && !self.sums_in_blocks(table, size[2])
            && let Some(small) = self.small(table, c.first.as_ref().as_given(), size)
        {
            let may_reorder = table.is_reorderable && !self.options.accumulates;
            // SAFETY: the job owns C, and a plain product of matrices has nothing more to check.
            if unsafe {
                run::small_in_place(small, self.arithmetic(table, None), size_of::<Acc>()) || {
                    let finisher = Finisher::new(c.first.raw(), self.scalars(), epilogue);
                    run::small(small, may_reorder, &self.arithmetic(table, None), &finisher)
                }
            } {
                return Ok(());
            }
        }
        self.run_batch(table, epilogue, c, size)
    }

    fn scalars(&self) -> [Acc; 2] {
        [self.alpha.unwrap_or(Acc::ONE), self.beta.unwrap_or(Acc::ZERO)]
    }

    #[inline(always)]
    fn arithmetic<'t>(
        &self,
        table: &'t Table<A, B, Acc>,
        blocks: Option<&'t SumBlocks>,
    ) -> Arithmetic<'t> {
        let [alpha, beta] = self.scalars();
        Arithmetic { parameters: &table.parameters, scaling: Scaling::new(alpha, beta), blocks }
    }

    /// Whether the selected kernel alone can give C, if C holds accumulators.
    #[inline(always)]
    fn is_usual(&self) -> bool {
        self.zero_points.is_none()
            && !self.options.is_reproducible
            && !self.options.rounds_activations
            && self.options.triangle.is_none()
            && self.scalars()[0] != Acc::ZERO
    }

    /// An integer sum needs no blocks: it is the same in any order.
    #[inline(always)]
    fn sums_in_blocks(&self, table: &Table<A, B, Acc>, k: usize) -> bool {
        Acc::IS_FLOAT
            && k > LONGEST_UNBLOCKED
            && table.is_reorderable
            && !self.options.is_reproducible
    }

    /// How the sums of each product are taken, whatever alpha, beta and the epilogue are.
    fn summation<Out>(&self, table: &Table<A, B, Acc>, c: Raw<Out>, size: [usize; 3]) -> Summation {
        if !table.is_reorderable || self.options.accumulates {
            return Summation::Tiles;
        }
        if self.options.is_reproducible {
            // An integer sum is the same in any order.
            return if Acc::IS_FLOAT { Summation::Tiles } else { Summation::Cheapest };
        }
        let small = self.small(table, c, size);
        small.map_or(Summation::Cheapest, |small| {
            small.tidied(size_of::<Out>()).summation(size_of::<Out>())
        })
    }

    /// The job as a small product, if it is of such a size. The sizes must agree.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn small<Out>(&self, table: &Table<A, B, Acc>, c: Raw<Out>, size: [usize; 3]) -> Option<Small> {
        let (a, b) = (self.a.matrix()?, self.b.matrix()?);
        if !Small::admits(size) {
            return None;
        }
        Some(Small {
            kernels: table.selected().kernels,
            v: Grid::as_given(a),
            s: Grid::as_given(b).t(),
            c: Grid::as_given(c),
            size,
            resumes: self.options.accumulates,
        })
    }

    #[inline(never)]
    fn run_batch<E>(
        self,
        table: &Table<A, B, Acc>,
        epilogue: &E,
        c: BatchMut<E::Output>,
        size: [usize; 3],
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc, Output: Copy + Send + 'static>,
    {
        self.check::<E::Output>(table, size)?;
        epilogue.check([c.count, size[0], size[1]])?;
        let may_reorder = table.is_reorderable && !self.options.accumulates;
        let blocks = self.sums_in_blocks(table, size[2]).then(|| SumBlocks::new::<Acc>(size));
        each_in_batch(c, size, self.options.threading, |index, c, threading| {
            let (a, b) = (self.a.nth(index), self.b.nth(index));
            let job = Job { a, b, options: Options { threading, ..self.options }, ..self };
            let finisher = Finisher { batch: index, ..Finisher::new(c, self.scalars(), epilogue) };
            // SAFETY: the job was checked against this matrix, which no other thread has.
            unsafe {
                let is_unscaled = self.scalars() == [Acc::ONE, Acc::ZERO];
                let epilogue =
                    finisher.in_place().filter(|_| is_unscaled && Small::stays_in_l1(c, size));
                if (E::IS_IDENTITY || epilogue.is_some())
                    && job.is_usual()
                    && let Some(small) = job.small(table, c, size)
                    && run::small(
                        small,
                        may_reorder,
                        &job.arithmetic(table, blocks.as_ref()),
                        &finisher,
                    )
                {
                    let axis =
                        usize::from(finisher.c.is_contiguous(1, size_of::<Acc>()) && size[1] > 1);
                    epilogue.inspect(|it| it.store([0, 0], [size[0], size[1]], finisher.c, axis));
                    return Ok(());
                }
                job.run_one(table, finisher, size, (job.summation(table, c, size), blocks.as_ref()))
            }
        })
    }

    fn check<Out: 'static>(
        &self,
        table: &Table<A, B, Acc>,
        [m, n, _]: [usize; 3],
    ) -> Result<(), Error> {
        let reads_c = self.options.accumulates || self.scalars()[1] != Acc::ZERO;
        if reads_c {
            check_readable::<Acc, Out>()?;
        }
        if let Some((a, b)) = &self.zero_points {
            if !table.sums_integer_products {
                return Err(Error::ZeroPoints { kernel: table.name() });
            }
            a.check("the slice of A's zero points", m)?;
            b.check("the slice of B's zero points", n)?;
        }
        #[cfg(feature = "quant")]
        self.check_rounding()?;
        self.a.check_table(table).and_then(|()| self.b.check_table(table))
    }

    /// # Safety
    ///
    /// The job passed `check`. The finisher's C is of this size and not empty, and nothing else
    /// is using it.
    unsafe fn run_one<E>(
        &self,
        table: &Table<A, B, Acc>,
        finisher: Finisher<E>,
        size: [usize; 3],
        (summation, blocks): (Summation, Option<&SumBlocks>),
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc, Output: Copy + 'static>,
    {
        let (mut room, is_zero) = (None, finisher.alpha == Acc::ZERO);
        // Only integers have zero points, and a constant condition spares the others this code.
        let corrections =
            if Acc::IS_FLOAT || is_zero { None } else { self.corrections(table, size, &mut room)? };
        let finisher = Finisher { corrections: corrections.as_ref(), ..finisher };
        let (epilogue, scaling) =
            (finisher.in_place(), Scaling::new(finisher.alpha, finisher.beta));
        let in_place = epilogue.as_ref().map(|epilogue| (scaling, epilogue as &dyn Finish));
        let output = Output { in_place, ..finisher.output(self.options.accumulates) };
        let (finish, acc_bytes): (&dyn Finish, _) = (&finisher, output.acc_bytes);
        let masked = self.options.triangle.map(|triangle| Masked { finish, triangle, acc_bytes });
        let output = masked.as_ref().map_or(output, |masked| output.within(masked));
        if is_zero {
            // SAFETY: C is of this shape.
            unsafe { finish_zeros(output.finish, [0..size[0], 0..size[1]]) };
            return Ok(());
        }

        #[cfg(feature = "quant")]
        if let Some((x, weights)) = self.quantized(size[0]) {
            // SAFETY: the shapes were checked, and `quantized` saw that the sums are `f32`.
            return unsafe {
                super::quantized::Product::new((x, size[0]), weights)
                    .run(output, self.options.threading)
            };
        }
        // SAFETY: a selected variant can run, and the views cover the size.
        self.with_orientations(table, size, (output, blocks), |both| unsafe {
            parallel::product(&both, summation, self.options.threading)
        })
    }

    /// Gives `run` the product with its types erased: with B as `V`, and with A.
    #[inline]
    fn with_orientations(
        &self,
        table: &Table<A, B, Acc>,
        size @ [m, n, k]: [usize; 3],
        (output, blocks): (Output, Option<&SumBlocks>),
        run: impl FnOnce([Problem; 2]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let kernels = self.kernels(table, [m, n]);
        let (a, b) = (Input::new(self.a, Side::Lhs), Input::new(self.b, Side::Rhs));
        let parameters = &table.parameters;
        let problem =
            |kernel, v, s, size, output| Problem { kernel, parameters, v, s, size, output, blocks };
        run([
            problem(kernels[1], b.as_v(kernels[1]), a.as_s(), [n, m, k], output.t()),
            problem(kernels[0], a.as_v(kernels[0]), b.as_s(), size, output),
        ])
    }
}
