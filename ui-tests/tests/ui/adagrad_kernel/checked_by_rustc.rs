use kernels::{Row, Rows, adagrad_kernel};

#[adagrad_kernel]
fn branches_on_a_row(w: &mut Row, g: Row) {
    if g.lt(0.0) {
        *w -= g;
    }
}

#[adagrad_kernel]
fn scalar_into_row(w: &mut Row, g: Row) {
    *w = g.sum();
}

mod impostor {
    #[allow(non_camel_case_types)]
    type f32 = u8;

    #[kernels::adagrad_kernel]
    fn narrow(h: &mut f32, step: f32) {
        *h += step;
    }
}

#[adagrad_kernel]
fn sgd(w: &mut Row, g: Row) {
    *w -= g;
}

fn main() {
    let _ = sgd::apply(Rows::new(&[0], 1), &[0.0], &[0.0]);
}
