//! An operand that is packed once, as `V`, and used many times.

use std::marker::PhantomData;
use std::ops::Range;

use once_cell::sync::OnceCell;

use super::{Format, OperandData, Packing, Produce, STAGING_BYTES, Words, pack};
use crate::gemm::grid::Grid;
use crate::gemm::scratch::Scratch;
use crate::gemm::table::Table;
use crate::gemm::table::kernel::Kernel;
use crate::pool::{Buffer, Memory};
use crate::view::Raw;
use crate::{Error, MatRef, Number};

/// Which operand of a product something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Side {
    Lhs,
    Rhs,
}

#[doc(hidden)]
pub struct Prepacked<T> {
    memory: Memory,
    kernel: &'static Kernel,
    side: Side,
    /// Lines and steps.
    size: [usize; 2],
    /// The address and name of the only table that may use it, if there is just one.
    only_for: Option<(usize, &'static str)>,
    /// The sum of each line, for zero points.
    pub(in crate::gemm) line_sums: OnceCell<Vec<i32>>,
    /// A second copy, made when a kernel first wants the same elements in another order.
    regrouped: OnceCell<Box<Prepacked<T>>>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Number> Prepacked<T> {
    pub fn lhs<B, Acc>(table: &'static Table<T, B, Acc>, a: MatRef<T>) -> Result<Self, Error> {
        Self::new(table.selected().kernels[0], Side::Lhs, a)
    }

    pub fn rhs<A, Acc>(table: &'static Table<A, T, Acc>, b: MatRef<T>) -> Result<Self, Error> {
        Self::new(table.selected().kernels[1], Side::Rhs, b.t())
    }

    /// `kernel` can run, and takes `T` as `V`.
    fn new(kernel: &'static Kernel, side: Side, lines: MatRef<T>) -> Result<Self, Error> {
        let (size, source) =
            ([lines.rows(), lines.cols()], OperandData::Matrix(Grid::of(lines.raw())));
        // SAFETY: the source is the whole view, and nothing is staged.
        unsafe { Self::of(kernel, side, (size, 1), source, Scratch::EMPTY) }
    }
}

impl<T> Prepacked<T> {
    /// # Safety
    ///
    /// As for [`pack`], on a source with `parts` lines for each of the size's.
    pub(in crate::gemm) unsafe fn of(
        kernel: &'static Kernel,
        side: Side,
        (size, parts): ([usize; 2], usize),
        source: OperandData,
        staging: Scratch,
    ) -> Result<Self, Error> {
        let [lines, steps] = [size[0].saturating_mul(parts), size[1]];
        let memory = Memory::new(Packing::vectors(kernel).bytes(&kernel.vector, [lines, steps]))?;
        let (only_for, line_sums, regrouped) = (None, OnceCell::new(), OnceCell::new());
        let panels = Self {
            memory,
            kernel,
            side,
            size,
            only_for,
            line_sums,
            regrouped,
            elements: PhantomData,
        };
        // SAFETY: the memory was sized for the whole source.
        unsafe {
            pack(&kernel.vector, source, (&(0..lines), &(0..steps)), panels.words(), staging)
        };
        Ok(panels)
    }

    pub fn only_for<A, B, Acc>(self, table: &'static Table<A, B, Acc>) -> Self {
        Self { only_for: Some((std::ptr::from_ref(table).addr(), table.name())), ..self }
    }

    /// The rows and columns of the matrix that was packed.
    pub fn shape(&self) -> (usize, usize) {
        let [lines, steps] = self.size;
        if self.side == Side::Lhs { (lines, steps) } else { (steps, lines) }
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes() + self.regrouped.get().map_or(0, |second| second.bytes())
    }

    pub(in crate::gemm) fn side(&self) -> Side {
        self.side
    }

    pub(in crate::gemm) fn check<A, B, Acc>(&self, table: &Table<A, B, Acc>) -> Result<(), Error> {
        match self.only_for {
            Some((address, packed_for)) if address != std::ptr::from_ref(table).addr() => {
                Err(Error::PackedForAnother { packed_for, used_with: table.name() })
            }
            _ => Ok(()),
        }
    }

    /// One panel of the caller's own elements is a matrix, which a small product can read as such.
    #[inline]
    pub(in crate::gemm) fn as_matrix(&self) -> Option<Raw<T>> {
        let (Kernel { mr, padded_mr, vector, .. }, [lines, _]) = (self.kernel, self.size);
        let is_matrix = lines <= *mr && vector.is_plain() && vector.word_bytes == size_of::<T>();
        let pitch = *padded_mr as isize;
        let strides = if self.side == Side::Lhs { (1, pitch) } else { (pitch, 1) };
        // Whoever asks has not checked the table.
        (is_matrix && self.only_for.is_none()).then(|| Raw {
            first: self.memory.as_ptr().cast(),
            shape: self.shape(),
            strides,
        })
    }

    pub(in crate::gemm) fn words(&self) -> Words {
        Packing::vectors(self.kernel).words_at(
            &self.kernel.vector,
            self.memory.as_ptr(),
            self.size[1],
        )
    }

    /// Whether the panels are in the order in which `kernel` would pack them.
    pub(in crate::gemm) fn suits(&self, kernel: &Kernel) -> bool {
        let layout = |kernel: &Kernel| {
            (Packing::vectors(kernel), kernel.vector.word_bytes, kernel.vector.group)
        };
        layout(kernel) == layout(self.kernel)
    }

    /// Panels that are just what `kernel` would pack of this side as `V`. Some CPUs multiply
    /// `bf16` by `bf16` in pairs, and by `f32` singly, so one order cannot serve both.
    pub(in crate::gemm) fn as_vectors(
        &self,
        kernel: &'static Kernel,
        side: Side,
    ) -> Option<OperandData<'static>>
    where
        T: Sync,
    {
        let regroup = || {
            let (source, staging) = (Unpacked(self, side), Buffer::take(STAGING_BYTES)?);
            // SAFETY: the kernel is about to run on these elements.
            unsafe {
                Self::of(
                    kernel,
                    side,
                    (self.size, 1),
                    OperandData::Computed(&source),
                    Scratch::of(&staging),
                )
            }
            .map(Box::new)
        };
        let panels = match side == self.side {
            true if self.suits(kernel) => self,
            true if kernel.vector.group != self.kernel.vector.group && !kernel.vector.converts => {
                self.regrouped.get_or_try_init(regroup).ok()?
            }
            _ => return None,
        };
        panels.suits(kernel).then(|| OperandData::Packed(panels.words(), [0, 0]))
    }
}

/// The elements of packed panels, for any other use as this side.
pub struct Unpacked<'a, T>(pub &'a Prepacked<T>, pub Side);

impl<T> Unpacked<'_, T> {
    /// Whether the panels are used as the side that they were packed for.
    pub fn is_upright(&self) -> bool {
        self.0.side == self.1
    }
}

impl<T: Sync> Produce for Unpacked<'_, T> {
    fn as_narrow_panels(&self, format: &Format, width: usize) -> Option<Words> {
        let Kernel { vector, mr, .. } = self.0.kernel;
        (self.is_upright() && *mr == width && vector.group == format.group && !vector.converts)
            .then(|| self.0.words())
    }

    unsafe fn produce(&self, lines: Range<usize>, steps: Range<usize>, to: Grid) {
        let Self(panels, side) = *self;
        let (lines, steps, to) =
            if side == panels.side { (lines, steps, to) } else { (steps, lines, to.t()) };
        let (format, width) = (&panels.kernel.vector, panels.kernel.mr);
        let mut line = lines.start;
        while line < lines.end {
            let count = (width - line % width).min(lines.end - line);
            let words =
                panels.words().from(line, steps.start / format.group).grid.from(line % width, 0);
            // SAFETY: these lines lie in one panel, and `to` is valid over the ranges.
            unsafe {
                format.decode(
                    words,
                    to.from(line - lines.start, 0),
                    [count, steps.len()],
                    steps.start % format.group,
                );
            }
            line += count;
        }
    }
}
