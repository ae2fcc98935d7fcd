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

#[row_kernel]
fn ranks(y: &mut Row, x: Row) {
    *y = x.map(|v| x.gt(v).select(1.0, 0.0).sum());
}

#[row_kernel]
fn nested_maps(y: &mut Row, x: Row) {
    *y = x.map(|v| x.map(|u| u * v).sum());
}

#[row_kernel]
fn renamed(y: &mut Row, x: &mut Row) {
    *x += 1.0;
    for row in [y] {
        row.fill(0.0);
    }
}

#[row_kernel]
fn chosen(y: &mut Row, x: &mut Row, flag: f32) {
    fn bump(row: &mut Row) {
        *row += 1.0;
    }
    bump(x);
    let row = if flag > 0.0 { x } else { y };
    bump(row);
}

#[row_kernel]
fn scalar_helper_of_a_row(x: &mut Row) {
    *x = kernels::activations::silu(*x);
}

#[row_kernel]
fn map_of_a_method(x: &mut Row) {
    *x = x.map(f32::exp);
}

#[row_kernel]
fn counted(total: &mut f32, x: Row) {
    *total = x.gt(0.0).count();
}

#[row_kernel]
fn dotted(total: &mut f32, x: Row) {
    *total = x.dot(x);
}

fn main() {}
