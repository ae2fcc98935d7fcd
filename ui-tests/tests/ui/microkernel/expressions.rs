use kernels::microkernel;

#[microkernel]
fn expression_macro(acc: f32, a: f32, b: f32) -> f32 {
    acc + dbg!(a * b)
}

#[microkernel]
fn borrow(acc: f32, a: f32, b: f32) -> f32 {
    acc + &a * b
}

#[microkernel]
fn dereference(acc: f32, a: f32, b: f32) -> f32 {
    acc + *a * b
}

#[microkernel]
fn unsafe_block(acc: f32, a: f32, b: f32) -> f32 {
    acc + unsafe { a * b }
}

#[microkernel]
fn misspelt_method(acc: f32, a: f32, b: f32) -> f32 {
    a.muladd(b, acc)
}

#[microkernel]
fn unknown_method(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.hypot(b)
}

#[microkernel]
fn conversion(acc: f64, a: f32, b: f32) -> f64 {
    acc + (a * b).into()
}

#[microkernel]
fn arity(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.mul_add(b)
}

#[microkernel]
fn division(acc: i32, a: i32, b: i32) -> i32 {
    acc + a / b
}

#[microkernel]
fn remainder(acc: f32, a: f32, b: f32) -> f32 {
    acc + a % b
}

#[microkernel]
fn length(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.len() * b
}

#[microkernel]
fn binary_logarithm(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.log2() * b
}

#[microkernel]
fn power(acc: i32, a: i32, b: i32) -> i32 {
    acc + a.pow(2) * b
}

#[microkernel]
fn float_distance(acc: f32, a: f32, b: f32) -> f32 {
    acc + a.abs_diff(b)
}

fn main() {}
