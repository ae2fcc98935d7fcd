//! Loops, tuples, arrays, closures and local items. `verify` compares each variant with the function as
//! rustc compiled it.

#![forbid(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "that is what is tested")]

use kernels::{Gemm, MatMut, MatRef, Row, adagrad_kernel, epilogue, microkernel};

const TAYLOR: [f32; 4] = [1.0, 1.0, 0.5, 1.0 / 6.0];
const MATRIX: [[f64; 2]; 2] = [[0.5, -1.0], [3.0, 0.25]];
const CODES: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

#[test]
fn loops_run_in_rust_s_order() {
    #[epilogue]
    fn horner(x: f32) -> f32 {
        let mut sum = 0.0f32;
        for at in (0..=3).rev() {
            sum = sum * x + TAYLOR[at];
        }
        for end in 0..2 {
            for _ in 0..end {
                sum *= 3.0;
            }
        }
        for step in (-3..6).step_by(4) {
            sum = sum * 0.5 + step as f32;
        }
        sum
    }
    #[epilogue]
    fn triangle(x: f64) -> f64 {
        let mut v = [x, 1.0 - x];
        for i in 0..2 {
            for j in i..2 {
                v[i] = if i == j { v[i] * MATRIX[i][j] } else { v[i] + MATRIX[j][i] * v[1 - i] };
            }
        }
        v[0] - v[1]
    }
    horner::TABLE.verify().unwrap();
    triangle::TABLE.verify().unwrap();
}

#[test]
fn a_loop_may_unpack_bits() {
    #[microkernel(isa = ["avx512", "avx2", "neon"])]
    fn nibbles(acc: u32, a: u16, b: u16) -> u32 {
        let mut sum = 0u32;
        for at in 0..4 {
            sum += u32::from((a >> (4 * at)) & 15) * u32::from((b >> (4 * at)) & 15);
        }
        acc.wrapping_add(sum)
    }
    nibbles::TABLE.verify().unwrap();
    let (a, b) = ([0x1234u16, 0xf000], [0x4321u16, 0xe00f]);
    let mut c = [0];
    Gemm::new(MatRef::row_major(&a, 1, 2).unwrap(), MatRef::row_major(&b, 2, 1).unwrap())
        .kernel(nibbles::TABLE)
        .run(MatMut::row_major(&mut c, 1, 1).unwrap())
        .unwrap();
    assert_eq!(c, [20 + 15 * 14]);
}

#[test]
fn tuples_are_built_chosen_and_assigned() {
    #[epilogue]
    fn rotated(x: f32, y: f32) -> f32 {
        let (mut near, mut far) = if x.abs() < y.abs() { (x, y) } else { (y, x) };
        if near < 0.0 {
            (near, far) = (far, near - far);
        }
        let nested: ((f32, bool), f32) = ((near, far > 1.0), far);
        let ((first, is_far), _) = nested;
        if is_far { first } else { nested.1 * 2.0 }
    }
    rotated::TABLE.verify().unwrap();
}

#[test]
fn closures_and_local_items_are_scoped_as_in_rust() {
    #[epilogue]
    fn scoped(x: f32, y: f32) -> f32 {
        const STEP: f32 = TAYLOR[2] * 3.0;
        fn twice(x: f32) -> f32 {
            shifted(shifted(x))
        }
        fn shifted(y: f32) -> f32 {
            y * 0.75 + STEP
        }
        fn add_to(total: &mut f32, more: f32) {
            *total += more;
        }
        let offset = |z: f32| z - y;
        let y = x * 3.0;
        let mut total = twice(y);
        let mut take = |z| total = total * 0.5 + z;
        take(offset(y));
        if x > 0.0 {
            take(1.0);
        }
        if y < 1.0 {
            add_to(&mut total, x);
        }
        total
    }
    scoped::TABLE.verify().unwrap();
}

#[test]
fn an_array_may_be_indexed_by_a_value() {
    #[epilogue]
    fn decoded(code: i32, scale: f32) -> f32 {
        let sign = [scale, -scale][((code >> 4) & 1) as usize];
        f32::from(CODES[(code & 15) as usize]) * sign
    }
    #[epilogue]
    fn unchecked(code: i32) -> f32 {
        TAYLOR[code as usize]
    }
    decoded::TABLE.verify().unwrap();
    unchecked::TABLE.verify().unwrap();

    // These functions can panic, so `verify` did not call them.
    let (codes, mut c) = (Vec::from_iter(-1i16..32), [0.0; 33]);
    let [a, b] = [&[1][..], &codes].map(|row| MatRef::row_major(row, 1, row.len()).unwrap());
    let product = Gemm::new(a, b).epilogue(decoded::with(0.5));
    product.run(MatMut::row_major(&mut c, 1, 33).unwrap()).unwrap();
    assert_eq!(Vec::from(c), Vec::from_iter((-1..32).map(|code| decoded(code, 0.5))));
    let product = Gemm::new(a, b).epilogue(unchecked::with());
    product.run(MatMut::row_major(&mut c, 1, 33).unwrap()).unwrap();
    assert_eq!(c[..7], [3, 0, 1, 2, 3, 3, 3].map(|at| TAYLOR[at]));
}

#[test]
fn a_rule_has_the_same_language() {
    #[adagrad_kernel(block_size = 16)]
    fn normalised(weights: &mut Row, grad: Row, rate: f32) {
        let centred = |row: Row| row - row.mean();
        let (mut step, is_finite) = (grad, grad.is_finite());
        for at in 1..3 {
            step = centred(step) * TAYLOR[at];
        }
        *weights -= is_finite.select(step, 0.0) * rate;
    }
    normalised::TABLE.verify().unwrap();
}
