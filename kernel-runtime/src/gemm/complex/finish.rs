//! Makes real sums into complex numbers, and takes those through alpha, beta and the epilogue.

use std::mem::MaybeUninit;
use std::ops::Range;

use num_complex::Complex;
use num_traits::{One, Zero};

use super::Part;
use super::method::Method;
use crate::epilogue::{Epilogue, Strip};
use crate::gemm::output::Triangle;
use crate::gemm::parallel::Threading;
use crate::grid::{Grid, chunks, share};
use crate::threads;

const STAGED: usize = 128;
const ELEMENTS_PER_THREAD: usize = 16 << 10;

/// C must hold `Complex<T>` if it accumulates or beta is not zero.
pub struct Finisher<'a, T, E> {
    /// By the lines of X and of Y.
    pub c: Grid,
    /// Which matrix of a batch that is.
    pub batch: usize,
    /// Whether X is B.
    pub is_transposed: bool,
    pub alpha: Complex<T>,
    pub beta: Complex<T>,
    pub accumulates: bool,
    /// For each of X and Y, -1 if it is conjugated and otherwise 1.
    pub signs: [T; 2],
    pub triangle: Option<Triangle>,
    pub epilogue: &'a E,
}

impl<T: Part, E: Epilogue> Finisher<'_, T, E> {
    pub fn transpose(&mut self) {
        (self.c, self.is_transposed) = (self.c.t(), !self.is_transposed);
        self.signs.reverse();
        self.triangle = self.triangle.map(Triangle::t);
    }

    pub fn is_contiguous(&self, axis: usize) -> bool {
        self.c.is_contiguous(axis, size_of::<E::Output>())
    }

    /// Whether a real product can finish C itself, as a matrix twice as long on this axis.
    pub fn is_real_along(&self, axis: usize) -> bool {
        let are_real = self.alpha.im.is_zero() && self.beta.im.is_zero();
        E::IS_IDENTITY && are_real && self.is_contiguous(axis) && self.triangle.is_none()
    }
}

impl<T: Part, E: Epilogue<Input = Complex<T>>> Finisher<'_, T, E> {
    /// Finishes C as if every sum were zero.
    ///
    /// # Safety
    ///
    /// C is of this shape, and nothing else is using it.
    pub unsafe fn store_zeros(&self, shape: [usize; 2]) {
        let zero = Complex::<T>::zero();
        let sums = Grid { first: (&raw const zero).cast_mut().cast(), strides: [0, 0] };
        let alone = Threading { limit: Some(1), split: None };
        // SAFETY: the block is all of C, and with no strides every sum is that one zero.
        unsafe { self.store(Method::Expanded, ([0, 0], shape), sums, alone) }
    }

    /// # Safety
    ///
    /// The block lies in C, and nothing else is using it. `sums` are the method's real ones for the
    /// block, with the parts of X side by side.
    pub unsafe fn store(
        &self,
        method: Method,
        (origin, shape): ([usize; 2], [usize; 2]),
        sums: Grid,
        threading: Threading,
    ) {
        let is_long = |axis: usize| shape[axis] >= 8.min(shape[1 - axis]);
        let prefers_y = self.is_contiguous(1) && !self.is_contiguous(0);
        let axis = usize::from(!is_long(0) || (prefers_y && is_long(1)));
        // Outputs of no bytes are going to a reduction, which must have them in one order.
        let wanted =
            if size_of::<E::Output>() == 0 { 1 } else { shape[0] * shape[1] / ELEMENTS_PER_THREAD };
        let parts = if wanted > 1 { wanted.min(threads::available(threading.limit)) } else { 1 };
        let longer = usize::from(shape[1] >= shape[0]);
        let finish_part = |part: usize| {
            let mut ranges = shape.map(|length| 0..length);
            if parts > 1 {
                ranges[longer] = share(&ranges[longer], 16, (part, parts));
            }
            for line in ranges[1 - axis].clone() {
                let (mut own, first, at) =
                    (ranges[axis].clone(), origin[axis], origin[1 - axis] + line);
                if let Some(triangle) = self.triangle {
                    let wanted =
                        triangle.trim(axis, &(first + own.start..first + own.end), &(at..at + 1));
                    own = wanted.start - first..wanted.end - first;
                }
                for run in chunks(&own, STAGED).filter(|run| !run.is_empty()) {
                    // SAFETY: the run lies in the block, and parts are apart.
                    unsafe { self.store_run(method, origin, sums, (axis, line), run) };
                }
            }
        };
        if parts > 1 { threads::run(parts, parts, &finish_part) } else { finish_part(0) }
    }

    /// Finishes at most [`STAGED`] elements along `axis`.
    ///
    /// # Safety
    ///
    /// As for [`Self::store`], with a run that lies in the block and is not empty.
    unsafe fn store_run(
        &self,
        method: Method,
        origin: [usize; 2],
        sums: Grid,
        (axis, line): (usize, usize),
        run: Range<usize>,
    ) {
        let [i, j] = if axis == 0 { [run.start, line] } else { [line, run.start] };
        let c = self.c.from(origin[0] + i, origin[1] + j);
        let columns = if method == Method::FourSums { 2 } else { 1 };
        let (first, second) = (sums.at(2 * i, columns * j), sums.at(2 * i, columns * j + 1));
        let stride = [2, columns as isize][axis] * sums.strides[axis];

        let mut staged = [MaybeUninit::<Complex<T>>::uninit(); STAGED];
        // SAFETY: the run lies in the sums and in C, and is written to `staged` before it is read.
        unsafe {
            let read = |first: *mut u8, stride: isize, at: usize| {
                *first.offset(at as isize * stride).cast::<Complex<T>>()
            };
            let [x, y] = self.signs;
            for (at, sum) in staged[..run.len()].iter_mut().enumerate() {
                let by_re = read(first, stride, at);
                sum.write(match method {
                    Method::Expanded => by_re,
                    Method::FourSums => {
                        let by_im = read(second, stride, at);
                        Complex::new(by_re.re - x * y * by_im.im, x * by_re.im + y * by_im.re)
                    }
                });
            }
            let values = std::slice::from_raw_parts_mut(staged.as_mut_ptr().cast(), run.len());
            self.scale(values, |at| read(c.first, c.strides[axis], at));
            let position = [origin[0] + i, origin[1] + j];
            self.epilogue.apply(&self.strip(values, position, axis));
        }
    }

    fn scale(&self, values: &mut [Complex<T>], old: impl Fn(usize) -> Complex<T>) {
        let Self { alpha, beta, .. } = *self;
        // A real factor scales each part, so that an infinity in one does not spoil the other.
        let times =
            |by: Complex<T>, z: Complex<T>| if by.im.is_zero() { z * by.re } else { by * z };
        if self.accumulates {
            values.iter_mut().enumerate().for_each(|(at, z)| *z = *z + old(at));
        }
        if !alpha.is_one() {
            values.iter_mut().for_each(|z| *z = times(alpha, *z));
        }
        if !beta.is_zero() {
            values.iter_mut().enumerate().for_each(|(at, z)| *z = *z + times(beta, old(at)));
        }
    }

    /// `values` bound for C: one line if C is contiguous along `axis`, or else a line for each. A reduction may
    /// overwrite them.
    fn strip(&self, values: &mut [Complex<T>], [i, j]: [usize; 2], axis: usize) -> Strip {
        let (row, col) = if self.is_transposed { (j, i) } else { (i, j) };
        let is_one_line = self.is_contiguous(axis);
        let (length, lines) = if is_one_line { (values.len(), 1) } else { (1, values.len()) };
        Strip {
            batch: self.batch,
            row,
            col,
            lines_are_rows: ((axis == 1) != self.is_transposed) == is_one_line,
            length,
            lines,
            from: values.as_mut_ptr().cast_const().cast(),
            from_stride: size_of::<Complex<T>>() as isize,
            to: self.c.at(i, j),
            to_stride: self.c.strides[axis],
        }
    }
}
