//! Which products go to the routines of their quantised weights.

use std::any::TypeId;

use super::Job;
use crate::gemm::quantized::{Activations, BlockMatrix, FloatRows};
use crate::tuning::tuning;
use crate::{Error, Number};

impl<'a, A: Number, B: Number, Acc: Number> Job<'a, A, B, Acc> {
    pub(super) fn check_rounding(&self) -> Result<(), Error> {
        let reason = match self.b.as_coded::<BlockMatrix>() {
            _ if !self.options.rounds_activations => return Ok(()),
            None => return Err(Error::DenseWeights { shape: self.b.shape() }),
            Some(_) if self.options.has_own_kernel => {
                "`int8_activations` multiplies by the weights' own kernel, so it cannot go with `kernel`"
            }
            Some(_) if self.a.is_packed() || self.a.as_coded::<BlockMatrix>().is_some() => {
                "`int8_activations` rounds a matrix or a batch, and not a packed or quantised A"
            }
            Some(_) => return Ok(()),
        };
        Err(Error::Options { reason })
    }

    /// The operands of one product of `m` rows, unless it is to be an ordinary one.
    pub(super) fn quantized(&self, m: usize) -> Option<(Activations<'a>, &'a BlockMatrix)> {
        let weights = self.b.as_coded::<BlockMatrix>()?;
        let sums_in_f32 = TypeId::of::<Acc>() == TypeId::of::<f32>();
        if weights.has_padding() || self.options.has_own_kernel || !sums_in_f32 {
            return None;
        }
        if let Some(rounded) = self.a.as_coded() {
            return Some((Activations::Rounded(rounded), weights));
        }
        let floats = FloatRows::new(self.a.matrix()?.normalised())?;
        if self.options.rounds_activations {
            return Some((Activations::ToRound(floats), weights));
        }
        let is_few = m <= tuning().quantized.float_rows && !self.options.is_reproducible;
        is_few.then_some((Activations::Floats(floats), weights))
    }
}
