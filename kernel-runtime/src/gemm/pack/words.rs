//! Where an operand comes from, and where a kernel reads it.
//!
//! Both operands are indexed by line and then by step of k: a line is a row of A or a column of B.

use std::ops::Range;

use super::format::Format;
use crate::cpu::CACHE_LINE;
use crate::gemm::table::kernel::Kernel;
use crate::grid::Grid;
use crate::scratch::Scratch;

#[derive(Clone, Copy)]
pub enum OperandData<'a> {
    /// The caller's matrix.
    Matrix(Grid),
    /// Packed for this kernel, from this line and step on.
    Packed(Words, [usize; 2]),
    /// Elements that must be produced before they are packed.
    Computed(&'a dyn Produce),
}

impl OperandData<'_> {
    /// The words from this line and step on, for a kernel to read with no packing.
    #[inline]
    pub fn in_place(self, format: &Format, line: usize, step: usize) -> Words {
        match self {
            Self::Matrix(grid) => Words::in_place(grid.from(line, step), format),
            Self::Packed(words, origin) => {
                words.from(line - origin[0], format.words(step - origin[1]))
            }
            Self::Computed(_) => unreachable!("a computed operand is always packed"),
        }
    }
}

pub trait Produce: Sync {
    /// Writes the elements of these lines and steps to the start of `to`.
    ///
    /// # Safety
    ///
    /// The ranges lie in the operand, and `to` is valid and aligned over them.
    unsafe fn produce(&self, lines: Range<usize>, steps: Range<usize>, to: Grid);

    /// The whole operand, if it happens to be packed as `kernel` would pack it as `V`.
    fn as_vectors(&self, _kernel: &'static Kernel) -> Option<OperandData<'_>> {
        None
    }

    /// The whole operand, if it happens to be in panels of `width` lines, whose words are of the
    /// caller's own elements and grouped as in `format`.
    fn as_narrow_panels(&self, _format: &Format, _width: usize) -> Option<Words> {
        None
    }
}

/// Words that a kernel can read.
#[derive(Clone, Copy, Debug)]
pub struct Words {
    pub grid: Grid,
    /// The lines in each panel and the distance between panels, if the grid holds only for one.
    pub panels: Option<(usize, isize)>,
}

impl Words {
    /// The caller's own elements, as words.
    #[inline]
    pub fn in_place(grid: Grid, format: &Format) -> Self {
        let strides = [grid.strides[0], grid.strides[1] * format.group as isize];
        Self { grid: Grid { strides, ..grid }, panels: None }
    }

    /// The words that start at a line and at a word. A later panel can be reached only from the first line of one.
    #[inline]
    pub fn from(self, line: usize, word: usize) -> Self {
        let first = match self.panels {
            Some((width, apart)) => {
                self.grid.at(line % width, word).wrapping_offset((line / width) as isize * apart)
            }
            None => self.grid.at(line, word),
        };
        Self { grid: Grid { first, ..self.grid }, ..self }
    }

    /// The distance between tiles of `width` lines.
    #[inline]
    pub fn next(self, width: usize) -> isize {
        self.panels.map_or(width as isize * self.grid.strides[0], |(_, apart)| apart)
    }
}

/// An arrangement of words in scratch memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// Panels of `width` lines, each step of which takes `pitch` words.
    Panels { width: usize, pitch: usize },
    /// Each line contiguous along k.
    Lines,
}

impl Packing {
    pub fn vectors(kernel: &Kernel) -> Self {
        Packing::Panels { width: kernel.mr, pitch: kernel.padded_mr }
    }

    pub fn scalars(kernel: &Kernel) -> Self {
        Packing::Panels { width: kernel.nr, pitch: kernel.nr }
    }

    /// An odd number of cache lines, so that neighbouring lines fall in different sets.
    fn line_bytes(format: &Format, depth: usize) -> usize {
        ((format.words(depth) * format.word_bytes).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    /// Saturates, for the allocator to refuse.
    pub fn bytes(self, format: &Format, [lines, depth]: [usize; 2]) -> usize {
        match self {
            Packing::Panels { width, pitch } => {
                let panel = format.words(depth).saturating_mul(pitch * format.word_bytes);
                lines.div_ceil(width).saturating_mul(panel)
            }
            Packing::Lines => lines.saturating_mul(Self::line_bytes(format, depth)),
        }
    }

    /// Room for so many lines and steps. Panics if they do not fit.
    pub fn words_in(self, scratch: Scratch, format: &Format, size: [usize; 2]) -> Words {
        self.words_at(format, scratch.start(self.bytes(format, size)), size[1])
    }

    pub(super) fn words_at(self, format: &Format, first: *mut u8, depth: usize) -> Words {
        match self {
            Packing::Panels { width, pitch } => Words {
                grid: Grid::dense(first, pitch, format.word_bytes),
                panels: Some((width, self.bytes(format, [1, depth]) as isize)),
            },
            Packing::Lines => {
                let strides = [Self::line_bytes(format, depth), format.word_bytes]
                    .map(|bytes| bytes as isize);
                Words { grid: Grid { first, strides }, panels: None }
            }
        }
    }
}
