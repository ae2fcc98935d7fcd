#![allow(non_camel_case_types)]

type f32 = u8;

#[kernels::epilogue]
fn add(x: f32, #[per_col] bias: f32) -> f32 {
    x + bias
}

fn main() {}
