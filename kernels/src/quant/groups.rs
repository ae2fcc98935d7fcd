//! Weights whose groups have a scale, and an offset or a zero point: ONNX's, and any others.

use kernel_runtime::private::{BlockMatrix, SEGMENT, check};

use super::{QuantizedMatrix, stock};
use crate::{BlockTable, Error, MatRef};

/// The shortest group.
const HALF_SEGMENT: usize = SEGMENT / 2;

/// Weights in groups of `group` steps along k, the last perhaps shorter.
struct Groups<Codes, Fields> {
    shape: (usize, usize),
    group: usize,
    /// Fills a slice with the codes of a column, from a step on.
    codes: Codes,
    /// Gives the fields of a column's group.
    fields: Fields,
}

impl<F, Codes, Fields> Groups<Codes, Fields>
where
    F: Copy + Default,
    Codes: Fn(usize, usize, &mut [u8]) -> Result<(), Error>,
    Fields: Fn(usize, usize) -> F,
{
    /// Each group is a block if it can be. Otherwise it is stored as a whole number of half segments.
    fn pack(
        self,
        as_blocks: &'static BlockTable<(), F>,
        by_16: &'static BlockTable<F, ()>,
    ) -> Result<QuantizedMatrix, Error> {
        let Self { shape: shape @ (k, n), group, codes, fields } = self;
        if group.is_multiple_of(SEGMENT) || group >= k {
            let len = group.checked_next_multiple_of(SEGMENT).unwrap_or(group - group % SEGMENT);
            let matrix = BlockMatrix::new(as_blocks, len, shape, |col, block, to, _| {
                codes(col, block * group, to).map(|()| fields(col, block))
            });
            return matrix.map(QuantizedMatrix::new);
        }
        // Padding at most doubles k, and no form takes four bytes for a weight.
        check::fits(
            k.checked_mul(8).and_then(|bytes| bytes.checked_mul(n.saturating_add(SEGMENT))),
            shape,
        )?;
        let stored = group.next_multiple_of(HALF_SEGMENT);
        let stored_k = k / group * stored + k % group;
        let matrix = BlockMatrix::new(by_16, SEGMENT, (stored_k, n), |col, segment, to, groups| {
            for (half, (to, its_fields)) in to.chunks_mut(HALF_SEGMENT).zip(groups).enumerate() {
                let first = segment * SEGMENT + half * HALF_SEGMENT;
                let (index, within) = (first / stored, first % stored);
                let present = to.len().min(group - within);
                codes(col, index * group + within, &mut to[..present])?;
                *its_fields = fields(col, index);
            }
            Ok(())
        });
        Ok(QuantizedMatrix::new(matrix?.without_padding([group, stored], k)))
    }
}

impl QuantizedMatrix {
    /// The weights `scale * code + offset`, with each product rounded before the sum.
    ///
    /// `codes` is k×n, and each has `bits`, from 2 to 8. `scales` and `offsets` are ⌈k / `group`⌉×n, so the last
    /// group may be short. `group` is at least 16. Multiples of 32 are fastest, and with a group that is no
    /// multiple of 16, products are in `f32` even with `int8_activations`.
    ///
    /// # Errors
    ///
    /// One of those does not hold.
    #[inline]
    pub fn from_groups(
        bits: u32,
        group: usize,
        codes: MatRef<u8>,
        scales: MatRef<f32>,
        offsets: MatRef<f32>,
    ) -> Result<Self, Error> {
        check::setting("`bits`", bits as usize, "from 2 to 8", |bits| (2..=8).contains(&bits))?;
        check::setting("`group`", group, "at least 16", |group| group >= HALF_SEGMENT)?;
        let shape @ (k, n) = (codes.rows(), codes.cols());
        for (what, matrix) in [("`scales`", scales), ("`offsets`", offsets)] {
            let needed = ("one for each group of `codes`", (k.div_ceil(group), n));
            check::shape((what, (matrix.rows(), matrix.cols())), needed)?;
        }
        let groups = Groups {
            shape,
            group,
            codes: |col, first, to: &mut [u8]| {
                to.iter_mut().zip(first..).for_each(|(to, row)| *to = element(codes, row, col));
                check::codes(to, bits, (first, col))
            },
            fields: |col, index| (element(scales, index, col), element(offsets, index, col)),
        };
        let as_blocks = match bits {
            2 => stock::groups2::TABLE,
            3 => stock::groups3::TABLE,
            4 => stock::groups4::TABLE,
            5 | 6 => stock::groups6::TABLE,
            _ => stock::groups8::TABLE,
        };
        groups.pack(
            as_blocks,
            if bits <= 4 { stock::groups4_by_16::TABLE } else { stock::groups8_by_16::TABLE },
        )
    }

    /// The weights of an ONNX `MatMulNBits` node: its attributes `bits` (4 or 8), `block_size`, `N` and `K`,
    /// and the data of its inputs `B`, `scales` and `zero_points`.
    ///
    /// Zero points are packed as the codes are, and default to half of the codes' range. For zero points
    /// that are floats, use [`from_groups`](Self::from_groups).
    ///
    /// # Errors
    ///
    /// An attribute is not one that ONNX allows, or a slice is not of the length that they imply.
    #[inline]
    pub fn from_matmul_nbits(
        bits: u32,
        block_size: usize,
        b: &[u8],
        scales: &[f32],
        zero_points: Option<&[u8]>,
        n: usize,
        k: usize,
    ) -> Result<Self, Error> {
        check::setting("`bits`", bits as usize, "4 or 8", |bits| bits == 4 || bits == 8)?;
        check::setting("`block_size`", block_size, "a power of two, at least 16", |size| {
            size.is_power_of_two() && size >= HALF_SEGMENT
        })?;
        let (shape, blocks, per_byte) = ((k, n), k.div_ceil(block_size), 8 / bits as usize);
        let (block_bytes, zero_bytes) = (block_size / per_byte, blocks.div_ceil(per_byte));
        check::length(("`b`", b.len()), blocks.checked_mul(block_bytes), shape)?;
        check::length(("`scales`", scales.len()), Some(blocks), shape)?;
        if let Some(zero_points) = zero_points {
            check::length(("`zero_points`", zero_points.len()), Some(zero_bytes), shape)?;
        }

        // Neighbours share a byte, the first in its low bits.
        let unpack = |bytes: &[u8], at: usize| match bits {
            4 => bytes[at / 2] >> (at % 2 * 4) & 0xf,
            _ => bytes[at],
        };
        let groups = Groups {
            shape,
            group: block_size,
            codes: |col, first, to: &mut [u8]| {
                let row = &b[col * blocks * block_bytes..];
                to.iter_mut().zip(first..).for_each(|(to, step)| *to = unpack(row, step));
                Ok(())
            },
            fields: |col, index| {
                let given = zero_points.map(|all| unpack(&all[col * zero_bytes..], index));
                (scales[col * blocks + index], given.unwrap_or(1 << (bits - 1)))
            },
        };
        match bits {
            4 => groups.pack(stock::nbits4::TABLE, stock::nbits4_by_16::TABLE),
            _ => groups.pack(stock::nbits8::TABLE, stock::nbits8_by_16::TABLE),
        }
    }
}

pub(super) fn element<T: Copy>(matrix: MatRef<T>, row: usize, col: usize) -> T {
    *matrix.get(row, col).expect("the shapes were checked")
}
