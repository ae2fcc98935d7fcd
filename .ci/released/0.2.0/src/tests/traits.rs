//! The traits that the new public types have, the automatic ones above all.

use std::fmt::{Debug, Display};

use kernels::quant::{Format, Int8Activations, QuantizedMatrix};
use kernels::*;

macro_rules! have {
    ([$($bounds:tt)*] $($ty:ty),* $(,)?) => {
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            $(has::<$ty>();)*
        };
    };
}

have! { [Copy + Debug + Send + Sync + Unpin]
    Adam, Sgd, Embeddings, Format, nn::Pairing, Rows<u32>, Rows<usize>, &RowTable, &RowVariant,
    &LookupTable<u8>, &LookupVariant, &BlockTable<f16, ()>, &BlockVariant,
}
have! { [Clone + Debug + Send + Sync + Unpin + 'static] QuantizedMatrix }
have! { [Send + Sync + Unpin + 'static] Int8Activations }
have! { [Display] RowVariant, LookupVariant, BlockVariant }
have! { [Eq] Format, nn::Pairing }
have! { [AnyRowIndex] i32, i64, u32, usize }
have! { [RowIndex] u32 }
have! { [HalfFloat] f16, bf16 }
