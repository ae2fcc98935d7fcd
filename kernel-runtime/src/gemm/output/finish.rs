//! The typed end of a product: zero points, alpha and beta, and then the epilogue.

use std::any::{TypeId, type_name};
use std::mem::MaybeUninit;
use std::slice;

use half::{bf16, f16};

use super::{Corrections, Destination, Finish, Output};
use crate::Error;
use crate::epilogue::{Epilogue, Strip};
use crate::gemm::table::kernel::Scaling;
use crate::grid::{Grid, chunks};
use crate::number::{Arithmetic, Number, convert};
use crate::view::Raw;

/// Larger elements are staged one at a time, to spare the stack.
const SMALL_ELEMENT_BYTES: usize = 64;

/// Reads one element of C as an accumulator.
pub type Reader<Acc> = unsafe fn(*const u8) -> Acc;

/// `None` unless `Out` is the accumulator, or a half float beside a float accumulator.
pub fn reader<Acc: Number, Out: 'static>() -> Option<Reader<Acc>> {
    /// `element` must point to a `From`.
    unsafe fn read<From: Number, Acc: Number>(element: *const u8) -> Acc {
        // SAFETY: it is called only on elements of C, which are of this type.
        convert(unsafe { *element.cast::<From>() })
    }
    match TypeId::of::<Out>() {
        id if id == TypeId::of::<Acc>() => Some(read::<Acc, Acc>),
        id if id == TypeId::of::<f16>() && Acc::IS_FLOAT => Some(read::<f16, Acc>),
        id if id == TypeId::of::<bf16>() && Acc::IS_FLOAT => Some(read::<bf16, Acc>),
        _ => None,
    }
}

pub fn check_readable<Acc: Number, Out: 'static>() -> Result<(), Error> {
    let (output, accumulator) = (type_name::<Out>(), type_name::<Acc>());
    reader::<Acc, Out>().map(drop).ok_or(Error::UnreadableOutput { output, accumulator })
}

/// C must have a [`reader`] if beta is not zero or the folds resume from it.
pub struct Finisher<'a, E: Epilogue> {
    pub c: Grid,
    /// Which matrix of a batch that is.
    pub batch: usize,
    pub alpha: E::Input,
    pub beta: E::Input,
    pub corrections: Option<&'a Corrections<'a, E::Input>>,
    pub epilogue: &'a E,
}

impl<'a, E: Epilogue<Input: Number, Output: Copy + 'static>> Finisher<'a, E> {
    pub fn new(c: Raw<E::Output>, [alpha, beta]: [E::Input; 2], epilogue: &'a E) -> Self {
        Self { c: Grid::of(c), batch: 0, alpha, beta, corrections: None, epilogue }
    }

    pub fn output(&self, resumes: bool) -> Output<'_> {
        let scaling = Scaling::new(self.alpha, self.beta);
        Output {
            c: match TypeId::of::<E::Output>() == TypeId::of::<E::Input>() {
                true => Destination::Sums(self.c),
                false => Destination::Elements(self.c, size_of::<E::Output>()),
            },
            is_transposed: false,
            acc_bytes: size_of::<E::Input>(),
            resumes,
            reads_old: scaling.kind == 2 || E::READS_OUTPUT,
            scaling: Some(scaling).filter(|_| E::IS_IDENTITY && self.corrections.is_none()),
            in_place: None,
            triangle: None,
            finish: self,
        }
    }

    /// The epilogue alone, if there is one and it can replace sums that are in C with its results.
    pub fn in_place(&self) -> Option<Self> {
        let suits = !E::IS_IDENTITY
            && !E::READS_OUTPUT
            && TypeId::of::<E::Output>() == TypeId::of::<E::Input>();
        let [alpha, beta] = [E::Input::ONE, E::Input::ZERO];
        (suits && self.corrections.is_none()).then_some(Self { alpha, beta, ..*self })
    }

    /// Applies alpha and beta to a line of sums, whose elements of C are at `c`, `stride` apart.
    ///
    /// # Safety
    ///
    /// There is such an element for each sum.
    unsafe fn scale(&self, sums: &mut [E::Input], c: *const u8, stride: isize) {
        let (alpha, beta) = (self.alpha, self.beta);
        if beta == E::Input::ZERO {
            if alpha != E::Input::ONE {
                sums.iter_mut().for_each(|sum| *sum = alpha.times(*sum));
            }
        } else if let Some(read) = reader::<E::Input, E::Output>() {
            for (at, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the line lies in C.
                let old = unsafe { read(c.offset(at as isize * stride)) };
                *sum = alpha.times(*sum).plus(beta.times(old));
            }
        }
    }

    /// Runs the epilogue on a strip whose outputs are `stride` apart within a line, `STAGED`
    /// at a time.
    ///
    /// # Safety
    ///
    /// As for [`Epilogue::apply`], with the outputs so far apart.
    unsafe fn scatter<const STAGED: usize>(&self, strip: &Strip, stride: isize) {
        let mut staged = [MaybeUninit::<E::Output>::uninit(); STAGED];
        for line in 0..strip.lines {
            for piece in chunks(&(0..strip.length), STAGED) {
                let whole = strip.piece::<E::Input, E::Output>(line, &piece);
                let c = strip.to.wrapping_offset(line as isize * strip.to_stride);
                let element = |at: usize| {
                    c.wrapping_offset(at as isize * stride).cast::<MaybeUninit<E::Output>>()
                };
                // SAFETY: the piece lies in C, and fits the staging array.
                unsafe {
                    if E::READS_OUTPUT {
                        staged
                            .iter_mut()
                            .zip(piece.clone())
                            .for_each(|(old, at)| *old = *element(at));
                    }
                    self.epilogue.apply(&Strip { to: staged.as_mut_ptr().cast(), ..whole });
                    staged.iter().zip(piece).for_each(|(&new, at)| element(at).write(new));
                }
            }
        }
    }
}

impl<E: Epilogue<Input: Number, Output: Copy + 'static>> Finish for Finisher<'_, E> {
    unsafe fn load(&self, [row, col]: [usize; 2], [rows, cols]: [usize; 2], to: Grid) {
        let read = reader::<E::Input, E::Output>().expect("the job checked that C can be read");
        for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
            // SAFETY: the position lies in the block, over which C and `to` are valid.
            unsafe { to.at(i, j).cast::<E::Input>().write(read(self.c.at(row + i, col + j))) };
        }
    }

    unsafe fn store(&self, origin: [usize; 2], shape: [usize; 2], sums: Grid, axis: usize) {
        let (c, across) = (self.c.from(origin[0], origin[1]), 1 - axis);
        let strip = Strip {
            batch: self.batch,
            row: origin[0],
            col: origin[1],
            lines_are_rows: axis == 1,
            length: shape[axis],
            lines: shape[across],
            from: sums.first,
            from_stride: sums.strides[across],
            to: c.first,
            to_stride: c.strides[across],
        };
        // SAFETY: each line of the sums is `length` accumulators in a row, and the block lies in C.
        unsafe {
            let changes_sums =
                self.corrections.is_some() || Scaling::new(self.alpha, self.beta).kind != 0;
            for line in (0..strip.lines).take_while(|_| changes_sums) {
                let [sums, c_line] =
                    [sums, c].map(|grid| grid.first.offset(line as isize * grid.strides[across]));
                let sums = slice::from_raw_parts_mut(sums.cast::<E::Input>(), strip.length);
                if let Some(corrections) = self.corrections {
                    corrections.apply(sums, axis, origin[across] + line, origin[axis]);
                }
                self.scale(sums, c_line, c.strides[axis]);
            }
            if c.is_contiguous(axis, size_of::<E::Output>()) {
                self.epilogue.apply(&strip);
            } else if size_of::<E::Output>() <= SMALL_ELEMENT_BYTES {
                self.scatter::<64>(&strip, c.strides[axis]);
            } else {
                self.scatter::<1>(&strip, c.strides[axis]);
            }
        }
    }

    unsafe fn add(&self, from: Grid, to: Grid, [rows, columns]: [usize; 2]) {
        for column in 0..columns {
            let [from, to] = [from, to].map(|grid| grid.at(0, column).cast::<E::Input>());
            // SAFETY: a column of each grid is `rows` accumulators in a row, and the two are apart.
            let (terms, sums) =
                unsafe { (slice::from_raw_parts(from, rows), slice::from_raw_parts_mut(to, rows)) };
            sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
        }
    }
}
