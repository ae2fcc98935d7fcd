use kernels::microkernel;

use kernels::f16;

const SHIFT: u32 = 3;

#[microkernel]
fn mixed(acc: i32, a: u8, b: i8) -> i32 {
    acc + a * b
}

#[microkernel]
fn integer_literal(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b * 2
}

#[microkernel]
fn character(acc: i32, a: i32, b: i32) -> i32 {
    acc + a * 'b'
}

#[microkernel]
fn wide_literal(acc: i32, a: i32, b: i32) -> i32 {
    acc + a * b * 2i128
}

#[microkernel]
fn to_bool(acc: i32, a: i32, b: i32) -> i32 {
    if a as bool { acc + b } else { acc }
}

#[microkernel]
fn half_cast(acc: f32, a: f16, b: f16) -> f32 {
    acc + (a * b) as f32
}

#[microkernel]
fn float_method(acc: i32, a: i32, b: i32) -> i32 {
    acc + a.sqrt() * b
}

#[microkernel]
fn float_bits(acc: f32, a: f32, b: f32) -> f32 {
    acc + (a ^ b)
}

#[microkernel]
fn float_distance(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.abs_diff(b)
}

#[microkernel]
fn unsigned_negation(acc: u32, a: u32, b: u32) -> u32 {
    acc + -a * b
}

#[microkernel]
fn untyped_constant(acc: i32, a: i32, b: i32) -> i32 {
    acc + (if a < b { STEP } else { LEAP } * TWO) as i32
}

fn main() {}
