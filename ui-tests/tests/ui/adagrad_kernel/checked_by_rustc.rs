use kernels::{Row, Rows, adagrad_kernel};

#[adagrad_kernel]
fn sum_of_a_number(h: &mut f32, rate: f32) {
    *h += rate.sum();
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
