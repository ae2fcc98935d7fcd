use kernels::{Gemm, MatMut, MatRef, microkernel};

#[microkernel]
fn scaled(acc: f32, a: f32, b: f32, scale: f32) -> f32 {
    acc + a * b * scale
}

#[microkernel(m = 2, n = 2, k = 2)]
fn fixed(acc: f32, a: f32, b: f32, scale: f32) -> f32 {
    acc + a * b * scale
}

#[microkernel]
fn many(acc: u8, a: u8, b: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8) -> u8 {
    acc + a * b
}

fn without_its_parameter(a: MatRef<f32>, c: MatMut<f32>) {
    Gemm::new(a, a).kernel(scaled::TABLE).run(c).unwrap();
}

fn main() {}
