//! Uses all three attributes through a renamed dependency.

#![forbid(unsafe_code)]
#![deny(warnings)]

use fast::{
    Complex, Error, Gemm, MatMut, MatRef, Row, Rows, adagrad_kernel, epilogue, microkernel,
};

#[microkernel(identity = f32::INFINITY, mr = 8, nr = 2)]
fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

#[epilogue]
fn with_toll(distance: f32, #[per_col] toll: f32) -> u8 {
    (distance + toll) as u8
}

#[adagrad_kernel]
fn adagrad(w: &mut Row, h: &mut Row, g: Row, lr: f32) {
    *h += g * g;
    *w -= lr * g / h.sqrt();
}

fn main() -> Result<(), Error> {
    min_plus::TABLE.verify()?;
    with_toll::TABLE.verify()?;
    adagrad::TABLE.verify()?;
    fast::stock::sgemm::TABLE.verify()?;

    let roads = MatRef::row_major(&[9.0, 1.0, 2.0, 7.0], 2, 2)?;
    let mut trips = [0; 4];
    Gemm::new(roads, roads)
        .kernel(min_plus::TABLE)
        .epilogue(with_toll::with(&[10.0, 20.0]))
        .run(MatMut::row_major(&mut trips, 2, 2)?)?;
    assert_eq!(trips, [13, 28, 19, 23]);

    let (mut w, mut h) = ([0.0; 4], [0.0; 4]);
    adagrad::apply(Rows::new(&[1], 2), &mut w, &mut h, &[3.0, -4.0], 0.5)?;
    assert_eq!((w, h), ([0.0, 0.0, -0.5, 0.5], [0.0, 0.0, 9.0, 16.0]));

    let (i, mut square) = (MatRef::row_major(&[Complex::<f64>::I], 1, 1)?, [Complex::ZERO]);
    Gemm::new(i, i).run(MatMut::row_major(&mut square, 1, 1)?)?;
    assert_eq!(square, [-Complex::ONE]);

    println!("all three attributes agree with their functions, on {}", min_plus::TABLE.selected());
    Ok(())
}
