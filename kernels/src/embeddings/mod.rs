//! Embedding tables of 32, 16, 8 and 4 bits, and more optimisers for them, behind the feature `embeddings`.

mod adam;
mod sgd;
pub mod stock;
mod table;

pub use self::adam::Adam;
pub use self::sgd::Sgd;
pub use self::table::Embeddings;
