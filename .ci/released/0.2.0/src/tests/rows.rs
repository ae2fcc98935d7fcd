//! Row kernels, and the stock layers.

use kernels::nn::{self, Pairing};
use kernels::{MatMut, MatRef, Row, f16, row_kernel};

use super::{Outcome, assert_near};

#[row_kernel(inline)]
fn every_role(
    #[stored(i8)] y: &mut Row,
    range: &mut f32,
    #[stored(f16)] x: Row,
    #[per_col] gain: Row,
    #[per_row] shift: u8,
    cap: f32,
) {
    *range = x.reduce_max() - x.reduce_min() + x.len() as f32;
    *y = (x.swap_pairs() * gain + x.swap_halves()).map(|v| (v + f32::from(shift)).min(cap));
}

#[test]
fn a_row_kernel_takes_each_kind_of_parameter() -> Outcome {
    let x = [1.0, 2.0, 3.0, 4.0].map(f16::from_f32);
    for is_reference in [false, true] {
        let (mut y, mut range) = ([0; 4], [0.0]);
        let (to, from) = (MatMut::row_major(&mut y, 1, 4)?, MatRef::row_major(&x, 1, 4)?);
        let call = every_role::with(to, &mut range, from, &[0.25, 1.0, -100.0, 100.0], &[1], 50.0);
        if is_reference {
            call.reference()?
        } else {
            call.threads(1).run()?
        }
        assert_eq!((y, range), ([4, 6, -128, 50], [7.0]));
    }
    assert!(!every_role::ASSEMBLY.is_empty());
    Ok(every_role::TABLE.verify()?)
}

#[test]
fn softmax_gives_zeros_for_what_is_masked() -> Outcome {
    let mut x = [5.0, 5.0, f32::NEG_INFINITY, f32::NEG_INFINITY];
    nn::softmax::with(MatMut::row_major(&mut x, 2, 2)?).run()?;
    assert_near(&x, &[0.5, 0.5, 0.0, 0.0]);
    nn::log_softmax::with(MatMut::row_major(&mut x, 2, 2)?).run()?;
    assert_near(&x, &[0.5f32.ln(); 4]);
    Ok(())
}

#[test]
fn rows_are_normalised() -> Outcome {
    let (x, gain, bias) = (MatRef::row_major(&[1.0, 7.0], 1, 2)?, [5.0, 10.0], [1.0; 2]);
    let (mut y, mut residual) = ([0.0; 8], [0.0, 0.0, 1.0, 7.0]);
    let [a, b, c, d] = [0, 2, 4, 6].map(|at| at..at + 2);
    nn::layer_norm::with(MatMut::row_major(&mut y[a], 1, 2)?, x, &gain, &bias, 0.0).run()?;
    nn::rms_norm::with(MatMut::row_major(&mut y[b], 1, 2)?, x, &gain, 0.0).run()?;
    let (first, second) = MatMut::row_major(&mut residual, 2, 2)?.split_at_row(1)?;
    nn::add_layer_norm::with(MatMut::row_major(&mut y[c], 1, 2)?, first, x, &gain, &bias, 0.0)
        .run()?;
    nn::add_rms_norm::with(MatMut::row_major(&mut y[d], 1, 2)?, second, x, &gain, 0.0).run()?;
    assert_near(&y, &[-4.0, 11.0, 1.0, 14.0].repeat(2));
    assert_eq!(residual, [1.0, 7.0, 2.0, 14.0]);
    Ok(())
}

#[test]
fn a_pair_turns_by_its_position() -> Outcome {
    for pairing in [Pairing::Pairs, Pairing::Halves] {
        let (mut cos, mut sin, mut x) = ([0.0; 2], [0.0; 2], [1.0, 0.0]);
        let (to_cos, to_sin) =
            (MatMut::row_major(&mut cos, 1, 2)?, MatMut::row_major(&mut sin, 1, 2)?);
        nn::rotary_angles::with(to_cos, to_sin, &[2], &pairing.frequencies(2, 1e4)).run()?;
        let (cos, sin, turned) = (
            MatRef::row_major(&cos, 1, 2)?,
            MatRef::row_major(&sin, 1, 2)?,
            MatMut::row_major(&mut x, 1, 2)?,
        );
        match pairing {
            Pairing::Pairs => nn::rotary_pairs::with(turned, cos, sin).run()?,
            _ => nn::rotary_halves::with(turned, cos, sin).run()?,
        }
        assert_near(&x, &[2f32.cos(), 2f32.sin()]);
    }
    Ok(())
}

#[test]
fn rows_are_quantised_to_bytes() -> Outcome {
    let x = MatRef::row_major(&[-2.0, 254.0, -256.0], 1, 3)?;
    let (mut signed, mut unsigned, mut scale, mut zero_point) = ([0; 2], [0; 3], [0.0], [0]);
    nn::quantize_i8::with(
        MatMut::row_major(&mut signed, 1, 2)?,
        &mut scale,
        x.block((0, 0), (1, 2))?,
    )
    .run()?;
    assert_eq!(signed, [-1, 127]);
    assert_near(&scale, &[2.0]);
    nn::quantize_u8::with(MatMut::row_major(&mut unsigned, 1, 3)?, &mut scale, &mut zero_point, x)
        .run()?;
    assert_eq!((unsigned, zero_point), ([127, 255, 0], [128]));
    Ok(())
}
