//! Packs weights into panels, a column at a time, so that no other copy of them is ever held.

use std::slice;

use super::check;
use super::weights::{BlockMatrix, Padding};
use crate::blocks::{FieldWords, Form, Panel, SEGMENT};
use crate::pool::{Memory, room_for};
use crate::{BlockTable, BlockVariant, Error};

/// The last panel is filled out to its width if that adds no more than one column in so many.
const COLUMNS_PER_FILLER: usize = 12;

/// One column, as its source gives it. The lists are filled up to whole segments.
struct Column {
    len: usize,
    block_len: usize,
    codes: Vec<u8>,
    groups: Vec<FieldWords>,
    blocks: Vec<FieldWords>,
}

impl BlockMatrix {
    /// `read` is given a column and a block's number in it. It fills in that block's codes and the fields
    /// of its groups, and returns the block's own.
    pub fn new<G: Copy + Default, B>(
        table: &'static BlockTable<G, B>,
        block_len: usize,
        (k, n): (usize, usize),
        mut read: impl FnMut(usize, usize, &mut [u8], &mut [G]) -> Result<B, Error>,
    ) -> Result<Self, Error> {
        let mut matrix =
            Self::allocate((table.name(), table.form, table.selected()), block_len, (k, n))?;
        let ((group_words, block_words), group, mut groups) =
            (table.to_words, table.form.group, Vec::new());
        matrix.fill(&mut |index, Column { len, block_len, codes, groups: words, blocks }| {
            codes.fill(0);
            groups.clear();
            groups.resize(len.div_ceil(group), G::default());
            let each =
                codes[..*len].chunks_mut(*block_len).zip(groups.chunks_mut(*block_len / group));
            for (block, ((codes, groups), fields)) in each.zip(blocks).enumerate() {
                *fields = block_words(read(index, block, codes, groups)?);
            }
            words.iter_mut().zip(&groups).for_each(|(words, &fields)| *words = group_words(fields));
            Ok(())
        })?;
        Ok(matrix)
    }

    /// The matrix of `k` rows that has the first `group` of every `stored` rows of this one.
    pub fn without_padding(self, [group, stored]: [usize; 2], k: usize) -> Self {
        let last = k
            .checked_sub(1)
            .map(|last| (last / group).saturating_mul(stored).saturating_add(last % group));
        assert!(
            group <= stored && last.is_none_or(|last| last < self.shape.0),
            "those rows are stored"
        );
        let padding = (group < stored || k < self.shape.0).then_some(Padding { group, stored });
        Self { shape: (k, self.shape.1), padding, ..self }
    }

    fn allocate(
        (name, form, variant): (&'static str, &'static Form, &BlockVariant),
        block_len: usize,
        shape @ (k, n): (usize, usize),
    ) -> Result<Self, Error> {
        check::setting("a block's length", block_len, "a multiple of 32, and not 0", |len| {
            len > 0 && len.is_multiple_of(SEGMENT)
        })?;
        // No form takes four bytes for a weight, so nothing below can overflow.
        let filled = |count: usize| count.checked_next_multiple_of(SEGMENT);
        let weights =
            filled(k).zip(filled(n.max(1))).and_then(|(k, n)| k.checked_mul(n)?.checked_mul(4));
        check::fits(weights, shape)?;

        let (segments, columns) = (k.div_ceil(SEGMENT), variant.columns);
        let panel = |columns| Panel::new(form, columns, (block_len / SEGMENT).min(segments.max(1)));
        let is_wasteful = (n.next_multiple_of(columns) - n) * COLUMNS_PER_FILLER > n;
        let stored_columns = if is_wasteful { n } else { n.next_multiple_of(columns) };
        Ok(Self {
            name,
            routines: variant.routines,
            panel: panel(columns),
            narrow: is_wasteful.then(|| panel(n % columns)),
            segments,
            shape,
            padding: None,
            memory: Memory::new(panel(1).bytes(segments) * stored_columns)?,
        })
    }

    /// Reads one whole column at a time, and then packs it.
    fn fill(
        &mut self,
        read: &mut dyn FnMut(usize, &mut Column) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (Panel { form, columns, block_segments, .. }, (k, n)) = (self.panel, self.shape);
        if k == 0 || n == 0 {
            return Ok(());
        }
        let mut column = Column {
            len: k,
            block_len: block_segments * SEGMENT,
            codes: zeros(self.segments * SEGMENT)?,
            groups: zeros(self.segments * form.groups())?,
            blocks: zeros(self.segments.div_ceil(block_segments))?,
        };
        for first in (0..n).step_by(columns) {
            let panel = self.narrow.filter(|_| first + columns > n).unwrap_or(self.panel);
            let bytes = self.zeroed_panel(first / columns, panel);
            // Whatever only fills a panel or a segment repeats what came last, and so raises no flag and
            // gives no NaN that the rest does not.
            for lane in 0..panel.columns {
                if first + lane < n {
                    read(first + lane, &mut column)?;
                    check::codes(&column.codes, form.bits, (0, first + lane))?;
                    let (given, fillers) = column.groups.split_at_mut(k.div_ceil(form.group));
                    fillers.fill(given[given.len() - 1]);
                }
                panel.write_column(bytes, lane, &column.codes, [&column.groups, &column.blocks]);
            }
        }
        Ok(())
    }

    fn zeroed_panel(&mut self, index: usize, panel: Panel) -> &mut [u8] {
        let (offset, bytes) = (index * self.panel.bytes(self.segments), panel.bytes(self.segments));
        assert!(offset + bytes <= self.memory.bytes(), "every panel was allocated");
        // SAFETY: the bytes lie in memory that the matrix owns, and are set before they are borrowed.
        unsafe {
            let start = self.memory.as_ptr().add(offset);
            start.write_bytes(0, bytes);
            slice::from_raw_parts_mut(start, bytes)
        }
    }
}

fn zeros<T: Clone + Default>(count: usize) -> Result<Vec<T>, Error> {
    let mut zeros = room_for(count)?;
    zeros.resize(count, T::default());
    Ok(zeros)
}
