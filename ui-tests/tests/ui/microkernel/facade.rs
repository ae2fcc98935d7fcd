#![forbid(unused, deprecated, non_snake_case, non_camel_case_types)]

#[kernels::microkernel(crate = missing, isa = "portable")]
pub fn no_such_crate(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b
}

#[kernels::microkernel(crate = kernels)]
#[kernels::microkernel(crate = ::kernels::stock, isa = "avx2")]
pub fn two_paths(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b
}

#[kernels::epilogue(crate = 7)]
pub fn not_a_path(x: f32, #[per_col] bias: f32) -> f32 {
    x + bias
}

#[kernels::adagrad_kernel(crate)]
fn no_value(mut seen: &mut f32) {
    *seen += 1.0;
}

fn main() {}
