//! The layers of a neural network that work on whole rows, attention, and distances, behind the feature `nn`.
//!
//! ```
//! use kernels::{MatMut, nn};
//!
//! let mut scores = [0.0, 0.0, 1000.0, f32::NEG_INFINITY];
//! nn::softmax::with(MatMut::row_major(&mut scores, 2, 2)?).run()?;
//! assert_eq!(scores, [0.5, 0.5, 1.0, 0.0]);
//! # Ok::<(), kernels::Error>(())
//! ```
//!
//! Each layer of rows is an ordinary [`#[row_kernel]`](macro@crate::row_kernel) function, and gives the same bits on
//! every CPU. Copy one to vary it.

mod attention;
mod distances;
mod norms;
mod probabilities;
mod quantize;
mod rotary;

pub use self::attention::Attention;
pub use self::distances::{hamming, l1, l2};
pub use self::norms::{add_layer_norm, add_rms_norm, layer_norm, rms_norm};
pub use self::probabilities::{log_softmax, softmax};
pub use self::quantize::{quantize_i8, quantize_u8};
pub use self::rotary::{Pairing, rotary_angles, rotary_halves, rotary_pairs};
