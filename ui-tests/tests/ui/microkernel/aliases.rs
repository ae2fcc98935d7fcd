#![allow(non_camel_case_types)]

use kernels::{Row, adagrad_kernel, bf16 as f16, epilogue, microkernel};

type f64 = f32;
type u8 = i8;
type i16 = i64;

#[microkernel(isa = "portable")]
fn conversion(acc: f32, a: f32, b: f32) -> f32 {
    acc + f16::from_f32(a * b).to_f32() + f16::from_f32(a).to_f32()
}

#[epilogue(isa = "portable")]
fn cast(x: f32) -> f32 {
    x as u8 as f32
}

#[epilogue(isa = "portable")]
fn declaration(x: f32) -> f32 {
    let tenth: f64 = 0.1;
    x * (tenth * tenth) as f32
}

#[epilogue(isa = "portable")]
fn function(x: i32) -> i32 {
    x ^ i16::wrapping_mul(300, 300) as i32
}

#[epilogue(isa = "portable")]
fn limit(x: i32) -> i32 {
    x ^ u8::MAX.count_ones() as i32
}

#[adagrad_kernel(isa = "portable")]
fn rule(w: &mut Row, rate: f32) {
    *w *= (f64::from(rate) * 0.1) as f32;
}

fn main() {}
