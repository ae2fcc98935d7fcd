//! The operand that holds quantised weights.

use std::fmt;
use std::sync::Arc;

use kernel_runtime::private::BlockMatrix;

use super::Format;
use crate::{BlockTable, Error, MatMut, Operand};

/// A k×n matrix of block-quantised weights, to be B in a [`Gemm`](crate::Gemm) of `f32`s.
///
/// It keeps the codes and scales that it was made from, in the order that this CPU's kernels read them. That
/// one copy serves products of any number of rows, and clones share it.
#[derive(Clone)]
pub struct QuantizedMatrix {
    panels: Arc<BlockMatrix>,
    format: Option<Format>,
}

impl QuantizedMatrix {
    /// Weights of your own format, for the `TABLE` of a [`#[block_kernel]`](macro@crate::block_kernel).
    ///
    /// `shape` is the operand's `(k, n)`, not a file's `n, k`. Each column is cut into blocks of `block_len`, a multiple of 32; the last may be
    /// short. `read` is called once for each, with its column and its number in that column. It fills in the
    /// block's codes and the fields of each of its groups, and returns the `#[per_block]` fields.
    ///
    /// # Errors
    ///
    /// `block_len` is no such multiple, or a code has more bits than the kernel.
    pub fn from_blocks<G: Copy + Default, B>(
        table: &'static BlockTable<G, B>,
        block_len: usize,
        shape: (usize, usize),
        mut read: impl FnMut(usize, usize, &mut [u8], &mut [G]) -> B,
    ) -> Result<Self, Error> {
        let read = |col, block, codes: &mut _, groups: &mut _| Ok(read(col, block, codes, groups));
        BlockMatrix::new(table, block_len, shape, read).map(Self::new)
    }

    pub(super) fn new(panels: BlockMatrix) -> Self {
        Self { panels: panels.into(), format: None }
    }

    pub(super) fn of_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// k: the weights that each output is a sum over.
    pub fn rows(&self) -> usize {
        self.panels.rows_and_cols().0
    }

    /// n: the outputs, each of which is a row of the tensor in a file.
    pub fn cols(&self) -> usize {
        self.panels.rows_and_cols().1
    }

    /// Its format, if that is one of GGUF's.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.panels.bytes()
    }

    /// Writes the weights to the k×n matrix `to`, bit for bit as their format defines them.
    pub fn dequantize(&self, to: MatMut<f32>) -> Result<(), Error> {
        self.panels.dequantize(to)
    }

    /// Decodes chosen rows of the file's tensor, which are columns of this operand, into the rows of `to`.
    /// So a model's output layer can serve as its table of embeddings too.
    ///
    /// # Errors
    ///
    /// `to` is not `indices.len()`×k, or an index is not below n. Nothing is written then.
    pub fn lookup<I: Copy + TryInto<i64>>(
        &self,
        indices: &[I],
        to: MatMut<f32>,
    ) -> Result<(), Error> {
        self.panels.lookup(indices, to)
    }
}

impl<'a> From<&'a QuantizedMatrix> for Operand<'a, f32> {
    #[inline]
    fn from(matrix: &'a QuantizedMatrix) -> Self {
        matrix.panels.operand()
    }
}

impl fmt::Debug for QuantizedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantizedMatrix({}×{}, {})", self.rows(), self.cols(), self.panels.name())
    }
}
