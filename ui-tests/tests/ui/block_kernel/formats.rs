use kernels::block_kernel;

#[block_kernel]
fn no_bits(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 1)]
fn too_few_bits(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 4, zero = 16)]
fn zero_is_no_code(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 4, group = 128)]
fn long_group(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 2, values = [0, 1, 2])]
fn short_table(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 2, values = [0, 1, 2, 128])]
fn large_value(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 5, values = [0])]
fn long_table(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 2, zero = 1, values = [0, 1, 2, 3])]
fn two_meanings(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 4, isa = "ptx")]
fn for_a_gpu(acc: f32, dot: f32, x_scale: f32, _: f32) -> f32 { acc + dot * x_scale }

#[block_kernel(bits = 4)]
fn too_few(acc: f32, dot: f32) -> f32 { acc + dot }

#[block_kernel(bits = 4)]
fn integer_dot(acc: f32, dot: i32, x_scale: f32, _: f32) -> f32 { acc + dot as f32 * x_scale }

#[block_kernel(bits = 4)]
fn no_result(_: f32, _: f32, _: f32, _: f32) {}

#[block_kernel(bits = 4)]
fn marked_sum(acc: f32, _: f32, _: f32, #[per_block] scale: f32) -> f32 { acc * scale }

#[block_kernel(bits = 4)]
fn wide_field(acc: f32, _: f32, _: f32, _: f32, scale: f64) -> f32 { acc * scale as f32 }

#[block_kernel(bits = 4)]
fn five_fields(acc: f32, _: f32, _: f32, _: f32, _: u8, _: u8, _: u8, _: u8, _: u8) -> f32 { acc }

#[block_kernel(bits = 4)]
fn wide_body(acc: f32, dot: f32, _: f32, _: f32) -> f32 { (f64::from(acc) + f64::from(dot)) as f32 }

fn main() {}
