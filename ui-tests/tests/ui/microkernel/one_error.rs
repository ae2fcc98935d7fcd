use kernels::microkernel;

#[microkernel(unrol = 2, m = 1, n = 1, k = 1)]
fn broken(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

fn main() {
    let (a, mut c) = ([1.0f32], [0.0f32]);
    let a = kernels::MatRef::row_major(&a, 1, 1).unwrap();
    let c = kernels::MatMut::row_major(&mut c, 1, 1).unwrap();
    kernels::Gemm::new(a, a).kernel(broken::TABLE).run(c).unwrap();
    broken::fixed(&[[1.0]], &[[1.0]], &mut [[0.0]]);
    println!("{} {}", broken(0.0, 1.0, 2.0), broken::ASSEMBLY.len());
}
