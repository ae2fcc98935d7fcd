// Each `!` doubles what follows it.
macro_rules! doubled {
    ($kernel:ident [] $($tokens:tt)*) => { $kernel!($($tokens)*); };
    ($kernel:ident [! $($more:tt)*] $($tokens:tt)*) => {
        doubled!($kernel [$($more)*] $($tokens)* $($tokens)*);
    };
}

macro_rules! body {
    ($($terms:tt)*) => {
        #[kernels::epilogue]
        fn body(x: f32, #[per_col] bias: f32) -> f32 { 0.0 $($terms)* }
    };
}
doubled!(body [! ! ! ! ! ! ! ! ! ! ! !] + 1.0);

macro_rules! argument {
    ($($calls:tt)*) => {
        #[kernels::microkernel(identity = 1f32 $($calls)*)]
        fn argument(acc: f32, a: f32, b: f32) -> f32 { acc + a * b }
    };
}
doubled!(argument [! ! ! ! ! ! ! ! ! ! ! !] .abs());

fn main() {
    let _ = (body::TABLE, argument::TABLE, body(0.0, 0.0));
}
