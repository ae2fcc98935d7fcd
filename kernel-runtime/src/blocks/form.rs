//! How a panel of block-quantised weights lies in memory. The compiler has a `Form` of the same meaning.
//!
//! A panel is a few columns of the weights. Along k it is cut into blocks, and those into segments of 32
//! codes. A block starts with its own fields. A segment holds its stored words, and then the fields of
//! each of its groups. Each word or field is there for every column in turn.

use std::ops::Range;

use crate::number::ElementType;

/// The codes that are unpacked at once.
pub const SEGMENT: usize = 32;

/// The fields of a group or of a block, each repeated to fill a word.
pub type FieldWords = [u64; 4];

/// Takes the accumulator, the dot product, the activations' scale and their sum, and then the fields of
/// the group and of the block.
type Join = fn([f32; 4], &[FieldWords; 2]) -> f32;

#[doc(hidden)]
pub struct Form {
    pub bits: u32,
    /// Those of each code that are stored inverted.
    pub flipped_bits: u8,
    /// The codes in one dot product: a segment, or half of one.
    pub group: usize,
    /// A code stands for its entry in `values` or, if there are none, for itself less `zero`.
    pub zero: i32,
    pub values: &'static [i8],
    pub pieces: &'static [Piece],
    pub group_fields: &'static [ElementType],
    pub block_fields: &'static [ElementType],
    pub join: Join,
    pub join_as_written: Join,
    pub zero_sign_is_free: bool,
}

/// Some bits of each byte of a stored word, and where they go among a segment's eight words of codes.
#[doc(hidden)]
pub struct Piece {
    pub stored: usize,
    pub word: usize,
    pub shift: u32,
    /// Of the bits after they are shifted right.
    pub mask: u8,
}

/// The arrangement of a panel of so many columns.
#[derive(Clone, Copy)]
pub struct Panel {
    pub form: &'static Form,
    pub columns: usize,
    pub block_segments: usize,
    pub block_bytes: usize,
    pub segment_bytes: usize,
}

impl Form {
    #[inline]
    pub(crate) fn groups(&self) -> usize {
        SEGMENT / self.group
    }

    /// The size of each word and field of a segment, in order.
    #[inline]
    pub(crate) fn segment_parts(&self) -> impl Iterator<Item = usize> {
        let fields = (0..self.groups()).flat_map(|_| sizes(self.group_fields));
        std::iter::repeat_n(4, self.bits as usize).chain(fields)
    }

    #[inline]
    pub(crate) fn block_parts(&self) -> impl Iterator<Item = usize> {
        sizes(self.block_fields)
    }
}

#[inline]
fn sizes(fields: &[ElementType]) -> impl Iterator<Item = usize> {
    fields.iter().map(|field| field.bytes())
}

/// Writes each field to `place`, counted from its own start.
#[inline]
fn write_each(
    panel: &mut [u8],
    starts: impl Iterator<Item = usize>,
    place: Range<usize>,
    words: impl Iterator<Item = u64>,
) {
    for (word, start) in words.zip(starts) {
        let (to, word) = (&mut panel[start + place.start..], word.to_ne_bytes());
        // A copy of a known length is not a call.
        match place.len() {
            1 => to[0] = word[0],
            2 => to[..2].copy_from_slice(&word[..2]),
            _ => to[..4].copy_from_slice(&word[..4]),
        }
    }
}

impl Piece {
    #[inline]
    fn masks(&self) -> u32 {
        u32::from_ne_bytes([self.mask; 4])
    }
}

impl Panel {
    #[inline]
    pub fn new(form: &'static Form, columns: usize, block_segments: usize) -> Self {
        let block_bytes = columns * form.block_parts().sum::<usize>();
        let segment_bytes = columns * form.segment_parts().sum::<usize>();
        Self { form, columns, block_segments, block_bytes, segment_bytes }
    }

    /// Where a segment's block starts, and where the segment does.
    #[inline]
    pub fn offsets(self, segment: usize) -> [usize; 2] {
        let (block, within) = (segment / self.block_segments, segment % self.block_segments);
        let start = block * self.block_bytes + (segment - within) * self.segment_bytes;
        [start, start + self.block_bytes + within * self.segment_bytes]
    }

    #[inline]
    pub fn bytes(self, segments: usize) -> usize {
        segments.div_ceil(self.block_segments) * self.block_bytes + segments * self.segment_bytes
    }

    /// Where a column's part of this size is, after `before` bytes for each column.
    #[inline]
    fn place(self, column: usize, before: usize, bytes: usize) -> Range<usize> {
        let start = self.columns * before + column * bytes;
        start..start + bytes
    }

    /// The places of a column's fields in a group or, with none, in the block.
    #[inline]
    fn field_places(
        self,
        column: usize,
        group: Option<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let Form { bits, group_fields, block_fields, .. } = *self.form;
        let (fields, mut before) = group.map_or((block_fields, 0), |group| {
            (group_fields, 4 * bits as usize + group * sizes(group_fields).sum::<usize>())
        });
        sizes(fields).map(move |bytes| {
            before += bytes;
            self.place(column, before - bytes, bytes)
        })
    }

    /// Writes a column's codes, which are whole segments, and the fields of each of its groups and blocks. Each
    /// part of the layout is taken for every segment before the next, so that the loops are short and plain.
    #[inline]
    pub fn write_column(
        self,
        panel: &mut [u8],
        column: usize,
        codes: &[u8],
        [groups, blocks]: [&[FieldWords]; 2],
    ) {
        let (form, block_bytes) = (self.form, self.bytes(self.block_segments));
        let starts = (0..).step_by(block_bytes).flat_map(|block: usize| {
            (block + self.block_bytes..block + block_bytes).step_by(self.segment_bytes)
        });
        for (at, place) in self.field_places(column, None).enumerate() {
            write_each(
                panel,
                (0..).step_by(block_bytes),
                place,
                blocks.iter().map(|fields| fields[at]),
            );
        }
        for group in 0..form.groups() {
            for (at, place) in self.field_places(column, Some(group)).enumerate() {
                let words = groups[group..].iter().step_by(form.groups()).map(|fields| fields[at]);
                write_each(panel, starts.clone(), place, words);
            }
        }
        let flipped = u32::from_ne_bytes([form.flipped_bits; 4]);
        for (codes, start) in codes.as_chunks::<SEGMENT>().0.iter().zip(starts) {
            let (words, mut stored) = (codes.as_chunks().0, [0; SEGMENT / 4]);
            for piece in form.pieces {
                let word = u32::from_ne_bytes(words[piece.word]) ^ flipped;
                stored[piece.stored] |= (word & piece.masks()) << piece.shift;
            }
            let places =
                panel[start..].as_chunks_mut().0[column..].iter_mut().step_by(self.columns);
            places
                .zip(&stored[..form.bits as usize])
                .for_each(|(place, word)| *place = word.to_ne_bytes());
        }
    }

    #[inline]
    pub fn read_fields(self, from: &[u8], column: usize, group: Option<usize>) -> FieldWords {
        let mut fields = FieldWords::default();
        for (place, word) in self.field_places(column, group).zip(&mut fields) {
            let bytes = &from[place];
            *word = u64::from_ne_bytes(std::array::from_fn(|at| bytes[at & (bytes.len() - 1)]));
        }
        fields
    }

    /// The integers that a column's codes stand for.
    #[inline]
    pub fn read_integers(self, segment: &[u8], column: usize) -> [i16; SEGMENT] {
        let (stored, mut words) = (segment.as_chunks().0, [0; SEGMENT / 4]);
        for piece in self.form.pieces {
            let bits = u32::from_ne_bytes(stored[self.columns * piece.stored + column]);
            words[piece.word] |= bits >> piece.shift & piece.masks();
        }
        let bytes = words.map(u32::to_ne_bytes);
        let codes = std::array::from_fn(|at| bytes.as_flattened()[at] ^ self.form.flipped_bits);
        match self.form.values {
            [] => codes.map(|code| i16::from(code) - self.form.zero as i16),
            values => codes.map(|code| values[usize::from(code)].into()),
        }
    }
}
