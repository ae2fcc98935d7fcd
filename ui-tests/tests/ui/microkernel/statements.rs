use kernels::microkernel;

#[microkernel]
fn empty(acc: f32, a: f32, b: f32) -> f32 {}

#[microkernel]
fn semicolon(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b;
}

#[microkernel]
fn no_identity(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

#[microkernel]
fn item(acc: f32, a: f32, b: f32) -> f32 {
    static TWO: f32 = 2.0;
    acc + a * b * TWO
}

#[microkernel]
fn statement_macro(acc: f32, a: f32, b: f32) -> f32 {
    assert!(a >= 0.0);
    acc + a * b
}

#[microkernel]
fn late_value(acc: f32, a: f32, b: f32) -> f32 {
    let x;
    x = a * b;
    acc + x
}

#[microkernel]
fn conditional(acc: f32, a: f32, b: f32) -> f32 {
    #[cfg(debug_assertions)]
    let a = a.abs();
    acc + a * b
}

#[microkernel]
fn assigns_a_static(acc: f32, a: f32, b: f32) -> f32 {
    TOTAL += a;
    acc + b
}

#[microkernel]
fn no_else(acc: f32, a: f32, b: f32) -> f32 {
    if a < b { acc + a }
}

#[microkernel]
fn no_value(acc: f32, a: f32, b: f32) -> f32 {
    acc + { a * b; }
}

#[microkernel]
fn looping(acc: f32, a: f32, b: f32) -> f32 {
    while a < b {}
    acc + a * b
}

#[microkernel]
fn matching(acc: f32, a: f32, b: f32) -> f32 {
    match a < b {
        true => acc,
        false => acc + a,
    }
}

#[microkernel]
fn returning(acc: f32, a: f32, b: f32) -> f32 {
    return acc + a * b;
}

fn main() {}
