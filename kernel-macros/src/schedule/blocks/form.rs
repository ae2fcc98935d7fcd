//! How a panel of block-quantised weights lies in memory. The runtime packs it by the same [`Form`].
//!
//! A panel is a few columns of the weights, one for each lane. Along k it is cut into blocks, and those
//! into segments of 32 codes. A block starts with its own fields. A segment holds its stored words, and
//! then the fields of each of its groups. Each word or field is there for every column in turn.

use crate::graph::Ty;

/// The codes of a segment, and the words of four bytes that they unpack to.
pub const SEGMENT: usize = 32;
pub const WORDS: usize = SEGMENT / 4;

#[derive(Clone, PartialEq)]
pub struct Form {
    pub bits: u32,
    /// The codes in one dot product: a segment, or half of one.
    pub group: usize,
    pub meaning: Meaning,
    pub fields: Vec<Field>,
}

/// The integer that a code stands for.
#[derive(Clone, PartialEq)]
pub enum Meaning {
    /// The code less this.
    Offset(i32),
    Table(Vec<i8>),
}

/// A number that is stored beside the codes, such as a scale.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    pub ty: Ty,
    pub is_per_block: bool,
}

/// Some bits of each byte of a stored word, and where they go in the bytes of an unpacked one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    pub stored: usize,
    pub word: usize,
    pub shift: u32,
    /// Of the bits after they are shifted right.
    pub mask: u8,
}

impl Form {
    /// A stored byte holds as many whole codes as fit, which cost one or two instructions to unpack. The
    /// bits that are left over make further codes.
    pub fn pieces(&self) -> Vec<Piece> {
        let (mut pieces, mut word) = (Vec::new(), 0);
        // The pieces so far of a code that is made of such bits, and how many bits they have.
        let (mut partial, mut filled) = (Vec::new(), 0);
        for stored in 0..self.bits as usize {
            let piece = |from: u32, to: u32, bits: u32| {
                let mask = ((1u32 << bits) - 1) << to;
                Piece { stored, word: 0, shift: from - to, mask: mask as u8 }
            };
            let mut from = 0;
            while from < 8 {
                let code = if from + self.bits <= 8 {
                    from += self.bits;
                    vec![piece(from - self.bits, 0, self.bits)]
                } else {
                    let bits = (8 - from).min(self.bits - filled);
                    partial.push(piece(from, filled, bits));
                    (from, filled) = (from + bits, (filled + bits) % self.bits);
                    if filled > 0 {
                        continue;
                    }
                    std::mem::take(&mut partial)
                };
                pieces.extend(code.into_iter().map(|piece| Piece { word, ..piece }));
                word += 1;
            }
        }
        pieces
    }

    /// The bits of each code that are stored inverted. Whole bytes are signed, as most targets want them.
    pub fn flipped_bits(&self) -> u8 {
        if self.bits == 8 { 0x80 } else { 0 }
    }

    pub fn groups(&self) -> usize {
        SEGMENT / self.group
    }

    /// The offset of a group's among the three sums of a rounded segment: of the whole, and of each half.
    pub fn sum_offset(&self, group: usize) -> usize {
        if self.groups() == 1 { 0 } else { 4 + 4 * group }
    }

    /// The bytes for each column of a block's own fields.
    pub fn block_bytes(&self) -> usize {
        bytes(&self.fields, true)
    }

    /// The bytes for each column of a segment.
    pub fn segment_bytes(&self) -> usize {
        self.group_start(self.groups())
    }

    /// The bytes for each column that come before a field, in its block or in its segment.
    pub fn field_start(&self, field: usize, group: usize) -> usize {
        match self.fields[field].is_per_block {
            true => bytes(&self.fields[..field], true),
            false => self.group_start(group) + bytes(&self.fields[..field], false),
        }
    }

    fn group_start(&self, group: usize) -> usize {
        4 * self.bits as usize + group * bytes(&self.fields, false)
    }
}

fn bytes(fields: &[Field], is_per_block: bool) -> usize {
    fields.iter().filter(|it| it.is_per_block == is_per_block).map(|it| it.ty.bytes()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_fill_every_code_with_bits_that_no_other_has() {
        for bits in 2..=8 {
            let form = Form { bits, group: 32, meaning: Meaning::Offset(0), fields: Vec::new() };
            let (mut stored, mut words) = (vec![0u32; bits as usize], [0u32; WORDS]);
            for piece in form.pieces() {
                stored[piece.stored] += u32::from(piece.mask) << piece.shift;
                words[piece.word] += u32::from(piece.mask);
            }
            assert_eq!(stored, vec![0xff; bits as usize]);
            assert_eq!(words, [(1 << bits) - 1; WORDS]);
        }
    }
}
