use kernels::microkernel;

const STEP: u8 = 3;

#[microkernel(isa = "portable")]
fn not_the_default_type(acc: i32, a: i32, b: i32) -> i32 {
    acc + (if a < b { STEP } else { 1 } * 2) as i32
}

enum Level {
    High,
}

impl From<Level> for i32 {
    fn from(_: Level) -> i32 {
        100
    }
}

#[microkernel(isa = "portable")]
fn own_conversion(acc: i32, a: i32, b: i32) -> i32 {
    acc + a * b * i32::from(Level::High)
}

fn main() {}
