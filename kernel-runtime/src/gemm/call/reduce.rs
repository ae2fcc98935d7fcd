//! A product whose rows go to a reduction: checked, and then handed to its tasks.

use std::ptr::NonNull;

use num_complex::Complex;

use super::Job;
use crate::gemm::complex::Part;
use crate::gemm::output::{Destination, Finisher, Output};
use crate::gemm::plan::{SumBlocks, Summation};
use crate::gemm::reduce::{Bands, Blocks, Dense, Reducer, Reducing, Zeros, each_task};
use crate::gemm::table::Table;
use crate::view::Raw;
use crate::{Epilogue, Error, MatMut, Number};

/// A C whose elements have no bytes.
fn nothing(shape: (usize, usize)) -> Raw<()> {
    Raw { first: NonNull::dangling().as_ptr(), shape, strides: (0, 0) }
}

impl<A, B, Acc: Default + PartialEq> Job<'_, A, B, Acc> {
    /// Checks all that does not depend on a table, and returns m, n and k.
    fn reduced_size<E: Epilogue>(
        &self,
        epilogue: &E,
        reduction: &impl Reducer,
    ) -> Result<[usize; 3], Error> {
        let (a, b) = (self.a.shape(), self.b.shape());
        if a.1 != b.0 {
            return Err(Error::Shapes { a, b, c: (a.0, b.1) });
        }
        self.a.check_count("the batch of A", 1)?;
        self.b.check_count("the batch of B", 1)?;
        let has_beta = self.beta.as_ref().is_some_and(|beta| *beta != Acc::default());
        let needs_c = [
            (has_beta, "beta"),
            (self.options.accumulates, "`accumulate`"),
            (E::READS_OUTPUT, "an `#[output]` argument"),
            (self.options.triangle.is_some(), "a triangle"),
        ];
        if let Some((_, what)) = needs_c.into_iter().find(|it| it.0) {
            return Err(Error::NeedsC { what });
        }
        reduction.check([a.0, b.1])?;
        epilogue.check([1, a.0, b.1])?;
        Ok([a.0, b.1, a.1])
    }
}

impl<A: Number, B: Number, Acc: Number> Job<'_, A, B, Acc> {
    pub fn reduce<E, R>(
        self,
        table: &Table<A, B, Acc>,
        epilogue: &E,
        reduction: &R,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Acc>,
        R: Reducer<Value = E::Output>,
    {
        let size @ [m, n, k] = self.reduced_size(epilogue, reduction)?;
        self.check::<Acc>(table, size)?;
        if m == 0 || n == 0 {
            reduction.finish(reduction.start(m)?, 0);
            return Ok(());
        }
        let (scalars, mut room) = (self.scalars(), None);
        let corrections =
            if scalars[0] == Acc::ZERO { None } else { self.corrections(table, size, &mut room)? };
        let (corrections, bands) = (corrections.as_ref(), Bands::new(reduction));
        let run = |blocks: &dyn Blocks| {
            // SAFETY: the blocks are of this product, whose sums the finisher takes.
            unsafe {
                each_task(
                    blocks,
                    [m, n],
                    (reduction.order(), self.options.threading),
                    &|rows, part, fill| {
                        let reducing = Reducing::new(epilogue, reduction, &rows)?;
                        fill(&Finisher {
                            corrections,
                            ..Finisher::new(nothing((m, n)), scalars, &reducing)
                        });
                        bands.end_task(rows.start, part, reducing.into_band());
                        Ok(())
                    },
                )
            }
        };

        if scalars[0] == Acc::ZERO {
            return run(&Zeros);
        }
        #[cfg(feature = "quant")]
        if let Some((x, weights)) = self.quantized(m) {
            // SAFETY: the shapes were checked, and `quantized` saw that the sums are `f32`.
            let product = unsafe { crate::gemm::quantized::Product::new((x, m), weights) };
            return run(&product.for_reduction(reduction.order()));
        }
        // The plan needs an output's description, and each task brings a `Finish` of its own.
        let unused = Reducing::new(epilogue, reduction, &(0..0))?;
        let unused = Finisher::new(nothing((m, n)), scalars, &unused);
        let output = Output { c: Destination::Reduction, ..unused.output(false) };
        let blocks = self.sums_in_blocks(table, k).then(|| SumBlocks::new::<Acc>(size));
        let is_in_order = !table.is_reorderable || (self.options.is_reproducible && Acc::IS_FLOAT);
        let summation = if is_in_order { Summation::Tiles } else { Summation::Cheapest };
        self.with_orientations(table, size, (output, blocks.as_ref()), |both| {
            run(&Dense::new(both, summation))
        })
    }
}

impl<T: Part> Job<'_, Complex<T>, Complex<T>, Complex<T>> {
    /// The complex driver has blocks of its own, so all the rows are one band.
    pub fn reduce_complex<E, R>(
        self,
        table: &Table<T, T, T>,
        epilogue: &E,
        reduction: &R,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Complex<T>>,
        R: Reducer<Value = E::Output>,
    {
        let [m, n, _] = self.reduced_size(epilogue, reduction)?;
        let (reducing, c) = (Reducing::new(epilogue, reduction, &(0..m))?, nothing((m, n)));
        // SAFETY: elements of no bytes are valid anywhere, and never overlap.
        let c = unsafe { MatMut::from_raw_parts(c.first, c.shape, c.strides) };
        self.run_complex(table, &reducing, c.into())?;
        reduction.finish(reducing.into_band(), 0);
        Ok(())
    }
}
