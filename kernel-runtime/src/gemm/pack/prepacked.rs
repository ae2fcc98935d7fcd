//! An operand that is packed once, as `V`, and used many times.
//!
//! One that is tiny, shallow or narrower than two panels is kept as a plain matrix, which has the quicker paths.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::{Format, OperandData, Packing, Produce, STAGING_BYTES, Words, pack};
use crate::cpu::CACHE_LINE;
use crate::dispatch::Identity;
use crate::gemm::table::Table;
use crate::gemm::table::kernel::Kernel;
use crate::grid::{Grid, chunks};
use crate::pool::{Buffer, Memory, PAGE};
use crate::scratch::Scratch;
use crate::tuning::small::{IN_PLACE_BYTES, SHALLOW_WORDS};
use crate::view::Raw;
use crate::{Error, MatMut, MatRef, Number};

/// From this depth, summing the lanes of a dot product is a small part of it.
const DEEP_WORDS: usize = 128;

/// Which operand of a product something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Side {
    Lhs,
    Rhs,
}

#[doc(hidden)]
pub struct Prepacked<T> {
    /// Shared with its blocks.
    memory: Arc<Memory>,
    /// The bytes before its first panel.
    offset: usize,
    /// The strides of its lines and steps, if it has no panels.
    plain: Option<[isize; 2]>,
    kernel: &'static Kernel,
    side: Side,
    /// Lines and steps.
    size: [usize; 2],
    /// The lines of the panels for each of its own: two if it is complex.
    parts: usize,
    /// The only table that may use it, if there is just one.
    only_for: Option<&'static Identity>,
    /// The sum of each line, for zero points.
    pub(in crate::gemm) line_sums: OnceCell<Vec<i32>>,
    /// A second copy, made when a kernel first wants the same elements in another order.
    regrouped: OnceCell<Box<Prepacked<T>>>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Number> Prepacked<T> {
    pub fn lhs<B, Acc>(table: &Table<T, B, Acc>, a: MatRef<T>) -> Result<Self, Error> {
        Self::new(table.selected().kernels[0], Side::Lhs, a)
    }

    pub fn rhs<A, Acc>(table: &Table<A, T, Acc>, b: MatRef<T>) -> Result<Self, Error> {
        Self::new(table.selected().kernels[1], Side::Rhs, b.t())
    }

    /// `kernel` can run, and takes `T` as `V`.
    fn new(kernel: &'static Kernel, side: Side, lines: MatRef<T>) -> Result<Self, Error> {
        let (source, size) = (Grid::of(lines.raw()), ([lines.rows(), lines.cols()], 1));
        // SAFETY: the source is the whole view.
        unsafe {
            Self::plain(kernel, side, size, source)
                .unwrap_or_else(|| Self::of(kernel, side, size, OperandData::Matrix(source)))
        }
    }
}

/// The strides of a plain copy of `source`, if that serves better than panels.
fn plain_strides(
    kernel: &Kernel,
    ([lines, steps], parts): ([usize; 2], usize),
    (source, element_bytes): (Grid, usize),
) -> Option<[usize; 2]> {
    // The other side of an empty matrix may be of any length.
    if lines == 0 || steps == 0 {
        return Some([0; 2]);
    }
    let (format, real_lines) = (&kernel.vector, lines.saturating_mul(parts));
    let bytes = lines.saturating_mul(steps).saturating_mul(element_bytes);
    let is_wasteful = Packing::vectors(kernel).bytes(format, [real_lines, steps])
        > bytes.saturating_mul(2).max(PAGE);
    let is_narrow = real_lines < 2 * kernel.mr;
    // Dot products suit a few long lines, which can also serve as `S`.
    let are_long = format.group > 1 && !kernel.dots.is_empty() && format.words(steps) > DEEP_WORDS;
    if is_narrow && lines > 1 && (are_long || source.is_contiguous(1, element_bytes)) {
        return Some([steps.saturating_mul(element_bytes), element_bytes]);
    }
    let is_read_as_it_lies =
        format.is_plain() && (is_narrow || bytes <= IN_PLACE_BYTES || steps <= SHALLOW_WORDS);
    (is_wasteful || is_read_as_it_lies || lines == 1).then(|| {
        let whole = if real_lines < kernel.lanes {
            lines
        } else {
            lines.checked_next_multiple_of(kernel.lanes.div_ceil(parts)).unwrap_or(usize::MAX)
        };
        // Steps that are a power of two apart would share a few sets of L1.
        let pitch = whole.saturating_mul(element_bytes);
        [
            element_bytes,
            pitch.saturating_add(if pitch.is_multiple_of(PAGE / 4) { CACHE_LINE } else { 0 }),
        ]
    })
}

impl<T: Copy> Prepacked<T> {
    /// A plain copy, if that serves better than panels.
    ///
    /// # Safety
    ///
    /// `source` has elements of `T` over the size.
    pub(in crate::gemm) unsafe fn plain(
        kernel: &'static Kernel,
        side: Side,
        (size, parts): ([usize; 2], usize),
        source: Grid,
    ) -> Option<Result<Self, Error>> {
        let strides = plain_strides(kernel, (size, parts), (source, size_of::<T>()))?;
        let bytes = size[0].saturating_mul(strides[0]).max(size[1].saturating_mul(strides[1]));
        Some(Memory::new(bytes).map(|memory| {
            let to =
                Grid { first: memory.as_ptr(), strides: strides.map(|stride| stride as isize) };
            // SAFETY: the memory spans the size at these strides.
            unsafe { source.copy_to(to, size, size_of::<T>()) };
            Self { plain: Some(to.strides), ..Self::in_memory(memory, kernel, side, (size, parts)) }
        }))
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
    ) -> Result<Self, Error> {
        let [lines, steps] = [size[0].saturating_mul(parts), size[1]];
        let is_staged = matches!(source, OperandData::Computed(_));
        let staging = Buffer::take(if is_staged { STAGING_BYTES } else { 0 })?;
        let (format, packing) = (&kernel.vector, Packing::vectors(kernel));
        let memory = Memory::new(packing.bytes(format, [lines, steps]))?;
        let to = packing.words_at(format, memory.as_ptr(), steps);
        // SAFETY: the memory was sized for the whole source.
        unsafe { pack(format, source, (&(0..lines), &(0..steps)), to, Scratch::of(&staging)) };
        Ok(Self::in_memory(memory, kernel, side, (size, parts)))
    }

    fn in_memory(
        memory: Memory,
        kernel: &'static Kernel,
        side: Side,
        (size, parts): ([usize; 2], usize),
    ) -> Self {
        let (offset, plain, only_for, line_sums, regrouped, elements) = Default::default();
        let memory = memory.into();
        Self {
            memory,
            offset,
            plain,
            kernel,
            side,
            size,
            parts,
            only_for,
            line_sums,
            regrouped,
            elements,
        }
    }

    pub fn only_for<A, B, Acc>(self, table: &Table<A, B, Acc>) -> Self {
        Self { only_for: Some(table.dispatch.identity), ..self }
    }

    /// The rows and columns of the matrix that was packed.
    pub fn shape(&self) -> (usize, usize) {
        let [lines, steps] = self.size;
        if self.side == Side::Lhs { (lines, steps) } else { (steps, lines) }
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes() + self.regrouped.get().map_or(0, |second| second.bytes())
    }

    #[inline]
    fn first(&self) -> *mut u8 {
        self.memory.as_ptr().wrapping_add(self.offset)
    }

    pub(in crate::gemm) fn side(&self) -> Side {
        self.side
    }

    pub(in crate::gemm) fn check<A, B, Acc>(&self, table: &Table<A, B, Acc>) -> Result<(), Error> {
        match self.only_for {
            Some(only) if !std::ptr::eq(only, table.dispatch.identity) => {
                Err(Error::PackedForAnother { packed_for: only.name, used_with: table.name() })
            }
            _ => Ok(()),
        }
    }

    /// Its lines and steps, if it has no panels. Nothing below applies to such an operand.
    #[inline]
    pub(in crate::gemm) fn as_plain(&self) -> Option<Grid> {
        self.plain.map(|strides| Grid { first: self.first(), strides })
    }

    /// The matrix that was packed, if a small product can read it as such.
    #[inline]
    pub(in crate::gemm) fn as_matrix(&self) -> Option<Raw<T>> {
        // Whoever asks has not checked the table.
        let lines = self.as_plain().filter(|_| self.only_for.is_none())?;
        let Grid { first, strides } = if self.side == Side::Lhs { lines } else { lines.t() };
        let strides = strides.map(|bytes| bytes / size_of::<T>() as isize).into();
        Some(Raw { first: first.cast(), shape: self.shape(), strides })
    }

    pub(in crate::gemm) fn words(&self) -> Words {
        let (kernel, [_, steps]) = (self.kernel, self.size);
        Packing::vectors(kernel).words_at(&kernel.vector, self.first(), steps)
    }

    /// The part of `lines` in each panel, with its words from `word` on.
    pub(in crate::gemm) fn by_panels(
        &self,
        lines: &Range<usize>,
        word: usize,
    ) -> impl Iterator<Item = (Range<usize>, Grid)> {
        let (words, width) = (self.words(), self.kernel.mr);
        chunks(&(lines.start / width * width..lines.end), width).map(move |panel| {
            let first = panel.start.max(lines.start);
            (first..panel.end, words.from(panel.start, word).grid.from(first - panel.start, 0))
        })
    }

    /// Whether the panels are in the order in which `kernel` would pack them.
    pub(in crate::gemm) fn suits(&self, kernel: &Kernel) -> bool {
        let layout = |kernel: &Kernel| {
            (Packing::vectors(kernel), kernel.vector.word_bytes, kernel.vector.group)
        };
        layout(kernel) == layout(self.kernel)
    }
}

impl<T: Copy + Sync> Prepacked<T> {
    /// Shares the memory if that is plain, or if the block starts a panel and has every step, and otherwise packs it anew.
    pub fn block(&self, origin: (usize, usize), shape: (usize, usize)) -> Result<Self, Error> {
        Raw::<T> { first: std::ptr::null_mut(), shape: self.shape(), strides: (0, 0) }
            .block(origin, shape)?;
        let Self { kernel, side, parts, only_for, .. } = *self;
        let [first, size] =
            [origin, shape].map(|(i, j)| if side == Side::Lhs { [i, j] } else { [j, i] });
        let starts_panel = size[1] == self.size[1] && (first[0] * parts).is_multiple_of(kernel.mr);
        if self.plain.is_some() || starts_panel {
            let skipped = match self.plain {
                Some([line, step]) => first[0] * line as usize + first[1] * step as usize,
                None => Packing::vectors(kernel).bytes(&kernel.vector, [first[0] * parts, size[1]]),
            };
            let (memory, (line_sums, regrouped)) = (Arc::clone(&self.memory), Default::default());
            return Ok(Self {
                memory,
                offset: self.offset + skipped,
                size,
                line_sums,
                regrouped,
                ..*self
            });
        }
        let copy = Memory::new(size[0] * size[1] * size_of::<T>())?;
        let of_parts = Grid::dense(copy.as_ptr(), size[0] * parts, size_of::<T>() / parts);
        // SAFETY: the block lies in the operand and fits the copy, whose lines are contiguous, so that the
        // parts of complex ones are real lines.
        let block = unsafe {
            let elements = Grid::dense(copy.as_ptr(), size[0], size_of::<T>());
            self.read(first, size, elements);
            Self::plain(kernel, side, (size, parts), elements).unwrap_or_else(|| {
                Self::of(kernel, side, (size, parts), OperandData::Matrix(of_parts))
            })?
        };
        Ok(Self { only_for, ..block })
    }

    pub fn unpack(&self, to: MatMut<T>) -> Result<(), Error> {
        let (found, expected) = (to.raw().shape, self.shape());
        if found != expected {
            return Err(Error::UnequalShapes {
                what: "the output",
                found,
                other: "the packed matrix",
                expected,
            });
        }
        let to = Grid::of(if self.side == Side::Lhs { to } else { to.t() }.raw());
        // SAFETY: the output is of the operand's size, and is borrowed for writing.
        unsafe { self.read([0, 0], self.size, to) };
        Ok(())
    }

    /// Writes the elements of so many lines and steps, from the `first` of each, to the start of `to`.
    ///
    /// # Safety
    ///
    /// They lie in the operand, and `to` is valid over them.
    unsafe fn read(&self, first: [usize; 2], size: [usize; 2], to: Grid) {
        let [lines, steps] = [0, 1].map(|axis| first[axis]..first[axis] + size[axis]);
        if lines.is_empty() || steps.is_empty() {
            return;
        }
        if let Some(plain) = self.as_plain() {
            // SAFETY: the ranges lie in the operand.
            return unsafe { plain.from(first[0], first[1]).copy_to(to, size, size_of::<T>()) };
        }
        if self.parts == 1 {
            // SAFETY: the ranges lie in the operand.
            return unsafe { Unpacked(self, self.side).produce(lines, steps, to) };
        }
        for (part, words) in self.by_panels(&(2 * lines.start..2 * lines.end), steps.start) {
            let to = to.from(part.start / 2 - lines.start, 0);
            for (step, line) in
                (0..steps.len()).flat_map(|step| (0..part.len() / 2).map(move |it| (step, it)))
            {
                // SAFETY: the two parts of an element are neighbours in one panel.
                unsafe {
                    to.at(line, step).cast::<T>().write(words.at(2 * line, step).cast::<T>().read())
                };
            }
        }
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
    /// Some CPUs multiply `bf16` by `bf16` in pairs, and by `f32` singly, so one order cannot serve
    /// both.
    fn as_vectors(&self, kernel: &'static Kernel) -> Option<OperandData<'_>> {
        let (own, source) = (self.0, OperandData::Computed(self));
        // SAFETY: the source is of this size, and the kernel is about to run on its elements.
        let regroup = || unsafe { Prepacked::of(kernel, own.side, (own.size, 1), source) };
        let panels = match self.is_upright() {
            true if own.suits(kernel) => own,
            true if kernel.vector.group != own.kernel.vector.group && !kernel.vector.converts => {
                own.regrouped.get_or_try_init(|| regroup().map(Box::new)).ok()?
            }
            _ => return None,
        };
        panels.suits(kernel).then(|| OperandData::Packed(panels.words(), [0, 0]))
    }

    fn as_narrow_panels(&self, format: &Format, width: usize) -> Option<Words> {
        let Kernel { vector, mr, .. } = self.0.kernel;
        (self.is_upright() && *mr == width && vector.group == format.group && !vector.converts)
            .then(|| self.0.words())
    }

    unsafe fn produce(&self, lines: Range<usize>, steps: Range<usize>, to: Grid) {
        let (lines, steps, to) =
            if self.is_upright() { (lines, steps, to) } else { (steps, lines, to.t()) };
        let format = &self.0.kernel.vector;
        let (_, decode) = format.coding;
        for (part, words) in self.0.by_panels(&lines, steps.start / format.group) {
            let to = to.from(part.start - lines.start, 0);
            // SAFETY: these lines lie in one panel of this format, and `to` is valid over them.
            unsafe { decode(words, to, [part.len(), steps.len()], steps.start % format.group) };
        }
    }
}
