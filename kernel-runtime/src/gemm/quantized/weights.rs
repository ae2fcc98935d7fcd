//! A matrix of block-quantised weights, in the panels that its kernel reads.

use std::ops::Range;
use std::slice;

use super::check;
use crate::blocks::{BlockArgs, MOST_COLUMNS, Panel, Routines, SEGMENT};
use crate::gemm::pack::Coded;
use crate::grid::Grid;
use crate::pool::Memory;
use crate::{Error, MatMut, Operand};

/// The most that a segment and its block can have for a column: its codes, and three sets of fields.
const MOST_COLUMN_BYTES: usize = SEGMENT + 3 * 16;

#[doc(hidden)]
pub struct BlockMatrix {
    /// The kernel's, and the routines of its selected variant.
    pub(super) name: &'static str,
    pub(super) routines: Routines,
    pub(super) panel: Panel,
    /// A last panel that has only the columns that exist, where filling it would waste much.
    pub(super) narrow: Option<Panel>,
    pub(super) segments: usize,
    /// Its rows and columns: k and n.
    pub(super) shape: (usize, usize),
    pub(super) padding: Option<Padding>,
    pub(super) memory: Memory,
}

/// After every `group` steps of k, the stored ones are filled up to `stored`.
#[derive(Clone, Copy)]
pub(super) struct Padding {
    pub group: usize,
    pub stored: usize,
}

impl BlockMatrix {
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn rows_and_cols(&self) -> (usize, usize) {
        self.shape
    }

    pub fn bytes(&self) -> usize {
        // No allocation is empty.
        if self.segments == 0 || self.shape.1 == 0 { 0 } else { self.memory.bytes() }
    }

    pub fn operand(&self) -> Operand<'_, f32> {
        Operand::coded(self)
    }

    /// If so, its segments do not line up with those of a row of activations.
    pub(in crate::gemm) fn has_padding(&self) -> bool {
        self.padding.is_some()
    }

    pub fn dequantize(&self, to: MatMut<f32>) -> Result<(), Error> {
        let (raw, (k, n)) = (to.raw(), self.shape);
        check::shape(("the output", raw.shape), ("the quantised matrix", self.shape))?;
        // SAFETY: `to` is of the whole shape, and is borrowed mutably.
        unsafe { self.decode(0..k, 0..n, Grid::of(raw)) };
        Ok(())
    }

    /// Writes each of these columns as a row of `to`.
    pub fn lookup<I: Copy + TryInto<i64>>(
        &self,
        indices: &[I],
        to: MatMut<f32>,
    ) -> Result<(), Error> {
        let (raw, (k, rows)) = (to.raw(), self.shape);
        check::shape(("the output", raw.shape), ("what is looked up", (indices.len(), k)))?;
        let column = |(position, &index): (usize, &I)| {
            let index = index.try_into().unwrap_or(i64::MAX);
            let column = usize::try_from(index).ok().filter(|&column| column < rows);
            column.ok_or(Error::IndexOutsideTable { position, index, rows })
        };
        indices.iter().enumerate().try_for_each(|entry| column(entry).map(drop))?;
        for (row, column) in indices.iter().enumerate().flat_map(column).enumerate() {
            // SAFETY: the column is in the matrix, and each row of `to` has k elements.
            unsafe { self.decode(0..k, column..column + 1, Grid::of(raw).from(row, 0).t()) };
        }
        Ok(())
    }

    /// Calls `run` with the arguments for some segments of a panel, and how many come before those.
    /// It may take several calls to cover them.
    pub(super) fn with_panel(
        &self,
        index: usize,
        segments: Range<usize>,
        mut run: impl FnMut(BlockArgs, usize),
    ) {
        let start = self.memory.as_ptr().wrapping_add(index * self.panel.bytes(self.segments));
        match self.narrow.filter(|_| (index + 1) * self.panel.columns > self.shape.1) {
            _ if segments.is_empty() => {}
            None => run(BlockArgs::new(self.panel, start, segments.start, segments.len()), 0),
            Some(narrow) => {
                // SAFETY: this is the last panel, all of which was written when the matrix was made.
                let bytes = unsafe { slice::from_raw_parts(start, narrow.bytes(self.segments)) };
                self.widened(narrow, bytes, segments, &mut run);
            }
        }
    }

    /// Copies each segment of a narrow panel into a whole one. The missing columns repeat the last, so they
    /// raise no floating-point flag that it does not.
    fn widened(
        &self,
        narrow: Panel,
        bytes: &[u8],
        segments: Range<usize>,
        run: &mut dyn FnMut(BlockArgs, usize),
    ) {
        let (form, mut wide) = (narrow.form, [0; MOST_COLUMNS * MOST_COLUMN_BYTES]);
        for (done, segment) in segments.enumerate() {
            let [block, start] = narrow.offsets(segment).map(|offset| &bytes[offset..]);
            let (to_block, to_segment) = wide.split_at_mut(self.panel.block_bytes);
            let columns = [narrow.columns, self.panel.columns];
            widen(block, to_block, form.block_parts(), columns);
            widen(start, to_segment, form.segment_parts(), columns);
            run(BlockArgs::new(self.panel, wide.as_ptr(), 0, 1), done);
        }
    }

    /// As [`Coded::decode`], for steps as they are stored and columns of one panel.
    unsafe fn decode_in_panel(&self, steps: Range<usize>, cols: Range<usize>, to: Grid) {
        let (columns, mut next) = (self.panel.columns, steps.start);
        let into = |segments, to: Grid| {
            self.with_panel(cols.start / columns, segments, |args, done| {
                let sums = to.at(done * SEGMENT, 0).cast();
                // SAFETY: the variant can run, and both calls below give room for the whole segments.
                unsafe {
                    BlockArgs { sums, decoded_stride: to.strides[0], ..args }
                        .call(self.routines.decode)
                }
            });
        };
        let is_direct = cols.len() == columns && to.is_contiguous(1, size_of::<f32>());
        let mut staged = [const { std::mem::MaybeUninit::<f32>::uninit() }; SEGMENT * MOST_COLUMNS];
        let staged = Grid::dense(staged.as_mut_ptr().cast(), columns, size_of::<f32>()).t();
        while next < steps.end {
            let (segment, to) = (next / SEGMENT, to.from(next - steps.start, 0));
            if is_direct && next.is_multiple_of(SEGMENT) && steps.end - next >= SEGMENT {
                into(segment..steps.end / SEGMENT, to);
                next = steps.end / SEGMENT * SEGMENT;
            } else {
                into(segment..segment + 1, staged);
                let end = steps.end.min((segment + 1) * SEGMENT);
                let wanted = staged.from(next % SEGMENT, cols.start % columns);
                // SAFETY: this part of the segment has just been decoded, and lies within the ranges.
                unsafe { wanted.copy_to(to, [end - next, cols.len()], size_of::<f32>()) };
                next = end;
            }
        }
    }
}

impl Coded for BlockMatrix {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    unsafe fn decode(&self, rows: Range<usize>, cols: Range<usize>, to: Grid) {
        if rows.is_empty() {
            return;
        }
        let Padding { group, stored } =
            self.padding.unwrap_or(Padding { group: usize::MAX, stored: 0 });
        for panel in cut_at_multiples(&cols, self.panel.columns) {
            for run in cut_at_multiples(&rows, group) {
                let first = run.start / group * stored + run.start % group;
                let to = to.from(run.start - rows.start, panel.start - cols.start);
                // SAFETY: these are the stored steps of a block that lies within the ranges.
                unsafe { self.decode_in_panel(first..first + run.len(), panel.clone(), to) };
            }
        }
    }
}

/// `range` in pieces, cut wherever it crosses a multiple of `unit`.
fn cut_at_multiples(
    range: &Range<usize>,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let Range { start, end } = *range;
    let units = if start < end { start / unit..end.div_ceil(unit) } else { 0..0 };
    units.map(move |at| start.max(at * unit)..end.min((at + 1).saturating_mul(unit)))
}

/// `parts` is the size of each of the things that are there for every column in turn.
fn widen(
    from: &[u8],
    to: &mut [u8],
    parts: impl Iterator<Item = usize>,
    [narrow, wide]: [usize; 2],
) {
    fn part<const BYTES: usize>(from: &[u8], to: &mut [u8]) {
        let from = from.as_chunks::<BYTES>().0;
        let (present, missing) = to.as_chunks_mut().0.split_at_mut(from.len());
        present.copy_from_slice(from);
        missing.fill(from[from.len() - 1]);
    }
    let mut before = 0;
    for bytes in parts {
        let part = [part::<1>, part::<2>, part::<4>][bytes.ilog2() as usize];
        part(&from[narrow * before..][..narrow * bytes], &mut to[wide * before..][..wide * bytes]);
        before += bytes;
    }
}
