//! Each refusal gives the numbers at fault, and writes nothing.

use std::fmt::Debug;

use kernels::quant::{Format, QuantizedMatrix, stock};
use kernels::{Complex, Error, Gemm, MatMut, MatRef, Packed};

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, Error>, message: &str) {
    assert_eq!(result.unwrap_err().to_string(), message);
}

fn filled<T>(value: &T, rows: usize, cols: usize) -> MatRef<'_, T> {
    MatRef::strided(std::slice::from_ref(value), 0, (rows, cols), (0, 0)).unwrap()
}

#[test]
fn a_tensor_must_be_whole_blocks() {
    let load = QuantizedMatrix::from_gguf;
    assert_refused(
        load(Format::Q4_0, &[0; 35], 2, 32),
        "the slice of the tensor's bytes has length 35, and 36 is needed",
    );
    assert_refused(
        load(Format::Q4_0, &[0; 37], 2, 32),
        "the slice of the tensor's bytes has length 37, and 36 is needed",
    );
    assert_refused(
        load(Format::Q4_K, &[0; 324], 1, 576),
        "k is 576, and Q4_K needs a multiple of its block of 256",
    );
    let huge = usize::MAX / 32 * 32;
    for (n, k) in [(usize::MAX, 32), (1, huge), (huge, huge)] {
        assert_refused(
            load(Format::Q8_0, &[], n, k),
            &format!("a {k}×{n} matrix is too large to address"),
        );
    }
    assert!(
        Format::from_ggml_type(1)
            .unwrap_err()
            .to_string()
            .starts_with("the ggml type is 1, and must be 2, 3, 6")
    );
}

#[test]
fn sizes_with_no_weights_cost_nothing() {
    for (n, k) in [(1 << 40, 0), (0, 1 << 40)] {
        assert_eq!(QuantizedMatrix::from_gguf(Format::Q4_0, &[], n, k).unwrap().bytes(), 0);
    }
    let empty = QuantizedMatrix::from_gguf(Format::Q4_0, &[], 1 << 40, 0).unwrap();
    empty.dequantize(MatMut::row_major(&mut [], 0, 1 << 40).unwrap()).unwrap();
    for (group, k, n) in [(17, usize::MAX, 0), (32, usize::MAX - 31, 0), (17, 1 << 60, 1)] {
        let fields = filled(&1.0, k.div_ceil(group), n);
        let result = QuantizedMatrix::from_groups(8, group, filled(&0, k, n), fields, fields);
        assert_refused(result, &format!("a {k}×{n} matrix is too large to address"));
    }
    let endless = QuantizedMatrix::quantize(Format::Q8_0, filled(&1.0, 1 << 30, 1 << 30));
    assert!(matches!(endless, Err(Error::OutOfMemory { .. })), "{endless:?}");
}

#[test]
fn quantize_refuses_what_it_cannot_write() {
    let mut b = [1.0; 128];
    for (value, shown) in [(f32::NAN, "NaN"), (f32::NEG_INFINITY, "-inf"), (1e9, "1000000000.0")] {
        b[2 * 35 + 1] = value;
        for format in [Format::Q4_0, Format::Q5_1, Format::Q8_0] {
            let result = QuantizedMatrix::quantize(format, MatRef::row_major(&b, 64, 2).unwrap());
            assert_refused(
                result,
                &format!("the weight at (35, 1) is {shown}, which {format} cannot hold"),
            );
        }
    }
    let quantize = |format, k| QuantizedMatrix::quantize(format, filled(&1.0, k, 1));
    assert_refused(
        quantize(Format::Q8_0, 33),
        "k is 33, and Q8_0 needs a multiple of its block of 32",
    );
    assert!(quantize(Format::Q6_K, 256).unwrap_err().to_string().contains("`from_gguf`"));
}

#[test]
fn groups_must_agree_with_their_codes() {
    let groups = |bits, group, code: u8, [scales, offsets]: [(usize, usize); 2]| {
        let mut codes = [0; 100];
        codes[2 * 41 + 1] = code;
        let [scales, offsets] = [scales, offsets].map(|(rows, cols)| filled(&1.0, rows, cols));
        QuantizedMatrix::from_groups(
            bits,
            group,
            MatRef::row_major(&codes, 50, 2).unwrap(),
            scales,
            offsets,
        )
    };
    assert_refused(groups(1, 32, 0, [(2, 2); 2]), "`bits` is 1, and must be from 2 to 8");
    assert_refused(groups(9, 32, 0, [(2, 2); 2]), "`bits` is 9, and must be from 2 to 8");
    assert_refused(groups(4, 0, 0, [(2, 2); 2]), "`group` is 0, and must be at least 16");
    assert_refused(
        groups(4, 32, 0, [(1, 2), (2, 2)]),
        "`scales` is 1×2, and one for each group of `codes` is 2×2",
    );
    assert_refused(
        groups(4, 32, 0, [(2, 2), (2, 3)]),
        "`offsets` is 2×3, and one for each group of `codes` is 2×2",
    );
    // These bits are stored in more, and this group is padded.
    assert_refused(
        groups(5, 32, 32, [(2, 2); 2]),
        "the code at (41, 1) is 32, which does not fit 5 bits",
    );
    assert_refused(
        groups(3, 17, 8, [(3, 2); 2]),
        "the code at (41, 1) is 8, which does not fit 3 bits",
    );
}

#[test]
fn matmul_nbits_must_agree_with_its_attributes() {
    let load = |bits, block, [b, scales, zeros]: [usize; 3]| {
        QuantizedMatrix::from_matmul_nbits(
            bits,
            block,
            &vec![0; b],
            &vec![0.0; scales],
            Some(&vec![0; zeros]),
            2,
            80,
        )
    };
    load(4, 32, [96, 6, 4]).unwrap();
    assert_refused(load(3, 32, [96, 6, 4]), "`bits` is 3, and must be 4 or 8");
    assert_refused(
        load(4, 48, [96, 6, 4]),
        "`block_size` is 48, and must be a power of two, at least 16",
    );
    assert_refused(load(4, 32, [80, 6, 4]), "`b` has length 80, and 96 is needed");
    assert_refused(load(4, 32, [96, 4, 4]), "`scales` has length 4, and 6 is needed");
    assert_refused(load(4, 32, [96, 6, 3]), "`zero_points` has length 3, and 4 is needed");
}

#[test]
fn blocks_of_your_own_are_checked_too() {
    let load = |len, code| {
        QuantizedMatrix::from_blocks(stock::groups2::TABLE, len, (70, 3), |col, block, codes, _| {
            codes[5] = if (col, block) == (2, 1) { code } else { 0 };
            (1.0, 0.0)
        })
    };
    assert_refused(load(0, 0), "a block's length is 0, and must be a multiple of 32, and not 0");
    assert_refused(load(48, 0), "a block's length is 48, and must be a multiple of 32, and not 0");
    assert_refused(load(64, 4), "the code at (69, 2) is 4, which does not fit 2 bits");
}

#[test]
fn a_refused_call_writes_nothing() {
    let (w, mut y) =
        (QuantizedMatrix::quantize(Format::Q4_0, filled(&1.0, 32, 2)).unwrap(), [7.0f32; 64]);
    let mut c = MatMut::row_major(&mut y, 1, 2).unwrap();
    let (x, dense) = (
        MatRef::row_major(&[1.0f32; 32], 1, 32).unwrap(),
        MatRef::row_major(&[1.0f32; 64], 32, 2).unwrap(),
    );
    let message = "`int8_activations` needs a `QuantizedMatrix` as B, and this 32×2 B is not one";
    assert_refused(Gemm::new(x, dense).int8_activations().run(&mut c), message);
    assert_refused(
        Gemm::new(x, &Packed::rhs(dense).unwrap()).int8_activations().run(&mut c),
        message,
    );
    let (one, mut z) = (Complex::new(1.0f32, 0.0), [Complex::ZERO; 2]);
    let complex = Gemm::new(filled(&one, 1, 32), filled(&one, 32, 2)).int8_activations();
    assert_refused(complex.run(MatMut::row_major(&mut z, 1, 2).unwrap()), message);

    let own_kernel = Gemm::new(x, &w).int8_activations().kernel(kernels::stock::sgemm::TABLE);
    assert!(own_kernel.run(&mut c).unwrap_err().to_string().contains("cannot go with `kernel`"));
    let packed = Gemm::new(&Packed::lhs(x).unwrap(), &w).int8_activations().run(&mut c);
    assert!(packed.unwrap_err().to_string().contains("not a packed or quantised A"));
    let message = "cannot multiply 1×31 by 32×2 into 1×2: the shapes must be m×k, k×n and m×n";
    assert_refused(Gemm::new(filled(&1.0f32, 1, 31), &w).int8_activations().run(&mut c), message);

    let wrong = w.dequantize(MatMut::row_major(&mut y, 2, 32).unwrap());
    assert_refused(wrong, "the output is 2×32, and the quantised matrix is 32×2");
    for index in [-1, 2] {
        let outside = w.lookup(&[0, index], MatMut::row_major(&mut y, 2, 32).unwrap());
        assert_refused(
            outside,
            &format!("index {index}, at position 1, is outside a table of 2 rows"),
        );
    }
    let wrong = w.lookup(&[0], MatMut::row_major(&mut y, 2, 32).unwrap());
    assert_refused(wrong, "the output is 2×32, and what is looked up is 1×32");
    assert_eq!(y, [7.0; 64]);
}
