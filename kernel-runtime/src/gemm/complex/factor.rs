//! A complex operand as a real one: in place where its strides allow, and otherwise produced.

use std::ops::Range;

use num_complex::Complex;

use super::Part;
use crate::gemm::call::{Input, Operand};
use crate::gemm::grid::Grid;
use crate::gemm::pack::{OperandData, Prepacked, Produce, STAGING_BYTES, Side};
use crate::gemm::scratch::Scratch;
use crate::gemm::table::Table;
use crate::gemm::table::kernel::Kernel;
use crate::pool::Buffer;
use crate::{Error, MatRef};

/// A factor of up to this size is produced whole, for a real product to use like any matrix.
const MOST_COPIED_BYTES: usize = 256 << 10;

/// What real elements a complex one becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Its parts, in two lines.
    AlongLines,
    /// Its parts, in two steps.
    AlongSteps,
    /// Two lines of two steps, which multiply the parts of another element as it would.
    Expanded,
}

impl Form {
    /// The real lines and steps of so many complex ones.
    #[inline]
    pub fn shape(self, lines: usize, steps: usize) -> (usize, usize) {
        match self {
            Form::AlongLines => (2 * lines, steps),
            Form::AlongSteps => (lines, 2 * steps),
            Form::Expanded => (2 * lines, 2 * steps),
        }
    }
}

/// In elements.
pub fn strides<T>(grid: Grid) -> (isize, isize) {
    grid.strides.map(|bytes| bytes / size_of::<T>() as isize).into()
}

/// One side of the real product.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    formed: Formed<'a, T>,
    /// The real elements, if they are anywhere in memory.
    matrix: Option<Grid>,
}

impl<'a, T: Part> Factor<'a, T> {
    pub fn new(formed: Formed<'a, T>) -> Self {
        let parts_along = |axis: usize| match *formed.input {
            Input::Matrix(mut grid) if grid.is_contiguous(axis, size_of::<Complex<T>>()) => {
                grid.strides[axis] = size_of::<T>() as isize;
                Some(grid)
            }
            _ => None,
        };
        let matrix = match formed.form {
            Form::AlongLines => parts_along(0),
            Form::AlongSteps => parts_along(1),
            Form::Expanded => None,
        };
        Self { formed, matrix }
    }

    /// The size of a [copy](Self::copy), or zero if none is to be made.
    pub fn bytes_to_copy(&self, lines: usize, depth: usize) -> usize {
        let (lines, steps) = self.formed.form.shape(lines, depth);
        let bytes = lines.saturating_mul(steps).saturating_mul(size_of::<T>());
        let is_ready = self.matrix.is_some() || self.formed.panels().is_some();
        if is_ready || bytes > MOST_COPIED_BYTES { 0 } else { bytes }
    }

    /// # Safety
    ///
    /// The operand is of this size.
    pub unsafe fn copy(&mut self, lines: usize, depth: usize, to: Scratch) {
        let form = self.formed.form;
        let (real_lines, real_steps) = form.shape(lines, depth);
        // A few long lines are likely to be taken as dot products.
        let is_along_k =
            form == Form::AlongSteps || (form == Form::Expanded && lines <= 2 && depth >= 16);
        let to = match is_along_k {
            true => to.grid([real_steps, real_lines], size_of::<T>()).t(),
            false => to.grid([real_lines, real_steps], size_of::<T>()),
        };
        // SAFETY: the ranges are the whole operand, and `to` is of their real shape.
        unsafe { self.formed.write([0..lines, 0..depth], to) };
        self.matrix = Some(to);
    }

    /// The factor that starts at a complex line, which for packed panels is the first of one.
    pub fn from(self, line: usize) -> Self {
        let real_line = self.formed.form.shape(line, 0).0;
        let formed = Formed { first_line: self.formed.first_line + line, ..self.formed };
        Self { formed, matrix: self.matrix.map(|grid| grid.from(real_line, 0)) }
    }

    /// # Safety
    ///
    /// The factor has this many real lines and steps.
    pub unsafe fn operand(&self, side: Side, lines: usize, steps: usize) -> Operand<'_, T> {
        // SAFETY: the matrix, or else `formed`, gives elements of `T` over these lines and steps.
        unsafe {
            let Some(grid) = self.matrix else {
                let shape = if side == Side::Lhs { (lines, steps) } else { (steps, lines) };
                return Operand::computed(&self.formed, shape);
            };
            let matrix =
                MatRef::from_raw_parts(grid.first.cast(), (lines, steps), strides::<T>(grid));
            if side == Side::Lhs { matrix } else { matrix.t() }.into()
        }
    }
}

/// A complex operand in a real form.
#[derive(Clone, Copy)]
pub struct Formed<'a, T> {
    input: &'a Input<'a, Complex<T>>,
    form: Form,
    /// For [`Form::Expanded`]: -1 if this operand is conjugated, and if the other is; or else 1.
    signs: [T; 2],
    first_line: usize,
}

impl<'a, T: Part> Formed<'a, T> {
    pub fn new(input: &'a Input<'a, Complex<T>>, form: Form, signs: [T; 2]) -> Self {
        Self { input, form, signs, first_line: 0 }
    }

    /// The packed operand, if it is already in this form.
    fn panels(&self) -> Option<&'a Prepacked<Complex<T>>> {
        match self.input {
            Input::Packed(packed) if packed.is_upright() && self.form == Form::AlongLines => {
                Some(packed.0)
            }
            _ => None,
        }
    }

    /// Writes the real elements of some complex lines and steps to the start of `to`.
    unsafe fn write(&self, [lines, steps]: [Range<usize>; 2], to: Grid) {
        let mut ranges = [lines.start + self.first_line..lines.end + self.first_line, steps];
        let packed = match self.input {
            Input::Packed(packed) => packed,
            Input::Matrix(grid) => {
                let from = grid.from(ranges[0].start, ranges[1].start);
                // SAFETY: the ranges lie in the operand.
                return unsafe { self.write_grid(from, ranges.map(|range| range.len()), to) };
            }
            Input::Computed(_) => unreachable!("only real operands are computed"),
        };
        // Each panel is a grid of complex numbers.
        let (words, axis) = (packed.0.words(), usize::from(!packed.is_upright()));
        let width = words.panels.map_or(1, |(width, _)| width / 2);
        let Range { start: first, end } = ranges[axis];
        while ranges[axis].start < end {
            let line = ranges[axis].start;
            ranges[axis].end = end.min(line + width - line % width);
            let words =
                words.from(2 * line, ranges[1 - axis].start).grid.from(2 * (line % width), 0);
            let from = Grid { strides: [2 * words.strides[0], words.strides[1]], ..words };
            let skipped = self.form.shape(line - first, line - first);
            let (from, to) = if axis == 0 {
                (from, to.from(skipped.0, 0))
            } else {
                (from.t(), to.from(0, skipped.1))
            };
            // SAFETY: these lines lie in one panel.
            unsafe { self.write_grid(from, ranges.clone().map(|range| range.len()), to) };
            ranges[axis].start = ranges[axis].end;
        }
    }

    unsafe fn write_grid(&self, from: Grid, shape: [usize; 2], to: Grid) {
        let [own, other] = self.signs;
        let ([down, across], size) = (to.strides, size_of::<T>() as isize);
        let scaled = |down, across| Grid { strides: [down, across], ..to };
        let put = |at: *mut u8, apart: isize, [first, second]: [T; 2]| {
            // SAFETY: each call is for two elements of `to` within the shape.
            unsafe {
                at.cast::<T>().write(first);
                at.offset(apart).cast::<T>().write(second);
            }
        };
        let signs = [[T::ONE, own], [-(own * other), other]];
        let expand = move |z| T::expanded(z, signs);
        // Constant strides let the common cases be vectorised.
        // SAFETY: the grids are valid over the shape.
        unsafe {
            match self.form {
                Form::AlongLines if down == size => {
                    visit(from, scaled(2 * size, across), shape, |z, at| {
                        put(at, size, [z.re, z.im])
                    })
                }
                Form::AlongLines => visit(from, scaled(2 * down, across), shape, |z, at| {
                    put(at, down, [z.re, z.im])
                }),
                Form::AlongSteps => visit(from, scaled(down, 2 * across), shape, |z, at| {
                    put(at, across, [z.re, z.im])
                }),
                Form::Expanded if down == size => {
                    visit(from, scaled(2 * size, 2 * across), shape, |z, at| {
                        let [first, second] = expand(z);
                        at.cast::<[T; 2]>().write(first);
                        at.offset(across).cast::<[T; 2]>().write(second);
                    })
                }
                Form::Expanded => visit(from, scaled(2 * down, 2 * across), shape, |z, at| {
                    let [first, second] = expand(z);
                    put(at, across, [first[0], second[0]]);
                    put(at.offset(down), across, [first[1], second[1]]);
                }),
            }
        }
    }
}

/// Calls `write` with each element of `from` and its address in `to`, in the order of `from`.
#[inline(always)]
unsafe fn visit<T: Part>(
    from: Grid,
    to: Grid,
    [lines, steps]: [usize; 2],
    write: impl Fn(Complex<T>, *mut u8),
) {
    let size = size_of::<Complex<T>>() as isize;
    let run = |from: *mut u8, to: *mut u8, [from_stride, to_stride]: [isize; 2], count: usize| {
        for at in 0..count as isize {
            // SAFETY: the run lies within the shape.
            unsafe { write(*from.offset(at * from_stride).cast(), to.offset(at * to_stride)) };
        }
    };
    let is_along_lines = lines > 2 && from.strides[0].abs() <= from.strides[1].abs();
    let (from, to, [length, runs]) = match is_along_lines || steps == 1 {
        true => (from, to, [lines, steps]),
        false => (from.t(), to.t(), [steps, lines]),
    };
    for at in 0..runs {
        match [from.strides[0], to.strides[0]] {
            strides if strides == [size; 2] => run(from.at(0, at), to.at(0, at), [size; 2], length),
            strides => run(from.at(0, at), to.at(0, at), strides, length),
        }
    }
}

impl<T: Part> Produce for Formed<'_, T> {
    unsafe fn produce(&self, lines: Range<usize>, steps: Range<usize>, to: Grid) {
        let (down, across) = self.form.shape(1, 1);
        let whole =
            |range: &Range<usize>, each: usize| range.start.div_ceil(each)..range.end / each;
        let inner = [whole(&lines, down), whole(&steps, across)];
        let place = |line: usize, step: usize| to.from(line - lines.start, step - steps.start);
        let covered = [
            down * inner[0].start..down * inner[0].end,
            across * inner[1].start..across * inner[1].end,
        ];
        // A range may begin or end in the middle of an element.
        let write_one = |line: usize, step: usize| {
            let mut parts = [T::ZERO; 4];
            let staged = Grid::dense(parts.as_mut_ptr().cast(), 2, size_of::<T>());
            let element = [line / down, step / across].map(|at| at..at + 1);
            // SAFETY: the element lies in the operand, and the position within the ranges.
            unsafe {
                self.write(element, staged);
                place(line, step).first.cast::<T>().write(parts[line % down + 2 * (step % across)]);
            }
        };
        let rim = |all: &Range<usize>, covered: &Range<usize>| {
            (all.start..covered.start.min(all.end)).chain(covered.end.max(covered.start)..all.end)
        };
        for line in rim(&lines, &covered[0]) {
            steps.clone().for_each(|step| write_one(line, step));
        }
        for step in rim(&steps, &covered[1]) {
            covered[0].clone().for_each(|line| write_one(line, step));
        }
        if inner.iter().all(|range| !range.is_empty()) {
            // SAFETY: these whole elements lie within the ranges, over which `to` is valid.
            unsafe { self.write(inner, place(covered[0].start, covered[1].start)) };
        }
    }

    fn as_vectors(&self, kernel: &Kernel) -> Option<OperandData<'_>> {
        let panels = self.panels().filter(|_| (2 * self.first_line).is_multiple_of(kernel.mr))?;
        let words = panels.words().from(2 * self.first_line, 0);
        panels.suits(kernel).then_some(OperandData::Packed(words, [0, 0]))
    }
}

impl<T: Part> Prepacked<Complex<T>> {
    /// Packs `matrix` as the real panels of [`Form::AlongLines`].
    pub fn complex(
        table: &'static Table<T, T, T>,
        side: Side,
        matrix: MatRef<Complex<T>>,
    ) -> Result<Self, Error> {
        let kernel = table.selected().kernels[0];
        assert!(kernel.mr.is_multiple_of(2), "an element's parts must share a panel");
        let lines = if side == Side::Lhs { matrix } else { matrix.t() };
        let input = Input::Matrix(Grid::of(lines.raw()));
        let factor = Factor::new(Formed::new(&input, Form::AlongLines, [T::ONE; 2]));
        let source =
            factor.matrix.map_or(OperandData::Computed(&factor.formed), OperandData::Matrix);
        let staging = Buffer::take(STAGING_BYTES)?;
        let size = [lines.rows(), lines.cols()];
        // SAFETY: the source has two lines of the kernel's type for each of the view's.
        unsafe { Self::of(kernel, side, (size, 2), source, Scratch::of(&staging)) }
    }
}
