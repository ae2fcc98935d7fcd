//! The stock epilogues: their functions against known values, and their variants against those.

use kernels::epilogues::*;

#[test]
fn variants_match_their_functions() {
    let floats = [bias::TABLE, bias_relu::TABLE, gelu::TABLE, bias_gelu::TABLE];
    for table in floats.into_iter().chain([gelu_tanh::TABLE, bias_gelu_tanh::TABLE]) {
        table.verify().unwrap();
    }
    bias_to_f16::TABLE.verify().unwrap();
    bias_to_bf16::TABLE.verify().unwrap();
    dequantize::TABLE.verify().unwrap();
    dequantize_per_channel::TABLE.verify().unwrap();
    requantize::TABLE.verify().unwrap();
    requantize_per_channel::TABLE.verify().unwrap();
    requantize_i8::TABLE.verify().unwrap();
    requantize_i8_per_channel::TABLE.verify().unwrap();
}

#[test]
fn both_forms_of_gelu() {
    let cases = [
        (-3.0, -0.004_049_694, -0.003_637_392),
        (-1.0, -0.158_655_25, -0.158_808),
        (0.0, 0.0, 0.0),
        (0.5, 0.345_731_23, 0.345_714),
        (2.0, 1.954_499_7, 1.954_597_7),
        (30.0, 30.0, 30.0),
        (-30.0, 0.0, 0.0),
    ];
    for (x, exact, approximate) in cases {
        for found in [gelu(x), bias_gelu(x - 1.0, 1.0)] {
            assert!((found - exact).abs() < 3e-7, "gelu({x}) = {found}");
        }
        for found in [gelu_tanh(x), bias_gelu_tanh(x - 1.0, 1.0)] {
            assert!((found - approximate).abs() < 3e-7, "gelu_tanh({x}) = {found}");
        }
    }
}

#[test]
fn requantising_rounds_ties_to_even_and_then_saturates() {
    let sums = [i32::MIN, -9, -5, -3, 1, 3, 5, 503, 505, i32::MAX];
    let unsigned = [0, 0, 1, 1, 3, 5, 5, 255, 255, 255];
    assert_eq!(sums.map(|x| requantize(x, 0.5, 0, 3)), unsigned);
    assert_eq!(sums.map(|x| requantize_per_channel(x, 0.5, 0, 3)), unsigned);
    let signed = [-128, -7, -5, -5, -3, -1, -1, 127, 127, 127];
    assert_eq!(sums.map(|x| requantize_i8(x, 0.5, 0, -3)), signed);
    assert_eq!(sums.map(|x| requantize_i8_per_channel(x, 0.5, 0, -3)), signed);
    assert_eq!(requantize(10, 0.5, 30, 0), 20);
}
