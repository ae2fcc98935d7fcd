//! Which rows of a device's tables a call touches.

use crate::RowIndex;
use crate::gpu::ptx::{Buffer, Pod};
use crate::sparse::sizes::Sizes;

/// The rows that one call updates: the device's [`Rows`](crate::Rows), with the same meanings. A `u32`
/// index from 2³¹ up counts as outside the table.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rows<'a, I> {
    pub(super) indices: &'a Buffer<I>,
    pub(super) width: usize,
    pub(super) offsets: Option<&'a Buffer<I>>,
    pub(super) weights: Option<&'a Buffer<f32>>,
    pub(super) padding: Option<I>,
    pub(super) stride: Option<usize>,
    pub(super) mean: bool,
    pub(super) coalesce: bool,
}

impl<'a, I: RowIndex + Pod> Rows<'a, I> {
    /// The rows at `indices`, in that order, of tables that are `width` elements wide.
    pub fn new(indices: &'a Buffer<I>, width: usize) -> Self {
        let (offsets, weights, padding, stride, mean, coalesce) = Default::default();
        Self { indices, width, offsets, weights, padding, stride, mean, coalesce }
    }

    /// As [`Rows::bags`](crate::Rows::bags). A bad offset is reported as a bad index is.
    pub fn bags(self, offsets: &'a Buffer<I>) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// As [`Rows::weights`](crate::Rows::weights).
    pub fn weights(self, weights: &'a Buffer<f32>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// As [`Rows::mean`](crate::Rows::mean).
    pub fn mean(self) -> Self {
        Self { mean: true, ..self }
    }

    /// As [`Rows::padding`](crate::Rows::padding).
    pub fn padding(self, index: I) -> Self {
        Self { padding: Some(index), ..self }
    }

    /// As [`Rows::batch_stride`](crate::Rows::batch_stride).
    pub fn batch_stride(self, elements: usize) -> Self {
        Self { stride: Some(elements), ..self }
    }

    /// As [`Rows::coalesce`](crate::Rows::coalesce).
    pub fn coalesce(self) -> Self {
        Self { coalesce: true, ..self }
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes {
            indices: self.indices.len(),
            width: self.width,
            offsets: self.offsets.map(Buffer::len),
            weights: self.weights.map(Buffer::len),
            stride: self.stride,
        }
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = usize> {
        let lists = [Some(self.indices), self.offsets].map(|list| list.map(Buffer::device));
        lists.into_iter().chain([self.weights.map(Buffer::device)]).flatten()
    }
}
