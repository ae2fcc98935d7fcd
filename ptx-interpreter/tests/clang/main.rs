//! The interpreter against an independent compiler: clang's PTX must compute what its source says.

use std::process::Command;
use std::sync::LazyLock;

use bytemuck::{Pod, cast_slice_mut};
use ptx_interpreter::{Grid, Module};

const RESULTS: usize = 16;

static MODULE: LazyLock<Module> = LazyLock::new(|| {
    let flags = "-x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib \
        -Xclang -target-feature -Xclang +ptx63 -O2 -ffp-contract=off -fno-math-errno -fwrapv -S -o -";
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clang/kernels.cu");
    let output = Command::new("clang").args(flags.split_whitespace()).arg(source).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Module::parse(&String::from_utf8(output.stdout).unwrap()).unwrap()
});

fn launch(entry: &str, blocks: usize, threads: usize, mut buffers: [&mut [u8]; 3]) {
    let addresses = buffers.each_ref().map(|buffer| buffer.as_ptr().addr() as u64);
    let grid = Grid { blocks: blocks as u32, threads: threads as u32 };
    MODULE.launch(entry, grid, &addresses, &mut buffers).unwrap();
}

/// Runs `entry` on every pair of `values`. Results are compared as text, so that NaNs are equal
/// and zeros keep their signs.
fn check_pairs<T: Pod + std::fmt::Debug>(
    entry: &str,
    values: &[T],
    expected: fn(T, T) -> [T; RESULTS],
) {
    let pairs = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
    let (mut xs, mut ys): (Vec<T>, Vec<T>) = pairs.clone().unzip();
    let mut found = vec![[T::zeroed(); RESULTS]; xs.len()];
    let buffers = [cast_slice_mut(&mut xs), cast_slice_mut(&mut ys), cast_slice_mut(&mut found)];
    launch(entry, values.len(), values.len(), buffers);
    for ((x, y), found) in pairs.zip(found) {
        assert_eq!(format!("{found:?}"), format!("{:?}", expected(x, y)), "{entry}({x:?}, {y:?})");
    }
}

macro_rules! integers {
    ($signed:ty, $unsigned:ty) => {
        |x, y| {
            let (ux, uy) = (x as $unsigned, y as $unsigned);
            [
                x.wrapping_add(y),
                x.wrapping_sub(y),
                x.wrapping_mul(y),
                x.wrapping_neg(),
                (x & y) ^ !(x | 0x55),
                x.wrapping_shl(y as u32),
                ux.wrapping_shr(y as u32) as $signed,
                x.wrapping_shr(y as u32),
                x.min(y),
                ux.max(uy) as $signed,
                x.wrapping_abs(),
                (ux / (uy | 1)) as $signed,
                (ux % (uy | 2)) as $signed,
                x.count_ones() as $signed,
                ((ux >> 3) as i8).into(),
                (u8::from(x <= y) + 2 * u8::from(ux >= uy) + 4 * u8::from(x != y)).into(),
            ]
        }
    };
}

macro_rules! floats {
    ($own:ty, $other:ty) => {
        |x, y| {
            let is_at_most = x <= y;
            [
                x + y,
                x - y,
                x * y,
                x / y,
                x.mul_add(x, y),
                x.sqrt(),
                x.min(y) + 0.0,
                x.max(y) + 0.0,
                x.floor(),
                x.round_ties_even(),
                x.trunc(),
                (x as $other / y as $other) as $own,
                if x.abs() < 2e9 { (x as i32 ^ 1) as $own } else { 0.0 },
                if x > 0.0 && x < 1e19 { (x as u64 ^ 1) as $own } else { 0.0 },
                (u8::from(x < y) + 2 * u8::from(x != y) + 4 * u8::from(x == y)).into(),
                (u8::from(!is_at_most) + 2 * u8::from(x.is_nan())).into(),
            ]
        }
    };
}

#[test]
#[ignore = "needs clang"]
fn integers() {
    let values = [0, 1, -1, 7, 31, 63, 1029, -77777, 0x7fff_ffff, 0x8000_0000, i64::MIN, i64::MAX];
    check_pairs("integers32", &values.map(|value| value as i32), integers!(i32, u32));
    check_pairs("integers64", &values, integers!(i64, u64));
}

#[test]
#[ignore = "needs clang"]
fn floats() {
    let special = [0.0, -0.0, 1e-40, 1e-310, 3e38, f64::INFINITY, f64::NAN];
    let values = [&special[..], &[1.0, -0.01, 0.1, 2.5, -3.5, 16_777_217.0, 9.3e18]].concat();
    let singles: Vec<f32> = values.iter().map(|&value| value as f32).collect();
    check_pairs("floats32", &singles, floats!(f32, f64));
    check_pairs("floats64", &values, floats!(f64, f32));
}

#[test]
#[ignore = "needs clang"]
fn calls_loops_and_atomics() {
    let (mut n, mut steps, mut total) = ([1u8, 2, 3, 27, 97, 255], [0i16; 6], [0u32]);
    launch("calls", 2, 3, [&mut n, cast_slice_mut(&mut steps), cast_slice_mut(&mut total)]);
    assert_eq!((steps, total), ([0, -1, -7, -111, -118, -47], [284]));
}

#[test]
#[ignore = "needs clang"]
fn shared_memory_vectors_and_shuffles() {
    // A `u128` has a vector's alignment.
    let (mut input, mut reversed, mut sums) = ([0u128; 128], [0u128; 128], [0f32; 128]);
    (0u16..).zip(cast_slice_mut::<_, f32>(&mut input)).for_each(|(index, x)| *x = index.into());
    let buffers =
        [cast_slice_mut(&mut input), cast_slice_mut(&mut reversed), cast_slice_mut(&mut sums)];
    launch("cooperate", 2, 64, buffers);

    input.chunks_mut(64).for_each(<[u128]>::reverse);
    assert_eq!(reversed, input);
    let vectors: &[[f32; 4]] = bytemuck::cast_slice(&input);
    let sum =
        |half: &[[f32; 4]]| [half.iter().map(|vector| vector[0] + vector[3]).sum::<f32>(); 16];
    assert_eq!(sums.to_vec(), vectors.chunks(16).flat_map(sum).collect::<Vec<_>>());
}
