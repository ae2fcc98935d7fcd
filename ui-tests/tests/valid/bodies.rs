//! Bodies in which the macro cannot see a constant's type, and the rarer methods.

#![forbid(unsafe_code)]

use kernels::{Gemm, MatMut, MatRef, bf16, epilogue, f16, microkernel};

const SHIFT: u32 = 7;
const BYTE: u8 = 200;
const NEGATIVE: i16 = -300;
const LARGE: u64 = u64::MAX - 1;
const TENTH: f32 = 0.1;
const HALF: f16 = f16::from_f32_const(0.3);
const BRAIN: bf16 = bf16::from_f32_const(-0.7);
const ENABLED: bool = true;

#[test]
fn a_constant_may_be_a_shift() {
    #[epilogue]
    fn rounded(x: i32) -> i32 {
        let mut low = x & ((1 << SHIFT) - 1);
        let spare = BYTE - 198;
        low >>= spare;
        (((x >> 1) + (1 << (SHIFT - 1))) >> SHIFT) ^ low ^ (x >> (32 - SHIFT))
    }
    rounded::TABLE.verify().unwrap();
    // A function that may panic is verified against the compiler's own copy of it.
    let c = &mut [0];
    let x = MatRef::row_major(&[1000i16], 1, 1).unwrap();
    let gemm = Gemm::new(x, x).epilogue(rounded::with());
    gemm.run(MatMut::row_major(c, 1, 1).unwrap()).unwrap();
    assert_eq!(*c, [rounded(1_000_000)]);
}

#[test]
fn a_constant_may_be_converted() {
    #[epilogue]
    fn integers(x: i64) -> i64 {
        let large = LARGE;
        x.wrapping_mul(i64::from(NEGATIVE)).wrapping_add(i64::from(ENABLED)) ^ large as i64
    }
    #[epilogue]
    fn floats(x: f64) -> f64 {
        let halves = HALF.to_f32() * f32::from(BRAIN) + f16::from(BYTE).to_f32();
        x * f64::from(TENTH) + f64::from(halves) - f64::from(-NEGATIVE) * f64::from(HALF)
    }
    integers::TABLE.verify().unwrap();
    floats::TABLE.verify().unwrap();
}

#[test]
fn a_literal_has_the_type_of_the_constant_that_it_stands_beside() {
    #[epilogue]
    fn chosen(x: f64) -> f64 {
        let single = if x > 0.0 { TENTH } else { 0.3 };
        let byte = if x < 1.0 { !1 } else { BYTE };
        x + single as f64 + f64::from(byte)
    }
    #[epilogue]
    fn computed(x: f64) -> f64 {
        let third = if x > 0.0 { 1.0 / 3.0 } else { TENTH };
        let block = if x > 1.0 { const { 0.3 } } else { TENTH };
        x * third as f64 + block as f64 + f64::from(7 / 2)
    }
    chosen::TABLE.verify().unwrap();
    computed::TABLE.verify().unwrap();
    assert_eq!(chosen(0.0), f64::from(0.3f32) + 254.0);
}

#[test]
fn any_arithmetic_may_be_done_on_constants_of_the_default_types() {
    const DEPTH: f64 = 48.0;
    const COUNT: i32 = 5;
    #[epilogue]
    fn scaled(x: f32) -> f32 {
        let third = 1.0 / 3.0;
        let count = COUNT;
        let scale = (1.0 / (2.0 * DEPTH).sqrt()) as f32 + (third * 2.0) as f32;
        if count > 2 { x * scale + count.min(3) as f32 } else { -x }
    }
    scaled::TABLE.verify().unwrap();
}

#[test]
fn wrapping_methods() {
    #[epilogue]
    fn mixed(x: u64, #[per_element] y: i64, #[per_element] z: i8) -> u64 {
        let narrow = z.wrapping_add_unsigned(200).wrapping_sub_unsigned(x as u8).wrapping_pow(3);
        let wide = x.wrapping_add_signed(y).wrapping_sub_signed(-5_000_000_000).wrapping_pow(10);
        wide ^ narrow as u64 ^ x.wrapping_pow(0)
    }
    mixed::TABLE.verify().unwrap();
}

#[test]
fn a_sum_in_another_type_starts_at_zero() {
    #[microkernel(m = 1, n = 1, k = 2, mr = 4, nr = 1)]
    fn sum(acc: f16, a: f16, b: f16) -> f16 {
        f16::from_f32(acc.to_f32() + a.to_f32() * b.to_f32())
    }
    sum::TABLE.verify().unwrap();
    let mut c = [[f16::NAN]];
    sum::fixed(&[[f16::ONE; 2]], &[[HALF]; 2], &mut c);
    assert_eq!(c, [[HALF + HALF]]);
}

#[test]
#[allow(non_camel_case_types, reason = "aliases are the subject")]
fn an_alias_is_harmless_if_it_has_the_same_values_or_is_not_used() {
    use kernels::bf16 as f16;
    #[cfg(target_pointer_width = "64")]
    type u64 = usize;

    #[epilogue(isa = ["portable"])]
    fn aliased(x: f32) -> f32 {
        let _ = f16::from_f32(x);
        x as u64 as f32
    }
    aliased::TABLE.verify().unwrap();
}

#[test]
fn what_a_body_allows_is_allowed_in_its_expansion() {
    #![deny(deprecated, non_snake_case)]
    #[deprecated]
    const OLD: f32 = 2.0;

    #[epilogue(isa = ["portable"])]
    #[expect(non_snake_case)]
    fn scaled(x: f32, Y: f32) -> f32 {
        #[expect(deprecated)]
        let factor = OLD;
        x * factor + Y
    }
    scaled::TABLE.verify().unwrap();
}
