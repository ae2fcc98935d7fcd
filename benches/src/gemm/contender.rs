//! What the race asks of a library, and the list of peers.

use anyhow::Result;
use kernels::{Number, Product};

use super::blas::Blas;
use super::onednn::OneDnn;
use super::xsmm::Xsmm;
use super::{Operands, Shape};
use crate::timing::Entry;

/// A call that stores op(A) op(B) in C.
pub type Call<'a, T> = Entry<'a, Operands<'a, T>>;

/// A library that multiplies matrices of `T`.
pub(super) trait Contender<T> {
    /// The call for operands of `shape`, or `None` if the library cannot multiply them.
    fn prepare<'a>(&self, shape: Shape) -> Option<Call<'a, T>>;
}

#[cfg(feature = "faer")]
use faer::traits::ComplexField as FaerElement;
#[cfg(not(feature = "faer"))]
use std::marker::Sized as FaerElement;

/// f32 or f64.
pub trait Float:
    Number + Product<Acc = Self> + From<i16> + From<f32> + Into<f64> + FaerElement
{
    /// The type's name in Rust.
    const NAME: &str;
    /// The letter that marks its routines in BLAS.
    const LETTER: char;

    /// `value`, rounded to this type.
    fn nearest(value: f64) -> Self;
}

impl Float for f32 {
    const NAME: &str = "f32";
    const LETTER: char = 's';

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const NAME: &str = "f64";
    const LETTER: char = 'd';

    fn nearest(value: f64) -> Self {
        value
    }
}

/// A library that we race against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Peer {
    OpenBlas,
    Blis,
    Mkl,
    OneDnn,
    Xsmm,
    #[cfg(feature = "faer")]
    Faer,
}

impl Peer {
    pub const ALL: &[Self] = &[
        Self::OpenBlas,
        Self::Blis,
        Self::Mkl,
        Self::OneDnn,
        Self::Xsmm,
        #[cfg(feature = "faer")]
        Self::Faer,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenBlas => "OpenBLAS",
            Self::Blis => "BLIS",
            Self::Mkl => "MKL",
            Self::OneDnn => "oneDNN",
            Self::Xsmm => "libxsmm",
            #[cfg(feature = "faer")]
            Self::Faer => "faer",
        }
    }

    pub fn can_be_held_to_avx2(self) -> bool {
        match self {
            Self::OpenBlas | Self::Blis | Self::Mkl | Self::OneDnn | Self::Xsmm => true,
            #[cfg(feature = "faer")]
            Self::Faer => false,
        }
    }

    /// Loads the library and sets its thread count; `None` if it does not multiply `T`.
    pub fn load<T: Float>(self, threads: usize) -> Result<Option<Box<dyn Contender<T>>>> {
        Ok(Some(match self {
            Self::OpenBlas => Box::new(Blas::openblas(threads)?),
            Self::Blis => Box::new(Blas::blis(threads)?),
            Self::Mkl => Box::new(Blas::mkl(threads)?),
            Self::OneDnn if T::NAME != f32::NAME => return Ok(None),
            Self::OneDnn => Box::new(OneDnn::load(threads)?),
            Self::Xsmm => Box::new(Xsmm::load()?),
            #[cfg(feature = "faer")]
            Self::Faer => Box::new(super::faer::Faer::new(threads)),
        }))
    }
}
