use kernels::epilogue;

#[epilogue]
fn misspelt(x: f32, #[per_column] bias: f32) -> f32 {
    x + bias
}

#[epilogue]
fn unknown(x: f32, #[broadcast] bias: f32) -> f32 {
    x + bias
}

#[epilogue]
fn two_kinds(x: f32, #[per_row] #[per_col] bias: f32) -> f32 {
    x + bias
}

#[epilogue]
fn with_arguments(x: f32, #[per_row(2)] bias: f32) -> f32 {
    x + bias
}

#[epilogue]
fn marked_first(#[per_col] bias: f32) -> f32 {
    bias
}

#[epilogue]
fn two_outputs(x: f32, #[output] old: f32, #[output] older: f32) -> f32 {
    x + old + older
}

#[epilogue]
fn output_of_another_type(x: i32, #[output] old: i32) -> u8 {
    (x + old) as u8
}

#[epilogue]
fn slice(x: f32, #[per_col] bias: &[f32]) -> f32 {
    x
}

#[epilogue]
fn float_index(x: f32, #[row_index] i: f32) -> f32 {
    x + i
}

#[epilogue]
fn index_as_usize(x: f32, #[row_index] _: usize) -> f32 {
    x
}

fn main() {
    // A refused epilogue causes no further error where it is used.
    let _ = misspelt::with(&[0.0]);
    let _ = misspelt::TABLE.verify();
}
