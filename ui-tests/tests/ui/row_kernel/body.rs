use kernels::{Row, row_kernel};

#[row_kernel]
fn greatest(w: &mut Row) {
    *w /= w.abs().max();
}

#[row_kernel]
fn least(w: &mut Row) {
    *w -= w.min();
}

#[row_kernel]
fn cleared(w: &mut Row) {
    *w = 0.0;
}

#[row_kernel]
fn shrunk(w: &mut Row, l1: f32) {
    *w = if w.abs() < l1 { *w * 0.0 } else { *w };
}

#[row_kernel]
fn branched(w: &mut Row) {
    *w = if w.is_nan() { *w * 0.0 } else { *w };
}

#[row_kernel]
fn entry_from_row(total: &mut f32, w: Row) {
    *total = w * w;
}

#[row_kernel]
fn cast(w: &mut Row) {
    *w = *w as i32 as f32;
}

#[row_kernel]
fn indexed(w: &mut Row) {
    *w -= w[0];
}

#[row_kernel]
fn bits(w: &mut Row) {
    *w = f32::from_bits(w.to_bits());
}

#[row_kernel]
fn width(w: &mut Row) {
    *w /= w.len();
}

fn main() {}
