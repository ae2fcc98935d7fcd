use kernels::{Row, adagrad_kernel};

#[adagrad_kernel]
fn empty(w: &mut Row, g: Row) {}

#[adagrad_kernel]
fn discarded(w: &mut Row, g: Row) {
    let _ = *w - g;
}

#[adagrad_kernel]
fn row_into_entry(h: &mut f32, g: Row) {
    *h += g * g;
}

#[adagrad_kernel]
fn indexed(w: &mut Row, g: Row) {
    w[0] -= g[0];
}

#[adagrad_kernel]
fn looped(w: &mut Row, g: Row) {
    loop {
        *w -= g;
    }
}

#[adagrad_kernel]
fn unknown(w: &mut Row, g: Row) {
    *w -= g / g.norm();
}

#[adagrad_kernel]
fn mixed(w: &mut Row, g: Row, rate: f64) {
    *w -= rate * g;
}

fn main() {}
