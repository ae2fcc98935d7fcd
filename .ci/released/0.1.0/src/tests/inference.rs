//! Programs that compile only while inference and name resolution end where they did. A signature
//! that is made generic, or a second `impl` beside a lone one, changes the types that they find.

#![forbid(unsafe_code)]

use std::any::type_name_of_val as type_of;

use kernels::*;

use super::Outcome;

// A glob must not displace these, whatever the library comes to export.
struct Table;
mod threads {
    pub const COUNT: usize = 2;
}

trait Own: Sized {
    const ONE: Self;
    const ZERO: Self;
    fn lhs() -> Self;
    fn table() -> Table;
    fn to_f32(self) -> f32;
}

impl Own for f32 {
    const ONE: f32 = 7.0;
    const ZERO: f32 = 8.0;
    fn lhs() -> f32 {
        9.0
    }
    fn table() -> Table {
        Table
    }
    fn to_f32(self) -> f32 {
        -self
    }
}

#[test]
fn the_library_s_traits_add_no_names_to_generic_code() {
    fn own<T: Number + Packable + Product + Own>() -> [f32; 3] {
        let Table = T::table();
        [T::ONE.to_f32(), T::ZERO.to_f32(), T::lhs().to_f32()]
    }
    let result: Result<_, Error> = Ok(own::<f32>());
    assert_eq!(result, Ok([-7.0, -8.0, -9.0]));
    assert_eq!(1f32.to_f32(), -1.0);
}

#[test]
fn the_operands_decide_the_type_of_c() -> Outcome {
    let (single, double) = (MatRef::row_major(&[3f32], 1, 1)?, MatRef::row_major(&[3.0], 1, 1)?);
    let (bytes, half) = (MatRef::row_major(&[3i8], 1, 1)?, MatRef::row_major(&[f16::ONE], 1, 1)?);
    let n = threads::COUNT;
    let (mut c, mut d, mut e, mut f) = (vec![0.0; n], vec![0.0; n], vec![0; n], vec![0.0; n]);
    Gemm::new(single, single).alpha(2.0).run(MatMut::row_major(&mut c, 1, 1)?)?;
    Gemm::new(double, double).beta(1.into()).run(MatMut::row_major(&mut d, 1, 1)?)?;
    Gemm::new(bytes, bytes).alpha(2).run(MatMut::row_major(&mut e, 1, 1)?)?;
    Gemm::new(half, single).run(MatMut::row_major(&mut f, 1, 1)?)?;
    let types = [type_of(&c[0]), type_of(&d[0]), type_of(&e[0]), type_of(&f[0])];
    assert_eq!(types, ["f32", "f64", "i32", "f32"]);
    assert_eq!((c[0], d[0], e[0], f[0]), (18.0, 9.0, 18, 3.0));
    Ok(())
}

#[test]
fn a_table_decides_the_type_of_the_operands() -> Outcome {
    let (a, b, mut c) = ([200], [-2], [Default::default()]);
    Gemm::new(MatRef::row_major(&a, 1, 1)?, MatRef::row_major(&b, 1, 1)?)
        .kernel(stock::u8_i8::TABLE)
        .run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!((type_of(&a[0]), type_of(&b[0]), c), ("u8", "i8", [-400i32]));
    Ok(())
}

#[test]
fn a_closure_borrows_and_needs_no_types() -> Outcome {
    let (a, names, mut c) = (MatRef::row_major(&[1i16], 1, 1)?, vec!["zero", "one"], [None]);
    Gemm::new(a, a)
        .map(|sum| names.get(sum as usize).copied())
        .run(MatMut::row_major(&mut c, 1, 1)?)?;
    assert_eq!(c, [Some("one")]);
    Ok(())
}

#[test]
fn sparse_calls_decide_their_slices() -> Outcome {
    let (indices, n) = ([1, 2], 3);
    let [mut w, mut h, grads, mut pooled, table, weights] =
        [vec![0.0; n], vec![0.0; n], vec![1.0; 2], vec![0.0; 2], vec![0.5; n], vec![2.0; 2]];
    let counts = vec![1.0; n];
    let rows = Rows::new(&indices, 1).weights(&weights).padding(-1);
    rows.lookup(&table, &mut pooled)?;
    Adagrad::new(0.5).counter(&counts, 1).apply(rows, &mut w, &mut h, &grads)?;
    assert_eq!([type_of(&indices[0]), type_of(&w[0]), type_of(&counts[0])], ["i32", "f32", "f64"]);
    Ok(())
}

/// Each argument has a type of its own here, which only the signature can give it.
#[test]
fn each_argument_is_decided_alone() -> Outcome {
    let (table, mut pooled, weights) = ([0.5], [0.0], [1.0]);
    Rows::new(&[0], 1).weights(&weights).lookup(&table, &mut pooled)?;
    let (mut w, mut h, grads, rate, eps, decay) = ([0.0], [0.0], [1.0], 0.5, 0.0, 0.0);
    let adagrad = Adagrad::rowwise(rate).eps(eps).weight_decay(decay);
    adagrad.apply(Rows::new(&[0], 1), &mut w, &mut h, &grads)?;
    let (mut v, mut sums, steps, biases) = ([0.0], [0.0], [1.0], [0.0]);
    stock::adagrad::apply(Rows::new(&[0], 1), &mut v, &mut sums, &steps, 1u8.into(), 0.0)?;
    let _bound = epilogues::bias::with(&biases);

    let slices = [type_of(&table), type_of(&pooled), type_of(&weights), type_of(&biases)];
    assert_eq!(slices, ["[f32; 1]"; 4]);
    assert_eq!([type_of(&w), type_of(&h), type_of(&grads)], ["[f32; 1]"; 3]);
    assert_eq!([type_of(&v), type_of(&sums), type_of(&steps)], ["[f32; 1]"; 3]);
    assert_eq!([type_of(&rate), type_of(&eps), type_of(&decay)], ["f32"; 3]);
    Ok(())
}

#[test]
fn conversions_have_one_answer() -> Outcome {
    let (mut elements, mut c) = ([2.0f32], [0.0]);
    let a: MatRef<_> = MatMut::row_major(&mut elements, 1, 1)?.into();
    let operands: [Operand<_>; 2] = [a.into(), (&a).into()];
    let c: BatchMut<_> = MatMut::row_major(&mut c, 1, 1)?.into();
    Gemm::new(operands[0], operands[1]).threads(1u8.into()).run(c)?;
    let _: [ZeroPoint<u8>; 2] = [200.into(), (&[200]).into()];
    let _: gpu::stream::Priority = (-1).into();
    let pages = HugePages::filled(1, 0u8)?;
    assert_eq!(pages.as_ref().len(), 1);
    Ok(())
}

/// These need only compile: each has the fewest bounds that the release asked for.
#[allow(dead_code)]
mod generic {
    use kernels::*;

    fn stock<A: Product<B>, B>(a: MatRef<A>, b: MatRef<B>, c: MatMut<A::Acc>) -> Result<(), Error> {
        let (_lhs, rhs) = (Packed::lhs(a)?, Packed::rhs(b)?);
        Gemm::new(a, &rhs).alpha(A::Acc::default()).reproducible().run(c)
    }

    fn square<T: Product<Acc = T>>(a: MatRef<'_, T>) -> Gemm<'_, T, T, T> {
        Gemm::<T, T, T>::new(a, a)
    }

    fn stored<Out: Stores<f32>>(a: MatRef<f32>, c: MatMut<Out>) -> Result<(), Error> {
        square(a).run::<Out>(c)
    }

    fn own<A: Number, B: Number, Acc: Number>(
        table: &'static kernels::Table<A, B, Acc>,
        (a, b, c): (MatRef<A>, MatRef<B>, MatMut<Acc>),
    ) -> Result<(), Error> {
        table.verify()?;
        Gemm::new(a, &Packed::rhs_for::<A, Acc>(table, b)?).kernel(table).run(c)
    }

    fn quantized<T: Quantized + Product>(a: MatRef<T>, c: MatMut<T::Acc>) -> Result<(), Error> {
        Gemm::new(a, a).zero_points(T::default(), T::default()).run(c)
    }

    fn lookup<I: RowIndex>(indices: &[I], out: &mut [f32]) -> Result<i64, Error> {
        Rows::<I>::new(indices, 1).lookup(&[], out)?;
        Ok(indices[0].into())
    }

    fn step(w: Row, by: impl RowOperand) -> Mask {
        (w + by).gt(0.0)
    }

    fn shortened<'short, 'long: 'short>(
        long: (MatRef<'long, f32>, MatMut<'long, f32>, Rows<'long, i64>, Adagrad<'long>),
    ) -> (MatRef<'short, f32>, MatMut<'short, f32>, Rows<'short, i64>, Adagrad<'short>) {
        long
    }
}
