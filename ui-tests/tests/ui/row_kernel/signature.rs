use kernels::{Row, row_kernel};

#[row_kernel]
fn no_matrix(entry: &mut f32, #[per_col] gain: Row) {
    *entry = gain.sum();
}

#[row_kernel]
fn nothing_mutable(x: Row) {}

#[row_kernel]
fn returns(x: &mut Row) -> f32 {
    x.sum()
}

#[row_kernel]
fn slice(x: &mut Row, gain: &[f32]) {}

#[row_kernel]
fn number_per_col(x: &mut Row, #[per_col] gain: f32) {}

#[row_kernel]
fn mutable_per_col(x: Row, #[per_col] sums: &mut Row) {}

#[row_kernel]
fn row_per_row(x: &mut Row, #[per_row] y: Row) {}

#[row_kernel]
fn misspelt(x: &mut Row, #[per_column] gain: Row) {}

#[row_kernel]
fn stored_double(#[stored(f64)] x: &mut Row) {}

#[row_kernel]
fn stored_scalar(x: &mut Row, #[stored(f16)] eps: f32) {}

#[row_kernel(isa = "ptx")]
fn on_gpu(x: &mut Row) {}

#[row_kernel]
fn wide(x: &mut Row) {
    *x = x.map(|v| f64::from(v).sqrt() as f32);
}

fn main() {}
