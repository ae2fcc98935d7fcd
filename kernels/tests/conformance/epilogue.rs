//! `#[epilogue]`: the stock epilogues, and users' with every kind of parameter.

use kernels::{Epilogue, Gemm, MatMut, MatRef};

use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

/// m and n: a partial vector along either axis, and several whole ones.
const SHAPES: [(usize, usize); 3] = [(1, 3), (37, 2), (5, 34)];

/// What an epilogue's arguments are made of, for one shape. Each slice is fenced.
struct Arguments<'a> {
    per_row: &'a [f32],
    per_col: &'a [f32],
    integers: &'a [i32],
    per_element: MatRef<'a, f32>,
}

/// Calls `finish` on each shape and layout of C, and compares the digest of what it stores.
#[track_caller]
fn conforms<Out: Sample>(digest: u64, finish: impl Fn(&mut Samples, &Arguments, MatMut<Out>)) {
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    for ((m, n), by_rows) in SHAPES.into_iter().flat_map(|shape| [(shape, true), (shape, false)]) {
        let [per_row, per_col, elements] = [m, n, m * n].map(|len| fenced(samples.take(len)));
        let integers = fenced(samples.take::<i8>(n).into_iter().map(i32::from).collect());
        let arguments = Arguments {
            per_row: &per_row,
            per_col: &per_col,
            integers: &integers,
            per_element: MatRef::row_major(&elements, m, n).unwrap(),
        };
        let mut c = fenced(samples.take::<Out>(m * n));
        let layout = if by_rows { MatMut::row_major } else { MatMut::col_major };
        finish(&mut samples, &arguments, layout(&mut c, m, n).unwrap());
        results.add(&c);
    }
    results.assert_is(digest);
}

/// Runs `epilogue` on an outer product, which is exact whatever the variant.
fn after_floats<E>(samples: &mut Samples, epilogue: E, c: MatMut<E::Output>)
where
    E: Epilogue<Input = f32, Output: Sample>,
{
    let (a, b) = (samples.take::<f32>(c.rows()), samples.take::<f32>(c.cols()));
    Gemm::new(column(&a), column(&b).t()).threads(1).epilogue(epilogue).run(c).unwrap();
}

fn after_integers<E>(samples: &mut Samples, epilogue: E, c: MatMut<E::Output>)
where
    E: Epilogue<Input = i32, Output: Sample>,
{
    let (a, b) = (samples.take(c.rows()), samples.take(c.cols()));
    let product = Gemm::new(column(&a), column(&b).t()).kernel(byte_product::TABLE);
    product.threads(1).epilogue(epilogue).run(c).unwrap();
}

fn column<T>(values: &[T]) -> MatRef<'_, T> {
    MatRef::col_major(values, values.len(), 1).unwrap()
}

#[kernels::microkernel(isa = ["portable"])]
fn byte_product(acc: i32, a: u8, b: i8) -> i32 {
    acc + i32::from(a) * i32::from(b)
}

/// A test for each epilogue, under its name. `$x` names the [`Arguments`].
macro_rules! conformance {
    ($module:ident, $after:ident, $x:ident: $($name:ident $arguments:tt => $digest:literal,)*) => {$(
        #[test]
        fn $name() {
            crate::kernel::confirm!($module::$name::TABLE, Some($module::$name::ASSEMBLY));
            super::conforms($digest, |samples, #[allow(unused_variables)] $x, c| {
                super::$after(samples, $module::$name::with $arguments, c)
            });
        }
    )*};
}

mod stock {
    use kernels::epilogues;

    conformance! { epilogues, after_floats, x:
        bias(x.per_col) => 0xef1c_3e4f_72e7_30f2,
        bias_relu(x.per_col) => 0x2898_d4a7_eeb8_b9d8,
        gelu() => 0x8073_f0b1_5aac_a3c8,
        bias_gelu(x.per_col) => 0x61bc_f9b4_fe96_b730,
        gelu_tanh() => 0x4d01_4a47_c48b_126d,
        bias_gelu_tanh(x.per_col) => 0x1a16_8596_f380_11b0,
        bias_to_f16(x.per_col) => 0x811f_c468_35b4_5334,
        bias_to_bf16(x.per_col) => 0xb62f_34cb_f63f_eb25,
    }

    conformance! { epilogues, after_integers, x:
        dequantize(0.01, x.per_col) => 0x4699_4d1e_0bee_3ade,
        dequantize_per_channel(x.per_col, x.per_col) => 0x5148_75cd_7bb8_6f0f,
        requantize(0.01, x.integers, 120) => 0x4a8c_75c2_c9df_0303,
        requantize_per_channel(x.per_col, x.integers, 120) => 0xadcd_e641_e333_63e6,
        requantize_i8(0.01, x.integers, -3) => 0x27a4_fb67_8120_a5df,
        requantize_i8_per_channel(x.per_col, x.integers, -3) => 0xd89d_c4be_939a_c326,
    }
}

mod user {
    use super::functions;
    use crate::crowded;

    conformance! { functions, after_floats, x:
        every_role(x.per_row, x.per_col, x.per_element, 0.5) => 0x878c_664d_319e_6e74,
        log_odds(x.per_row) => 0x549a_8ba9_a434_2d71,
        positions(0.25) => 0x7573_85f6_1bc5_5782,
        relu() => 0x997b_46dc_37d9_cdc3,
    }

    conformance! { crowded, after_floats, x:
        ladder_epilogue(x.per_col) => 0xc10b_a514_8fd6_5dba,
        spilled_epilogue(x.per_row, x.per_element) => 0xca72_f417_cce3_efb2,
    }
}

mod functions {
    use kernels::epilogue;

    #[epilogue]
    pub fn every_role(
        x: f32,
        #[per_row] scale: f32,
        #[per_col] bias: f32,
        #[per_element] residual: f32,
        #[output] old: i16,
        keep: f32,
    ) -> i16 {
        (1e4 * (x * scale + bias).max(residual) + keep * f32::from(old)) as i16
    }

    #[epilogue(inline)]
    pub fn positions(
        x: f32,
        #[row_index] i: i32,
        #[col_index] j: u64,
        #[batch_index] b: u32,
        slope: f32,
    ) -> f32 {
        x - slope * (i - j as i32).abs() as f32 + b as f32
    }

    /// Nothing quiets a signalling NaN on its way to `max`.
    #[epilogue]
    pub fn relu(x: f32) -> f32 {
        x.max(0.0)
    }

    #[epilogue]
    pub fn log_odds(x: f32, #[per_row] prior: f32) -> f64 {
        f64::from(x).ln() - f64::from(prior).tanh()
    }
}
