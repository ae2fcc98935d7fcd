//! Whatever a diagnostic tells the user to write compiles.
//!
//! The kernels below follow each piece of advice. The test finds that advice in the expected output of
//! `tests/ui`, so a new message fails it until its code is written here, or in a neighbouring file.

use std::fs;
use std::path::{Path, PathBuf};

use kernels::activations::silu;
use kernels::{Row, adagrad_kernel, block_kernel, epilogue, f16, microkernel, row_kernel};

mod facade {
    pub(super) mod kernels {
        pub(crate) use ::kernels::*;
    }
}

const X: u8 = 3;

#[block_kernel(bits = 4, zero = 8)]
fn q4_0(acc: f32, dot: f32, x_scale: f32, _x_sum: f32, scale: f16) -> f32 {
    (scale.to_f32() * dot).mul_add(x_scale, acc)
}

#[block_kernel(bits = 2, values = [-3, -1, 1, 3], isa = ["portable"])]
fn odd(acc: f32, dot: f32, x_scale: f32, _: f32, #[per_block] scale: f32) -> f32 {
    acc + dot * x_scale * scale
}

#[microkernel(cuda, fast_math, isa = "avx2", mr = 24, nr = 1)]
fn sum(acc: f32, a: f32, b: f32) -> f32 {
    a.mul_add(b, acc)
}

#[microkernel(crate = facade::kernels, isa = ["avx2", "ptx"], mr = 8, nr = 8, identity = f32::INFINITY)]
fn min_plus(acc: f32, a: f32, b: f32) -> f32 {
    acc.min(a + b)
}

#[epilogue]
fn relu(x: f32, #[per_col] bias: f32) -> f32 {
    (x + bias).max(0.0)
}

#[epilogue(isa = "avx2")]
fn floats(x: f32, #[per_row] y: f32, #[output] old: f64) -> f64 {
    let mut value = (x - y).abs() + (x - y * (x / y).floor()) + x.sin() / x.cos();
    for _ in 0..4 {
        value = value.copysign(y).signum() + x.ln() * std::f32::consts::LOG2_E;
    }
    for term in [x, y] {
        value += term;
    }
    let name = value;
    old + f64::from(x) + f64::from(name.round_ties_even())
}

#[epilogue(isa = "avx2")]
fn halves(x: f16) -> f16 {
    let x = x.to_f32() + 2.0;
    f16::from_f32(x)
}

#[allow(clippy::unnecessary_cast, reason = "a macro cannot see the type")]
#[epilogue(isa = "avx2")]
fn integers(x: i32, #[row_index] i: u32, #[col_index] j: u32, #[batch_index] code: u32) -> u32 {
    let is_set = if i > j { x != 0 } else { false };
    let bits =
        x.wrapping_abs().wrapping_neg().wrapping_shl(i).wrapping_shr(j).abs_diff(7).count_ones();
    let x: u8 = X;
    if is_set {
        bits + [1, 2, 3, 4][(code & 3) as usize]
    } else {
        u32::from(x) + u32::from(X as u8)
    }
}

#[adagrad_kernel]
fn sgd(w: &mut Row, g: Row, lr: f32) {
    *w -= lr * g;
}

#[adagrad_kernel(isa = "avx2")]
fn shared(w: &mut Row, scale: &Row, count: &f32) {
    *w *= *scale / *count;
}

#[row_kernel]
fn center(x: &mut Row) {
    *x -= x.mean();
}

#[row_kernel(isa = "avx2")]
fn rows(
    #[stored(f16)] w: &mut Row,
    #[stored(bf16)] x: Row,
    #[stored(i8)] y: &mut Row,
    #[stored(u8)] total: &mut f32,
) {
    *total = x.sum() + x.mean() + x.reduce_max() - x.reduce_min();
    *y =
        x.lt(0.5).select(0.0, 1.0) + x.is_nan().select(0.0, 1.0) + x.map(|v| (v as i32 & 7) as f32);
    *y += x.swap_pairs() * x.swap_halves() + x.map(silu) + x.map(|v| v.exp());
    *total += x.gt(0.5).select(1.0, 0.0).sum() + (x * x).sum();
    w.fill(0.0);
}

/// These stand for code, and are not code.
const PLACEHOLDERS: [&str; 5] =
    ["...", "key = value", "#[per_col] Row", "#[per_row] f32", "#[helper]"];

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    entries
        .flat_map(within)
        .filter(|path| path.extension().is_some_and(|it| it == extension))
        .collect()
}

/// The code in the second half of each of our own messages, and the examples that follow them.
fn advice(output: &str) -> Vec<&str> {
    let (mut found, mut is_ours) = (Vec::new(), false);
    for line in output.lines() {
        if let Some(message) = line.strip_prefix("error: ") {
            let is_all_advice = ["write", "give", "name", "list", "compare"]
                .iter()
                .any(|it| message.starts_with(it));
            let advice = if is_all_advice {
                message
            } else {
                message.split_once("; ").map_or("", |it| it.1)
            };
            found.extend(advice.split('`').skip(1).step_by(2));
            is_ours = true;
        } else if is_ours && line.starts_with("       ") {
            found.push(line);
        } else {
            is_ours = false;
        }
    }
    found
}

#[test]
fn every_piece_of_advice_is_in_a_kernel_that_compiles() {
    let (tests, read) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"), |path| {
        fs::read_to_string(path).unwrap()
    });
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let sources: String = files(&tests.join("valid"), "rs").into_iter().map(read).collect();
    let code: String =
        sources.lines().filter(|line| !line.trim_start().starts_with("//")).map(squeezed).collect();

    let outputs: String = files(&tests.join("ui"), "stderr").into_iter().map(read).collect();
    let mut pieces = advice(&outputs);
    assert!(pieces.len() > 100, "the messages were not found");
    pieces.retain(|piece| {
        !PLACEHOLDERS.iter().any(|it| piece.contains(it)) && !code.contains(&squeezed(piece))
    });
    assert_eq!(pieces, [""; 0]);
}

#[test]
fn the_advised_kernels_compute_their_functions() {
    let products =
        [sum::TABLE.verify(), min_plus::TABLE.verify(), q4_0::TABLE.verify(), odd::TABLE.verify()];
    let epilogues = [
        relu::TABLE.verify(),
        floats::TABLE.verify(),
        halves::TABLE.verify(),
        integers::TABLE.verify(),
    ];
    let of_rows =
        [sgd::TABLE.verify(), shared::TABLE.verify(), center::TABLE.verify(), rows::TABLE.verify()];
    assert_eq!([&products[..], &epilogues, &of_rows].concat(), vec![Ok(()); 12]);
}
