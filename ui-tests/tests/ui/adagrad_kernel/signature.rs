use kernels::{Row, adagrad_kernel};

#[adagrad_kernel]
fn slice(w: &mut [f32], g: Row) {}

#[adagrad_kernel]
fn character(w: &mut Row, g: Row, step: char) {}

type Gradient = Row;

#[adagrad_kernel]
fn aliased(w: &mut Row, g: Gradient) {}

#[adagrad_kernel]
fn no_table(w: Row, g: Row) {}

#[adagrad_kernel]
fn returns(w: &mut Row, g: Row) -> Row {
    *w - g
}

#[adagrad_kernel]
fn generic<T>(w: &mut Row) {}

fn main() {
    // A rule that was refused causes no further error where it is used.
    slice::apply(kernels::Rows::new(&[0], 1), &mut [0.0], &[0.0]).unwrap();
    slice::TABLE.verify().unwrap();
}
