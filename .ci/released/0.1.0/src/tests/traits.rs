//! The traits that the public types have, the automatic ones above all.

#![forbid(unsafe_code)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use kernels::gpu::backends::{Cuda, Host, OpenCl};
use kernels::gpu::{aql, ptx, stream};
use kernels::*;

macro_rules! have {
    ([$($bounds:tt)*] $($ty:ty),* $(,)?) => {
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            $(has::<$ty>();)*
        };
    };
}

have! { [Copy + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe]
    MatRef<f32>, BatchRef<f32>, ZeroPoint<u8>, Rows<i64>, Adagrad, Listing, cpu::Caches,
    &Table<u8, i8, i32>, &Variant, &RuleTable, &RuleVariant, &EpilogueTable<f32, u8>,
    &EpilogueVariant, BoundEpilogue<f32, f32, 2, false>, stock::sgemm, epilogues::bias,
    gpu::MatRef<f32>, gpu::Rows<i32>, ptx::Function, ptx::Launch, aql::Gpu, aql::ThreadTrace,
}
have! { [Debug + Send + Sync + Unpin + RefUnwindSafe]
    MatMut<f32>, BatchMut<f32>, HugePages<f32>, gpu::MatMut<f32>, ptx::Buffer<f32>, ptx::Module,
    stream::Pool<Host>, aql::Catalogue, aql::CounterSet, aql::hsa::Agent,
}
have! { [Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static]
    Packed<f32>, Packed<bf16>, Packed<Complex<f64>>, Error, settings::Ignored, ptx::Options,
}
have! { [Send + Sync + Unpin + UnwindSafe] Gemm<f32, f32, f32>, Operand<f32> }
have! { [Send + Sync] gpu::Gemm<f32, f32, f32>, stream::Event<Cuda>, stream::Pool<OpenCl> }
have! { [Send] aql::hsa::Queue }
have! { [Copy] Operand<f32>, Row, Mask }
have! { [Copy + Debug + Display + Eq + Hash + Send + Sync]
    stream::Stream<Host>, stream::Stream<Cuda>, stream::StreamId, ptx::Target, ptx::PtxVersion,
}
have! { [Display] Variant, RuleVariant, EpilogueVariant }
have! { [Eq] Error, cpu::Caches, settings::Ignored }
have! { [std::error::Error + Send + Sync + 'static] Error, stream::Error, ptx::Error, aql::Error }
have! { [Number] i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 }
have! { [Packable] u8, i8, i16, f16, bf16, f32, f64, Complex<f32>, Complex<f64> }
have! { [Quantized] u8, i8, i16 }
have! { [Stores<f32>] f32, f16, bf16 }

#[test]
fn a_product_with_a_table_and_an_epilogue_may_run_on_another_thread() -> super::Outcome {
    let (a, mut c) = (MatRef::row_major(&[2.0], 1, 1)?, [0.0]);
    let gemm = Gemm::new(a, a).kernel(stock::sgemm::TABLE).epilogue(epilogues::bias::with(&[1.0]));
    let view = MatMut::row_major(&mut c, 1, 1)?;
    std::thread::scope(|scope| scope.spawn(move || gemm.run(view)).join().unwrap())?;
    assert_eq!(c, [5.0]);
    Ok(())
}
