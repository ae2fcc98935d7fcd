use kernels::{Row, helper, microkernel};

fn unmarked(x: f32) -> f32 {
    x
}

#[microkernel]
fn not_a_helper(acc: f32, a: f32, b: f32) -> f32 {
    acc + unmarked(a) * b
}

#[helper]
fn faulty(x: f32) -> f32 {
    x.tan()
}

#[microkernel]
fn calls_a_faulty_helper(acc: f32, a: f32, b: f32) -> f32 {
    acc + faulty(a) * b
}

#[microkernel]
fn too_many_arguments(acc: f32, a: f32, b: f32) -> f32 {
    acc + kernels::activations::relu(a, b)
}

#[microkernel]
fn wrong_type(acc: f64, a: f64, b: f64) -> f64 {
    acc + f64::from(kernels::activations::relu(a * b))
}

#[helper]
fn total(row: Row) -> f32 {
    row.sum()
}

#[microkernel]
fn no_rows(acc: f32, a: f32, b: f32) -> f32 {
    acc + total(a * b)
}

#[microkernel]
fn recursive(acc: f32, a: f32, b: f32) -> f32 {
    fn halved(x: f32) -> f32 {
        if x > 1.0 { halved(x * 0.5) } else { x }
    }
    acc + halved(a * b)
}

#[microkernel]
fn exponential(acc: f32, a: f32, b: f32) -> f32 {
    let first = |x: f32| x;
    let second = |x| first(first(first(first(first(first(x))))));
    let third = |x| second(second(second(second(second(second(x))))));
    let fourth = |x| third(third(third(third(third(third(x))))));
    acc + fourth(fourth(fourth(fourth(fourth(a * b)))))
}

#[microkernel]
fn variable_power(acc: f32, a: f32, b: i32) -> f32 {
    acc + a.powi(b)
}

#[microkernel]
fn indexed_by_value(acc: f32, a: u8, b: f32) -> f32 {
    let bump = |count: &mut f32| *count += b;
    let mut counts = [0.0f32; 2];
    bump(&mut counts[(a & 1) as usize]);
    acc + counts[0]
}

#[microkernel]
fn stateful(acc: f32, a: f32, b: f32) -> f32 {
    let mut calls = a;
    let mut next = move || {
        calls += b;
        calls
    };
    acc + next()
}

#[microkernel]
fn shadowed(acc: f32, a: f32, b: f32) -> f32 {
    const STEP: f32 = 1.0;
    const DOUBLE: f32 = 2.0 * STEP;
    acc + {
        const STEP: f32 = 5.0;
        a * DOUBLE + b * STEP
    }
}

fn main() {}
