//! `#[row_kernel]`: the stock layers, and users' with every kind of parameter.

use kernels::{Error, MatMut, MatRef};

use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

/// A partial vector of rows, and of each row, and several whole ones.
const SHAPES: [(usize, usize); 4] = [(1, 4), (11, 12), (3, 44), (2, 148)];

/// What a kernel's arguments are made of, for one shape. Each is fenced.
struct Arguments<'a, Y> {
    y: MatMut<'a, Y>,
    other: MatMut<'a, f32>,
    x: MatRef<'a, f32>,
    per_col: &'a [f32],
    positions: &'a [u32],
    entries: &'a mut [f32],
    bytes: &'a mut [u8],
}

/// Calls `run` on each shape, and compares the digest of all that it may write.
#[track_caller]
fn conforms<Y: Sample>(digest: u64, run: impl Fn(Arguments<Y>) -> Result<(), Error>) {
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    for (m, n) in SHAPES {
        let [mut other, x, per_col, mut entries] =
            [m * n, m * n, n, m].map(|len| fenced(samples.take(len)));
        let (mut y, mut bytes) = (fenced(samples.take::<Y>(m * n)), fenced(samples.take(m)));
        let positions = fenced(samples.take::<u16>(m).into_iter().map(u32::from).collect());
        let arguments = Arguments {
            y: MatMut::row_major(&mut y, m, n).unwrap(),
            other: MatMut::row_major(&mut other, m, n).unwrap(),
            x: MatRef::row_major(&x, m, n).unwrap(),
            per_col: &per_col,
            positions: &positions,
            entries: &mut entries,
            bytes: &mut bytes,
        };
        run(arguments).unwrap();
        results.add(&y);
        results.add(&other);
        results.add(&entries);
        results.add(&bytes);
    }
    results.assert_is(digest);
}

/// A test for each kernel, under its name. `$it` names the [`Arguments`].
macro_rules! conformance {
    ($module:ident, $it:ident: $($name:ident $arguments:tt => $digest:literal,)*) => {$(
        #[test]
        fn $name() {
            crate::kernel::confirm!($module::$name::TABLE, Some($module::$name::ASSEMBLY));
            super::conforms($digest, |$it| $module::$name::with $arguments.threads(1).run());
        }
    )*};
}

#[cfg(feature = "nn")]
mod stock {
    use kernels::nn;

    conformance! { nn, it:
        softmax(it.y) => 0xfff0_4c96_bc42_551b,
        log_softmax(it.y) => 0xdf47_72fa_f1c1_73ec,
        layer_norm(it.y, it.x, it.per_col, it.per_col, 1e-5) => 0x45d6_72cb_fe3c_1ef4,
        rms_norm(it.y, it.x, it.per_col, 1e-5) => 0x6653_dc69_969b_453b,
        add_layer_norm(it.y, it.other, it.x, it.per_col, it.per_col, 1e-5) => 0xfaf1_5253_8417_0d3d,
        add_rms_norm(it.y, it.other, it.x, it.per_col, 1e-5) => 0x8065_7f8d_8ae9_c5dc,
        rotary_angles(it.y, it.other, it.positions, it.per_col) => 0x7e93_711f_c8d2_7347,
        rotary_pairs(it.y, it.x, it.other.as_ref()) => 0xdbd9_22dc_579c_09c7,
        rotary_halves(it.y, it.x, it.other.as_ref()) => 0x4940_1121_bd53_b031,
        quantize_i8(it.y, it.entries, it.x) => 0xb22a_2224_ce3c_a4b1,
        quantize_u8(it.y, it.entries, it.bytes, it.x) => 0xf84c_3af7_e3be_6f08,
    }
}

mod user {
    use super::functions;
    use crate::crowded;

    conformance! { functions, it:
        every_role(it.y, it.other, it.x, it.per_col, it.positions, it.entries, it.bytes, 0.5) => 0xe9b7_2004_1521_b599,
        halves(it.y, it.x) => 0x0335_bbe8_165a_5c76,
    }

    conformance! { crowded, it:
        spilled_rows(it.y, it.entries, it.x, it.per_col, 0.5) => 0xdd7e_fa9a_8b40_26f4,
    }
}

mod functions {
    use kernels::{Row, row_kernel};

    #[allow(clippy::too_many_arguments, reason = "it has one of each kind")]
    #[row_kernel]
    pub fn every_role(
        #[stored(bf16)] y: &mut Row,
        other: &mut Row,
        x: Row,
        #[per_col] gain: Row,
        #[per_row] position: u32,
        entry: &mut f32,
        #[stored(u8)] byte: &mut f32,
        rate: f64,
    ) {
        let scale = (f64::from(position).sqrt() * rate + f64::from(x.reduce_min())) as f32;
        let ratio = x / (gain.abs() + 1.0);
        *y = (ratio - ratio.mean()) * scale + (*other * gain).swap_halves().swap_pairs();
        *other = ratio.gt(*entry).select(ratio.swap_pairs(), *byte);
        (*entry, *byte) = (*byte + y.len() as f32, 100.0 * other.reduce_max());
    }

    #[row_kernel(inline)]
    pub fn halves(#[stored(f16)] y: &mut Row, x: Row) {
        let e = (x + *y - x.reduce_max()).exp();
        *y = e / e.sum();
    }
}
