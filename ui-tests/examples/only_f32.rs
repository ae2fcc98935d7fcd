//! Multiplies f32 and nothing else, so that `.ci/checks/25-builds` can see what that links.

use kernels::{Error, Gemm, MatMut, MatRef, Packed, microkernel};

#[microkernel(mr = 8, nr = 1)]
fn own_l1(acc: f32, a: f32, b: f32) -> f32 {
    acc + (a - b).abs()
}

fn main() -> Result<(), Error> {
    let (a, mut c) = (MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 2, 2)?, [0.0; 4]);
    Gemm::new(a, &Packed::rhs(a)?).run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c, [7.0, 10.0, 15.0, 22.0]);
    Gemm::new(a, a).kernel(own_l1::TABLE).run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c, [1.0, 3.0, 3.0, 1.0]);
    Ok(())
}
