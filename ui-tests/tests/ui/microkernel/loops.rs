use kernels::microkernel;

const COUNT: usize = 3;

#[microkernel]
fn named_bound(acc: f32, a: f32, b: f32) -> f32 {
    for _ in 0..COUNT {}
    acc + a * b
}

#[microkernel]
fn endless(acc: f32, a: f32, b: f32) -> f32 {
    for _ in 0..1_000_000_000_000u64 {}
    acc + a * b
}

#[microkernel]
fn leaves_early(acc: f32, a: f32, b: f32) -> f32 {
    for _ in 0..2 {
        break;
    }
    acc + a * b
}

#[microkernel]
fn past_the_end(acc: f32, a: f32, b: f32) -> f32 {
    let mut sum = acc;
    for at in 0..3 {
        sum += [a, b][at];
    }
    sum
}

#[microkernel]
fn huge_array(acc: f32, a: f32, b: f32) -> f32 {
    acc + [[a * b; 1000]; 1000][0][0]
}

#[microkernel]
fn long_table(acc: f32, a: u8, b: f32) -> f32 {
    acc + [b; 17][a as usize]
}

fn main() {}
