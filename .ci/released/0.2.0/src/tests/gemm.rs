//! Triangles, products without a C, parts of packed operands, and the workers.

use std::sync::atomic::{AtomicUsize, Ordering};

use kernels::{BatchMut, Gemm, MatMut, MatRef, Packed, epilogues, nn, threads};

use super::Outcome;

#[test]
fn the_other_triangle_is_not_written() -> Outcome {
    let (x, mut lower, mut upper) = (MatRef::row_major(&[1.0, 2.0], 2, 1)?, [9.0; 4], [9.0; 4]);
    Gemm::new(x, x.t()).lower().run(MatMut::row_major(&mut lower, 2, 2)?)?;
    Gemm::new(x, x.t()).upper().run(MatMut::row_major(&mut upper, 2, 2)?)?;
    assert_eq!((lower, upper), ([1.0, 9.0, 2.0, 4.0], [1.0, 2.0, 9.0, 4.0]));
    Ok(())
}

#[test]
fn a_search_gives_the_best_first_and_ties_to_the_lower_column() -> Outcome {
    let (query, base) =
        (MatRef::row_major(&[1.0], 1, 1)?, MatRef::row_major(&[f32::NAN, 4.0, -2.0, 3.0], 1, 4)?);
    let (mut values, mut columns) = ([0.0; 2], [0; 2]);
    let (to, at) = (MatMut::row_major(&mut values, 1, 2)?, MatMut::row_major(&mut columns, 1, 2)?);
    Gemm::new(query, base).kernel(nn::l2::TABLE).smallest(to, at)?;
    assert_eq!((values, columns), ([4.0, 9.0], [3, 1]));
    let (to, at) = (MatMut::row_major(&mut values, 1, 2)?, MatMut::row_major(&mut columns, 1, 2)?);
    Gemm::new(query, base).kernel(nn::l1::TABLE).largest(to, at)?;
    assert_eq!((values, columns), ([3.0, 3.0], [1, 2]));
    Ok(())
}

#[test]
fn rows_are_summed_after_the_epilogue() -> Outcome {
    let (x, mut sums) = (MatRef::row_major(&[1.0f32, -2.0], 2, 1)?, [0.0; 2]);
    Gemm::new(x, x.t()).epilogue(epilogues::bias_relu::with(&[0.0, 1.0])).row_sums(&mut sums)?;
    assert_eq!(sums, [1.0, 5.0]);
    let (words, mut bits) = (MatRef::row_major(&[0, 7], 2, 1)?, [0; 2]);
    Gemm::new(words, words.t()).kernel(nn::hamming::TABLE).row_sums(&mut bits)?;
    assert_eq!(bits, [3, 3]);
    Ok(())
}

#[test]
fn a_packed_operand_gives_its_parts_back() -> Outcome {
    let (packed, mut out) =
        (Packed::rhs(MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 2, 2)?)?, [0.0; 2]);
    packed.columns(1..2)?.unpack(MatMut::row_major(&mut out, 2, 1)?)?;
    assert_eq!(out, [2.0, 4.0]);
    let part = packed.block((1, 0), (1, 2))?;
    for c in BatchMut::row_major(&mut out, 1, 1, 2)?.iter_mut() {
        Gemm::new(MatRef::row_major(&[2.0f32], 1, 1)?, &part).run(c)?;
    }
    assert_eq!(out, [6.0, 8.0]);
    Ok(())
}

#[test]
fn a_loop_runs_on_the_workers() {
    let sum = AtomicUsize::new(0);
    threads::for_each(5, |task| _ = sum.fetch_add(task, Ordering::Relaxed));
    assert!(sum.into_inner() == 10 && threads::count() >= 1);
}
