//! Reads the blocks of each GGUF format into codes and fields.

use kernel_runtime::private::check;

use super::{Format, QuantizedMatrix, stock};
use crate::{BlockTable, Error, f16};

impl QuantizedMatrix {
    /// The k×n operand whose columns are the `n` rows of `k` weights in `bytes`: a tensor as a GGUF file
    /// has it. The bytes need not be aligned, and are not kept.
    ///
    /// # Errors
    ///
    /// `k` is no multiple of the format's block, or `bytes` is not exactly so many blocks.
    #[inline]
    pub fn from_gguf(format: Format, bytes: &[u8], n: usize, k: usize) -> Result<Self, Error> {
        check::whole_blocks(format.name(), format.block_len(), k)?;
        let row_bytes = (k / format.block_len()).checked_mul(format.block_bytes());
        check::length(("the slice of the tensor's bytes", bytes.len()), row_bytes, (k, n))?;
        let tensor = Tensor { format, bytes, shape: (k, n) };
        match format {
            Format::Q4_0 => tensor.read(stock::q4_0::TABLE, scale_and_nibbles),
            Format::Q4_1 => tensor.read(stock::q4_1::TABLE, q4_1),
            Format::Q5_0 => tensor.read(stock::q5_0::TABLE, q5_0),
            Format::Q5_1 => tensor.read(stock::q5_1::TABLE, q5_1),
            Format::Q8_0 => tensor.read(stock::q8_0::TABLE, q8_0),
            Format::Q4_K => tensor.read(stock::q4_k::TABLE, q4_k),
            Format::Q5_K => tensor.read(stock::q5_k::TABLE, q5_k),
            Format::Q6_K => tensor.read(stock::q6_k::TABLE, q6_k),
            Format::IQ4_NL => tensor.read(stock::iq4_nl::TABLE, scale_and_nibbles),
            Format::MXFP4 => tensor.read(stock::mxfp4::TABLE, mxfp4),
        }
    }
}

struct Tensor<'a> {
    format: Format,
    bytes: &'a [u8],
    shape: (usize, usize),
}

impl Tensor<'_> {
    fn read<G: Copy + Default, B>(
        self,
        table: &'static BlockTable<G, B>,
        decode: fn(&[u8], &mut [u8], &mut [G]) -> B,
    ) -> Result<QuantizedMatrix, Error> {
        let (len, size) = (self.format.block_len(), self.format.block_bytes());
        let row_blocks = self.shape.0 / len;
        let matrix =
            QuantizedMatrix::from_blocks(table, len, self.shape, |row, block, codes, groups| {
                decode(&self.bytes[(row * row_blocks + block) * size..][..size], codes, groups)
            });
        Ok(matrix?.of_format(self.format))
    }
}

fn half(bytes: &[u8]) -> f16 {
    f16::from_le_bytes([bytes[0], bytes[1]])
}

/// The low nibbles of `bytes`, and then the high ones.
fn nibbles(bytes: &[u8], codes: &mut [u8]) {
    let (low, high) = codes.split_at_mut(bytes.len());
    for ((byte, low), high) in bytes.iter().zip(low).zip(high) {
        (*low, *high) = (byte & 0xf, byte >> 4);
    }
}

/// Four bytes with the fifth bit of each code, and then the nibbles.
fn five_bits(bytes: &[u8], codes: &mut [u8]) {
    nibbles(&bytes[4..], codes);
    for (byte, codes) in bytes.iter().zip(codes.as_chunks_mut::<8>().0) {
        codes.iter_mut().zip(0..8).for_each(|(code, bit)| *code |= (byte >> bit & 1) << 4);
    }
}

fn scale_and_nibbles(block: &[u8], codes: &mut [u8], groups: &mut [f16]) {
    groups[0] = half(block);
    nibbles(&block[2..], codes);
}

fn q4_1(block: &[u8], codes: &mut [u8], groups: &mut [(f16, f16)]) {
    groups[0] = (half(block), half(&block[2..]));
    nibbles(&block[4..], codes);
}

fn q5_0(block: &[u8], codes: &mut [u8], groups: &mut [f16]) {
    groups[0] = half(block);
    five_bits(&block[2..], codes);
}

fn q5_1(block: &[u8], codes: &mut [u8], groups: &mut [(f16, f16)]) {
    groups[0] = (half(block), half(&block[2..]));
    five_bits(&block[4..], codes);
}

fn q8_0(block: &[u8], codes: &mut [u8], groups: &mut [f16]) {
    groups[0] = half(block);
    codes.iter_mut().zip(&block[2..]).for_each(|(code, signed)| *code = signed.wrapping_add(128));
}

fn mxfp4(block: &[u8], codes: &mut [u8], groups: &mut [u8]) {
    groups[0] = block[0];
    nibbles(&block[1..], codes);
}

/// The nibbles are the last 128 bytes, for Q5_K too.
fn q4_k(block: &[u8], codes: &mut [u8], groups: &mut [(u8, u8)]) -> (f16, f16) {
    for (bytes, codes) in block[block.len() - 128..].chunks(32).zip(codes.chunks_mut(64)) {
        nibbles(bytes, codes);
    }
    // The first four groups have six bits of a byte each. The rest have a nibble, and those bytes' top bits.
    for at in 0..4 {
        let [scale, offset, shared] = [4, 8, 12].map(|start| block[start + at]);
        groups[at] = (scale & 0x3f, offset & 0x3f);
        groups[at + 4] = ((shared & 0xf) | (scale >> 6 << 4), (shared >> 4) | (offset >> 6 << 4));
    }
    (half(block), -half(&block[2..]))
}

fn q5_k(block: &[u8], codes: &mut [u8], groups: &mut [(u8, u8)]) -> (f16, f16) {
    let units = q4_k(block, codes, groups);
    for (codes, group) in codes.chunks_mut(32).zip(0..8) {
        codes
            .iter_mut()
            .zip(&block[16..48])
            .for_each(|(code, high)| *code |= (high >> group & 1) << 4);
    }
    units
}

fn q6_k(block: &[u8], codes: &mut [u8], groups: &mut [i8]) -> f16 {
    let (low, high) = (block[..128].chunks(64), block[128..192].chunks(32));
    for ((codes, low), high) in codes.chunks_mut(128).zip(low).zip(high) {
        nibbles(low, codes);
        for (codes, shift) in codes.chunks_mut(32).zip([0, 2, 4, 6]) {
            codes.iter_mut().zip(high).for_each(|(code, high)| *code |= (high >> shift & 3) << 4);
        }
    }
    groups.iter_mut().zip(&block[192..]).for_each(|(scale, byte)| *scale = byte.cast_signed());
    half(&block[208..])
}
