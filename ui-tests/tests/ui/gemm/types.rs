use kernels::{Gemm, MatMut, MatRef, Packed};

fn no_stock_product(a: MatRef<bool>, c: MatMut<i32>) {
    _ = Gemm::new(a, a).run(c);
}

fn no_such_store(a: MatRef<f32>, c: MatMut<f64>) {
    _ = Gemm::new(a, a).run(c);
}

fn not_packable(b: MatRef<u64>) {
    _ = Packed::rhs(b);
}

fn main() {}
