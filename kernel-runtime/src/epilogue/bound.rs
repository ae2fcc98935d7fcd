//! An epilogue with its arguments: checks them against C, and finds their part of each strip.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::routine::{Cursor, EpilogueArgs, Origin, Routine};
use super::table::{EpilogueTable, EpilogueVariant};
use super::{Epilogue, Strip};
use crate::grid::{Grid, chunks};
use crate::number::{ElementType, repeated};
use crate::{BatchRef, Error, MatRef, Number};

/// How many elements of a matrix that does not run along C's lines are gathered at a time.
const GATHERED: usize = 64;
/// How many indices along each axis are written out at a time.
const INDEXED: usize = 128;

/// Every kind of argument is a matrix, in which a stride of zero repeats an element.
#[derive(Clone, Copy)]
pub struct EpilogueArgument<'a> {
    location: Location,
    shape: (usize, usize),
    /// In bytes.
    strides: (isize, isize),
    /// If it has a matrix for each of C's: how many, and the bytes from each to the next.
    batch: Option<(usize, isize)>,
    borrow: PhantomData<&'a [u8]>,
}

#[derive(Clone, Copy)]
enum Location {
    Strip,
    Inline(u64),
    Borrowed(*const u8),
}

// SAFETY: it stands for a shared borrow of numbers.
unsafe impl Send for EpilogueArgument<'_> {}
// SAFETY: as above.
unsafe impl Sync for EpilogueArgument<'_> {}

#[doc(hidden)]
impl<'a> EpilogueArgument<'a> {
    /// The sum, C's previous value or an index.
    pub const FROM_STRIP: Self = Self {
        location: Location::Strip,
        shape: (1, 1),
        strides: (0, 0),
        batch: None,
        borrow: PhantomData,
    };

    #[inline]
    pub fn scalar<T: Number>(value: T) -> Self {
        Self { location: Location::Inline(repeated(value)), ..Self::FROM_STRIP }
    }

    #[inline]
    pub fn per_row<T: Number>(values: &'a [T]) -> Self {
        Self::borrowed(values.as_ptr(), (values.len(), 1), (1, 0))
    }

    #[inline]
    pub fn per_col<T: Number>(values: &'a [T]) -> Self {
        Self::borrowed(values.as_ptr(), (1, values.len()), (0, 1))
    }

    #[inline]
    pub fn per_element<T: Number>(matrix: MatRef<'a, T>) -> Self {
        Self::borrowed(matrix.as_ptr(), (matrix.rows(), matrix.cols()), matrix.strides())
    }

    #[inline]
    pub fn batch<T: Number>(BatchRef { first, count, stride }: BatchRef<'a, T>) -> Self {
        Self { batch: Some((count, stride * size_of::<T>() as isize)), ..Self::per_element(first) }
    }

    fn borrowed<T>(first: *const T, shape: (usize, usize), (down, across): (isize, isize)) -> Self {
        // A stride can overflow only on an axis that is never stepped along.
        let bytes = |stride: isize| stride.wrapping_mul(size_of::<T>() as isize);
        let (location, strides) = (Location::Borrowed(first.cast()), (bytes(down), bytes(across)));
        Self { location, shape, strides, ..Self::FROM_STRIP }
    }

    /// The bytes between the elements of a line, and between lines.
    #[inline(always)]
    fn steps(&self, lines_are_rows: bool) -> (isize, isize) {
        let (down, across) = self.strides;
        if lines_are_rows { (across, down) } else { (down, across) }
    }
}

/// What an epilogue's `with` returns: the function from `X` to `Y`, with its arguments.
///
/// `N` counts the function's parameters, and `READS_OUTPUT` says whether one is `#[output]`.
#[derive(Clone, Copy)]
#[must_use = "an epilogue does nothing until it is given to a call, as by `Gemm::epilogue`"]
pub struct BoundEpilogue<'a, X: 'static, Y: 'static, const N: usize, const READS_OUTPUT: bool> {
    table: &'static EpilogueTable<X, Y>,
    variant: &'static EpilogueVariant,
    arguments: [EpilogueArgument<'a>; N],
}

/// # Safety
///
/// There is one argument for each of the table's parameters, of its origin and type.
#[inline]
pub unsafe fn bind_epilogue<'a, X, Y, const N: usize, const READS_OUTPUT: bool>(
    table: &'static EpilogueTable<X, Y>,
    arguments: [EpilogueArgument<'a>; N],
) -> BoundEpilogue<'a, X, Y, N, READS_OUTPUT> {
    BoundEpilogue { table, variant: table.selected(), arguments }
}

impl<X, Y, const N: usize, const READS_OUTPUT: bool> super::Sealed
    for BoundEpilogue<'_, X, Y, N, READS_OUTPUT>
{
}

impl<X, Y, const N: usize, const READS_OUTPUT: bool> BoundEpilogue<'_, X, Y, N, READS_OUTPUT> {
    /// Uses the table's variant at `index`, for tests. `None` unless this CPU runs it.
    #[doc(hidden)]
    pub fn with_variant(self, index: usize) -> Option<Self> {
        let variant = self.table.variants().get(index).filter(|variant| variant.can_run())?;
        Some(Self { variant, ..self })
    }

    #[inline(always)]
    fn cursor(&self, at: usize, strip: &Strip) -> Cursor {
        let argument = &self.arguments[at];
        match &argument.location {
            Location::Strip if at == 0 => Cursor { first: strip.from, stride: strip.from_stride },
            Location::Strip => Cursor { first: strip.to, stride: strip.to_stride },
            Location::Inline(bits) => Cursor { first: std::ptr::from_ref(bits).cast(), stride: 0 },
            Location::Borrowed(first) => {
                let (down, across) = argument.strides;
                let matrix = argument.batch.map_or(0, |(_, stride)| strip.batch as isize * stride);
                let offset = matrix + strip.row as isize * down + strip.col as isize * across;
                let (_, stride) = argument.steps(strip.lines_are_rows);
                Cursor { first: first.wrapping_offset(offset), stride }
            }
        }
    }

    /// The bytes between an argument's elements along a line, if they are not contiguous.
    #[inline(always)]
    fn scattered(&self, at: usize, lines_are_rows: bool) -> Option<isize> {
        let (parameter, (step, _)) =
            (&self.table.parameters[at], self.arguments[at].steps(lines_are_rows));
        (parameter.origin == Origin::PerElement && step != parameter.ty.bytes() as isize)
            .then_some(step)
    }

    /// Runs the routine on a strip, given where each parameter's values for it are.
    ///
    /// # Safety
    ///
    /// As for [`Epilogue::apply`], with each input valid over the strip.
    #[inline(always)]
    unsafe fn apply_with(&self, strip: &Strip, inputs: [Cursor; N]) {
        let Strip { length, lines, to, to_stride, lines_are_rows, .. } = *strip;
        let mut args = EpilogueArgs::<N> { length, lines, to, to_stride, inputs };
        let routine = self.variant.routines[usize::from(lines_are_rows)];
        // SAFETY: this CPU runs the variant, and any input that is not contiguous is gathered.
        unsafe {
            if length > 1 && (1..N).any(|at| self.scattered(at, lines_are_rows).is_some()) {
                self.apply_gathering(routine, strip, &args);
            } else {
                routine((&raw mut args).cast());
            }
        }
    }

    /// Takes a strip in pieces, with the indices of each written out.
    ///
    /// # Safety
    ///
    /// As for [`Epilogue::apply`].
    #[inline(never)]
    unsafe fn apply_indexed(&self, strip: &Strip, row_shift: usize) {
        let mut lists = [[MaybeUninit::<u64>::uninit(); INDEXED]; N];
        for lines in chunks(&(0..strip.lines), INDEXED) {
            for elements in chunks(&(0..strip.length), INDEXED) {
                let piece =
                    Strip { lines: lines.len(), ..strip.piece::<X, Y>(lines.start, &elements) };
                let mut inputs = std::array::from_fn(|at| self.cursor(at, &piece));
                for ((input, list), parameter) in
                    inputs.iter_mut().zip(&mut lists).zip(self.table.parameters)
                {
                    let (origin, bytes) = (parameter.origin, parameter.ty.bytes());
                    let Some(axis) = origin.axis() else { continue };
                    let (count, stride) = match origin.varies_along(strip.lines_are_rows) {
                        true => (piece.length, 0),
                        false if origin == Origin::BatchIndex => (1, 0),
                        false => (piece.lines, bytes as isize),
                    };
                    let first = [piece.batch, piece.row.wrapping_add(row_shift), piece.col][axis];
                    *input = Cursor { first: count_from(first, bytes, &mut list[..count]), stride };
                }
                // SAFETY: the piece lies within the strip, and each index has a list that covers it.
                unsafe { self.apply_with(&piece, inputs) };
            }
        }
    }

    /// Runs `routine` on pieces of lines, with a contiguous copy of each scattered argument.
    #[inline(never)]
    unsafe fn apply_gathering(&self, routine: Routine, strip: &Strip, whole: &EpilogueArgs<N>) {
        let mut copies = [[MaybeUninit::<u64>::uninit(); GATHERED]; N];
        for line in 0..strip.lines as isize {
            for start in (0..strip.length).step_by(GATHERED) {
                let length = GATHERED.min(strip.length - start);
                let mut inputs = whole.inputs;
                for (at, (input, copy)) in inputs.iter_mut().zip(&mut copies).enumerate() {
                    let (origin, bytes) =
                        (self.table.parameters[at].origin, self.table.parameters[at].ty.bytes());
                    let first = input.first.wrapping_offset(line * input.stride);
                    input.first = match self.scattered(at, strip.lines_are_rows) {
                        Some(step) => {
                            let from = Grid { first: first.cast_mut(), strides: [step, 0] };
                            let to = Grid::dense(copy.as_mut_ptr().cast(), length, bytes);
                            // SAFETY: the strip lies within the argument, and the copy has room.
                            unsafe { from.from(start, 0).copy_to(to, [length, 1], bytes) };
                            to.first
                        }
                        None if origin.varies_along(strip.lines_are_rows) => {
                            first.wrapping_add(start * bytes)
                        }
                        None => first,
                    };
                }
                let to = strip.to.wrapping_offset(line * strip.to_stride);
                let to = to.wrapping_add(start * size_of::<Y>());
                let mut piece = EpilogueArgs { length, lines: 1, to, to_stride: 0, inputs };
                // SAFETY: the piece is part of the strip, and every input is now contiguous.
                unsafe { routine((&raw mut piece).cast()) };
            }
        }
    }
}

/// Writes as many consecutive integers, of four or eight bytes each, as `room` has words.
fn count_from(first: usize, bytes: usize, room: &mut [MaybeUninit<u64>]) -> *const u8 {
    let start = room.as_mut_ptr();
    for at in 0..room.len() {
        // SAFETY: neither type is larger than a word.
        unsafe {
            match bytes {
                4 => start.cast::<u32>().add(at).write(first.wrapping_add(at) as u32),
                _ => start.cast::<u64>().add(at).write(first.wrapping_add(at) as isize as u64),
            }
        }
    }
    start.cast_const().cast()
}

// SAFETY: `check` covers every argument that `apply` reads.
unsafe impl<X, Y, const N: usize, const READS_OUTPUT: bool> Epilogue
    for BoundEpilogue<'_, X, Y, N, READS_OUTPUT>
{
    type Input = X;
    type Output = Y;
    const READS_OUTPUT: bool = READS_OUTPUT;

    fn check(&self, shape @ [count, rows, cols]: [usize; 3]) -> Result<(), Error> {
        for (parameter, argument) in self.table.parameters.iter().zip(&self.arguments) {
            let (what, found) = (parameter.name, argument.shape);
            match parameter.origin {
                Origin::PerRow if found.0 != rows => {
                    return Err(Error::Length { what, found: found.0, expected: rows });
                }
                Origin::PerCol if found.1 != cols => {
                    return Err(Error::Length { what, found: found.1, expected: cols });
                }
                Origin::PerElement if found != (rows, cols) => {
                    return Err(Error::ArgumentShape { what, found, expected: (rows, cols) });
                }
                _ => {}
            }
            if let Some((found, _)) = argument.batch.filter(|batch| batch.0 != count) {
                return Err(Error::Length { what, found, expected: count });
            }
            if let Some(axis) = parameter.origin.axis().filter(|_| parameter.ty.bytes() == 4) {
                let most = if parameter.ty == ElementType::I32 {
                    i32::MAX as u64
                } else {
                    u32::MAX.into()
                };
                let value = shape[axis].saturating_sub(1) as u64;
                if value > most {
                    return Err(Error::IndexOverflow { what, value, most });
                }
            }
        }
        Ok(())
    }

    #[inline]
    unsafe fn apply(&self, strip: &Strip) {
        // SAFETY: the strip is unchanged.
        unsafe { self.apply_shifted(strip, 0) }
    }

    #[inline]
    unsafe fn apply_shifted(&self, strip: &Strip, shift: usize) {
        // SAFETY: the strip lies within the shape that every argument was checked against.
        unsafe {
            if (1..N).any(|at| self.table.parameters[at].origin.axis().is_some()) {
                self.apply_indexed(strip, shift);
            } else {
                self.apply_with(strip, std::array::from_fn(|at| self.cursor(at, strip)));
            }
        }
    }
}

impl<X, Y, const N: usize, const READS_OUTPUT: bool> fmt::Debug
    for BoundEpilogue<'_, X, Y, N, READS_OUTPUT>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut epilogue = f.debug_struct("BoundEpilogue");
        epilogue.field("name", &self.table.name()).field("isa", &self.variant.isa()).finish()
    }
}
