use kernels::microkernel;

#[microkernel(mr = 24, nr = 4, isa = "avx2")]
fn too_many_registers(acc: f64, a: f64, b: f64) -> f64 {
    a.mul_add(b, acc)
}

#[microkernel(nr = 20, isa = "avx2")]
fn too_wide(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 0)]
fn empty_tile(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 1000000)]
fn absurd_mr(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(nr = 99999999999999999999999)]
fn absurd_nr(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(unroll = 100000)]
fn absurd_unroll(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(prefetch = -1)]
fn negative_prefetch(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(m = 4, n = 4, k = 1000)]
fn absurd_fixed_size(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(identity = 1.0, nr = 1, isa = ["avx2"])]
fn too_many_live_values(acc: f32, a: f32, b: f32) -> f32 {
    let x0 = acc * 2.0;
    let x1 = acc * 3.0;
    let x2 = acc * 4.0;
    let x3 = acc * 5.0;
    let x4 = acc * 6.0;
    let x5 = acc * 7.0;
    let x6 = acc * 8.0;
    let x7 = acc * 9.0;
    let x8 = acc * 10.0;
    let x9 = acc * 11.0;
    let x10 = acc * 12.0;
    let x11 = acc * 13.0;
    let x12 = acc * 14.0;
    let x13 = acc * 15.0;
    let x14 = acc * 16.0;
    let x15 = acc * 17.0;
    let x16 = acc * 18.0;
    let sum = x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9 + x10 + x11 + x12 + x13 + x14 + x15 + x16;
    sum / x0 / x1 / x2 / x3 / x4 / x5 / x6 / x7 / x8 / x9 / x10 / x11 / x12 / x13 / x14 / x15 / x16 + a * b
}

fn main() {}
