use kernels::microkernel;

#[microkernel(unrol = 2)]
fn misspelt_key(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(threads = 2)]
fn unknown_key(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(24, 4)]
fn no_keys(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr)]
fn no_value(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 8, mr = 16)]
fn repeated_key(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(fast_math = true)]
fn flag_with_a_value(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr = LANES)]
fn not_a_literal(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(isa = "avx-512")]
fn misspelt_isa(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(isa = "altivec")]
fn unknown_isa(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(isa = avx2)]
fn unquoted_isa(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(isa = [])]
fn no_isa(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(m = 4, n = 4)]
fn part_of_a_fixed_size(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(isa = "avx2")]
#[microkernel(isa = ["avx2"])]
fn isa_named_twice(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(mr = 8)]
#[microkernel(nr = 2)]
fn two_for_every_isa(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(identity = 0.0)]
#[microkernel(identity = 1.0, isa = "avx2")]
fn two_identities(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(m = 2, n = 2, k = 2)]
#[microkernel(m = 3, n = 3, k = 3, isa = "avx2")]
fn two_fixed_sizes(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

fn main() {}
