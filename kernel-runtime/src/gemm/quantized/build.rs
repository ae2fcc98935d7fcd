//! Packs weights into panels, a block at a time, so that no other copy of them is ever held.

use std::ops::Range;
use std::slice;

use super::check;
use super::weights::{BlockMatrix, Padding};
use crate::blocks::{FieldWords, Form, Panel, SEGMENT};
use crate::pool::{Memory, room_for};
use crate::{BlockTable, BlockVariant, Error};

/// The last panel is filled out to its width if that adds no more than one column in so many.
const COLUMNS_PER_FILLER: usize = 12;

/// One block of one column, as its source gives it.
struct Block<'a> {
    column: usize,
    index: usize,
    codes: &'a mut [u8],
    groups: &'a mut [FieldWords],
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
        let ((group_words, block_words), mut groups) = (table.to_words, Vec::new());
        matrix.fill(&mut |block| {
            groups.clear();
            groups.resize(block.groups.len(), G::default());
            let fields = read(block.column, block.index, block.codes, &mut groups)?;
            block.groups.iter_mut().zip(&groups).for_each(|(words, &it)| *words = group_words(it));
            Ok(block_words(fields))
        })?;
        Ok(matrix)
    }

    /// The matrix of `k` rows that has the first `group` of every `stored` rows of this one.
    pub fn without_padding(self, [group, stored]: [usize; 2], k: usize) -> Self {
        let last = k.checked_sub(1).map(|last| last / group * stored + last % group);
        assert!(
            group <= stored && last.is_none_or(|last| last < self.shape.0),
            "those rows are stored"
        );
        let padding = (group < stored).then_some(Padding { group, stored });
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
        let weights = filled(k).zip(filled(n)).and_then(|(k, n)| k.checked_mul(n)?.checked_mul(4));
        weights.ok_or(Error::TooLarge { shape })?;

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

    fn fill(
        &mut self,
        read: &mut dyn FnMut(Block) -> Result<FieldWords, Error>,
    ) -> Result<(), Error> {
        let (Panel { form, columns, block_segments, .. }, (k, n)) = (self.panel, self.shape);
        if k == 0 || n == 0 {
            return Ok(());
        }
        let block_len = block_segments * SEGMENT;
        let (mut codes, mut groups) = (room_for(block_len)?, room_for(block_len / form.group)?);
        for first in (0..n).step_by(columns) {
            let panel = self.narrow.filter(|_| first + columns > n).unwrap_or(self.panel);
            let bytes = self.zeroed_panel(first / columns, panel);
            for (column, lane) in (first..n).zip(0..columns) {
                // Columns that only fill the panel repeat the last, and so raise no flag that it does not.
                let lanes = lane..if column + 1 == n { panel.columns } else { lane + 1 };
                for (index, start) in (0..k).step_by(block_len).enumerate() {
                    let len = block_len.min(k - start);
                    codes.clear();
                    codes.resize(len.next_multiple_of(SEGMENT), 0);
                    groups.clear();
                    groups.resize(codes.len() / form.group, FieldWords::default());
                    let given = &mut groups[..len.div_ceil(form.group)];
                    let fields =
                        read(Block { column, index, codes: &mut codes[..len], groups: given })?;
                    check::codes(&codes, form.bits, (start, column))?;
                    let block = &mut bytes[panel.offsets(index * block_segments)[0]..];
                    write_block(panel, block, lanes.clone(), &codes, (&groups, &fields));
                }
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

fn write_block(
    panel: Panel,
    block: &mut [u8],
    lanes: Range<usize>,
    codes: &[u8],
    (groups, fields): (&[FieldWords], &FieldWords),
) {
    for lane in lanes {
        panel.write_fields(block, lane, None, fields);
        let (mut groups, mut start) = (groups.iter(), panel.block_bytes);
        for codes in codes.as_chunks().0 {
            let segment = &mut block[start..];
            panel.write_codes(segment, lane, codes);
            for (group, fields) in (0..panel.form.groups()).zip(&mut groups) {
                panel.write_fields(segment, lane, Some(group), fields);
            }
            start += panel.segment_bytes;
        }
    }
}
