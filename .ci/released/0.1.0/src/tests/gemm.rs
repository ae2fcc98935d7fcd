//! `Gemm` with the stock tables: each type, option and kind of operand.

#![forbid(unsafe_code)]

use kernels::{
    BatchMut, BatchRef, Complex, Error, Gemm, MatMut, MatRef, Packed, Product, Table, bf16, f16,
    microkernel, pool, stock,
};

use super::Outcome;

/// The one element of (1, 2) · (3, 4).
fn dot<A: Product<B>, B>(a: fn(u8) -> A, b: fn(u8) -> B) -> Result<A::Acc, Error> {
    let (a, b, mut c) = ([1, 2].map(a), [3, 4].map(b), [A::Acc::default()]);
    Gemm::new(MatRef::row_major(&a, 1, 2)?, MatRef::row_major(&b, 2, 1)?)
        .run(MatMut::row_major(&mut c, 1, 1)?)?;
    Ok(c[0])
}

#[test]
fn each_pair_of_types_has_its_product() -> Outcome {
    let signed = |x| x as i8;
    let floats: [f32; 7] = [
        dot(f32::from, f32::from)?,
        dot(f16::from, f16::from)?,
        dot(bf16::from, bf16::from)?,
        dot(f32::from, f16::from)?,
        dot(f16::from, f32::from)?,
        dot(f32::from, bf16::from)?,
        dot(bf16::from, f32::from)?,
    ];
    let integers: [i32; 4] = [
        dot(u8::from, signed)?,
        dot(signed, u8::from)?,
        dot(signed, signed)?,
        dot(i16::from, i16::from)?,
    ];
    assert_eq!((floats, integers, dot(f64::from, f64::from)?), ([11.0; 7], [11; 4], 11f64));
    let imaginary = |x| Complex::new(0.0, f32::from(x));
    assert_eq!(dot(imaginary, imaginary)?, Complex::from(-11.0));
    Ok(())
}

#[test]
fn the_stock_tables_are_public() -> Outcome {
    let _: (&Table<f32, f32, f32>, &Table<f64, f64, f64>) =
        (stock::sgemm::TABLE, stock::dgemm::TABLE);
    let _: (&Table<f16, f16, f32>, &Table<bf16, bf16, f32>) =
        (stock::f16_f16::TABLE, stock::bf16_bf16::TABLE);
    let _: (&Table<u8, i8, i32>, &Table<i8, i8, i32>) = (stock::u8_i8::TABLE, stock::i8_i8::TABLE);
    let _: &Table<i16, i16, i32> = stock::i16_i16::TABLE;
    assert_eq!((stock::sgemm(1.0, 2.0, 3.0), stock::u8_i8(1, 255, -1)), (7.0, -254));
    assert!(!stock::dgemm::ASSEMBLY.is_empty());

    let (a, mut c) = (MatRef::row_major(&[f16::ONE; 2], 1, 2)?, [f16::NAN]);
    Gemm::new(a, a.t()).kernel(stock::hgemm::TABLE).run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c[0].to_f32(), 2.0);
    Ok(())
}

#[test]
fn alpha_beta_and_accumulate() -> Outcome {
    let a = MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3)?;
    let mut c = [f32::NAN; 4];
    Gemm::new(a, a.t()).run(MatMut::row_major(&mut c, 2, 2)?)?;
    Gemm::new(a, a.t()).alpha(2.0).beta(-1.0).run(MatMut::col_major(&mut c, 2, 2)?)?;
    Gemm::new(a, a.t()).accumulate().run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c, [28.0, 64.0, 64.0, 154.0]);

    let unread = MatRef::row_major(&[f32::NAN; 2], 2, 1)?;
    Gemm::new(unread, unread.t()).alpha(0.0).beta(0.5).run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c, [14.0, 32.0, 32.0, 77.0]);

    let mut halves = [bf16::ONE; 4];
    Gemm::new(a, a.t()).beta(1.0).run(MatMut::row_major(&mut halves, 2, 2)?)?;
    assert_eq!(halves.map(bf16::to_f32), [15.0, 33.0, 33.0, 78.0]);
    Ok(())
}

#[test]
fn threads_share_a_large_product() -> Outcome {
    let (m, n, k) = (130, 70, 600);
    let a: Vec<_> = (0..m * k).map(|at| (at / k % 5) as f64).collect();
    let b: Vec<_> = (0..k * n).map(|at| (at % n % 3) as f64).collect();
    let expected: Vec<_> = (0..m * n).map(|at| (at / n % 5 * (at % n % 3) * k) as f64).collect();
    let (a, b) = (MatRef::row_major(&a, m, k)?, MatRef::row_major(&b, k, n)?);
    let product = || Gemm::new(a, b);
    for gemm in [product(), product().threads(1), product().threads(3).split(2, 2)] {
        let mut c = vec![0.0; m * n];
        gemm.run(MatMut::row_major(&mut c, m, n)?)?;
        assert!(c == expected);
    }
    let _: (fn() -> usize, fn()) = (pool::idle_bytes, pool::release);
    Ok(())
}

#[test]
fn a_reproducible_product_is_the_left_fold() -> Outcome {
    let x: Vec<_> = (1..5000).map(|i| 1.0 / (1 + i % 11) as f32).collect();
    let (a, mut c) = (MatRef::row_major(&x, 1, x.len())?, [0.0]);
    Gemm::new(a, a.t()).reproducible().run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c[0], x.iter().fold(0.0, |acc, x| x.mul_add(*x, acc)));
    Ok(())
}

#[test]
fn packed_operands_and_batches() -> Outcome {
    let weights = MatRef::row_major(&[1.0f32, 10.0], 2, 1)?;
    let (rhs, lhs) = (Packed::rhs(weights)?, Packed::lhs(weights.t())?);
    assert!((rhs.rows(), rhs.cols()) == (2, 1) && rhs.bytes() >= 8);

    let inputs = BatchRef::row_major(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 1, 2)?;
    let mut outputs = [0.0; 3];
    let mut c = BatchMut::row_major(&mut outputs, 3, 1, 1)?;
    Gemm::new(inputs, &rhs.clone()).run(&mut c)?;
    Gemm::new(&lhs, inputs.t()).beta(1.0).run(c)?;
    assert_eq!(outputs, [42.0, 86.0, 130.0]);
    Ok(())
}

#[test]
fn zero_points_are_scalars_or_slices() -> Outcome {
    #[microkernel(isa = "portable")]
    fn unsigned(acc: i32, a: u8, b: u8) -> i32 {
        acc + a as i32 * b as i32
    }

    let (a, b) = (MatRef::row_major(&[255u8, 3], 2, 1)?, MatRef::row_major(&[-128i8], 1, 1)?);
    let (of_rows, mut c) = (vec![5, 1], [0; 2]);
    let product = || Gemm::new(a, b);
    for gemm in [
        product().zero_points(&of_rows, 2),
        product().zero_points(&of_rows[..], &[2]),
        product().zero_points(&[5, 1], 2),
    ] {
        gemm.run(MatMut::row_major(&mut c, 2, 1)?)?;
        assert_eq!(c, [-32500, -260]);
    }
    let own = Gemm::new(a.t(), a).kernel(unsigned::TABLE).zero_points(3, 250);
    own.run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c[0], 1260);
    Ok(())
}

#[test]
fn complex_operands_may_be_conjugated() -> Outcome {
    let a = [Complex::new(1.0f64, 2.0), Complex::new(0.0, -1.0)];
    let (a, mut c) = (MatRef::row_major(&a, 1, 2)?, [Complex::ZERO; 4]);
    Gemm::new(a.t(), a).conj_a().alpha(Complex::I).run(MatMut::row_major(&mut c, 2, 2)?)?;
    assert_eq!(c[1], Complex::new(1.0, -2.0));

    let mut norm = [0.0];
    let packed = Packed::rhs(a.t())?;
    Gemm::new(a, &packed)
        .conj_b()
        .map(|z: Complex<_>| z.re)
        .run(MatMut::row_major(&mut norm, 1, 1)?)?;
    assert_eq!(norm, [6.0]);
    Ok(())
}

#[test]
fn bad_shapes_are_an_error_that_leaves_c_alone() -> Outcome {
    let (a, mut c) = (MatRef::row_major(&[1.0f32; 6], 2, 3)?, [7.0; 4]);
    let error = Gemm::new(a, a).run(MatMut::row_major(&mut c, 2, 2)?).unwrap_err();
    assert!(matches!(error, Error::Shapes { a: (2, 3), b: (2, 3), c: (2, 2), .. }));
    assert!(error.to_string().contains('3') && error == error.clone() && c == [7.0; 4]);
    Ok(())
}
