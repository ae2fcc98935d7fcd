//! `kernels::Gemm`, called as a user would: each call makes and checks its views.

use kernels::{Gemm, Packed};

use super::{Call, Contender, Float, Shape};

pub struct Ours {
    pub threads: usize,
    /// Whether B is packed once, before the timing.
    pub packed: bool,
}

impl<T: Float> Contender<T> for Ours {
    fn prepare<'a>(&self, _: Shape) -> Option<Call<'a, T>> {
        let threads = self.threads;
        if self.packed {
            let mut weights = None;
            return Some(Call::new(move |operands| {
                let (a, b, c) = operands.views();
                let b = weights.get_or_insert_with(|| Packed::rhs(b).expect("B fits in memory"));
                Gemm::new(a, &*b).threads(threads).run(c).expect("the shapes agree");
            }));
        }
        Some(Call::new(move |operands| {
            let (a, b, c) = operands.views();
            Gemm::new(a, b).threads(threads).run(c).expect("the shapes agree");
        }))
    }
}
