//! The activations of a model.

use std::ops::Range;

use kernels::{BatchMut, BatchRef, Error, MatMut, MatRef};

/// A row for each token.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// Row by row.
    pub(crate) data: Vec<f32>,
    shape: (usize, usize),
}

impl Matrix {
    pub(crate) fn zeros(rows: usize, cols: usize) -> Self {
        Self { data: vec![0.0; rows * cols], shape: (rows, cols) }
    }

    /// Each row in turn.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.data.chunks(self.shape.1)
    }

    /// All of it, as an operand.
    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::row_major(&self.data, self.shape.0, self.shape.1).expect("the data fill the shape")
    }

    pub(crate) fn view_mut(&mut self) -> MatMut<'_, f32> {
        MatMut::row_major(&mut self.data, self.shape.0, self.shape.1)
            .expect("the data fill the shape")
    }

    /// Some heads of some tokens, where each row is cut into heads of this width.
    pub(crate) fn heads(
        &self,
        heads: Range<usize>,
        tokens: &Range<usize>,
        width: usize,
    ) -> Result<BatchRef<'_, f32>, Error> {
        let (first, strides) =
            (tokens.start * self.shape.1 + heads.start * width, self.strides(width));
        BatchRef::strided(&self.data, first, (heads.len(), tokens.len(), width), strides)
    }

    /// Every head of some tokens.
    pub(crate) fn heads_mut(
        &mut self,
        tokens: &Range<usize>,
        width: usize,
    ) -> Result<BatchMut<'_, f32>, Error> {
        let (cols, strides) = (self.shape.1, self.strides(width));
        BatchMut::strided(
            &mut self.data,
            tokens.start * cols,
            (cols / width, tokens.len(), width),
            strides,
        )
    }

    fn strides(&self, head_width: usize) -> (isize, isize, isize) {
        (head_width as isize, self.shape.1 as isize, 1)
    }
}
