//! The stock kernels behind the feature `embeddings`, which adds [`Embeddings`](crate::Embeddings),
//! [`Adam`](crate::Adam) and [`Sgd`](crate::Sgd).

pub(crate) mod adam;
pub(crate) mod sgd;
pub mod stock;
pub(crate) mod table;
