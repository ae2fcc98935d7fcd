use kernels::microkernel;

type Real = f32;

#[microkernel]
struct NotAFunction;

#[microkernel]
fn two_parameters(a: f32, b: f32) -> f32 {
    a * b
}

#[microkernel]
fn no_result(acc: f32, a: f32, b: f32) {
    acc + a * b;
}

#[microkernel]
fn other_result(acc: f32, a: f32, b: f32) -> f64 {
    (acc + a * b) as f64
}

#[microkernel]
fn alias(acc: Real, a: Real, b: Real) -> Real {
    acc + a * b
}

#[microkernel]
fn reference(acc: f32, a: &f32, b: f32) -> f32 {
    acc + a * b
}

#[microkernel]
fn truth_values(acc: bool, a: bool, b: bool) -> bool {
    acc | a & b
}

#[microkernel]
fn generic<T>(acc: T, a: T, b: T) -> T {
    acc
}

#[microkernel]
fn pattern(acc: f32, ref a: f32, b: f32) -> f32 {
    acc + a * b
}

#[microkernel]
async fn is_async(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel]
unsafe fn is_unsafe(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel]
extern "C" fn is_foreign(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

struct Owner;

impl Owner {
    #[microkernel]
    fn method(&self, acc: f32, a: f32, b: f32) -> f32 {
        a.mul_add(b, acc)
    }
}

fn main() {}
