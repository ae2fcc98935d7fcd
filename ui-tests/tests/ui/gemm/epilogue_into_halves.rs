use kernels::{Gemm, MatMut, MatRef, epilogues, f16};

fn main() {
    let (a, mut c) = (MatRef::row_major(&[1.0f32], 1, 1).unwrap(), [f16::ZERO]);
    let c = MatMut::row_major(&mut c, 1, 1).unwrap();
    Gemm::new(a, a).epilogue(epilogues::gelu::with()).run(c).unwrap();
}
