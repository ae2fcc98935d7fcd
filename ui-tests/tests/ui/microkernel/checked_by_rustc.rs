use kernels::microkernel;

#[allow(non_camel_case_types)]
mod shadowed {
    type f32 = u8;

    #[kernels::microkernel(isa = "portable")]
    fn step(acc: f32, a: f32, b: f32) -> f32 {
        acc + a * b
    }
}

#[microkernel(identity = 0, isa = "portable")]
fn identity_of_another_type(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

fn main() {}
