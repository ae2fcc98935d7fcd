//! Products with block-quantised weights, by the routines of their own `#[block_kernel]`.
//!
//! These take rounded activations, or a row or two of `f32`s. Any other product with such weights is an
//! ordinary one, which decodes them as it packs.

mod activations;
mod build;
pub mod check;
mod product;
mod weights;

pub use self::activations::{FloatRows, RoundedRows};
pub use self::product::{Activations, Product};
pub use self::weights::BlockMatrix;
