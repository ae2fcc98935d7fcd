//! Complex products, as real ones of twice or four times the size.
//!
//! `method` chooses how to view the operands as real, `factor` gives those views to a real
//! [`Job`], and `finish` makes its sums into elements of C. Within this module the operands are
//! X and Y: A and B in either order, with C transposed to match.

mod factor;
mod finish;
mod method;
mod part;

use std::any::{TypeId, type_name};
use std::mem::MaybeUninit;

use num_complex::Complex;
use num_traits::{One, Zero};

use self::factor::Factor;
use self::finish::Finisher;
use self::method::Method;
pub use self::part::Part;
use super::call::{Input, Job, Options};
use super::output::Store;
use super::pack::Side;
use super::parallel::each_in_batch;
use super::table::Table;
use crate::grid::{Grid, chunks};
use crate::pool::Buffer;
use crate::scratch::{OnStack, Scratch, total_bytes};
use crate::{BatchMut, Epilogue, Error, MatMut};

/// Scratch of up to this size is taken on the stack.
const STACK_BYTES: usize = 8 << 10;

impl<T: Part> Job<'_, Complex<T>, Complex<T>, Complex<T>> {
    /// `table` sums products.
    pub fn run_complex<E>(
        self,
        table: &Table<T, T, T>,
        epilogue: &E,
        c: BatchMut<E::Output>,
    ) -> Result<(), Error>
    where
        E: Epilogue<Input = Complex<T>, Output: Copy + Send + 'static>,
    {
        let [m, n, k] = self.size(&c)?;
        let (alpha, beta) = (self.alpha.unwrap_or(One::one()), self.beta.unwrap_or(Zero::zero()));
        let Options { accumulates, conjugates, .. } = self.options;
        if self.options.rounds_activations {
            return Err(Error::DenseWeights { shape: (k, n) });
        }
        let is_readable = TypeId::of::<E::Output>() == TypeId::of::<Complex<T>>();
        if E::READS_OUTPUT || (!is_readable && (accumulates || !beta.is_zero())) {
            let (output, accumulator) = (type_name::<E::Output>(), type_name::<Complex<T>>());
            return Err(Error::UnreadableOutput { output, accumulator });
        }
        epilogue.check([c.count, m, n])?;

        let signs = conjugates.map(|conjugate| if conjugate { -T::ONE } else { T::ONE });
        each_in_batch(c, [m, n, k.saturating_mul(4)], self.options.threading, |at, c, threading| {
            let finisher = Finisher {
                c: Grid::of(c),
                batch: at,
                is_transposed: false,
                alpha,
                beta,
                accumulates: accumulates && !alpha.is_zero(),
                signs,
                triangle: self.options.triangle,
                epilogue,
            };
            if alpha.is_zero() || k == 0 {
                // SAFETY: C is of this shape, and can be read if it is to be.
                unsafe { finisher.store_zeros([m, n]) };
                return Ok(());
            }
            let inputs =
                [Input::new(self.a.nth(at), Side::Lhs), Input::new(self.b.nth(at), Side::Rhs)];
            let options = Options { threading, ..self.options };
            let product = Product { table, inputs, lines: [m, n], depth: k, finisher, options };
            // SAFETY: the job was checked against this matrix, which no other thread has.
            unsafe { product.run() }
        })
    }
}

/// One product, with no size zero.
struct Product<'a, T, E> {
    table: &'a Table<T, T, T>,
    inputs: [Input<'a, Complex<T>>; 2],
    /// The lines of X and of Y.
    lines: [usize; 2],
    depth: usize,
    finisher: Finisher<'a, T, E>,
    options: Options,
}

impl<T: Part, E: Epilogue<Input = Complex<T>, Output: Copy>> Product<'_, T, E> {
    /// # Safety
    ///
    /// The inputs and C are valid over the size, and nothing else is using C.
    unsafe fn run(mut self) -> Result<(), Error> {
        let (method, exchanges) = method::choose(&self);
        if exchanges {
            self.inputs.reverse();
            self.lines.reverse();
            self.finisher.transpose();
            self.options.threading.split.iter_mut().for_each(|parts| parts.reverse());
        }
        let (forms, signs) = (method.forms(), self.finisher.signs);
        let input = |side: usize| (&self.inputs[side], [self.lines[side], self.depth]);
        // SAFETY: each input is valid over its lines and the depth.
        let mut factors =
            [0, 1].map(|side| unsafe { Factor::new(input(side), forms[side], signs) });

        let is_direct = method == Method::Expanded && self.finisher.is_real_along(0);
        let block = if is_direct { self.lines } else { method.block(&self) };
        let sums_bytes = if is_direct { 0 } else { method.sum_bytes::<T>() * block[0] * block[1] };
        let copied = factors.each_ref().map(Factor::bytes_to_copy);
        let regions = [copied[0], copied[1], sums_bytes];
        let mut stack = MaybeUninit::<OnStack<STACK_BYTES>>::uninit();
        let is_small = total_bytes(regions) <= STACK_BYTES;
        let pooled = Buffer::take(if is_small { 0 } else { total_bytes(regions) })?;
        let scratch = if is_small { Scratch::on_stack(&mut stack) } else { Scratch::of(&pooled) };
        let places = scratch.regions(regions);
        for side in (0..2).filter(|&side| copied[side] > 0) {
            // SAFETY: each side has a place of its own, which lasts until the product is done.
            unsafe { factors[side].copy(places[side]) };
        }

        if is_direct {
            let Finisher { c, alpha, beta, .. } = self.finisher;
            let c = Grid { strides: [size_of::<T>() as isize, c.strides[1]], ..c };
            // SAFETY: C's parts are such a real matrix.
            return unsafe { self.multiply(&factors, c, Some([alpha.re, beta.re])) };
        }
        for y in chunks(&(0..self.lines[1]), block[1]) {
            let (all, tile) = (0..self.lines[0], self.table.selected().mr());
            let wanted =
                self.finisher.triangle.map_or(all.clone(), |it| it.trim_tiles(0, (&all, tile), &y));
            for x in chunks(&wanted, block[0]).filter(|x| !x.is_empty()) {
                let (origin, shape) = ([x.start, y.start], [x.len(), y.len()]);
                let factors = [factors[0].lines(&x), factors[1].lines(&y)];
                let sums =
                    places[2].grid(factors.each_ref().map(|it| it.shape().0), size_of::<T>());
                // SAFETY: the block lies within the size, and `sums` is of its real shape.
                unsafe {
                    self.multiply(&factors, sums, None)?;
                    self.finisher.store(method, (origin, shape), sums, self.options.threading);
                }
            }
        }
        Ok(())
    }

    /// The real product of the factors. With `scalars`, `to` is C itself.
    ///
    /// # Safety
    ///
    /// `to` is valid over the real lines of each, and nothing else is using it.
    unsafe fn multiply(
        &self,
        [x, y]: &[Factor<T>; 2],
        to: Grid,
        scalars: Option<[T; 2]>,
    ) -> Result<(), Error> {
        let (shape, strides) = ((x.shape().0, y.shape().0), factor::strides::<T>(to));
        // SAFETY: `to` is valid over this shape, and is the job's alone.
        let to = unsafe { MatMut::from_raw_parts(to.first.cast(), shape, strides) };
        let accumulates = self.options.accumulates && scalars.is_some();
        let job = Job {
            alpha: scalars.map(|[alpha, _]| alpha),
            beta: scalars.map(|[_, beta]| beta),
            options: Options { accumulates, triangle: None, ..self.options },
            ..Job::new(x.operand(Side::Lhs), y.operand(Side::Rhs))
        };
        job.run(self.table, &Store::<T, T>::default(), to.into())
    }
}
