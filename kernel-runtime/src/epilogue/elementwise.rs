//! An epilogue with no product before it.

use std::mem::MaybeUninit;

use super::{Epilogue, Strip};
use crate::grid::{Grid, chunks, share};
use crate::tuning::tuning;
use crate::view::Raw;
use crate::{BatchMut, BatchRef, Error, Number, threads};

/// The side of the squares in which matrices that do not lie alike are copied.
const SQUARE: usize = 32;

/// An `#[epilogue]` function on its own, as a map from each element of one matrix to that of another.
#[derive(Clone, Copy, Debug)]
#[must_use = "a map does nothing until it is run"]
pub struct Elementwise<E> {
    epilogue: E,
    threads: Option<usize>,
}

/// The addresses of a batch.
#[derive(Clone, Copy)]
struct Matrices {
    first: Grid,
    /// In bytes.
    stride: isize,
}

impl Matrices {
    fn new<T>(first: Raw<T>, stride: isize) -> Self {
        Self { first: Grid::of(first), stride: stride * size_of::<T>() as isize }
    }

    /// One of them, by the elements of a line and then by lines.
    fn nth(self, index: usize, lines_are_rows: bool) -> Grid {
        let grid = Grid {
            first: self.first.first.wrapping_offset(index as isize * self.stride),
            ..self.first
        };
        if lines_are_rows { grid.t() } else { grid }
    }
}

impl<X: Number, Y: Number, E: Epilogue<Input = X, Output = Y>> Elementwise<E> {
    /// The map by what an epilogue's `with` returned.
    pub fn new(epilogue: E) -> Self {
        Self { epilogue, threads: None }
    }

    /// Uses at most this many threads of the current rayon pool, the caller among them. With 1, rayon is
    /// never touched. Results do not depend on it.
    pub fn threads(self, limit: usize) -> Self {
        Self { threads: Some(limit), ..self }
    }

    /// Sets each element of `y` to the function of that of `x`. Each is a matrix or a batch.
    ///
    /// # Errors
    ///
    /// Shapes or lengths that do not agree, with `y` untouched.
    pub fn run<'x, 'y>(
        self,
        x: impl Into<BatchRef<'x, X>>,
        y: impl Into<BatchMut<'y, Y>>,
    ) -> Result<(), Error> {
        let (x, y): (BatchRef<X>, BatchMut<Y>) = (x.into(), y.into());
        let (found, expected) = (x.first.raw().shape, y.first.raw().shape);
        if found != expected {
            return Err(Error::UnequalShapes {
                what: "the input",
                found,
                other: "the output",
                expected,
            });
        }
        if x.count != y.count {
            return Err(Error::Length {
                what: "the batch of inputs",
                found: x.count,
                expected: y.count,
            });
        }
        // SAFETY: the two are of one shape, and the borrow of `y` keeps them apart.
        unsafe { self.map(Matrices::new(x.first.raw(), x.stride), y) }
    }

    /// # Safety
    ///
    /// `x` is valid over the shape of `y`, and is either apart from it or the very same.
    unsafe fn map(&self, x: Matrices, y: BatchMut<Y>) -> Result<(), Error> {
        let (count, (rows, cols)) = (y.count, y.first.raw().shape);
        self.epilogue.check([count, rows, cols])?;
        if count == 0 || rows == 0 || cols == 0 {
            return Ok(());
        }
        let y = Matrices::new(y.first.raw(), y.stride);
        let [down, across] = y.first.strides.map(isize::unsigned_abs);
        let lines_are_rows = rows == 1 || (cols > 1 && across <= down);
        let [lines, length] = if lines_are_rows { [rows, cols] } else { [cols, rows] };

        // A piece is some lines of one matrix, or part of one line.
        let most = tuning().rows.mapped_elements;
        let shape = [length.min(most), (most / length).clamp(1, lines)];
        let pieces = [length.div_ceil(shape[0]), lines.div_ceil(shape[1])];
        let (all, tasks) = (pieces[0] * pieces[1] * count, (count * rows * cols / most).max(1));
        let threads = if tasks == 1 { 1 } else { threads::available(self.threads) };
        let tasks = tasks.min(all).min(threads * tuning().threads.tasks_per_thread);
        threads::run(threads, tasks, &|task| {
            for piece in share(&(0..all), 1, (task, tasks)) {
                let (batch, line) = (piece / pieces[0] / pieces[1], piece / pieces[0] % pieces[1]);
                let origin = [piece % pieces[0] * shape[0], line * shape[1]];
                let shape = [shape[0].min(length - origin[0]), shape[1].min(lines - origin[1])];
                let grids =
                    [x, y].map(|it| it.nth(batch, lines_are_rows).from(origin[0], origin[1]));
                // SAFETY: the piece lies within the shape that was checked, and no other task has it.
                unsafe { self.map_piece(Piece { batch, lines_are_rows, origin, shape }, grids) };
            }
        });
        Ok(())
    }

    /// # Safety
    ///
    /// The piece lies within a shape that the epilogue accepted, the grids are its input and its output,
    /// and no other thread is using it.
    unsafe fn map_piece(&self, piece: Piece, [x, y]: [Grid; 2]) {
        let [reads_x, writes_y] = [(x, size_of::<X>()), (y, size_of::<Y>())]
            .map(|(it, bytes)| it.is_contiguous(0, bytes));
        if reads_x && writes_y {
            // SAFETY: the lines of both are contiguous.
            return unsafe { self.epilogue.apply(&piece.strip(x, y)) };
        }
        let mut room = [[MaybeUninit::<u64>::uninit(); SQUARE * SQUARE]; 2];
        let [x_room, y_room] = room.each_mut().map(|room| room.as_mut_ptr().cast::<u8>());
        for lines in chunks(&(0..piece.shape[1]), SQUARE) {
            for elements in chunks(&(0..piece.shape[0]), SQUARE) {
                let origin = [piece.origin[0] + elements.start, piece.origin[1] + lines.start];
                let (shape, [x, y]) = (
                    [elements.len(), lines.len()],
                    [x, y].map(|it| it.from(elements.start, lines.start)),
                );
                let from = if reads_x { x } else { Grid::dense(x_room, SQUARE, size_of::<X>()) };
                let to = if writes_y { y } else { Grid::dense(y_room, SQUARE, size_of::<Y>()) };
                // SAFETY: the square lies within the piece, and fits the room for each copy.
                unsafe {
                    if !reads_x {
                        x.copy_to(from, shape, size_of::<X>());
                    }
                    if !writes_y && E::READS_OUTPUT {
                        y.copy_to(to, shape, size_of::<Y>());
                    }
                    self.epilogue.apply(&Piece { origin, shape, ..piece }.strip(from, to));
                    if !writes_y {
                        to.copy_to(y, shape, size_of::<Y>());
                    }
                }
            }
        }
    }
}

impl<X: Number, E: Epilogue<Input = X, Output = X>> Elementwise<E> {
    /// Replaces each element of `x`, which is a matrix or a batch, with the function of it.
    ///
    /// # Errors
    ///
    /// Arguments that do not suit its shape, with `x` untouched.
    pub fn run_in_place<'x>(self, x: impl Into<BatchMut<'x, X>>) -> Result<(), Error> {
        let x: BatchMut<X> = x.into();
        // SAFETY: the input is the output.
        unsafe { self.map(Matrices::new(x.first.raw(), x.stride), x) }
    }
}

/// Part of one matrix, by the elements of a line and then by lines.
#[derive(Clone, Copy)]
struct Piece {
    batch: usize,
    lines_are_rows: bool,
    origin: [usize; 2],
    shape: [usize; 2],
}

impl Piece {
    fn strip(self, from: Grid, to: Grid) -> Strip {
        let Self { batch, lines_are_rows, origin: [element, line], shape: [length, lines] } = self;
        let (row, col) = if lines_are_rows { (line, element) } else { (element, line) };
        let ((from, from_stride), (to, to_stride)) =
            ((from.first.cast_const(), from.strides[1]), (to.first, to.strides[1]));
        Strip { batch, row, col, lines_are_rows, length, lines, from, from_stride, to, to_stride }
    }
}
