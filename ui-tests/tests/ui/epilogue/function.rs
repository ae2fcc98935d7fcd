use kernels::epilogue;

#[epilogue]
fn no_parameter() -> f32 {
    0.0
}

#[epilogue]
fn no_result(x: f32) {}

#[epilogue]
fn empty(x: f32) -> f32 {}

#[epilogue]
fn integer_exp(x: i32) -> i32 {
    x.exp()
}

#[epilogue(mr = 8)]
fn tiled(x: f32) -> f32 {
    x
}

#[epilogue(isa = "avx")]
fn needs_fma(x: f32) -> f32 {
    x.erf()
}

#[epilogue]
#[epilogue]
fn twice(x: f32) -> f32 {
    x
}

fn main() {}
