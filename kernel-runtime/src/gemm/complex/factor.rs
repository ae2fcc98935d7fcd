//! A complex operand as a real one: in place where its strides allow, and otherwise produced.

use std::ops::Range;

use num_complex::Complex;

use super::Part;
use crate::gemm::call::{Input, Operand};
use crate::gemm::pack::{OperandData, Prepacked, Produce, Side};
use crate::gemm::table::Table;
use crate::gemm::table::kernel::Kernel;
use crate::grid::Grid;
use crate::scratch::Scratch;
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

/// One side of the real product: some lines of a complex operand, in a real form.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    input: &'a Input<'a, Complex<T>>,
    form: Form,
    /// For [`Form::Expanded`]: -1 if this operand is conjugated, and if the other is; or else 1.
    signs: [T; 2],
    first_line: usize,
    /// Complex lines and steps, all of which `input` has.
    size: [usize; 2],
    /// The real elements, if they are anywhere in memory.
    matrix: Option<Grid>,
}

impl<'a, T: Part> Factor<'a, T> {
    /// # Safety
    ///
    /// The input is valid over `size`.
    pub unsafe fn new(
        (input, size): (&'a Input<'a, Complex<T>>, [usize; 2]),
        form: Form,
        signs: [T; 2],
    ) -> Self {
        let parts_along = |axis: usize| match *input {
            Input::Matrix(mut grid) if grid.is_contiguous(axis, size_of::<Complex<T>>()) => {
                grid.strides[axis] = size_of::<T>() as isize;
                Some(grid)
            }
            _ => None,
        };
        let matrix = match form {
            Form::AlongLines => parts_along(0),
            Form::AlongSteps => parts_along(1),
            Form::Expanded => None,
        };
        Self { input, form, signs, first_line: 0, size, matrix }
    }

    /// The real lines and steps.
    pub fn shape(&self) -> (usize, usize) {
        self.form.shape(self.size[0], self.size[1])
    }

    /// The size of a [copy](Self::copy), or zero if none is to be made.
    pub fn bytes_to_copy(&self) -> usize {
        let (lines, steps) = self.shape();
        let bytes = lines.saturating_mul(steps).saturating_mul(size_of::<T>());
        let is_ready = self.matrix.is_some() || self.panels().is_some();
        if is_ready || bytes > MOST_COPIED_BYTES { 0 } else { bytes }
    }

    /// # Safety
    ///
    /// `to` is the factor's alone, for as long as the factor is used.
    pub unsafe fn copy(&mut self, to: Scratch) {
        let (form, [lines, depth], (real_lines, real_steps)) = (self.form, self.size, self.shape());
        // A few long lines are likely to be taken as dot products.
        let is_along_k =
            form == Form::AlongSteps || (form == Form::Expanded && lines <= 2 && depth >= 16);
        let to = match is_along_k {
            true => to.grid([real_steps, real_lines], size_of::<T>()).t(),
            false => to.grid([real_lines, real_steps], size_of::<T>()),
        };
        // SAFETY: the ranges are the whole factor, and `to` is of their real shape.
        unsafe { self.write([0..lines, 0..depth], to) };
        self.matrix = Some(to);
    }

    /// Some of the complex lines. For packed panels, they start at the first of one.
    pub fn lines(self, lines: &Range<usize>) -> Self {
        assert!(lines.end <= self.size[0], "the block lies outside the factor");
        let matrix = self.matrix.map(|grid| grid.from(self.form.shape(lines.start, 0).0, 0));
        let (first_line, size) = (self.first_line + lines.start, [lines.len(), self.size[1]]);
        Self { first_line, size, matrix, ..self }
    }

    pub fn operand(&self, side: Side) -> Operand<'_, T> {
        let shape @ (lines, steps) = self.shape();
        // SAFETY: the matrix, or else `produce`, gives elements of `T` over the factor's shape.
        unsafe {
            let Some(grid) = self.matrix else {
                let shape = if side == Side::Lhs { shape } else { (steps, lines) };
                return Operand::computed(self, shape);
            };
            let matrix = MatRef::from_raw_parts(grid.first.cast(), shape, strides::<T>(grid));
            if side == Side::Lhs { matrix } else { matrix.t() }.into()
        }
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
    ///
    /// # Safety
    ///
    /// The ranges lie in the factor, and `to` is valid over their real shape.
    unsafe fn write(&self, [lines, steps]: [Range<usize>; 2], to: Grid) {
        let mut shape = [lines.len(), steps.len()];
        let first = [self.first_line + lines.start, steps.start];
        let packed = match self.input {
            Input::Packed(packed) => packed,
            Input::Matrix(grid) => {
                // SAFETY: the ranges lie in the operand.
                return unsafe { self.write_grid(grid.from(first[0], first[1]), shape, to) };
            }
            Input::Coded(_) | Input::Computed(_) => unreachable!("only real operands are computed"),
        };
        // Each panel is a grid of complex numbers, with two lines for each.
        let axis = usize::from(!packed.is_upright());
        let real = 2 * first[axis]..2 * (first[axis] + shape[axis]);
        for (part, words) in packed.0.by_panels(&real, first[1 - axis]) {
            let from = Grid { strides: [2 * words.strides[0], words.strides[1]], ..words };
            let skipped = part.start / 2 - first[axis];
            let (down, across) = self.form.shape(skipped, skipped);
            let (from, to) =
                if axis == 0 { (from, to.from(down, 0)) } else { (from.t(), to.from(0, across)) };
            shape[axis] = part.len() / 2;
            // SAFETY: these lines lie in one panel.
            unsafe { self.write_grid(from, shape, to) };
        }
    }

    /// # Safety
    ///
    /// `from` has complex numbers over the shape, and `to` is valid over their real shape.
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
///
/// # Safety
///
/// Both grids are valid over the shape, and `from` has complex numbers.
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

impl<T: Part> Produce for Factor<'_, T> {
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

    fn as_vectors(&self, kernel: &'static Kernel) -> Option<OperandData<'_>> {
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
        let size = [lines.rows(), lines.cols()];
        // SAFETY: the input is the whole view, and the factor has two lines of the kernel's type
        // for each of the view's.
        unsafe {
            if let Some(plain) = Self::plain(kernel, side, (size, 2), Grid::of(lines.raw())) {
                return plain;
            }
            let factor = Factor::new((&input, size), Form::AlongLines, [T::ONE; 2]);
            let source = factor.matrix.map_or(OperandData::Computed(&factor), OperandData::Matrix);
            Self::of(kernel, side, (size, 2), source)
        }
    }
}
